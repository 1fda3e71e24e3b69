"""The topographic pressure: ct (1 − ρ), added to a game's loss."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch
from torch import Tensor, distributed, nn

from compolab.engine import Interaction
from compolab.engine.interactions import RHO
from compolab.engine.meanings import Meanings
from compolab.engine.messages import EOS, blank_after_eos
from compolab.engine.senders import parts_of
from compolab.engine.taps import agents_of
from compolab.errors import InputError
from losses.extra import for_stacks
from losses.recorded import RecordedGame
from losses.step import Step
from losses.topographic import topographic_loss

Reference = Literal["hidden", "hidden_detached", "meaning"] | Callable[[Any], Tensor]
REFERENCES = ("hidden", "hidden_detached", "meaning")


class TopographicPressure(RecordedGame):
    """Any EGG game, with ct (1 − ρ) added to its loss and ρ logged as `topo_pearson`.

    ρ correlates, over the pairs in a batch, the distances of the messages sent (before any
    noise) with those of a reference. In a population, it acts on the sender that plays the batch.

    Args:
        ct: The strength. For a stack, whose tensors lead with a run axis, one per run.
        reference: "hidden" is a recurrent sender's first state, and "hidden_detached" the same
            without gradient. "meaning" is the objects' attributes. A module of the game
            stands for its output. Any other callable is applied to the sender's input.
        meanings: Where "meaning" finds the attributes, as for `CompositionalityLogger`.
    """

    own_attributes = ("ct", "reference")
    most_values: int | None = None
    """The most values that an attribute has. If it is set, a GPU needn't wait to count them."""
    _strengths: Tensor

    def __init__(
        self,
        game: nn.Module,
        ct: float | Sequence[float],
        reference: Reference = "hidden",
        *,
        meanings: Meanings = None,
    ) -> None:
        super().__init__(game, meanings)
        _check_reference(reference)
        if reference in ("hidden", "hidden_detached") and not has_hidden_state(game):
            raise InputError(
                "this sender has no hidden state to compare messages with: pass reference= "
                'one of its layers, a function of its input, or "meaning". Or set the '
                "sender's `hidden_layer`"
            )
        self.register_buffer("_strengths", torch.zeros(()), persistent=False)
        self.ct = ct
        # Not registered as a child, which would add its weights to the game's checkpoints.
        vars(self)["reference"] = reference

    @property
    def ct(self) -> float | Sequence[float]:
        return self._ct

    @ct.setter
    def ct(self, ct: float | Sequence[float]) -> None:
        strengths = torch.tensor(ct, dtype=torch.float64)
        if not (strengths.isfinite() & (strengths >= 0)).all():
            raise InputError(f"ct must be a number from 0 up, not {ct}")
        self._ct, self._is_on, self._run_axes = ct, bool(strengths.any()), strengths.dim()
        self._strengths = strengths.to(self._strengths)

    def other_modules(self) -> list[nn.Module]:
        return [self.reference] if isinstance(self.reference, nn.Module) else []

    def add_loss(self, loss: Tensor, logs: Interaction, step: Step) -> Tensor:
        # A game that logs nothing in training is left so: on a GPU, logging makes the host wait.
        logging = bool(logs.aux) or logs.message is not None or not self.training
        if not (self._is_on or logging):
            return loss
        with torch.set_grad_enabled(self._is_on and torch.is_grad_enabled()):
            term = _one_minus_rho(step, _reference_rows(step, self.reference, self.most_values))
        pressure = self._strengths.to(term) * term.nan_to_num(1.0)
        if logging:
            # An undefined ρ is left out, or is NaN where runs or processes need equal shapes.
            in_parallel = distributed.is_available() and distributed.is_initialized()
            rho = 1 - term.detach()
            logs.aux[RHO] = rho[None] if step.run_axes or in_parallel else rho[~rho.isnan()]
            if step.run_axes and "loss" in logs.aux:
                logs.aux["loss"] = logs.aux["loss"] + pressure.detach()
        return loss + pressure.sum() if self._is_on else loss


@for_stacks
def topographic_pressure(step: Step, weight: float = 0.1, reference: str = "hidden") -> Tensor:
    """The pressure as a plain loss: weight × (1 − ρ)."""
    _check_reference(reference)
    return weight * _one_minus_rho(step, _reference_rows(step, reference)).nan_to_num(1.0)


def has_hidden_state(game: nn.Module) -> bool:
    return all(parts_of(sender).hidden_layer is not None for sender in agents_of(game))


def _one_minus_rho(step: Step, reference: Tensor) -> Tensor:
    """NaN where ρ is undefined. Probabilities stand in for symbols that have no gradient."""
    sent = step.sent.raw
    if step.is_sampled:
        symbols = step.logits.softmax(-1)
    elif sent.is_floating_point():
        symbols = sent
    else:
        symbols = torch.zeros_like(step.logits).scatter_(-1, sent.unsqueeze(-1), 1.0)
    if step.sent.has_eos:
        stops = sent[..., EOS] if sent.is_floating_point() else (sent == EOS).to(symbols)
        symbols = blank_after_eos(symbols, stops)
    return topographic_loss(reference, symbols, batch_dim=step.run_axes, undefined=torch.nan)


def _reference_rows(step: Step, reference: Any, most_values: int | None = None) -> Tensor:
    if reference in ("hidden", "hidden_detached"):
        return step.hidden if reference == "hidden" else step.hidden.detach()
    device = step.sent.raw.device
    if reference == "meaning":
        # The cosine of two meanings' one-hots is the share of attributes that they agree on.
        values = torch.arange(most_values, device=device) if most_values else step.meanings.unique()
        return step.meanings.unsqueeze(-1) == values
    if not isinstance(reference, nn.Module):
        rows = reference(step.sender_input)
    elif reference not in step.game.modules():
        rows = reference.to(device)(step.sender_input)
    elif step.outputs[reference]:
        rows = step.outputs[reference][0]
    else:
        raise InputError("the game never called the module given as reference")
    if not torch.is_tensor(rows):
        raise InputError(f"the reference must give a tensor, not a {type(rows).__name__}")
    return rows


def _check_reference(reference: Any) -> None:
    if not (callable(reference) or reference in REFERENCES):
        names = ", ".join(REFERENCES)
        raise InputError(f"reference must be {names}, a module or a function, not {reference!r}")
