"""Adding the topographic loss to a game."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn

from compolab import senders
from compolab.engine import Interaction
from compolab.errors import InputError
from compolab.senders import EOS
from compolab.wrapper import Wrapper, outputs_of
from losses.topographic import attribute_similarities, cosine_similarities, pair_correlation

Reference = Literal["hidden", "hidden_detached", "meaning"] | Callable[[Any], Tensor]


class TopographicPressure(Wrapper):
    """Any EGG game, with ct (1 − ρ) added to its loss and ρ logged as `topo_pearson`.

    ρ correlates, over the pairs in a batch, the distances of the messages sent (before any
    noise) with those of a reference. For REINFORCE senders, each step's probabilities stand in
    for the message.

    Args:
        ct: The strength. For a stack, whose tensors lead with a run axis, one per run.
        reference: "hidden" is a recurrent sender's first state, and "hidden_detached" the same
            without gradient. "meaning" is the labels, as integer attributes. A module of the
            game stands for its output. Any other callable is applied to the sender's input.
    """

    own_attributes = ("ct", "reference")
    _strengths: Tensor
    _trains_unlogged = False

    def __init__(
        self, game: nn.Module, ct: float | Sequence[float], reference: Reference = "hidden"
    ) -> None:
        super().__init__(game)
        if not isinstance(getattr(game, "sender", None), nn.Module):
            raise InputError("TopographicPressure needs a game whose `sender` is a module")
        if not callable(reference) and reference not in ("hidden", "hidden_detached", "meaning"):
            raise InputError(
                'reference must be "hidden", "hidden_detached", "meaning", a module or a '
                f"function, not {reference!r}"
            )
        self.register_buffer("_strengths", torch.zeros(()), persistent=False)
        self.ct = ct
        # Not registered as a child, which would add its weights to the game's checkpoints.
        vars(self)["reference"] = reference
        self._reference_module()

    @property
    def ct(self) -> float | Sequence[float]:
        return self._ct

    @ct.setter
    def ct(self, ct: float | Sequence[float]) -> None:
        strengths = torch.tensor(ct, dtype=torch.float64)
        if not (strengths.isfinite() & (strengths >= 0)).all():
            raise InputError(f"ct must be a number from 0 up, not {ct}")
        self._ct, self._presses = ct, bool(strengths.any())
        self._strengths = strengths.to(self._strengths)

    def forward(
        self, sender_input: Any, labels: Any, receiver_input: Any = None, aux_input: Any = None
    ) -> tuple[Tensor, Interaction]:
        if self.training and self._trains_unlogged and not self._presses:
            return self.wrapped(sender_input, labels, receiver_input, aux_input)
        sender = self.wrapped.get_submodule("sender")
        with (
            outputs_of(self._reference_module()) as references,
            outputs_of(senders.tap_of(sender) or sender) as messages,
            outputs_of(senders.logits_module(sender)) as logits,
        ):
            loss, logs = self.wrapped(sender_input, labels, receiver_input, aux_input)
        senders.log_sent(self.wrapped, logs)

        # A game that logs nothing in training is left so: on a GPU, logging makes the host wait.
        logging = bool(logs.aux) or logs.message is not None or not self.training
        if not (self._presses or logging):
            self._trains_unlogged = True
            return loss, logs
        run_axes = self._strengths.dim()
        with torch.set_grad_enabled(self._presses and torch.is_grad_enabled()):
            rho, defined = pair_correlation(
                self._reference_similarities(sender_input, labels, references),
                cosine_similarities(_pressed_message(sender, messages, logits), run_axes),
            )
        pressure = self._strengths.to(rho) * (1 - rho)
        if logging:
            # A batch without a ρ adds nothing to the epoch's mean. A stack keeps its shape.
            logged = torch.where(defined, rho, torch.nan)[None] if run_axes else rho[defined]
            logs.aux["topo_pearson"] = logged.detach()
            if run_axes and "loss" in logs.aux:
                logs.aux["loss"] = logs.aux["loss"] + pressure.detach()
        return (loss + pressure.sum() if self._presses else loss), logs

    def _reference_module(self) -> nn.Module | None:
        """The part of the game whose output is the reference, if there is one."""
        if self.reference in ("hidden", "hidden_detached"):
            hidden = senders.hidden_module(self.wrapped.get_submodule("sender"))
            if hidden is None:
                raise InputError(
                    "this sender has no hidden state to compare messages with: pass reference= "
                    'one of its layers, a function of its input, or "meaning"'
                )
            return hidden
        is_layer = isinstance(self.reference, nn.Module)
        return self.reference if is_layer and self.reference in self.wrapped.modules() else None

    def _reference_similarities(self, sender_input: Any, labels: Any, seen: list[Any]) -> Tensor:
        run_axes = self._strengths.dim()
        if self.reference == "meaning":
            if not torch.is_tensor(labels) or labels.is_floating_point():
                raise InputError(
                    'reference="meaning" needs integer attributes as labels: for one-hot input, '
                    "pass reference=torch.nn.Identity()"
                )
            return attribute_similarities(labels.reshape(*labels.shape[: run_axes + 1], -1))
        if seen:
            rows = seen[0]
        elif self._reference_module() is not None:
            raise InputError("the game never called the module given as reference")
        elif isinstance(self.reference, nn.Module):
            rows = self.reference.to(self._strengths.device)(sender_input)
        else:
            rows = self.reference(sender_input)
        if not torch.is_tensor(rows):
            raise InputError(f"the reference must give a tensor, not a {type(rows).__name__}")
        detach = self.reference == "hidden_detached"
        return cosine_similarities(rows.detach() if detach else rows, run_axes)


def _pressed_message(sender: nn.Module, outputs: list[Any], logits: list[Tensor]) -> Tensor:
    """The message sent, in a form that has a gradient: (B, V) or (B, L, V)."""
    sent = outputs[0][0] if isinstance(outputs[0], tuple) else outputs[0]
    if not sent.is_floating_point() and not logits:
        raise InputError("a sender of ids needs an `agent` whose output is the logits")
    if not senders.appends_eos(sender):
        return sent if sent.is_floating_point() else logits[0].softmax(-1)
    sent = sent[:, :-1]  # The closing EOS is the same in every message.
    if sent.is_floating_point():
        return _blank_after_eos(sent, stops=sent[..., EOS])
    probabilities = torch.stack(logits, dim=1).softmax(-1)
    return _blank_after_eos(probabilities, stops=(sent == EOS).to(probabilities))


def _blank_after_eos(symbols: Tensor, stops: Tensor) -> Tensor:
    """Turn what follows an EOS, which no receiver reads, into EOS: (B, L, V), (B, L)."""
    unfinished = nn.functional.pad(1 - stops[:, :-1], (1, 0), value=1.0).cumprod(1).unsqueeze(-1)
    eos = torch.arange(symbols.shape[-1], device=symbols.device) == EOS
    return unfinished * symbols + (1 - unfinished) * eos
