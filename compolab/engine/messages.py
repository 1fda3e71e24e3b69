"""Messages as senders return them: symbols (..., L, V) or ids (..., L), alone or in a tuple."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

EOS = 0


def message_of(output: Any) -> Tensor:
    return output[0] if isinstance(output, tuple) else output


def with_message(output: Any, message: Tensor) -> Any:
    """A sender's `output`, of the same type, with `message` in place of its own."""
    if not isinstance(output, tuple):
        return message
    if hasattr(output, "_fields"):
        return output._replace(**{output._fields[0]: message})  # type: ignore[attr-defined]
    return (message, *output[1:])


def join_steps(steps: Sequence[Tensor], message: Tensor) -> Tensor:
    """Join a layer's outputs for `message`. It gave them at once, or a step (..., V) at a time."""
    all_at_once = steps[0].dim() == message.dim() + (not message.is_floating_point())
    return steps[0] if all_at_once else torch.stack(list(steps), dim=-2)


def with_last_step(steps: Tensor, message: Tensor) -> Tensor:
    """`steps`, followed by the last step of `message`."""
    if not message.is_floating_point():
        return torch.cat([steps, message[..., -1:]], dim=-1)
    return torch.cat([steps, widened(message[..., -1:, :], steps.shape[-1])], dim=-2)


def without_last_step(message: Tensor) -> Tensor:
    return message[..., :-1, :] if message.is_floating_point() else message[..., :-1]


def as_ids(message: Tensor) -> Tensor:
    return message.argmax(-1) if message.is_floating_point() else message


def ids_of(output: Any) -> Tensor:
    return as_ids(message_of(output))


def is_heard(ids: Tensor) -> Tensor:
    """True up to and including the first EOS: (..., L) -> (..., L)."""
    ends = ids == EOS
    return ends.cumsum(-1) == ends


def unfinished(stops: Tensor) -> Tensor:
    """From each step's probability of EOS to that of no EOS before it: (..., L) -> (..., L)."""
    return pad(1 - stops[..., :-1], (1, 0), value=1.0).cumprod(-1)


def blank_after_eos(symbols: Tensor, stops: Tensor) -> Tensor:
    """Turn what follows an EOS, which no receiver reads, into EOS: (..., L, V), (..., L)."""
    goes_on = unfinished(stops).unsqueeze(-1)
    eos = torch.arange(symbols.shape[-1], device=symbols.device) == EOS
    return goes_on * symbols + (1 - goes_on) * eos


def shifted(message: Tensor, shift: int) -> Tensor:
    """Each symbol's id raised by `shift`. One-hots gain columns in front, or lose them."""
    if not shift:
        return message
    return pad(message, (shift, 0)) if message.is_floating_point() else message + shift


def widened(message: Tensor, vocab_size: int) -> Tensor:
    """One-hots with columns of zeros added, up to `vocab_size`. Ids stay as they are."""
    if not message.is_floating_point() or message.shape[-1] >= vocab_size:
        return message
    return pad(message, (0, vocab_size - message.shape[-1]))
