"""What a loss sees of one batch."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot, pad

from compolab.engine.meanings import MeaningFinder, given_meanings
from compolab.engine.messages import (
    EOS,
    as_ids,
    blank_after_eos,
    is_heard,
    join_steps,
    message_of,
    shifted,
    unfinished,
    widened,
    without_last_step,
)
from compolab.engine.senders import Outputs, Parts
from compolab.engine.taps import agents_of, tap_of
from compolab.errors import InputError


class Messages:
    """A batch of messages, without the EOS that a sender appends. After an EOS, all is EOS.

    `probabilities` gives the sender's (B, L, V), or None if they aren't known.
    """

    def __init__(self, raw: Tensor, has_eos: bool, probabilities: Callable[[], Any]) -> None:
        self.raw, self.has_eos, self._probabilities = raw, has_eos, probabilities

    @cached_property
    def ids(self) -> Tensor:
        """(B, L) integers. They have no gradient."""
        ids = as_ids(self.raw)
        return ids.where(is_heard(ids), EOS) if self.has_eos else ids

    @property
    def symbols(self) -> Tensor:
        """(B, L, V), one-hot or relaxed, with a gradient."""
        symbols = self.one_hots
        return blank_after_eos(symbols, symbols[..., EOS]) if self.has_eos else symbols

    @property
    def lengths(self) -> Tensor:
        """(B,): the symbols up to and including the first EOS, with a gradient. Else all L."""
        if self.has_eos:
            return unfinished(pad(self.one_hots[..., EOS], (0, 1))).sum(-1)
        return torch.ones_like(as_ids(self.raw), dtype=torch.float32).sum(-1)

    @cached_property
    def one_hots(self) -> Tensor:
        """Sampled symbols get the gradient of their probabilities (straight-through)."""
        if self.raw.requires_grad:
            return self.raw.clone()  # So that this use's gradient can be stopped alone.
        hard = self.raw if self.raw.is_floating_point() else one_hot(self.raw.long()).float()
        if (soft := self._probabilities()) is None:
            return hard
        return widened(hard, soft.shape[-1]) + widened(soft - soft.detach(), hard.shape[-1])


@dataclass
class Step:
    """One batch of B examples, as `sender` has just played it in `game`.

    Attributes:
        sent, received: The `Messages` before and after the channel.
        outputs: What the game's modules returned.
        run_axes: 1 in a stack, where each tensor leads with a run axis. A user's loss sees none.
    """

    sender_input: Any
    labels: Any
    receiver_input: Any
    aux_input: Any
    game: Any
    sender: nn.Module
    parts: Parts
    outputs: Outputs
    finder: MeaningFinder
    run_axes: int

    def __post_init__(self) -> None:
        self._output = self.outputs[self.sender][0]
        self._own_logits = getattr(self._output, "logits", None)  # Our games' senders give them.
        steps = self.outputs[self.parts.logits_layer]
        self.has_logits = self._own_logits is not None or bool(steps)
        self.run_axes |= getattr(self._own_logits, "ndim", 0) == 4
        self._received = message_of(self._output)
        self._sent = next(iter(self.outputs[tap_of(self.sender)]), self._received)
        # The messages must not refer to the step, or its tensors would outlive the update.
        self._logits = cache(partial(_logits, self._own_logits, steps, self._sent, self.run_axes))
        self.sent, self.received = self._messages(self._sent), self._messages(self._received)

    @property
    def hidden(self) -> Tensor:
        """(B, H): the sender's state before it speaks."""
        if not (states := self.outputs[self.parts.hidden_layer]):
            raise InputError("this sender has no hidden state: set its `hidden_layer`")
        return states[0]

    @property
    def logits(self) -> Tensor:
        """(B, L, V): the sender's scores for each symbol, before any noise."""
        if not self.has_logits:
            raise InputError("this loss needs the sender's logits: set the sender's `logits_layer`")
        return self._logits()

    @cached_property
    def answer(self) -> Tensor:
        """(B, ...): the receiver's output once the message has ended."""
        if self._own_logits is not None and hasattr(self.game, "answer"):
            return self.game.answer(self._output, self.receiver_input, self.aux_input)
        answers = [x for each in agents_of(self.game, "receiver") for x in self.outputs[each]]
        if not answers:
            raise InputError("this loss needs the answer, but the game called no `receiver`")
        answer, message = message_of(answers[0]), self._received
        has_steps = message.is_floating_point() and answer.shape[:2] == message.shape[:2]
        if self.received.has_eos and has_steps:  # EGG's Gumbel receiver answers at each symbol.
            return answer[torch.arange(len(answer)), is_heard(as_ids(message)).sum(-1) - 1]
        return answer

    @cached_property
    def meanings(self) -> Tensor:
        """(B, A) integers: each object's attributes."""
        if self.finder.source is None and (given := given_meanings(self.aux_input)) is not None:
            if not given.shape[-1]:
                raise InputError("a loss asks for `step.meanings`, but training has no labels")
            return given
        fields = vars(self).items()
        rows = {key: x.flatten(0, self.run_axes) if torch.is_tensor(x) else x for key, x in fields}
        found = torch.as_tensor(self.finder(SimpleNamespace(**rows)), device=self._sent.device)
        return found.unflatten(0, (*self._sent.shape[: self.run_axes], -1))

    @property
    def is_sampled(self) -> bool:
        """Whether the symbols have no gradient of their own, as under REINFORCE."""
        has_log_prob = getattr(self._output, "log_prob", None) is not None
        if has_log_prob or (self._own_logits is None and not self._sent.is_floating_point()):
            return True
        return not self._sent.requires_grad and self.has_logits and self.logits.requires_grad

    @cached_property
    def log_prob(self) -> Tensor | None:
        """(B,): the log-probability of the symbols that were sent or heard, if it is known."""
        if (whole := getattr(self._output, "log_prob", None)) is not None:
            return whole
        ids = as_ids(self.sent.raw).long()
        gives_ids = isinstance(self._output, tuple) and not self._sent.is_floating_point()
        if gives_ids and self._own_logits is None:
            steps = self._output[1].reshape(len(ids), -1)[:, : ids.shape[-1]]  # EGG's REINFORCE.
        elif self.has_logits:
            chosen = (ids - self.parts.shift).unsqueeze(-1)
            steps = self.logits.log_softmax(-1).gather(-1, chosen).squeeze(-1)
        else:
            return None
        if self.sent.has_eos:
            steps = steps * (is_heard(ids) | is_heard(as_ids(self.received.raw)))
        return steps.sum(-1)

    def _messages(self, message: Tensor) -> Messages:
        if message.dim() - message.is_floating_point() == self.run_axes + 1:  # A single symbol.
            message = message.unsqueeze(self.run_axes + 1)
        raw = without_last_step(message) if self.parts.appends else message
        logits, shift, is_known = self._logits, self.parts.shift, self.has_logits

        def probabilities() -> Tensor | None:
            return shifted(logits().softmax(-1), shift) if is_known else None

        return Messages(raw, self.parts.eos is not None, probabilities)


def _logits(whole: Tensor | None, steps: list[Tensor], sent: Tensor, run_axes: int) -> Tensor:
    logits = join_steps(steps, sent) if whole is None else whole
    return logits.unsqueeze(-2) if logits.dim() == run_axes + 2 else logits
