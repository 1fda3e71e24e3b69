"""What a loss sees of one batch."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, cached_property
from typing import Any, NamedTuple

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
    without_last_step,
)
from compolab.engine.senders import Parts
from compolab.engine.taps import receivers_of, tap_of
from compolab.engine.wrapper import is_compiled, outputs_of, uncompiled
from compolab.errors import InputError


class Batch(NamedTuple):
    sender_input: Any
    labels: Any
    receiver_input: Any = None
    aux_input: Any = None


class Recording(NamedTuple):
    """The outputs of a game's modules while one sender played a batch."""

    game: nn.Module
    batch: Batch
    parts: Parts
    sender: list[Any]
    tap: list[Tensor]
    logits: list[Tensor]
    hidden: list[Any]
    receivers: list[list[Any]]


@contextmanager
def recording(
    game: nn.Module, batch: Batch, sender: nn.Module, parts: Parts
) -> Iterator[Recording]:
    """Record what `sender` and the receivers do inside the block."""
    with uncompiled(is_compiled(game)), parts.opened(), parts.watching(), ExitStack() as hooks:
        modules = sender, tap_of(sender), parts.logits_layer, parts.hidden_layer
        spoken, tap, logits, hidden, *answers = (
            hooks.enter_context(outputs_of(module)) for module in (*modules, *receivers_of(game))
        )
        yield Recording(game, batch, parts, spoken, tap, logits, hidden, answers)


class Messages:
    """A batch of messages, without the EOS that a sender appends. After an EOS, all is EOS."""

    def __init__(
        self, raw: Tensor, has_eos: bool, probabilities: Callable[[], Tensor | None]
    ) -> None:
        self.raw, self.has_eos, self._probabilities = raw, has_eos, probabilities

    @cached_property
    def ids(self) -> Tensor:
        """(B, L) integers. They have no gradient."""
        ids = as_ids(self.raw)
        return ids.where(is_heard(ids), EOS) if self.has_eos else ids

    @property
    def symbols(self) -> Tensor:
        """(B, L, V), one-hot or relaxed, with a gradient."""
        symbols = self._symbols
        return blank_after_eos(symbols, symbols[..., EOS]) if self.has_eos else symbols

    @property
    def lengths(self) -> Tensor:
        """(B,) floats: the symbols up to and with the first EOS, with a gradient. Else all L."""
        if self.has_eos:
            return unfinished(pad(self._symbols[..., EOS], (0, 1))).sum(-1)
        return torch.ones_like(as_ids(self.raw), dtype=torch.float32).sum(-1)

    def was_read(self, only_ids: bool = False) -> bool:
        return "ids" in vars(self) or ("_symbols" in vars(self) and not only_ids)

    def stop_gradient(self) -> None:
        """Let no gradient through the `symbols` and `lengths` that were handed out."""
        if "_symbols" in vars(self) and self._symbols.requires_grad:
            self._symbols.register_hook(torch.zeros_like)

    @cached_property
    def _symbols(self) -> Tensor:
        """Sampled symbols get the gradient of their probabilities (straight-through)."""
        if self.raw.requires_grad:
            return self.raw.clone()
        hard = self.raw if self.raw.is_floating_point() else one_hot(self.raw.long()).float()
        if (soft := self._probabilities()) is None:
            return hard
        width = max(hard.shape[-1], soft.shape[-1])
        hard, soft = (pad(each, (0, width - each.shape[-1])) for each in (hard, soft))
        return hard + (soft - soft.detach())


class Step:
    """One batch of B examples, as the game has just played it.

    Attributes:
        sender_input, labels, receiver_input, aux_input: The batch, as the game got it.
        sent, received: The `Messages` before and after the channel.
        run_axes: 1 if each tensor leads with a run axis, which a user's loss never sees.
    """

    def __init__(self, record: Recording, finder: MeaningFinder, run_axes: int) -> None:
        self._record, self._finder, self.run_axes = record, finder, run_axes
        self.sender_input, self.labels, self.receiver_input, self.aux_input = record.batch
        self._output = record.sender[0]
        self._received = message_of(self._output)
        self._sent = record.tap[0] if record.tap else self._received
        self.sent, self.received = self._messages(self._sent), self._messages(self._received)

    @property
    def hidden(self) -> Tensor:
        """(B, H): the sender's state before it speaks."""
        if not self._record.hidden:
            raise InputError("this sender has no hidden state: set its `hidden_layer`")
        return self._record.hidden[0]

    @cached_property
    def logits(self) -> Tensor:
        """(B, L, V): the sender's scores for each symbol, before any noise."""
        if not self.has_logits:
            raise InputError(
                "this loss needs the sender's logits: set the sender's `logits_layer` to the "
                "module that gives them"
            )
        steps = [self._output.logits] if hasattr(self._output, "logits") else self._record.logits
        logits = join_steps(steps, self._sent)
        return logits.unsqueeze(-2) if logits.dim() == self.run_axes + 2 else logits

    @cached_property
    def answer(self) -> Tensor:
        """(B, ...): the receiver's output once the message has ended."""
        game: Any = self._record.game
        if hasattr(self._output, "logits") and hasattr(game, "answer"):
            return game.answer(self._output, self.receiver_input, self.aux_input)
        if not (outputs := [each for each in self._record.receivers if each]):
            raise InputError("this loss needs the answer, but the game called no `receiver`")
        answer, message = message_of(outputs[0][0]), self._received
        has_steps = message.is_floating_point() and answer.shape[:2] == message.shape[:2]
        if self.received.has_eos and has_steps:  # EGG's Gumbel receiver answers at each symbol.
            return answer[torch.arange(len(answer)), is_heard(as_ids(message)).sum(-1) - 1]
        return answer

    @cached_property
    def meanings(self) -> Tensor:
        """(B, A) integers: each object's attributes."""
        if self._finder.source is None and (given := given_meanings(self.aux_input)) is not None:
            if not given.shape[-1]:
                raise InputError("a loss asks for `step.meanings`, but training has no labels")
            return given
        rows = (
            x.flatten(0, self.run_axes) if torch.is_tensor(x) else x for x in self._record.batch
        )
        found = torch.as_tensor(self._finder(Batch(*rows)), device=self._sent.device)
        return found.unflatten(0, (*self._sent.shape[: self.run_axes], -1))

    @property
    def has_logits(self) -> bool:
        recorded = self._record.logits and self._record.parts.logits_layer is not None
        return bool(recorded) or hasattr(self._output, "logits")

    @property
    def is_sampled(self) -> bool:
        """Whether the symbols have no gradient of their own, as under REINFORCE."""
        if (
            not self._sent.is_floating_point()
            or getattr(self._output, "log_prob", None) is not None
        ):
            return True
        return not self._sent.requires_grad and self.has_logits and self.logits.requires_grad

    @cached_property
    def log_prob(self) -> Tensor | None:
        """(B,): the log-probability of the symbols that were sent or heard, if it is known."""
        if (whole := getattr(self._output, "log_prob", None)) is not None:
            return whole
        ids = as_ids(self.sent.raw).long()
        if isinstance(self._output, tuple) and not self._sent.is_floating_point():
            steps = self._output[1].reshape(len(ids), -1)[:, : ids.shape[-1]]
        elif self.has_logits:
            chosen = (ids - self._record.parts.shift).unsqueeze(-1)
            steps = self.logits.log_softmax(-1).gather(-1, chosen).squeeze(-1)
        else:
            return None
        if self.sent.has_eos:
            steps = steps * (is_heard(ids) | is_heard(as_ids(self.received.raw)))
        return steps.sum(-1)

    def _messages(self, message: Tensor) -> Messages:
        parts = self._record.parts
        if message.dim() - message.is_floating_point() == self.run_axes + 1:  # A single symbol.
            message = message.unsqueeze(self.run_axes + 1)
        raw = without_last_step(message) if parts.appends else message
        return Messages(raw, parts.eos is not None, self._probabilities)

    def _probabilities(self) -> Tensor | None:
        shift = self._record.parts.shift
        return shifted(self.logits.softmax(-1), shift) if self.has_logits else None


class OneRun:
    """One run's share of a stack's `Step` or `Messages`: the same fields, without the run axis."""

    def __init__(self, shares: Callable[[str], Any], run: int) -> None:
        self._shares, self._run = shares, run

    def __getattr__(self, name: str) -> Any:
        return self._shares(name)[self._run]


def split_runs(value: Any, n_runs: int) -> Any:
    """A list with each run's share of `value`. A field is split only when a loss reads it."""
    if torch.is_tensor(value) and value.shape[:1] == (n_runs,):
        return value.unbind()
    if isinstance(value, dict):
        entries = {key: split_runs(each, n_runs) for key, each in value.items()}
        return [{key: each[run] for key, each in entries.items()} for run in range(n_runs)]
    if isinstance(value, Step | Messages):
        shares = cache(lambda name: split_runs(getattr(value, name), n_runs))
        return [OneRun(shares, run) for run in range(n_runs)]
    return [value] * n_runs
