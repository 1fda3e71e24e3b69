"""Finding the game that a sweep trains, and talking to one that has a `GameSpec`."""

import shlex
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

from compolab.errors import InputError
from compolab.experiments.sweep.grid import Values, as_flags, plugins_of
from compolab.experiments.sweep.plain_game import ATTACH, PlainGame
from compolab.experiments.sweep.plan import Defaults, Plan
from compolab.experiments.sweep.run import Stack, SweepRun


@dataclass(frozen=True)
class SpecGame:
    """A module whose `GAME` is a `GameSpec`. It stacks its runs, and writes their folders."""

    name: str
    defaults: Defaults

    def flag_names(self, plugins: Values) -> set[str]:
        return import_module(self.name).GAME.flag_names(as_flags(plugins))

    def plan(self, run: SweepRun, elsewhere: bool = False) -> Plan:
        spec = import_module(self.name).GAME
        plan = spec.plan(_params(run), self.defaults.get(run.preset), elsewhere)
        return replace(plan, key=f"{run.preset} {plan.key}")  # A stack has one preset's defaults.

    def train(self, stack: Stack) -> None:
        stack[0].check_inputs(self.plan(stack[0]).inputs)
        spec = import_module(self.name).GAME
        try:
            spec.main_many(list(map(_params, stack)), self.defaults.get(stack[0].preset))
        except SystemExit:
            if not all(run.has_ended() for run in stack):  # Otherwise a loss became NaN.
                raise


Game = SpecGame | PlainGame
"""Their methods import the game, so only a worker calls them."""


def _params(run: SweepRun) -> list[str]:
    # The sweep has compared the inputs already, and knows which changes the user accepted.
    own: Values = {"random_seed": run.seed, "out_dir": str(run.folder), "accept_changes": True}
    return as_flags({**run.options, **run.own_folders(), **own})


def load_game(name: str, attached: bool, defaults: Defaults) -> Game:
    plain = PlainGame(name, defaults, attached)
    plain.load()
    if attached:
        return plain
    if hasattr(getattr(sys.modules[name], "GAME", None), "plan"):
        return SpecGame(name, defaults)
    if not callable(getattr(sys.modules[name], "main", None)):
        raise InputError("it has no GameSpec named GAME, and no main(params): try --attach")
    return plain


def module_name(game: str) -> str:
    """NAME is short for games.NAME, unless the user has a module of that name."""
    if "/" in game or game.endswith(".py"):
        module = game.removesuffix(".py").strip("./").replace("/", ".")
        raise InputError(f"GAME is a module's name, such as {module}, not a path")
    if game not in packaged_games():
        return game
    own = PathFinder.find_spec(game, [str(Path.cwd()), *sys.path])
    return game if own and own.origin else f"games.{game}"


def packaged_games() -> list[str]:
    """They are found on disk, because importing them would load torch."""
    package = find_spec("games")
    folders = (package.submodule_search_locations if package else None) or []
    return sorted(main.parent.name for f in folders for main in Path(f).glob("*/__main__.py"))


def check_flags(name: str, cells: Iterable[Values]) -> None:
    """Our games refuse a mistyped flag at once, without torch. Plugins' flags need a worker."""
    if not _is_packaged(name):
        return
    for flag in dict.fromkeys(x for cell in cells if not plugins_of(cell) for x in as_flags(cell)):
        try:
            import_module(name).parse_flags([flag])
        except InputError as error:
            raise InputError(f"{shlex.join([name, flag])}: {error}") from None


def print_game_help(name: str, options: Values) -> None:
    sys.path.insert(0, str(Path.cwd()))
    params = [*as_flags(plugins_of(options)), "--help"]
    sys.argv = [name, *params]  # `egg.core.init` reads these by default.
    try:
        with suppress(SystemExit):
            if "attach" in options:
                import_module(ATTACH).main(sys.argv)
            elif _is_packaged(name):
                import_module(name).parse_flags(params)
            else:
                module = import_module(name)
                getattr(module, "GAME", module).main(params)
    except (ImportError, AttributeError) as error:
        raise InputError(f"can't load the game {name}: {error}") from None


def _is_packaged(name: str) -> bool:
    return name in (f"games.{game}" for game in packaged_games())
