"""Teaching a sender to say given messages. It is here because `callbacks` needs it too."""

from typing import Any

import torch
from torch import Tensor, nn

from compolab.engine.messages import as_ids, is_heard
from compolab.engine.senders import Parts, parts_of
from compolab.errors import InputError

CERTAIN = 1e4  # A logit that no sampling noise outweighs.


def imitation_loss(
    sender: nn.Module, sender_input: Any, messages: Tensor, aux_input: Any = None
) -> Tensor:
    """−log p(message | input) for each example: ids (..., L) -> (...,), up to any EOS.

    Messages are as `sender` gives them, so with any shift of ids by a wrapper. A recurrent sender
    is made to say each symbol before it predicts the next. No channel applies.
    """
    parts = parts_of(sender)
    if not parts.is_known:
        with torch.no_grad(), parts.recording():
            parts.sender(sender_input, aux_input)
    ids = as_ids(messages).long() - parts.shift
    ids = ids[:, None] if ids.dim() == 1 else ids
    steps: list[Tensor] = []

    def dictate(_module: nn.Module, _input: Any, logits: Tensor) -> Tensor:
        steps.append(logits)
        if not parts.stepwise:
            return logits
        wanted = first_symbols(len(steps), logits.shape[-1])[..., -1:]
        return torch.zeros_like(logits).scatter(-1, wanted, CERTAIN)

    def first_symbols(count: int, vocab_size: int) -> Tensor:
        if ids.shape[-1] < count:
            raise InputError(f"the sender says more than {ids.shape[-1]} symbols: pad the messages")
        first = ids[..., :count]
        if first.is_cpu and ((first < 0) | (first >= vocab_size)).any():
            last = parts.shift + vocab_size - 1
            raise InputError(f"the messages must use the symbols {parts.shift} to {last}")
        return first

    with parts.recording(), logits_layer_of(parts).register_forward_hook(dictate):
        parts.sender(sender_input, aux_input)
    logits = torch.stack(steps, dim=-2) if parts.stepwise else steps[0]
    if logits.dim() == ids.dim():  # A single symbol, without a time axis.
        logits = logits.unsqueeze(-2)
    chosen = first_symbols(*logits.shape[-2:])  # An EOS that the sender appends is no choice.
    if chosen.shape != logits.shape[:-1]:
        given, spoken = tuple(chosen.shape), tuple(logits.shape[:-1])
        raise InputError(f"the messages have the shape {given}, but the sender's have {spoken}")
    nats = -logits.log_softmax(-1).gather(-1, chosen.unsqueeze(-1)).squeeze(-1)
    return (nats if parts.eos is None else nats * is_heard(chosen)).sum(-1)


def logits_layer_of(parts: Parts) -> nn.Module:
    if parts.logits_layer is None:
        raise InputError(
            "imitation needs the sender's logits: set the sender's `logits_layer` to the module "
            "that gives them, and use no wrapper that rewrites its messages"
        )
    return parts.logits_layer
