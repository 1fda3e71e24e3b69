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

from compolab.engine.trainers import core, refuse_distributed, replaced, require_egg
from compolab.errors import InputError, say

Arguments = dict[str, Any]
"""The arguments of `egg.core.Trainer` by name, with the defaults filled in."""


def find_game(game: str) -> str | None:
    """The file of a script or a module, found without running it."""
    if game.startswith("games."):
        raise InputError(f"{game} has these plugins already: run it without attaching")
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
        raise InputError(f"there is no module {game}. A script's name must end in .py")
    if spec.submodule_search_locations and not (spec := find_spec(f"{game}.__main__")):
        raise InputError(f"{game} is a package: name the module that trains, such as {game}.train")
    return spec.origin


def run_game(game: str, params: Sequence[str], edit: Callable[[Arguments], None]) -> None:
    """Run a module or a script as `python` would. `edit` may change each trainer's arguments."""
    find_game(game)
    refuse_distributed()
    build, has_built = core.Trainer.__init__, False

    def edit_and_build(*args: Any, **kwargs: Any) -> None:
        nonlocal has_built
        call = inspect.signature(build).bind(*args, **kwargs)
        call.apply_defaults()
        edit(call.arguments)
        build(*call.args, **call.kwargs)
        has_built = True

    # The class itself is patched, which reaches subclasses and every way of importing it.
    with replaced(core.Trainer, "__init__", edit_and_build), _zoo_repairs():
        try:
            with replaced(sys, "argv", [game, *params]):
                main = _run_as_main(game).get("main")
                if callable(main) and not has_built:  # The module defines it, and never calls it.
                    main(list(params)) if inspect.signature(main).parameters else main()
        except ModuleNotFoundError as error:
            raise InputError(f"{game} imports {error.name}, which is not installed") from None
        except SystemExit as stopped:
            if stopped.code or {"-h", "--help"} & set(params):
                raise
    if not has_built:
        raise InputError(f"{game} built no egg.core.Trainer, so nothing was attached")


def recurrent_vocab_size(receiver: Any) -> int | None:
    """The vocabulary of one of EGG's receivers that stop reading at symbol 0. None for others."""
    if isinstance(receiver, core.RnnReceiverGS):
        return receiver.embedding.in_features
    if isinstance(receiver, core.RnnReceiverDeterministic | core.RnnReceiverReinforce):
        return receiver.encoder.embedding.num_embeddings
    return None


def game_options() -> dict[str, Any]:
    """The flags that the running game has parsed with `egg.core.init`."""
    if (options := core.get_opts()) is None:
        raise InputError("the game must call egg.core.init before it builds a trainer")
    if options.distributed_context.is_distributed:
        raise InputError("the game started distributed training, but a run takes one process")
    return vars(options)


@contextmanager
def _zoo_repairs() -> Iterator[None]:
    """Without these, games of EGG's zoo can't resume, or crash at their end. No number changes."""
    torch.serialization.add_safe_globals([core.callbacks.Checkpoint])
    refuse = json.JSONEncoder.default

    def numpy_as_json(encoder: json.JSONEncoder, value: Any) -> Any:
        """With NumPy 2, `channel` ends by printing a float32."""
        return value.item() if isinstance(value, np.generic) else refuse(encoder, value)

    try:
        with replaced(json.JSONEncoder, "default", numpy_as_json):
            yield
    except TypeError as error:
        # `compo_vs_generalization` probes only a solved game, so a sweep would lose its best runs.
        if all(frame.name != "retrain_receiver" for frame in extract_tb(error.__traceback__)):
            raise
        say(f"warning: training finished, but the game's probes with new receivers failed: {error}")


def _run_as_main(game: str) -> dict[str, Any]:
    if not game.endswith(".py"):
        return runpy.run_module(game, run_name="__main__", alter_sys=True)
    sys.path.insert(0, str(Path(game).resolve().parent))
    return runpy.run_path(game, run_name="__main__")
