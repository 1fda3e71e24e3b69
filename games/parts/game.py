"""An EGG game of one message, for any sender that returns a `Message`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from channels import NoisySender
from compolab.engine import Interaction
from compolab.engine.messages import EOS, as_ids, blank_after_eos, is_heard, unfinished
from compolab.engine.wrapper import unwrapped
from compolab.errors import InputError
from games.parts.estimators import Exact, Message, lengths_of
from games.parts.exact import listen_to_all
from games.parts.tasks import Batch
from losses import kl_to_uniform

Scores = dict[str, Tensor]


class Game(nn.Module):
    """A sender, a receiver and a loss with EGG's signature, with or without a run axis.

    A stack's loss is the sum of its runs' losses, so each gets the gradient it would get alone.
    With variable length, the receiver gets EOS in place of all that follows the first. One with
    `stepwise = True` answers after each symbol instead, as EGG's recurrent receivers do.
    """

    kl = 0.0
    length_cost = 0.0

    def __init__(
        self, sender: nn.Module, receiver: nn.Module, loss: Callable[..., tuple[Tensor, Scores]]
    ) -> None:
        super().__init__()
        if not hasattr(sender, "estimator"):
            raise InputError("a Game's sender needs an estimator: put EGG's in one of EGG's games")
        self.sender: Any = sender
        self.receiver = receiver
        self.loss = loss

    def objective(self, task_loss: Tensor, message: Message) -> Tensor:
        """Each example's loss (..., B), with Σ KL(uniform ‖ p) over the message's positions."""
        if not self.kl:
            return task_loss
        return task_loss.add(kl_to_uniform(message.logits).sum(-1), alpha=self.kl)

    def forward(
        self, sender_input: Tensor, labels: Any, receiver_input: Any = None, aux_input: Any = None
    ) -> tuple[Tensor, Interaction]:
        batch = sender_input, labels, receiver_input, aux_input
        message = self.sender(sender_input, aux_input)
        estimator: Any = unwrapped(self.sender).estimator
        if self.training and isinstance(estimator, Exact):
            task_loss, scores = listen_to_all(self, message, Batch(*batch))
        else:
            task_loss, scores = self._listen(message, *batch)
        losses = self.objective(task_loss, message)
        if self.length_cost:
            losses = losses + self.length_cost * scores["length"]
        if self.training:
            losses = estimator.surrogate(losses, message)
        elif isinstance(self.sender, NoisySender) and "acc" in scores:
            received = message._replace(symbols=self.sender.transmit(message.symbols))
            scores["acc_noisy"] = self._listen(received, *batch)[1]["acc"]
            scores["symbols_changed"] = self.sender.symbols_changed(
                message.symbols, received.symbols
            )

        logs = Interaction.empty()
        logs.labels, logs.aux_input, logs.message_length = labels, aux_input, message.lengths
        logs.message = message.symbols.detach()
        # In a stack, a score has a column for each run.
        logs.aux = {name: x.detach().t() for name, x in {"loss": losses, **scores}.items()}
        return losses.sum() / losses.shape[-1], logs

    def answer(self, message: Message, receiver_input: Any = None, aux_input: Any = None) -> Tensor:
        """The receiver's output when the message has ended."""
        if message.lengths is None:
            return self.receiver(message.symbols, receiver_input, aux_input)
        symbols = message.symbols
        if not getattr(self.receiver, "stepwise", False):
            if symbols.is_floating_point():
                symbols = blank_after_eos(symbols, symbols[..., EOS])
            else:
                symbols = symbols.where(is_heard(symbols), EOS)
            return self.receiver(symbols, receiver_input, aux_input)
        answers = self.receiver(symbols, receiver_input, aux_input)
        last, time = lengths_of(as_ids(symbols)) - 1, message.lengths.dim()
        last = last.view(*last.shape, *[1] * (answers.dim() - time))
        return answers.take_along_dim(last, time).squeeze(time)

    def _listen(
        self,
        message: Message,
        sender_input: Tensor,
        labels: Any,
        receiver_input: Any,
        aux_input: Any,
    ) -> tuple[Tensor, Scores]:
        """The task's loss and scores, and the message's length if that can vary."""

        def judge(answer: Tensor) -> tuple[Tensor, Scores]:
            return self.loss(
                sender_input, message.symbols, receiver_input, answer, labels, aux_input
            )

        if message.lengths is None:
            return judge(self.answer(message, receiver_input, aux_input))
        is_ids = not message.symbols.is_floating_point()
        stops = (message.symbols == EOS).float() if is_ids else message.symbols[..., EOS]
        goes_on = unfinished(stops)
        length = {"length": goes_on.sum(-1)}
        if not (message.symbols.requires_grad and getattr(self.receiver, "stepwise", False)):
            loss, scores = judge(self.answer(message, receiver_input, aux_input))
            return loss, scores | length
        # As in EGG, each step counts by the probability that a relaxed message ends there.
        ends = goes_on * stops
        answers = self.receiver(message.symbols, receiver_input, aux_input)
        losses, steps = zip(*map(judge, answers.unbind(message.lengths.dim())), strict=True)
        scores = {name: torch.stack([step[name] for step in steps], -1) for name in steps[0]}
        scores = {name: (values * ends.detach()).sum(-1) for name, values in scores.items()}
        return (torch.stack(losses, -1) * ends).sum(-1), scores | length
