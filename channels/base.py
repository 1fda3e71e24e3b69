"""What every channel shares: a noise level, a source of draws, and both forms of a message."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from compolab.errors import InputError

Noise = float | Sequence[float]
Draws = Callable[[Sequence[int]], Tensor]


class Channel(nn.Module, ABC):
    """A channel of your own subclasses this and defines `corrupt`.

    Args:
        vocab_size: The number of symbols, V.
        noise: A probability. For a stack, whose messages lead with a run axis, one per run.
        draws: Gives uniform draws of a shape. The default is torch's global generator.
    """

    _levels: Tensor
    times_set = 0
    """How often `noise` was set, by which a schedule tells others' changes from its own."""

    def __init__(self, vocab_size: int, noise: Noise, *, draws: Draws | None = None) -> None:
        super().__init__()
        if vocab_size < 2:
            raise InputError(f"vocab_size must be at least 2, not {vocab_size}")
        self.vocab_size = vocab_size
        self.draws = draws
        self.register_buffer("_levels", torch.zeros(()), persistent=False)
        self.noise = noise

    @abstractmethod
    def corrupt(self, symbols: Tensor) -> Tensor:
        """Draw errors for one-hot or relaxed symbols: (..., V) -> (..., V)."""

    def corrupt_ids(self, ids: Tensor) -> Tensor:
        """The same errors for ids. A channel may define a way that spares the one-hots."""
        return self.corrupt(nn.functional.one_hot(ids, self.vocab_size).float()).argmax(-1)

    def errors(self) -> Tensor | None:
        """E (V, V): row i says what an error turns symbol i into. None if there is no such E."""
        return None

    def matrix(self) -> Tensor | None:
        """W = (1 − noise) I + noise E: W[i, j] is the probability of receiving j when i was sent.

        It is (V, V), or (R, V, V) with a level for each run. It is None unless each symbol is
        corrupted by itself.
        """
        errors = self.errors() if self.is_current("errors") else None
        if errors is None:
            return None
        noise = self._levels[..., None, None]
        return (1 - noise) * torch.eye(*errors.shape).to(noise) + noise * errors.to(noise)

    def is_current(self, shortcut: str) -> bool:
        """Whether the method `shortcut` holds, or a subclass has since changed how errors arise."""
        for kind in (self, *type(self).__mro__):
            if shortcut in vars(kind):
                return True
            if vars(kind).keys() & {"corrupt", "forward"}:
                break
        return False

    def forward(self, message: Tensor) -> Tensor:
        """Corrupt ids of any shape, or one-hot or relaxed symbols (..., V)."""
        if not message.is_floating_point():
            if self.silent:
                return message
            if message.is_cpu and ((message < 0) | (message >= self.vocab_size)).any():
                raise InputError(f"the message has ids outside vocab_size {self.vocab_size}")
            corrupt = type(self) if self.is_current("corrupt_ids") else Channel
            return corrupt.corrupt_ids(self, message.long()).to(message.dtype)
        self.check_width(message)
        return message if self.silent else self.corrupt(message)

    @property
    def noise(self) -> Noise:
        return self._noise

    @noise.setter
    def noise(self, noise: Noise) -> None:
        levels = torch.tensor(noise, dtype=torch.float64)
        if not ((levels >= 0) & (levels <= 1)).all():
            raise InputError(f"noise must be between 0 and 1, not {noise}")
        self._noise, self._silent = noise, not levels.any()
        self.times_set += 1
        self._levels = levels.to(self._levels)

    @property
    def silent(self) -> bool:
        """A silent channel draws nothing, so training goes exactly as it would without it."""
        return self._silent

    def level(self, symbols: Tensor) -> Tensor:
        """The noise, shaped to broadcast against `symbols`."""
        return self._levels.to(symbols.device).view(-1, *[1] * (symbols.dim() - 1))

    def uniform(self, like: Tensor) -> Tensor:
        """A draw from [0, 1) for each entry of `like`."""
        return self.draws(like.shape) if self.draws else torch.rand(like.shape, device=like.device)

    def hits(self, symbols: Tensor) -> Tensor:
        """True for each symbol with probability `noise`: (..., V) -> (..., 1)."""
        return self.uniform(symbols[..., :1]) < self.level(symbols)

    def check_width(self, symbols: Tensor) -> None:
        if symbols.shape[-1:] != (self.vocab_size,):
            raise InputError(
                f"the channel has vocab_size {self.vocab_size}, but got symbols of shape "
                f"{tuple(symbols.shape)}: pass (..., {self.vocab_size}) floats or integer ids"
            )

    def extra_repr(self) -> str:
        return f"vocab_size={self.vocab_size}, noise={self.noise}"
