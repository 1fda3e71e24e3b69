"""What every channel shares: a noise level, a source of draws, and both forms of a message."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from compolab.errors import InputError

Noise = float | Sequence[float]
Draws = Callable[[Sequence[int]], Tensor]


class Channel(nn.Module):
    """A channel of your own subclasses this, and defines `forward` or `corrupt`.

    In a game, either one gets one-hot or relaxed symbols (B, L, V), and returns the same.

    Args:
        vocab_size: The number of symbols, V.
        noise: A probability. For a stack, whose messages lead with a run axis, one per run.
        draws: Gives uniform draws of a shape. The default is torch's global generator.
    """

    stacks = False
    """Whether this class takes a level for each run, and draws only through `uniform`."""
    changes_length = False
    silent: bool
    """True at noise 0, where a channel draws nothing and training goes as without it."""
    times_set = 0
    """How often `noise` was set, so that a schedule can notice a change that it didn't make."""
    _levels: Tensor

    def __init__(self, vocab_size: int, noise: Noise, *, draws: Draws | None = None) -> None:
        super().__init__()
        if vocab_size < 2:
            raise InputError(f"vocab_size must be at least 2, not {vocab_size}")
        self.vocab_size = vocab_size
        self.draws = draws
        self.register_buffer("_levels", torch.zeros(()), persistent=False)
        self.noise = noise

    @classmethod
    def can_stack(cls) -> bool:
        """`stacks` is not inherited, since a subclass may have been written for one run."""
        return bool(vars(cls).get("stacks"))

    def forward(self, message: Tensor) -> Tensor:
        """Corrupt ids (..., L), or one-hot or relaxed symbols (..., L, V)."""
        if self.silent:
            return message
        self.check(message)
        if message.is_floating_point():
            return self.corrupt(message)
        kind = type(self) if self.still_holds("corrupt_ids") else Channel
        return kind.corrupt_ids(self, message.long()).to(message.dtype)

    def corrupt(self, symbols: Tensor) -> Tensor:
        """Draw errors for one-hot or relaxed symbols: (..., L, V) -> (..., L, V)."""
        raise InputError(f"the channel {type(self).__name__} must define `forward` or `corrupt`")

    def corrupt_ids(self, ids: Tensor) -> Tensor:
        """The same errors for ids. A subclass may define a faster way, without one-hots."""
        return self.corrupt(one_hot(ids, self.vocab_size).float()).argmax(-1)

    def transmit(self, message: Tensor) -> Tensor:
        """Call the channel on a game's messages. A user's channel always gets (B, L, V)."""
        if self.can_stack() or (self.silent and type(self).forward is Channel.forward):
            return self(message)
        if not message.is_floating_point():
            self.check(message)
            symbols = one_hot(message.long(), self.vocab_size).float()
            return self.transmit(symbols).argmax(-1).to(message.dtype)
        run_axes, name = self._levels.dim(), type(self).__name__
        sent = message.flatten(run_axes, -3).clone()  # The channel may change it in place.
        received = self(sent)
        if not torch.is_tensor(received) or received.shape[:-1] != sent.shape[:-1]:
            raise InputError(f"the channel {name} must return the shape it got, {list(sent.shape)}")
        if sent.requires_grad and not received.requires_grad:
            raise InputError(
                f"the channel {name} loses the gradient, so the sender couldn't learn: move or mix "
                "the symbols with torch.where, gather or roll, not by way of argmax"
            )
        return received.to(message.dtype).unflatten(run_axes, message.shape[run_axes:-2])

    def errors(self) -> Tensor | None:
        """E (V, V): row i says what an error turns symbol i into. None if there is no such E."""
        return None

    def matrix(self) -> Tensor | None:
        """W = (1 − noise) I + noise E: W[i, j] is the probability of receiving j when i was sent.

        It is (V, V), or (R, V, V) with a level for each run. It is None unless each symbol is
        corrupted by itself.
        """
        errors = self.errors() if self.still_holds("errors") else None
        if errors is None:
            return None
        noise = self._levels[..., None, None]
        return (1 - noise) * torch.eye(*errors.shape).to(noise) + noise * errors.to(noise)

    def still_holds(self, method: str) -> bool:
        """False if a subclass has changed how errors arise, and has not redefined `method`."""
        for kind in (self, *type(self).__mro__):
            if method in vars(kind):
                return True
            if vars(kind).keys() & {"corrupt", "forward", "hits"}:
                break
        return False

    @property
    def noise(self) -> Noise:
        return self._noise

    @noise.setter
    def noise(self, noise: Noise) -> None:
        levels = torch.tensor(noise, dtype=torch.float64)
        if not ((levels >= 0) & (levels <= 1)).all():
            raise InputError(f"noise must be between 0 and 1, not {noise}")
        self._noise, self.silent = noise, not levels.any()
        self.times_set += 1
        self._levels = levels.to(self._levels)

    def level(self, symbols: Tensor) -> Tensor:
        """The noise, shaped to broadcast against `symbols`."""
        return self._levels.to(symbols.device).view(-1, *[1] * (symbols.dim() - 1))

    def uniform(self, like: Tensor) -> Tensor:
        """A draw from [0, 1) for each entry of `like`."""
        return self.draws(like.shape) if self.draws else torch.rand(like.shape, device=like.device)

    def choices(self, like: Tensor, count: int) -> Tensor:
        """A draw from 0 to count − 1 for each entry of `like`."""
        return (self.uniform(like) * count).long().clamp_max(count - 1)

    def hits(self, symbols: Tensor) -> Tensor:
        """True for each symbol with probability `noise`: (..., V) -> (..., 1)."""
        return self.uniform(symbols[..., :1]) < self.level(symbols)

    def check(self, message: Tensor) -> None:
        size = self.vocab_size
        if not message.is_floating_point():
            if message.is_cpu and ((message < 0) | (message >= size)).any():
                raise InputError(f"the message has ids outside the channel's vocab_size {size}")
        elif message.shape[-1:] != (size,):
            shape = tuple(message.shape)
            raise InputError(f"the channel has vocab_size {size}, but got symbols of shape {shape}")

    def extra_repr(self) -> str:
        return f"vocab_size={self.vocab_size}, noise={self.noise}"


def build_channel(
    kind: Callable[..., Channel], vocab_size: int, noise: Noise, draws: Draws | None = None
) -> Channel:
    """The channel that `--channel` names. One that can't stack gets its level as a float."""
    plain: Any = getattr(kind, "func", kind)  # With flags of its own, it is a `partial`.
    if isinstance(noise, Sequence) and not plain.can_stack():
        (noise,) = noise
    channel = kind(vocab_size, noise)
    channel.draws = draws
    return channel
