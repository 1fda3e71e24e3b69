"""Recording what a game's agents do in each batch, so that a loss can be added."""

from abc import ABC, abstractmethod
from contextlib import ExitStack
from typing import Any

from torch import Tensor, nn

from compolab.engine import Interaction
from compolab.engine.meanings import MeaningFinder, Meanings
from compolab.engine.senders import Parts, is_compiled, parts_of, uncompiled
from compolab.engine.taps import agents_of, log_sent, tap_of
from compolab.engine.wrapper import Wrapper
from compolab.errors import InputError
from losses.step import Step


class RecordedGame(Wrapper, ABC):
    """Plays the wrapped game, and gives `add_loss` the `Step` of each batch."""

    _run_axes = 0

    def __init__(self, game: nn.Module, meanings: Meanings) -> None:
        super().__init__(game)
        if not agents_of(game):
            name = type(self).__name__
            raise InputError(f"{name} needs a game whose `sender` is a module, or a PopulationGame")
        self._finder = MeaningFinder(meanings, "the losses", single_batch=True)
        self._parts: dict[nn.Module, Parts] = {}

    @abstractmethod
    def other_modules(self) -> list[nn.Module]:
        """The modules whose outputs the loss needs, besides the sender and its layers."""

    @abstractmethod
    def add_loss(self, loss: Tensor, logs: Interaction, step: Step) -> Tensor:
        """Return the new loss, and add its scores to `logs`."""

    def forward(
        self, sender_input: Any, labels: Any, receiver_input: Any = None, aux_input: Any = None
    ) -> tuple[Tensor, Interaction]:
        game, batch = self.wrapped, (sender_input, labels, receiver_input, aux_input)
        senders, others, outputs = agents_of(game), self.other_modules(), {}
        if self._parts.keys() != set(senders):  # A callback may have replaced one.
            self._parts = {sender: parts_of(sender) for sender in senders}
        with uncompiled(is_compiled(game)), ExitStack() as hooks:
            for sender, parts in self._parts.items():
                modules = sender, tap_of(sender), parts.logits_layer, parts.hidden_layer, *others
                outputs[sender] = hooks.enter_context(parts.recording(*modules))
            loss, logs = game(*batch)
        log_sent(senders, logs)

        speakers = [sender for sender in outputs if outputs[sender][sender]]
        if len(speakers) != 1:
            raise InputError(f"a loss needs one sender to speak per batch, but {len(speakers)} did")
        sender, parts = speakers[0], self._parts[speakers[0]]
        parts.announce()
        step = Step(*batch, game, sender, parts, outputs[sender], self._finder, self._run_axes)
        return self.add_loss(loss, logs, step), logs
