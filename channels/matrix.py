"""Noise by a stochastic matrix (Kuciński et al. 2021, appendix C.1)."""

from typing import Any, Self

import torch
from torch import Tensor

from channels.base import Channel, Draws, Noise
from compolab.errors import InputError
from compolab.senders import EOS


class MatrixNoise(Channel):
    """With probability `noise`, a symbol becomes one of the others, all equally likely.

    The channel's matrix is W = (1 − noise) I + noise E, where E says what an error turns each
    symbol into. W[i, j] is the probability of receiving j when i was sent.

    >>> MatrixNoise(vocab_size=3, noise=0.1).logits(torch.tensor([99.0, 0.0, 0.0])).exp()
    tensor([0.9000, 0.0500, 0.0500])
    """

    _errors: Tensor

    def __init__(self, vocab_size: int, noise: Noise, *, draws: Draws | None = None) -> None:
        super().__init__(vocab_size, noise, draws=draws)
        errors = (1 - torch.eye(vocab_size)) / (vocab_size - 1)
        self.register_buffer("_errors", errors, persistent=False)

    @classmethod
    def from_matrix(cls, matrix: Any, noise: Noise = 1.0, *, draws: Draws | None = None) -> Self:
        """A channel with any (V, V) matrix, a row per symbol sent. A lower `noise` mixes in I."""
        errors = stochastic_matrix(matrix)
        channel = cls(len(errors), noise, draws=draws)
        channel._errors = errors
        return channel

    def logits(self, logits: Tensor, *, protect_eos: bool = False) -> Tensor:
        """Equation 4, for noise before sampling: log(softmax(logits) W), (..., V) -> (..., V)."""
        self.check_width(logits)
        if self.silent:
            return logits.log_softmax(-1)
        sent = logits.softmax(-1)
        errors = (_without_eos(self._errors) if protect_eos else self._errors).to(sent)
        received = sent.lerp((sent @ errors).to(sent), self.level(sent).to(sent))
        return received.clamp_min(torch.finfo(received.dtype).tiny).log()

    def corrupt(self, symbols: Tensor) -> Tensor:
        """Multiply each symbol by its own matrix, whose rows are one-hot draws from those of W."""
        draws, level = self.uniform(symbols), self.level(symbols)
        # A draw below the level, divided by it, is uniform again, and picks the error.
        picks = (draws / level).nan_to_num().clamp_max(1 - 2**-24)
        bounds = self._errors.to(picks).cumsum(1)
        by_row = picks.reshape(-1, self.vocab_size).T.contiguous()
        errors = torch.searchsorted(bounds / bounds[:, -1:], by_row, right=True)
        unchanged = torch.arange(self.vocab_size, device=symbols.device)
        targets = torch.where(draws < level, errors.T.reshape(symbols.shape), unchanged)
        return torch.zeros_like(symbols).scatter_add(-1, targets, symbols)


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


def _without_eos(errors: Tensor) -> Tensor:
    """An error that would make or destroy an EOS leaves the symbol as it is: (V, V) -> (V, V)."""
    kept = errors.clone()
    kept[EOS, :] = kept[:, EOS] = 0
    return kept + torch.diag((errors - kept).sum(1))
