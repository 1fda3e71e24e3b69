"""Neural iterated learning (Ren et al. 2020)."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from callbacks.renewal import Renewal
from compolab.engine.imitation import imitation_loss, logits_layer_of, spoken
from compolab.engine.senders import parts_of
from compolab.errors import InputError

Examples = dict[str | None, Tensor]
"""The sender's input under None, and the tensors of `aux_input` under their keys."""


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

    def on_train_begin(self, trainer_instance: Any) -> None:
        if hasattr(trainer_instance.game, "sender"):  # Refused now, not after a generation.
            logits_layer_of(parts_of(trainer_instance.game.sender))
        super().on_train_begin(trainer_instance)

    def before_update(self, generation: int, age: int) -> None:
        if generation and not age:
            self._hand_over()
        self._freeze_sender(generation > 0 and age < self.receiver_updates)

    def on_train_end(self) -> None:
        super().on_train_end()
        self._freeze_sender(False)

    def _hand_over(self) -> None:
        sender, optimizer, sample = self.game.sender, self.trainer.optimizer, self._sample()
        leading = sample[None].shape[: self.batch_dim + 1]
        messages = spoken(sender, sample[None], _aux_input(sample))
        if messages.shape[: len(leading)] != leading:
            raise InputError("IteratedLearning needs a sender whose input has a row per example")
        messages = messages.reshape(*leading, -1)
        self.renew()
        for _ in range(self.imitation_updates):
            draws = self.draws((*leading[:-1], self.imitation_batch))
            picks = (draws.double() * leading[-1]).long()
            batch = {key: _take(values, picks) for key, values in sample.items()}
            losses = imitation_loss(sender, batch[None], _take(messages, picks), _aux_input(batch))
            optimizer.zero_grad()
            losses.mean(-1).sum().backward()
            optimizer.step()
        optimizer.zero_grad()

    def _sample(self) -> Examples:
        """`pairs` examples without replacement, in one pass: those with the largest random keys."""
        kept: Examples = {}
        keys, axis = torch.empty(0), self.batch_dim
        for batch in self.trainer.train_data if self.examples is None else self.examples:
            new = _examples_in(batch, axis)
            new_keys = self.draws(new[None].shape[: axis + 1])
            if kept:
                new = {key: torch.cat([kept[key], values], axis) for key, values in new.items()}
                new_keys = torch.cat([keys, new_keys], axis)
            keys, picks = new_keys.topk(min(self.pairs, new_keys.shape[axis]))
            kept = {key: _take(values, picks) for key, values in new.items()}
        if not kept:
            raise InputError(
                "IteratedLearning needs train_data that can be iterated more than once"
            )
        device = next(self.game.parameters()).device
        return {key: values.to(device) for key, values in kept.items()}

    def _freeze_sender(self, frozen: bool) -> None:
        if frozen != self._frozen:
            self._frozen = frozen
            for weight in self.weights["sender"]:
                weight.requires_grad_(not frozen)


def _examples_in(batch: Sequence[Any], axis: int) -> Examples:
    sender_input, *others = batch
    if not torch.is_tensor(sender_input):
        raise InputError("IteratedLearning needs a sender whose input is one tensor")
    aux_input = (others[2] if len(others) > 2 else None) or {}
    leading = sender_input.shape[: axis + 1]
    return {None: sender_input} | {
        key: values
        for key, values in aux_input.items()
        if torch.is_tensor(values) and values.shape[: axis + 1] == leading
    }


def _aux_input(examples: Examples) -> dict[str, Tensor]:
    return {key: values for key, values in examples.items() if key is not None}


def _take(values: Tensor, picks: Tensor) -> Tensor:
    """The examples `picks`, which is (n,) or (R, n)."""
    picks = picks.to(values.device)
    if picks.dim() == 1:
        return values[picks]
    return values[torch.arange(len(picks), device=values.device)[:, None], picks]
