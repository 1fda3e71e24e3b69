"""Adding losses to a game, whether or not they have a gradient of their own."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from numbers import Real
from typing import Any

import torch
from torch import Tensor, nn

from compolab.engine import Interaction
from compolab.engine.meanings import Meanings
from compolab.engine.taps import agents_of, tap_of
from compolab.errors import InputError
from compolab.metrics.summary import LOGGED
from losses.recorded import RecordedGame
from losses.step import Messages, Step

Loss = Callable[[Step], Tensor]


class ExtraLosses(RecordedGame):
    """Any EGG game, with each of `losses` added to its loss and logged under its name.

    A loss is a function from a `Step` to one number, or to one for each example. In a stack it is
    called once for each run, unless it is marked by `for_stacks`.

    Args:
        meanings: Where `step.meanings` is found, as for `CompositionalityLogger`.
    """

    def __init__(
        self, game: nn.Module, losses: Mapping[str, Loss], *, meanings: Meanings = None
    ) -> None:
        super().__init__(game, meanings)
        self._losses = dict(losses)
        for tap in filter(None, map(tap_of, agents_of(game))):
            tap.wanted = True

    def other_modules(self) -> list[nn.Module]:
        return agents_of(self.wrapped, "receiver")

    def add_loss(self, loss: Tensor, logs: Interaction, step: Step) -> Tensor:
        for name, function in self._losses.items():
            if name in (*logs.aux, *LOGGED, "length_entropy", "loss", "epoch", "mode"):
                raise InputError(f"the log has a `{name}` already: give your loss another name")
            # Each loss gets a new step, which shows afterwards what that loss has read.
            values = _with_gradient(name, function, replace(step))
            loss = loss + values.mean(-1).sum()
            logs.aux[name] = values.detach().t()  # In a stack, a score has a column for each run.
            if step.run_axes and "loss" in logs.aux:
                logs.aux["loss"] = logs.aux["loss"] + logs.aux[name]
        return loss


def for_stacks(function: Any) -> Any:
    """Mark a loss as right with a leading run axis too, so that a stack calls it only once."""
    function.stacks = True
    return function


def score_function(costs: Tensor, log_prob: Tensor) -> Tensor:
    """Zeros (..., B) with REINFORCE's gradient. The baseline is the other examples' mean cost."""
    costs, n = costs.detach(), costs.shape[-1]
    baseline = (costs.sum(-1, keepdim=True) - costs) / max(n - 1, 1)
    return (costs - baseline) * (log_prob - log_prob.detach())


def _with_gradient(name: str, function: Loss, step: Step) -> Tensor:
    """The loss of each example, (B,) or (R, B), with a gradient that teaches the sender."""
    values, is_per_example = _call(name, function, step)
    read = {*vars(step), *vars(step.sent), *vars(step.received)}  # The cached properties.
    log_prob, reads_message = step.log_prob, read & {"ids", "one_hots", "answer"}
    if not (step.sent.raw.requires_grad or (log_prob is not None and log_prob.requires_grad)):
        return values  # The sender isn't learning.
    needs_reward = step.is_sampled or "ids" in read or not values.requires_grad
    if is_per_example and reads_message and needs_reward and log_prob is not None:
        for each in (step.sent, step.received):  # Or the message would teach the sender twice.
            if "one_hots" in vars(each) and each.one_hots.requires_grad:
                each.one_hots.register_hook(torch.zeros_like)
        return values + score_function(values, log_prob)
    if values.requires_grad or not values.any():
        return values
    if reads_message:
        fix = "use `symbols` or `lengths`, or return a value for each example, not their mean"
    else:
        fix = "it doesn't depend on the agents (messages without an EOS all have one length)"
    raise InputError(f"the loss {name} has no gradient, so it would teach nothing: {fix}")


def _call(name: str, function: Loss, step: Step) -> tuple[Tensor, bool]:
    """The loss of each example, and whether `function` gave each its own."""
    shape, device = step.sent.raw.shape[: step.run_axes + 1], step.sent.raw.device
    if step.run_axes and not getattr(getattr(function, "func", function), "stacks", False):
        runs = [_checked(name, function(run), shape[1:]) for run in _split(step, shape[0])]
        values = torch.stack(torch.broadcast_tensors(*[run.to(device) for run in runs]))
    else:
        values = _checked(name, function(step), shape).to(device)
    return values.expand(shape), values.shape[-1] > 1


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


class _OneRun:
    """One run's share of a stack's `Step` or `Messages`: the same fields, without the run axis."""

    def __init__(self, shares: Callable[[str], Any], run: int) -> None:
        self._shares, self._run = shares, run

    def __getattr__(self, name: str) -> Any:
        return self._shares(name)[self._run]


def _split(value: Any, n_runs: int) -> Any:
    """A list with each run's share of `value`. A field is split only when a loss reads it."""
    if torch.is_tensor(value) and value.shape[:1] == (n_runs,):
        return value.unbind()
    if isinstance(value, dict):
        entries = {key: _split(each, n_runs) for key, each in value.items()}
        return [{key: each[run] for key, each in entries.items()} for run in range(n_runs)]
    if isinstance(value, Step | Messages):
        shares = cache(lambda name: _split(getattr(value, name), n_runs))
        return [_OneRun(shares, run) for run in range(n_runs)]
    return [value] * n_runs
