"""A cost for each symbol sent."""

from torch import Tensor

from losses.extra import for_stacks
from losses.step import Step


@for_stacks
def short_messages(step: Step, weight: float = 0.01) -> Tensor:
    """weight × the length of each message sent."""
    return weight * step.sent.lengths
