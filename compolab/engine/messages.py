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


def time_axis(message: Tensor) -> int:
    return -2 if message.is_floating_point() else -1


def join_steps(steps: Sequence[Tensor], message: Tensor) -> Tensor:
    """What a layer gave for `message`, all at once or a step (..., V) at a time, as one tensor."""
    all_at_once = steps[0].dim() == message.dim() + (not message.is_floating_point())
    return steps[0] if all_at_once else torch.stack(list(steps), dim=-2)


def with_last_step(steps: Tensor, message: Tensor) -> Tensor:
    """`steps`, followed by the last step of `message`."""
    time = time_axis(message)
    return torch.cat([steps, message.narrow(time, -1, 1)], dim=time)


def without_last_step(message: Tensor) -> Tensor:
    time = time_axis(message)
    return message.narrow(time, 0, message.shape[time] - 1)


def as_ids(message: Tensor) -> Tensor:
    return message.argmax(-1) if message.is_floating_point() else message


def ids_of(output: Any) -> Tensor:
    return as_ids(message_of(output))


def is_heard(ids: Tensor) -> Tensor:
    """True up to and with the first EOS: (..., L) -> (..., L)."""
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


def ends_in_eos(message: Tensor) -> bool:
    ids = as_ids(message)
    return ids.dim() > 1 and bool((ids[..., -1] == EOS).all())


def shifted(message: Tensor, shift: int) -> Tensor:
    """Each symbol's id raised by `shift`. One-hots gain columns in front, or lose them."""
    if not shift:
        return message
    return pad(message, (shift, 0)) if message.is_floating_point() else message + shift


def shift_between(inner: Any, outer: Any, appends: bool) -> int | None:
    """By how much the ids of `outer` exceed those of `inner`. None if they differ otherwise."""
    if not (torch.is_tensor(inner) and torch.is_tensor(outer)):
        return None
    if inner.is_floating_point() != outer.is_floating_point():
        return None
    if as_ids(inner).shape != as_ids(outer).shape:
        return None
    if appends:  # A wrapper may shift the words, and keep the closing EOS.
        inner, outer = without_last_step(inner), without_last_step(outer)
    floats = inner.is_floating_point()
    shift = outer.shape[-1] - inner.shape[-1] if floats else int((outer - inner).max())
    return shift if shift >= 0 and torch.equal(shifted(inner, shift).to(outer), outer) else None
