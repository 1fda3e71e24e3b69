"""Making one stacked `Game` of several whose modules are plain torch, each built for one run."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import Tensor, nn

from compolab.errors import InputError
from compolab.stacked.plain import PlainStack
from compolab.stacked.streams import Streams
from games.parts.estimators import Estimator
from games.parts.game import Game


def stack_games(games: Sequence[Game], streams: Streams) -> Game:
    """The first game, changed in place to play all. Its modules keep their types and names.

    The user's code goes on seeing one run. Ours, such as the estimator and the plugins' hooks, sees
    the run axis, as it does with stacked layers.
    """
    game: Any = games[0]
    first, second = map(_own_parts, games[:2])
    if shared := [name for name, part in first.items() if part is second.get(name)]:
        raise InputError(f"`build` gives every run the same object as {shared[0]}")
    stack = PlainStack(games, streams)
    for module in game.modules():
        module.register_forward_hook = partial(_hook_for_all_runs, stack, module)
        if isinstance(module, Estimator):
            vars(module).update(
                sample=stack.for_all_runs(module.sample), symbols=stack.for_all_runs(module.symbols)
            )
    vars(streams)["uniform"] = partial(_uniform, stack, stack.for_all_runs(streams.uniform))

    for agent in (game.sender, game.receiver):
        agent.forward = stack.for_each_run(agent.forward)
    if type(game).objective is not Game.objective:
        game.objective = stack.for_each_run(game.objective)
    if not getattr(game.loss, "__module__", "").startswith("games.parts."):  # Ours take a stack.
        vars(game)["loss"] = stack.for_each_run(partial(_with_batch_axis, game.loss))
    return game


def _own_parts(game: Game) -> dict[str, Any]:
    """What stacking changes in place."""
    agents = {"sender": game.sender, "receiver": game.receiver}
    return agents | dict(game.named_parameters()) | dict(game.named_buffers())


def _hook_for_all_runs(stack: PlainStack, module: nn.Module, hook: Any, **options: Any) -> Any:
    return nn.Module.register_forward_hook(module, stack.for_all_runs(hook), **options)


def _uniform(stack: PlainStack, draw: Any, name: str, shape: Any, *args: Any, **kwargs: Any) -> Any:
    return draw(name, shape if stack.run is None else (stack.n_runs, *shape), *args, **kwargs)


def _with_batch_axis(loss: Any, *args: Any) -> tuple[Tensor, dict[str, Tensor]]:
    """A loss or a score may be a batch's mean, whose run axis would then pass for the batch's."""
    losses, scores = loss(*args)
    return losses.reshape(-1), {name: values.reshape(-1) for name, values in scores.items()}
