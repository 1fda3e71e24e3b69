"""What the receiver must do with a message."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from torch import Tensor

from compolab.stacked.symbols import cross_entropy, log_softmax
from games.parts.objects import Objects


class Batch(NamedTuple):
    """EGG's four fields. `aux_input` gets the objects' `meanings` and `rows` added."""

    sender_input: Tensor
    labels: Tensor
    receiver_input: Tensor | None = None
    aux_input: dict[str, Tensor] | None = None


class Task(Protocol):
    def batch(self, rows: Tensor, objects: Objects) -> Batch:
        """The batch about the objects `rows` (R, B). Its tensors lead with (R, B) too."""

    def loss(
        self,
        sender_input: Tensor,
        message: Tensor,
        receiver_input: Any,
        receiver_output: Tensor,
        labels: Tensor,
        aux_input: Any,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """As in EGG: each example's loss, and its scores by name."""


@dataclass
class NameAttributes:
    """The receiver gives logits (..., A, values), or the same flattened.

    The loss is the attributes' mean cross-entropy, or their sum.
    """

    summed: bool = False

    def batch(self, rows: Tensor, objects: Objects) -> Batch:
        return Batch(objects.inputs(rows), objects.meanings(rows))

    def loss(
        self,
        sender_input: Tensor,
        message: Tensor,
        receiver_input: Any,
        receiver_output: Tensor,
        labels: Tensor,
        aux_input: Any,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        losses, acc, acc_attr = cross_entropy(receiver_output.reshape(*labels.shape, -1), labels)
        losses = losses if self.summed else losses / labels.shape[-1]
        return losses, {"acc": acc, "acc_attr": acc_attr}

    def loss_table(self, answers: Tensor, labels: Tensor) -> Tensor:
        """`loss` for each of M answers (..., M, ...) and B labels (..., B, A): (..., B, M)."""
        logits = answers.reshape(*answers.shape[: labels.dim() - 1], labels.shape[-1], -1)
        # A value that an attribute lacks has −∞, which a product with 0 would turn into NaN.
        nats = -log_softmax(logits).clamp_min(-1e30).flatten(-2)
        wanted = nats.new_zeros(*labels.shape, logits.shape[-1])
        table = wanted.scatter_(-1, labels.unsqueeze(-1), 1.0).flatten(-2) @ nats.mT
        return table if self.summed else table / labels.shape[-1]
