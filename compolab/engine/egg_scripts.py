"""Running an unedited EGG game, and changing the arguments of the trainers that it builds."""

import inspect
import json
import runpy
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from traceback import extract_tb
from typing import Any

import numpy as np
import torch

from compolab.engine.trainers import refuse_distributed, require_egg
from compolab.errors import InputError

Arguments = dict[str, Any]
"""Those of `egg.core.Trainer`, by name, defaults included."""


def find_game(game: str) -> str | None:
    """The file of a script or a module, found without running it."""
    require_egg("attaching to a game")
    if game.endswith(".py"):
        if not Path(game).is_file():
            raise InputError(f"there is no script {game}")
        return game
    try:
        spec = find_spec(game)
    except (ValueError, ImportError) as error:
        raise InputError(f"can't load the game {game}: {error}") from None
    if spec is None:
        raise InputError(f"there is no module {game}: name one, or a script ending in .py")
    if spec.submodule_search_locations and not (spec := find_spec(f"{game}.__main__")):
        raise InputError(f"{game} is a package: name the module that trains, such as {game}.train")
    return spec.origin


def run_game(game: str, params: Sequence[str], edit: Callable[[Arguments], None]) -> None:
    """Run a module or a script as `python` would. `edit` may change each trainer's arguments."""
    core = require_egg("attaching to a game")
    find_game(game)
    refuse_distributed()
    with (
        _edited(core.Trainer, edit) as trainers,
        _zoo_repairs(core),
        _replaced(sys, "argv", [game, *params]),
    ):
        try:
            names = _run_as_main(game)
            if not trainers and callable(main := names.get("main")):
                main(*[list(params)][: len(inspect.signature(main).parameters)])
        except ModuleNotFoundError as error:
            raise InputError(f"{game} imports {error.name}, which is not installed") from None
        except SystemExit as stopped:
            if stopped.code or {"-h", "--help"} & set(params):
                raise
    if not trainers:
        raise InputError(f"{game} built no egg.core.Trainer, so nothing was attached")


def recurrent_vocab_size(game: Any) -> int | None:
    """How many symbols the receiver knows, if it is one of EGG's that stop reading at symbol 0."""
    core, receiver = require_egg("attaching to a game"), getattr(game, "receiver", None)
    if isinstance(receiver, core.RnnReceiverGS):
        return receiver.embedding.in_features
    if isinstance(receiver, core.RnnReceiverDeterministic | core.RnnReceiverReinforce):
        return receiver.encoder.embedding.num_embeddings
    return None


def game_options() -> dict[str, Any]:
    """The flags that the running game has parsed with `egg.core.init`."""
    options = require_egg("attaching to a game").get_opts()
    if options is None:
        raise InputError("the game must call egg.core.init before it builds a trainer")
    if options.distributed_context.is_distributed:
        raise InputError("the game started distributed training, but a run takes one process")
    return vars(options)


@contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


@contextmanager
def _edited(trainer: type, edit: Callable[[Arguments], None]) -> Iterator[list[Any]]:
    """The class itself is patched, which reaches subclasses and every way of importing it."""
    build, built = trainer.__init__, []  # type: ignore[misc]

    def edit_and_build(*args: Any, **kwargs: Any) -> None:
        call = inspect.signature(build).bind(*args, **kwargs)
        call.apply_defaults()
        edit(call.arguments)
        built.append(type(args[0]))
        build(*call.args, **call.kwargs)

    with _replaced(trainer, "__init__", edit_and_build):
        yield built


@contextmanager
def _zoo_repairs(core: Any) -> Iterator[None]:
    """Without these, games of EGG's zoo fail to resume, or at their end. No number changes."""
    torch.serialization.add_safe_globals([core.callbacks.Checkpoint])
    try:
        with _replaced(json.JSONEncoder, "default", _numpy_as_json):
            yield
    except TypeError as error:
        # `compo_vs_generalization` probes only a solved game, so a sweep would lose its best runs.
        if all(frame.name != "retrain_receiver" for frame in extract_tb(error.__traceback__)):
            raise
        print(
            f"warning: training finished, but the game's probes with new receivers failed: {error}",
            file=sys.stderr,
        )


def _numpy_as_json(_encoder: json.JSONEncoder, value: Any) -> Any:
    """With NumPy 2, `channel` ends by printing a float32, which `json` would refuse."""
    if not isinstance(value, np.generic):
        raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")
    return value.item()


def _run_as_main(game: str) -> dict[str, Any]:
    if not game.endswith(".py"):
        return runpy.run_module(game, run_name="__main__", alter_sys=True)
    sys.path.insert(0, str(Path(game).resolve().parent))
    return runpy.run_path(game, run_name="__main__")
