"""Neural iterated learning (Ren et al. 2020)."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from callbacks.renewal import Renewal
from compolab.engine.imitation import imitation_loss, logits_layer_of
from compolab.engine.messages import ids_of
from compolab.engine.senders import parts_of
from compolab.engine.wrapper import unwrapped
from compolab.errors import InputError

INPUT = "the sender's input"
Examples = dict[str, Tensor]
"""The tensors of `aux_input` that have a row per example, and the sender's input under `INPUT`."""


class IteratedLearning(Renewal):
    """After each `every` updates of the game, a new generation takes over.

    A new sender imitates a sample of the old one's messages about training inputs. A new receiver
    learns from it, while the sender stays as it is. Then both play.

    Args:
        pairs: The size of the sample.
        imitation_updates: The sender's updates on the sample. They come on top of `every`.
        imitation_batch: The pairs in each.
        receiver_updates: How many of the `every` updates the receiver makes alone.
        new_game: Builds an untrained game, whose agents' weights are copied. By default, the
            agents' layers are reset by their `reset_parameters`.
        examples: The batches that the sample is taken from. By default, all of `train_data`.
        draws, batch_dim: For a stack: a source of uniform numbers (R, ...), and 1.
    """

    agents = ("sender", "receiver")

    def __init__(
        self,
        every: int,
        *,
        pairs: int = 100,
        imitation_updates: int = 100,
        imitation_batch: int = 16,
        receiver_updates: int = 100,
        new_game: Callable[[], nn.Module] | None = None,
        examples: Iterable[Sequence[Any]] | None = None,
        draws: Callable[[Sequence[int]], Tensor] = torch.rand,
        batch_dim: int = 0,
    ) -> None:
        super().__init__(every, new_game)
        if min(pairs, imitation_batch) < 1 or min(imitation_updates, receiver_updates) < 0:
            raise InputError("pairs and imitation_batch must be at least 1, and updates at least 0")
        if receiver_updates >= every:
            raise InputError(f"receiver_updates must be below every ({every}), or no sender learns")
        self.pairs, self.receiver_updates = pairs, receiver_updates
        self.imitation_updates, self.imitation_batch = imitation_updates, imitation_batch
        self.examples, self.draws, self.batch_dim = examples, draws, batch_dim
        self._frozen = False

    def act_on(self, game: Any, optimizer: Optimizer) -> None:
        super().act_on(game, optimizer)
        logits_layer_of(parts_of(game.sender))  # Refused now, and not after a generation.

    def before_update(self, generation: int, age: int) -> None:
        if generation and not age:
            self.hand_over()
        self._freeze_sender(generation > 0 and age < self.receiver_updates)

    def on_train_end(self) -> None:
        super().on_train_end()
        self._freeze_sender(False)

    def hand_over(self) -> None:
        """Replace both agents, and teach the new sender a sample of the old one's messages."""
        sender, sample = self.game.sender, self._sample()
        *runs, count = rows = sample[INPUT].shape[: self.batch_dim + 1]
        with torch.no_grad():
            messages = ids_of(unwrapped(sender)(sample[INPUT], _without_input(sample)))
        if messages.shape[: len(rows)] != rows:
            raise InputError("IteratedLearning needs a sender whose input has a row per example")
        self.renew()
        for _ in range(self.imitation_updates):
            picks = (self.draws((*runs, self.imitation_batch)).double() * count).long()
            batch = {key: _take(values, picks) for key, values in sample.items()}
            wanted = _take(messages.reshape(*rows, -1), picks)
            losses = imitation_loss(sender, batch[INPUT], wanted, _without_input(batch))
            self.optimizer.zero_grad()
            losses.mean(-1).sum().backward()
            self.optimizer.step()
        self.optimizer.zero_grad()

    def _sample(self) -> Examples:
        """`pairs` examples without replacement, in one pass: those with the largest random keys."""
        kept: Examples = {}
        keys, axis = torch.empty(0), self.batch_dim
        for batch in self.trainer.train_data if self.examples is None else self.examples:
            new = _examples_in(axis, *batch)
            new_keys = self.draws(new[INPUT].shape[: axis + 1])
            if kept:
                new = {key: torch.cat([kept[key], values], axis) for key, values in new.items()}
                new_keys = torch.cat([keys, new_keys], axis)
            keys, picks = new_keys.topk(min(self.pairs, new_keys.shape[axis]))
            kept = {key: _take(values, picks) for key, values in new.items()}
        if not kept:
            raise InputError("IteratedLearning needs train_data that can be read more than once")
        device = next(self.game.parameters()).device
        return {key: values.to(device) for key, values in kept.items()}

    def _freeze_sender(self, frozen: bool) -> None:
        if frozen != self._frozen:
            self._frozen = frozen
            for weight in self.weights["sender"]:
                weight.requires_grad_(not frozen)


def _examples_in(axis: int, sender_input: Any, *others: Any) -> Examples:
    if not torch.is_tensor(sender_input):
        raise InputError("IteratedLearning needs a sender whose input is one tensor")
    aux_input = others[2] if len(others) > 2 else None
    return {
        key: values
        for key, values in {**(aux_input or {}), INPUT: sender_input}.items()
        if torch.is_tensor(values) and values.shape[: axis + 1] == sender_input.shape[: axis + 1]
    }


def _without_input(examples: Examples) -> Examples:
    return {key: values for key, values in examples.items() if key != INPUT}


def _take(values: Tensor, picks: Tensor) -> Tensor:
    """The examples `picks`, which is (n,) or (R, n)."""
    picks = picks.to(values.device)
    if picks.dim() == 1:
        return values[picks]
    return values[torch.arange(len(picks), device=values.device)[:, None], picks]
