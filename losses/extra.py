"""Adding losses to a game."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from numbers import Real
from typing import Any

import torch
from torch import Tensor, nn

from compolab.engine import Interaction
from compolab.engine.meanings import MeaningFinder, Meanings
from compolab.engine.senders import Parts, parts_of
from compolab.engine.taps import log_sent, senders_of, tap_of
from compolab.engine.wrapper import Wrapper
from compolab.errors import InputError
from compolab.metrics.summary import LOGGED
from losses.step import Batch, Recording, Step, recording, split_runs

Loss = Callable[[Step], Tensor]


class RecordedGame(Wrapper):
    """A game whose senders are recorded while it plays, so that a subclass can add a loss."""

    def __init__(self, game: nn.Module, meanings: Meanings) -> None:
        super().__init__(game)
        if not senders_of(game):
            name = type(self).__name__
            raise InputError(f"{name} needs a game whose `sender` is a module, or a PopulationGame")
        self._finder = MeaningFinder(meanings, "the losses", single_batch=True)
        self._parts: dict[nn.Module, Parts] = {}

    def _play(self, batch: Batch) -> tuple[Tensor, Interaction, list[Recording]]:
        """The game's own loss and logs, and a recording of each sender that spoke."""
        # Looked up at each batch, since a callback may replace a sender.
        senders = {s: self._parts.get(s) or parts_of(s) for s in senders_of(self.wrapped)}
        vars(self)["_parts"] = senders
        with ExitStack() as hooks:
            records = [
                hooks.enter_context(recording(self.wrapped, batch, *each))
                for each in senders.items()
            ]
            loss, logs = self.wrapped(*batch)
        log_sent(self.wrapped, logs)
        if not (records := [record for record in records if record.sender]):
            raise InputError("the game never called its `sender`, so a loss has no message to see")
        for record in records:
            record.parts.announce()
        return loss, logs, records


class ExtraLosses(RecordedGame):
    """Any EGG game, with each of `losses` added to its loss and logged under its name.

    A loss is a function from a `Step` to one number, or to one for each example. In a stack it is
    called once for each run, unless it has the attribute `stacks = True`.

    Args:
        meanings: Where `step.meanings` is found, as for `CompositionalityLogger`.
    """

    def __init__(
        self, game: nn.Module, losses: Mapping[str, Loss], *, meanings: Meanings = None
    ) -> None:
        super().__init__(game, meanings)
        vars(self)["_losses"] = dict(losses)

    def forward(
        self, sender_input: Any, labels: Any, receiver_input: Any = None, aux_input: Any = None
    ) -> tuple[Tensor, Interaction]:
        for tap in filter(None, map(tap_of, senders_of(self.wrapped))):
            tap.wanted = True
        loss, logs, records = self._play(Batch(sender_input, labels, receiver_input, aux_input))
        logits = getattr(records[0].sender[0], "logits", None)
        run_axes = int(logits is not None and logits.dim() == 4)
        for name, function in self._losses.items():
            if name in (*logs.aux, *LOGGED, "length_entropy", "loss", "epoch", "mode"):
                raise InputError(f"the log has a `{name}` already: give your loss another name")
            steps = [Step(record, self._finder, run_axes) for record in records]
            values = torch.stack([_with_gradient(name, function, step) for step in steps]).mean(0)
            loss = loss + values.mean(-1).sum()
            logs.aux[name] = values.detach().t()  # In a stack, a score has a column for each run.
            if run_axes and "loss" in logs.aux:
                logs.aux["loss"] = logs.aux["loss"] + logs.aux[name]
        return loss, logs


def _with_gradient(name: str, function: Loss, step: Step) -> Tensor:
    """The loss of each example, (B,) or (R, B), with a gradient that teaches the sender."""
    values, per_example = _call(name, function, step)
    messages, log_prob = (step.sent, step.received), step.log_prob
    sender_learns = step.sent.raw.requires_grad or (log_prob is not None and log_prob.requires_grad)
    if not sender_learns:
        return values
    read_choices = any(each.was_read() for each in messages) or "answer" in vars(step)
    read_ids = any(each.was_read(only_ids=True) for each in messages)
    needs_reward = step.is_sampled or read_ids or not values.requires_grad
    if per_example and read_choices and needs_reward and log_prob is not None:
        for each in messages:
            each.stop_gradient()
        return values + score_function(values, log_prob)
    if values.requires_grad or not values.any():
        return values
    if read_choices:
        fix = "use `symbols` or `lengths`, or return a value for each example, not their mean"
    else:
        fix = "it doesn't depend on the agents (messages without an EOS all have one length)"
    raise InputError(f"the loss {name} has no gradient, so it would teach nothing: {fix}")


def score_function(costs: Tensor, log_prob: Tensor) -> Tensor:
    """Zeros (..., B) with REINFORCE's gradient. The baseline is the other examples' mean cost."""
    costs, n = costs.detach(), costs.shape[-1]
    baseline = (costs.sum(-1, keepdim=True) - costs) / max(n - 1, 1)
    return (costs - baseline) * (log_prob - log_prob.detach())


def _call(name: str, function: Loss, step: Step) -> tuple[Tensor, bool]:
    """The loss of each example, and whether `function` gave each its own."""
    shape, device = step.sent.raw.shape[: step.run_axes + 1], step.sent.raw.device
    if step.run_axes and not getattr(getattr(function, "func", function), "stacks", False):
        runs = [_checked(name, function(run), shape[1:]) for run in split_runs(step, shape[0])]
        values = torch.stack([run.to(device).expand(shape[1:]) for run in runs])
        return values, any(len(run) > 1 for run in runs)
    values = _checked(name, function(step), shape)
    return values.to(device).expand(shape), values.shape[-1] > 1


def _checked(name: str, result: Any, shape: torch.Size) -> Tensor:
    """Floats of `shape`, or with 1 as the last size if `result` is one number for the batch."""
    if not isinstance(result, Tensor | Real):
        raise InputError(f"the loss {name} must return a tensor, not a {type(result).__name__}")
    values = torch.as_tensor(result).float()
    if values.shape not in (shape, shape[:-1]):
        raise InputError(
            f"the loss {name} must return one number, or one for each of the {shape[-1]} examples, "
            f"not a tensor of shape {tuple(values.shape)}"
        )
    return values if values.shape == shape else values.unsqueeze(-1)


def for_stacks(function: Any) -> Any:
    """Mark a loss as right with a leading run axis too, so that a stack calls it only once."""
    function.stacks = True
    return function
