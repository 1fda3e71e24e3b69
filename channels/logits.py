"""With noise on the logits, finding what the sender would have given without it."""

from typing import Any

import torch
from torch import Tensor
from torch.distributions import Categorical, RelaxedOneHotCategorical
from torch.nn.functional import one_hot, pad

from compolab.stacked.symbols import harden


def preview(sender: Any, logits: Tensor) -> Tensor:
    """The symbols that the next random numbers would make of `logits`, without using them up."""
    if callable(getattr(sender, "preview", None)):
        return sender.preview(logits)
    with torch.random.fork_rng(devices=[logits.device] if logits.is_cuda else []):
        if getattr(sender, "temperature", None) is None:
            return one_hot(Categorical(logits=logits).sample(), logits.shape[-1]).to(logits)
        soft = RelaxedOneHotCategorical(sender.temperature, logits=logits).rsample()
    is_hard = getattr(sender, "straight_through", False)
    return soft + (harden(soft) - soft).detach() if is_hard else soft


def with_clean_logits(output: Any, logits: Tensor) -> Any:
    """A sender's output with its own logits or entropy. The channel's entropy earns no bonus."""
    if "logits" in getattr(output, "_fields", ()):
        return output._replace(logits=logits)
    if not (type(output) is tuple and len(output) == 3):
        return output
    ids, log_prob, noisy_entropy = output
    entropy = Categorical(logits=logits).entropy()
    appended = noisy_entropy.shape[-1] - entropy.shape[-1]
    return ids, log_prob, pad(entropy, (0, appended))
