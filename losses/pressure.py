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
from compolab.engine.taps import senders_of
from compolab.engine.wrapper import outputs_of
from compolab.errors import InputError
from losses.extra import RecordedGame, for_stacks
from losses.step import Batch, Step
from losses.topographic import topographic_loss

Reference = Literal["hidden", "hidden_detached", "meaning"] | Callable[[Any], Tensor]
REFERENCES = ("hidden", "hidden_detached", "meaning")


@for_stacks
def topographic_pressure(step: Step, weight: float = 0.1, reference: str = "hidden") -> Tensor:
    """The pressure as a plain loss: weight × (1 − ρ)."""
    if reference not in REFERENCES:
        raise InputError(f"the reference must be one of {', '.join(REFERENCES)}, not {reference}")
    return weight * _one_minus_rho(step, _named_reference(step, reference)).nan_to_num(1.0)


def _one_minus_rho(step: Step, reference: Tensor) -> Tensor:
    """NaN where ρ is undefined. Probabilities stand in for symbols that have no gradient."""
    sent = step.sent.raw
    symbols = step.logits.softmax(-1) if step.is_sampled else sent
    if step.sent.has_eos:
        stops = sent[..., EOS] if sent.is_floating_point() else (sent == EOS).to(symbols)
        symbols = blank_after_eos(symbols, stops)
    return topographic_loss(reference, symbols, batch_dim=step.run_axes, undefined=torch.nan)


def _named_reference(step: Step, name: str, most_values: int | None = None) -> Tensor:
    if name != "meaning":
        return step.hidden if name == "hidden" else step.hidden.detach()
    # The cosine of two meanings' one-hots is the share of attributes that they agree on.
    meanings = step.meanings
    if most_values is None:
        return meanings.unsqueeze(-1) == meanings.unique()
    return meanings.unsqueeze(-1) == torch.arange(most_values, device=meanings.device)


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
        if not callable(reference) and reference not in REFERENCES:
            raise InputError(
                'reference must be "hidden", "hidden_detached", "meaning", a module or a '
                f"function, not {reference!r}"
            )
        lacks_state = any(parts_of(sender).hidden_layer is None for sender in senders_of(game))
        if reference in ("hidden", "hidden_detached") and lacks_state:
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
        self._ct, self._is_on = ct, bool(strengths.any())
        self._strengths = strengths.to(self._strengths)

    def forward(
        self, sender_input: Any, labels: Any, receiver_input: Any = None, aux_input: Any = None
    ) -> tuple[Tensor, Interaction]:
        is_layer = isinstance(self.reference, nn.Module) and self.reference in self.modules()
        with outputs_of(self.reference if is_layer else None) as layer_outputs:  # type: ignore[arg-type]
            loss, logs, records = self._play(Batch(sender_input, labels, receiver_input, aux_input))
        if is_layer and not layer_outputs:
            raise InputError("the game never called the module given as reference")
        # A game that logs nothing in training is left so: on a GPU, logging makes the host wait.
        logging = bool(logs.aux) or logs.message is not None or not self.training
        if not (self._is_on or logging):
            return loss, logs

        run_axes = self._strengths.dim()
        with torch.set_grad_enabled(self._is_on and torch.is_grad_enabled()):
            steps = [Step(record, self._finder, run_axes) for record in records]
            terms = [_one_minus_rho(step, self._reference(step, layer_outputs)) for step in steps]
            term = terms[0] if len(terms) == 1 else torch.stack(terms).nanmean(0)
        pressure = self._strengths.to(term) * term.nan_to_num(1.0)
        if logging:
            # An undefined ρ is left out, or is NaN where runs or processes need equal shapes.
            keeps_shape = run_axes or (distributed.is_available() and distributed.is_initialized())
            logs.aux[RHO] = (1 - (term[None] if keeps_shape else term[~term.isnan()])).detach()
            if run_axes and "loss" in logs.aux:
                logs.aux["loss"] = logs.aux["loss"] + pressure.detach()
        return (loss + pressure.sum() if self._is_on else loss), logs

    def _reference(self, step: Step, layer_outputs: list[Any]) -> Tensor:
        if isinstance(self.reference, str):
            rows = _named_reference(step, self.reference, self.most_values)
        elif layer_outputs:
            rows = layer_outputs[0]
        elif isinstance(self.reference, nn.Module):
            rows = self.reference.to(self._strengths.device)(step.sender_input)
        else:
            rows = self.reference(step.sender_input)
        if not torch.is_tensor(rows):
            raise InputError(f"the reference must give a tensor, not a {type(rows).__name__}")
        return rows
