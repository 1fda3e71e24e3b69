"""Teaching a sender to say given messages. `losses` exports the loss."""

from typing import Any

import torch
from torch import Tensor, nn

from compolab.engine.messages import as_ids, ids_of, is_heard
from compolab.engine.senders import Parts, parts_of
from compolab.engine.wrapper import outputs_of
from compolab.errors import InputError

CERTAIN = 1e4  # A logit that no sampling noise outweighs.


def imitation_loss(
    sender: nn.Module, sender_input: Any, messages: Tensor, aux_input: Any = None
) -> Tensor:
    """−log p(message | input) for each example: ids (..., L) -> (...,), up to any EOS.

    Messages are as `sender` gives them, so with any shift of ids by a wrapper. A recurrent sender
    is made to say each symbol before it predicts the next. No channel applies.
    """
    parts = _watched_parts(sender, sender_input, aux_input)
    ids = as_ids(messages).long() - parts.shift
    ids = ids[:, None] if ids.dim() == 1 else ids
    steps: list[Tensor] = []

    def force(_module: nn.Module, _input: Any, logits: Tensor) -> Tensor | None:
        steps.append(logits)
        if not parts.stepwise:
            return None
        wanted = _chosen(ids, len(steps), logits.shape[-1], parts.shift)[..., -1:]
        return torch.zeros_like(logits).scatter(-1, wanted, CERTAIN)

    with parts.opened(), logits_layer_of(parts).register_forward_hook(force):
        parts.sender(sender_input, aux_input)
    logits = torch.stack(steps, dim=-2) if parts.stepwise else steps[0]
    if logits.dim() == ids.dim():  # A single symbol, without a time axis.
        logits = logits.unsqueeze(-2)
    ids = _chosen(ids, logits.shape[-2], logits.shape[-1], parts.shift)
    if ids.shape != logits.shape[:-1]:
        given, spoken = tuple(ids.shape), tuple(logits.shape[:-1])
        raise InputError(f"the messages have the shape {given}, but the sender's have {spoken}")
    nats = -logits.log_softmax(-1).gather(-1, ids.unsqueeze(-1)).squeeze(-1)
    if parts.eos is not None:
        nats = nats * is_heard(ids)
    return nats.sum(-1)


@torch.no_grad()
def spoken(sender: nn.Module, sender_input: Any, aux_input: Any = None) -> Tensor:
    """The ids that the sender chooses, before any channel, as `imitation_loss` takes them."""
    parts = _watched_parts(sender, sender_input, aux_input)
    with parts.opened(), outputs_of(parts.core) as outputs:
        parts.sender(sender_input, aux_input)
    return ids_of(outputs[0]) + parts.shift


def logits_layer_of(parts: Parts) -> nn.Module:
    if parts.logits_layer is None:
        raise InputError(
            "to imitate, a sender needs a `logits_layer`, the module that gives its logits, and "
            "no wrapper that rewrites its messages"
        )
    return parts.logits_layer


def _watched_parts(sender: nn.Module, sender_input: Any, aux_input: Any) -> Parts:
    parts = parts_of(sender)
    if not parts.is_known:
        with torch.no_grad(), parts.watching():
            parts.sender(sender_input, aux_input)
    return parts


def _chosen(ids: Tensor, length: int, vocab_size: int, shift: int) -> Tensor:
    """The first `length` symbols. An EOS that the sender appends after them is no choice."""
    if ids.shape[-1] < length:
        raise InputError(f"the sender says more than {ids.shape[-1]} symbols: pad the messages")
    ids = ids[..., :length]
    if ids.is_cpu and ((ids < 0) | (ids >= vocab_size)).any():
        raise InputError(f"the messages must use the symbols {shift} to {vocab_size + shift - 1}")
    return ids
