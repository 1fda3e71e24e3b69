"""Protecting a message's EOS from noise, or allowing for noise that moves it."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from compolab.engine.messages import EOS, as_ids, is_heard, message_of


def restore_eos(sent: Tensor, received: Tensor) -> Tensor:
    """Undo each error that made or destroyed an EOS."""
    if not sent.is_floating_point():
        return torch.where((sent == EOS) | (received == EOS), sent, received)
    undo = (sent.argmax(-1, keepdim=True) == EOS) | (received.argmax(-1, keepdim=True) == EOS)
    # EGG weighs each step by its share of EOS, so a relaxed symbol must keep that share too.
    stop, words = sent[..., :1], received[..., 1:]
    words = words * (1 - stop) / words.sum(-1, keepdim=True).clamp_min(1e-6)
    return torch.where(undo, sent, torch.cat([stop, words], dim=-1))


def without_eos_errors(matrix: Tensor) -> Tensor:
    """The same for a channel's matrix (..., V, V): such an error leaves the symbol as it is."""
    kept = matrix.clone()
    kept[..., EOS, :] = kept[..., EOS] = 0
    return kept + torch.eye(*matrix.shape[-2:]).to(matrix) * (matrix - kept).sum(-1, keepdim=True)


def credit_what_was_heard(output: Any, received: Tensor, in_place: bool) -> Any:
    """A sender's output, with the lengths and log-probabilities that fit `received`.

    If noise destroys an EOS, the receiver hears the symbols after it, so REINFORCE must credit
    them too. Unless the channel changes symbols `in_place`, any of them may have been heard.
    """
    if getattr(output, "lengths", None) is not None:
        heard = is_heard(as_ids(received))
        output = output._replace(lengths=heard.sum(-1))
        if getattr(output, "log_prob", None) is None:
            return output
        ids = as_ids(message_of(output))
        late = (~is_heard(ids) & (heard | (not in_place)))[..., :-1]
        steps = output.logits.log_softmax(-1).gather(-1, ids[..., :-1, None]).squeeze(-1)
        return output._replace(log_prob=output.log_prob + (steps * late).sum(-1))
    if in_place or not (type(output) is tuple and len(output) == 3):
        return output
    # EGG adds up the steps until the EOS received, so the first step is given them all.
    ids, steps, entropy = output
    return ids, pad(steps.sum(-1, keepdim=True), (0, steps.shape[-1] - 1)), entropy
