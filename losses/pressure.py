"""Adding the topographic loss to a game."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn

from compolab.engine import Interaction
from compolab.engine.interactions import RHO
from compolab.engine.meanings import Meanings, find_meanings, given_meanings, guess_meanings
from compolab.engine.messages import EOS, blank_after_eos, join_steps, message_of, without_last_step
from compolab.engine.senders import Parts, parts_of
from compolab.engine.taps import log_sent, senders_of, tap_of
from compolab.engine.wrapper import Wrapper, is_compiled, outputs_of, uncompiled
from compolab.errors import InputError, print_notes
from losses.topographic import topographic_loss

Reference = Literal["hidden", "hidden_detached", "meaning"] | Callable[[Any], Tensor]


class _Batch(NamedTuple):
    sender_input: Any
    labels: Any
    receiver_input: Any
    aux_input: Any


class _Turn(NamedTuple):
    """What the parts of one sender gave during a batch."""

    parts: Parts
    references: list[Any]
    outputs: list[Any]
    tapped: list[Tensor]
    logits: list[Tensor]


class TopographicPressure(Wrapper):
    """Any EGG game, with ct (1 − ρ) added to its loss and ρ logged as `topo_pearson`.

    ρ correlates, over the pairs in a batch, the distances of the messages sent (before any
    noise) with those of a reference. For REINFORCE senders, each step's probabilities stand in
    for the message. In a population, the sender that plays the batch is pressed.

    Args:
        ct: The strength. For a stack, whose tensors lead with a run axis, one per run.
        reference: "hidden" is a recurrent sender's first state, and "hidden_detached" the same
            without gradient. "meaning" is the objects' attributes. A module of the game
            stands for its output. Any other callable is applied to the sender's input.
        meanings: Where "meaning" finds the attributes, as for `CompositionalityLogger`.
    """

    own_attributes = ("ct", "reference")
    most_values: int | None = None
    """Of any attribute. Knowing it spares a GPU the wait for a batch's distinct values."""
    _strengths: Tensor
    _trains_unlogged = False

    def __init__(
        self,
        game: nn.Module,
        ct: float | Sequence[float],
        reference: Reference = "hidden",
        *,
        meanings: Meanings = None,
    ) -> None:
        super().__init__(game)
        if not senders_of(game):
            raise InputError(
                "TopographicPressure needs a game whose `sender` is a module, or a PopulationGame"
            )
        if not callable(reference) and reference not in ("hidden", "hidden_detached", "meaning"):
            raise InputError(
                'reference must be "hidden", "hidden_detached", "meaning", a module or a '
                f"function, not {reference!r}"
            )
        self.register_buffer("_strengths", torch.zeros(()), persistent=False)
        self.ct = ct
        # Not registered as a child, which would add its weights to the game's checkpoints.
        vars(self)["reference"] = reference
        vars(self)["_source"] = meanings
        self._parts: dict[nn.Module, Parts] = {}
        for sender in senders_of(game):
            self._reference_module(parts_of(sender))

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
        batch = _Batch(sender_input, labels, receiver_input, aux_input)
        if self.training and self._trains_unlogged and not self._presses:
            return self.wrapped(*batch)
        with ExitStack() as hooks:
            hooks.enter_context(uncompiled(is_compiled(self.wrapped)))
            turns = [self._listen(*each, hooks) for each in self._senders().items()]
            loss, logs = self.wrapped(*batch)
        log_sent(self.wrapped, logs)

        # A game that logs nothing in training is left so: on a GPU, logging makes the host wait.
        logging = bool(logs.aux) or logs.message is not None or not self.training
        if not (self._presses or logging):
            self._trains_unlogged = True
            return loss, logs
        run_axes = self._strengths.dim()
        if not (turns := [turn for turn in turns if turn.outputs]):
            raise InputError("the game never called its `sender`, so there is no message to press")
        with torch.set_grad_enabled(self._presses and torch.is_grad_enabled()):
            terms = [self._term(batch, turn) for turn in turns]
            term = terms[0] if len(terms) == 1 else torch.stack(terms).nanmean(0)
        pressure = self._strengths.to(term) * term.nan_to_num(1.0)
        if logging:
            # A batch without a ρ adds nothing to the epoch's mean. A stack keeps its shape.
            logged = 1 - (term[None] if run_axes else term[~term.isnan()])
            logs.aux[RHO] = logged.detach()
            if run_axes and "loss" in logs.aux:
                logs.aux["loss"] = logs.aux["loss"] + pressure.detach()
        return (loss + pressure.sum() if self._presses else loss), logs

    def _senders(self) -> dict[nn.Module, Parts]:
        """Looked up at each batch, since a callback may replace a sender."""
        known = self._parts
        vars(self)["_parts"] = {s: known.get(s) or parts_of(s) for s in senders_of(self.wrapped)}
        return self._parts

    def _listen(self, sender: nn.Module, parts: Parts, hooks: ExitStack) -> _Turn:
        hooks.enter_context(parts.opened())
        hooks.enter_context(parts.watching())
        modules = self._reference_module(parts), sender, tap_of(sender), parts.logits_layer
        return _Turn(parts, *(hooks.enter_context(outputs_of(module)) for module in modules))

    def _term(self, batch: _Batch, turn: _Turn) -> Tensor:
        """1 − ρ, or NaN."""
        turn.parts.announce()
        return topographic_loss(
            self._reference_rows(batch, turn),
            _pressed_message(turn),
            batch_dim=self._strengths.dim(),
            undefined=torch.nan,
        )

    def _reference_module(self, parts: Parts) -> nn.Module | None:
        """The part of the game whose output is the reference, if there is one."""
        if self.reference in ("hidden", "hidden_detached"):
            hidden = parts.hidden_layer
            if hidden is None:
                raise InputError(
                    "this sender has no hidden state to compare messages with: pass reference= "
                    'one of its layers, a function of its input, or "meaning". Or set the '
                    "sender's `hidden_layer`"
                )
            return hidden
        is_layer = isinstance(self.reference, nn.Module)
        return self.reference if is_layer and self.reference in self.wrapped.modules() else None

    def _reference_rows(self, batch: _Batch, turn: _Turn) -> Tensor:
        if self.reference == "meaning":
            meanings = self._meanings(batch)
            # The cosine of two meanings' one-hots is the share of attributes that they agree on.
            if self.most_values is None:
                return meanings.unsqueeze(-1) == meanings.unique()
            return meanings.unsqueeze(-1) == torch.arange(self.most_values, device=meanings.device)
        if turn.references:
            rows = turn.references[0]
        elif self._reference_module(turn.parts) is not None:
            raise InputError("the game never called the module given as reference")
        elif isinstance(self.reference, nn.Module):
            rows = self.reference.to(self._strengths.device)(batch.sender_input)
        else:
            rows = self.reference(batch.sender_input)
        if not torch.is_tensor(rows):
            raise InputError(f"the reference must give a tensor, not a {type(rows).__name__}")
        return rows.detach() if self.reference == "hidden_detached" else rows

    def _meanings(self, batch: _Batch) -> Tensor:
        """(B, A) integers, or (R, B, A). The first batch decides where they are taken from."""
        if self._source is None and (given := given_meanings(batch.aux_input)) is not None:
            return given
        runs = self._strengths.shape
        if runs:
            batch = _Batch(*(x.flatten(0, 1) if torch.is_tensor(x) else x for x in batch))
        if self._source is None:
            field, found = guess_meanings(batch, may_be_constant=True)
            if found is None:
                raise InputError(
                    'reference="meaning" needs integer attributes as labels, as input or as '
                    'aux_input["meanings"], or their one-hots. A target\'s position is none: pass '
                    "reference= a function of the sender's input"
                )
            self._source: Meanings = field
            print_notes([f"the pressure takes the meanings from `{field}`"])
        meanings = torch.as_tensor(find_meanings(batch, self._source))
        return meanings.unflatten(0, (*runs, -1)).to(self._strengths.device)


def _pressed_message(turn: _Turn) -> Tensor:
    """The message sent, in a form that has a gradient: (..., V) or (..., L, V)."""
    parts, output, logits = turn.parts, turn.outputs[0], turn.logits
    sent = turn.tapped[0] if turn.tapped else message_of(output)
    is_ids = not sent.is_floating_point()
    steps = without_last_step(sent) if parts.appends else sent  # An appended symbol never varies.
    symbols = steps
    if is_ids or getattr(output, "log_prob", None) is not None:
        if hasattr(output, "logits"):
            logits = [output.logits]
        elif not logits or parts.logits_layer is None:
            raise InputError(
                "to press a sender of ids, set its `logits_layer` to the module that gives the "
                "logits"
            )
        symbols = join_steps(logits, sent).softmax(-1)
    if parts.eos is None:
        return symbols
    return blank_after_eos(symbols, (steps == EOS).to(symbols) if is_ids else steps[..., EOS])
