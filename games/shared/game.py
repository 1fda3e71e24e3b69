"""The EGG game that both papers play: name an object's attributes from one message."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from channels import NoisySender
from compolab.engine import Interaction
from compolab.interactions import RUN, SENT_MESSAGE
from compolab.wrapper import outputs_of
from losses import kl_to_uniform

Objective = Callable[[Tensor], Tensor]
"""From each attribute's cross-entropy (R, B, A) to a loss (R, B)."""


class AttributeGame(nn.Module):
    """A stack of R runs. Its loss is their sum, so each gets the gradient it would get alone.

    `kl` weighs Σ KL(uniform ‖ p) over the positions of a message, with p before any noise.
    Training interactions are empty, which keeps memory flat and a GPU from waiting on the host.
    """

    def __init__(
        self, sender: nn.Module, receiver: nn.Module, loss: Objective, kl: float = 0.0
    ) -> None:
        super().__init__()
        self.sender = sender
        self.receiver = receiver
        self.loss = loss
        self.kl = kl

    def forward(
        self,
        sender_input: Tensor,
        labels: Tensor,
        receiver_input: Any = None,
        aux_input: Any = None,
    ) -> tuple[Tensor, Interaction]:
        """`sender_input` is (R, B, ...) and `labels` is (R, B, A)."""
        with outputs_of(self.sender.logits_layer if self.kl else None) as logits:  # type: ignore[arg-type]
            message = self.sender(sender_input, aux_input)
        guesses = self.receiver(message, receiver_input, aux_input)
        losses = self.loss(cross_entropy(guesses, labels))
        if self.kl:
            # The logits come all at once, (R, B, L, V), or a position at a time, (R, B, V).
            divergences = kl_to_uniform(logits[0] if len(logits) == 1 else torch.stack(logits, 2))
            losses = losses.add(divergences.view(*losses.shape, -1).sum(-1), alpha=self.kl)
        logs = Interaction.empty() if self.training else self._log(labels, message, guesses, losses)
        return losses.mean(1).sum(), logs

    def _log(self, labels: Tensor, message: Tensor, guesses: Tensor, losses: Tensor) -> Interaction:
        """An ordinary interaction of R × B rows, each marked with its run."""
        answers = guesses.argmax(-1)
        right = answers == labels
        scores = {"loss": losses, "acc": right.all(-1), "acc_attr": right.double().mean(-1)}
        if isinstance(self.sender, NoisySender):
            noisy_answers = self.receiver(self.sender.channel(message)).argmax(-1)
            scores["acc_noisy"] = (noisy_answers == labels).all(-1)
        runs = torch.arange(len(labels), device=labels.device)
        ids = message.argmax(-1).flatten(0, 1)
        return Interaction(
            sender_input=None,
            receiver_input=None,
            labels=labels.flatten(0, 1),
            aux_input={RUN: runs[:, None].expand(losses.shape).flatten(), SENT_MESSAGE: ids},
            message=ids,
            receiver_output=answers.flatten(0, 1),
            message_length=None,
            aux={name: score.detach().double().T for name, score in scores.items()},
        )


def cross_entropy(guesses: Tensor, labels: Tensor) -> Tensor:
    """Logits (R, B, A, values) and the right values (R, B, A) -> (R, B, A), in nats."""
    return -guesses.log_softmax(-1).gather(-1, labels.unsqueeze(-1)).squeeze(-1)
