"""Noise by a stochastic matrix (Kuciński et al. 2021, appendix C.1)."""

from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import threshold

from channels.base import Channel, Draws, Noise
from channels.eos import without_eos_errors
from compolab.errors import InputError
from compolab.kernels.layers import dense
from compolab.stacked.symbols import softmax

MAX_TABLE = 128  # Up to this vocabulary, a product with E costs less than its closed form.


def noisy_logits(logits: Tensor, matrix: Tensor) -> Tensor:
    """Equation 4, noise before sampling: logits (..., V) and W (V, V) -> (..., V)."""
    return torch.log(torch.softmax(logits, -1) @ matrix)


class MatrixNoise(Channel):
    """With probability `noise`, a symbol becomes one of the others, all equally likely.

    The channel's matrix is W = (1 − noise) I + noise E, where E says what an error turns each
    symbol into. W[i, j] is the probability of receiving j when i was sent.

    >>> MatrixNoise(vocab_size=3, noise=0.1).logits(torch.tensor([99.0, 0.0, 0.0])).exp()
    tensor([0.9000, 0.0500, 0.0500])
    """

    stacks = True
    _errors: Tensor | None
    """E, or None if errors are uniform, which needs no (V, V) table."""
    _kept: tuple[Any, ...] = (None, None, None)

    def __init__(self, vocab_size: int, noise: Noise, *, draws: Draws | None = None) -> None:
        super().__init__(vocab_size, noise, draws=draws)
        self.register_buffer("_errors", None, persistent=False)

    @classmethod
    def from_matrix(cls, matrix: Any, noise: Noise = 1.0, *, draws: Draws | None = None) -> Self:
        """A channel with any (V, V) matrix, a row per symbol sent. A lower `noise` mixes in I."""
        errors = stochastic_matrix(matrix)
        channel = cls(len(errors), noise, draws=draws)
        channel._errors = errors
        return channel

    def errors(self) -> Tensor:
        if self._errors is None:
            return (1 - torch.eye(self.vocab_size).to(self._levels)) / (self.vocab_size - 1)
        return self._errors

    def logits(self, logits: Tensor, *, protect_eos: bool = False) -> Tensor:
        """The fast form of `noisy_logits(logits, self.matrix())`. It keeps log 0 finite."""
        self.check(logits)
        if self.silent:
            return logits.log_softmax(-1)
        sent = softmax(logits)
        if self._errors is None and self.vocab_size > MAX_TABLE:
            received = sent.lerp(_spread(sent, protect_eos), self.level(sent).to(sent))
        else:
            matrices = self._matrices(protect_eos).to(sent)
            rows = sent.reshape(len(matrices), -1, self.vocab_size)
            no_bias = rows.new_zeros(len(matrices), 1, self.vocab_size)
            received = dense(rows, matrices, no_bias).view_as(sent)
        tiny = torch.finfo(sent.dtype).tiny
        return threshold(received.to(sent), tiny, tiny).log()

    def corrupt(self, symbols: Tensor) -> Tensor:
        """Multiply each symbol by its own matrix, whose rows are one-hot draws from those of W."""
        draws, level = self.uniform(symbols), self.level(symbols)
        rows = torch.arange(self.vocab_size, device=symbols.device)
        # A draw below the level, divided by it, is uniform again, and picks the error.
        picks = (draws / level).nan_to_num().clamp_max(1 - 2**-24)
        targets = torch.where(draws < level, self._pick_errors(rows, picks), rows)
        return torch.zeros_like(symbols).scatter_add_(-1, targets, symbols)

    def corrupt_ids(self, ids: Tensor) -> Tensor:
        """Two draws for each symbol, whatever the vocabulary: whether it changes, and to what."""
        hits = self.hits(ids.unsqueeze(-1)).view_as(ids)
        return torch.where(hits, self._pick_errors(ids, self.uniform(ids)), ids)

    def _matrices(self, protect_eos: bool) -> Tensor:
        """W for each run (R, V, V). It is kept until the level changes, or moves to a device."""
        levels, protected, matrices = self._kept
        if levels is not self._levels or protected != protect_eos:
            with torch.inference_mode(False):
                errors = without_eos_errors(self.errors()) if protect_eos else self.errors()
                matrices = torch.eye(len(errors)).to(errors).lerp(errors, self.level(errors[None]))
            self._kept = self._levels, protect_eos, matrices
        return matrices

    def _pick_errors(self, sent: Tensor, picks: Tensor) -> Tensor:
        """What an error turns each id into, given a draw from [0, 1) for each."""
        if self._errors is None:
            errors = (picks * (self.vocab_size - 1)).long().clamp_max_(self.vocab_size - 2)
            return errors + (errors >= sent)
        # Row i's bounds are moved to [i, i + 1], so that one search serves all rows.
        bounds = self._errors.to(picks).cumsum(1)
        starts = torch.arange(self.vocab_size, device=picks.device)[:, None]
        bounds = ((bounds / bounds[:, -1:]).double() + starts).flatten()
        found = torch.searchsorted(bounds, (picks.double() + sent).contiguous(), right=True)
        return found - sent * self.vocab_size


def _spread(sent: Tensor, protect_eos: bool) -> Tensor:
    """Probabilities (..., V) times the E of uniform errors, without that table."""
    others = sent.shape[-1] - 1
    if not protect_eos:
        return (1 - sent) / others
    stop, words = sent[..., :1], sent[..., 1:]
    return torch.cat([stop, ((1 - stop) / others).expand_as(words)], dim=-1)


def stochastic_matrix(matrix: Any) -> Tensor:
    """`matrix` as a (V, V) tensor whose rows are distributions, or an error that says why not."""
    try:
        rows = torch.as_tensor(matrix, dtype=torch.float64).detach()
    except (TypeError, ValueError):
        raise InputError("the matrix must be rows of numbers, all of one length") from None
    if rows.dim() != 2 or rows.shape[0] != rows.shape[1]:
        raise InputError(f"the matrix must be square, not of shape {tuple(rows.shape)}")
    if not (rows >= 0).all():
        raise InputError("the matrix isn't stochastic: it has a negative or NaN entry")
    totals = rows.sum(1)
    if (wrong := (totals - 1).abs() > 2e-3).any():
        row = int(wrong.nonzero()[0])
        by_columns = ((rows.sum(0) - 1).abs() <= 2e-3).all()
        raise InputError(
            f"the matrix isn't stochastic: the row of symbol {row} sums to {totals[row]:g}, not 1"
            + ("; its columns do, so transpose it" if by_columns else "")
        )
    return (rows / totals[:, None]).float()
