"""What resets and iterated learning share: replacing an agent every so many updates."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Adagrad, Optimizer

from compolab.engine import Callback
from compolab.engine.trainers import batches_per_epoch, steps_done
from compolab.errors import InputError


class Renewal(Callback, ABC):
    """Acts just before an update, so that no validation meets an agent that is still untrained.

    An update is a step of the optimiser. Only their count matters, so there is no state to save.
    """

    agents: tuple[str, ...]

    def __init__(self, every: int, new_game: Callable[[], nn.Module] | None) -> None:
        if not (isinstance(every, int) and every >= 1):
            raise InputError(f"every must be a number of updates from 1 up, not {every}")
        self.every, self.new_game = every, new_game

    @abstractmethod
    def before_update(self, generation: int, age: int) -> None:
        """`generation` counts from 0, and has made `age` updates so far."""

    def act_on(self, game: Any, optimizer: Optimizer) -> None:
        """Find the weights to renew, or refuse the game. Training does this when it begins."""
        if not (hasattr(game, "sender") and hasattr(game, "receiver")):
            name = type(self).__name__
            raise InputError(f"{name} needs one process, and a game with a sender and a receiver")
        self.game, self.optimizer = game, optimizer
        # Frozen weights stay, and so do those that the agents share, such as one vision module.
        sender, receiver = (
            {weight for weight in agent.parameters() if weight.requires_grad}
            for agent in (game.sender, game.receiver)
        )
        self.weights = {"sender": sender - receiver, "receiver": receiver - sender}
        for role in () if self.new_game else self.agents:
            _check_resettable(getattr(game, role), self.weights[role], role)

    def on_train_begin(self, trainer_instance: Any) -> None:
        super().on_train_begin(trainer_instance)
        self.act_on(trainer_instance.game, trainer_instance.optimizer)
        self._update_freq = getattr(trainer_instance, "update_freq", 1)
        self._updates = steps_done(trainer_instance, self, self._update_freq)
        self._batch, self._last_begun = 0, -1
        self._hook = self.game.register_forward_pre_hook(self._on_forward)

    def on_epoch_begin(self, epoch: int) -> None:
        self._batch = 0

    def on_train_end(self) -> None:
        self._hook.remove()

    def renew(self) -> None:
        """Give each of `agents` new first weights, and no optimiser state."""
        fresh = self.new_game() if self.new_game else None
        for role in self.agents:
            _reinitialise(getattr(self.game, role), self.weights[role], getattr(fresh, role, None))
            forget(self.optimizer, self.weights[role])

    def _on_forward(self, game: nn.Module, _batch: Any) -> None:
        if not game.training:
            return
        # EGG makes an update of `update_freq` batches, and drops those left over in an epoch.
        left = batches_per_epoch(self.trainer) - self._batch if self._update_freq > 1 else 0
        if self._last_begun != self._updates and not 0 < left < self._update_freq:
            self._last_begun = self._updates
            # Mixed precision would go on using its copies of the old weights.
            with torch.autocast(next(game.parameters()).device.type, enabled=False):
                self.before_update(*divmod(self._updates, self.every))
        self._batch += 1
        self._updates += self._batch % self._update_freq == 0


def forget(optimizer: Optimizer, weights: Iterable[Tensor]) -> None:
    """Make `optimizer` treat `weights` as if it had never stepped them."""
    for weight in weights:
        weight.grad = None
        if isinstance(optimizer, Adagrad) and optimizer.state.get(weight):
            # Alone among torch's optimisers, it makes its state when it is built.
            optimizer.state[weight]["step"].zero_()
            optimizer.state[weight]["sum"].fill_(optimizer.defaults["initial_accumulator_value"])
        else:
            optimizer.state.pop(weight, None)


@torch.no_grad()
def _reinitialise(agent: nn.Module, weights: set[Tensor], fresh: nn.Module | None) -> None:
    """In place, so that the optimiser and the plugins keep hold of the same tensors."""
    kept: set[Tensor] = {weight for weight in agent.parameters() if weight not in weights}
    for module in agent.modules():
        if (own := set(module.parameters())) and not own & weights:
            kept.update(module.buffers(recurse=False))
    before = {tensor: tensor.clone() for tensor in kept}
    if fresh is not None:
        agent.load_state_dict(agent.state_dict() | fresh.state_dict())
    else:
        # Inner modules first, as when they were built.
        for module in reversed(list(agent.modules())):
            if callable(reset := getattr(type(module), "reset_parameters", None)):
                reset(module)
    for tensor, values in before.items():
        tensor.copy_(values)


@torch.no_grad()
def _check_resettable(agent: nn.Module, weights: set[Tensor], role: str) -> None:
    """Try a reset and undo it, to find weights that no `reset_parameters` would reset."""
    before = {name: values.clone() for name, values in agent.state_dict().items()}
    for weight in weights:
        weight.fill_(torch.nan)
    with torch.random.fork_rng(devices={weight.device for weight in weights if weight.is_cuda}):
        _reinitialise(agent, weights, None)
    missed = [name for name, values in agent.state_dict().items() if values.isnan().any()]
    agent.load_state_dict(before)
    if missed:
        raise InputError(
            f"no reset_parameters() sets the {role}'s {missed[0]}: pass new_game=, a function "
            "that builds an untrained game"
        )
