"""The expected loss over all messages, for `--estimator exact`.

Tensors lead with a run axis in a stack, and have none in a game of plain modules.
"""

from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from channels import NoisySender
from compolab.engine.meanings import MEANINGS
from compolab.stacked.symbols import softmax
from games.parts.estimators import Message
from games.parts.tasks import Batch, NameAttributes


def expected_loss(logits: Tensor, matrix: Tensor | None, losses: Tensor) -> Tensor:
    """Σ_m (p W)(m | x) loss(m, x), for a sender whose symbols are independent: (..., B).

    Args:
        logits: (..., B, L, V), the sender's. Their softmax is p.
        matrix: (..., V, V), the channel's W, or None without noise.
        losses: (..., B, V^L), if each of `all_messages` were received.
    """
    received = softmax(logits)
    if matrix is not None:
        received = (received.flatten(-3, -2) @ matrix.to(received)).view_as(received)
    # Average over the last symbol, then over the one before it, and so on.
    for symbol in reversed(received.unbind(-2)):
        losses = (losses.unflatten(-1, (-1, symbol.shape[-1])) * symbol.unsqueeze(-2)).sum(-1)
    return losses.squeeze(-1)


@lru_cache(maxsize=8)
def all_messages(length: int, vocab_size: int, device: torch.device) -> Tensor:
    """The one-hots (V^L, L, V) of every message. The last symbol changes fastest."""
    ids = torch.cartesian_prod(*[torch.arange(vocab_size)] * length).view(-1, length)
    return torch.eye(vocab_size)[ids].to(device)


def listen_to_all(game: Any, message: Message, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
    """A `Game`'s expected task loss (..., B), and the scores of the `message` that was drawn."""
    *runs, n_examples, length, vocab_size = message.logits.shape
    symbols = all_messages(length, vocab_size, message.logits.device).to(message.logits)
    axis, n_messages, symbols = len(runs), len(symbols), symbols.expand(*runs, -1, -1, -1)
    every = game.sender.estimator.message(symbols, symbols)
    place_values = vocab_size ** torch.arange(length - 1, -1, -1, device=symbols.device)
    drawn = (message.symbols[..., :length, :].argmax(-1) * place_values).sum(-1)

    # If the receiver gets only the message, it answers each once. Else it answers B × M pairs.
    hears_alone = batch.receiver_input is None and set(batch.aux_input or ()) <= {MEANINGS, "rows"}
    if hears_alone and getattr(game.loss, "__func__", None) is NameAttributes.loss:
        answers = game.answer(every)
        losses = game.loss.__self__.loss_table(answers, batch.labels)
    else:
        x, labels, context, aux_input = (_repeat_each(part, n_messages, axis) for part in batch)
        pairs = Message._make(_repeat_all(part, n_examples, axis) for part in every)
        if hears_alone:
            answers = _repeat_all(game.answer(every), n_examples, axis)
        else:
            answers = game.answer(pairs, context, aux_input)
        losses, _ = game.loss(x, pairs.symbols, context, answers, labels, aux_input)
        losses = losses.unflatten(axis, (n_examples, n_messages))
        drawn = drawn + n_messages * torch.arange(n_examples, device=drawn.device)

    drawn = drawn.view(*drawn.shape, *[1] * (answers.dim() - drawn.dim()))
    answer = answers.detach().take_along_dim(drawn, axis)
    x, labels, context, aux_input = batch
    _, scores = game.loss(x, message.symbols, context, answer, labels, aux_input)
    is_noisy = isinstance(game.sender, NoisySender) and not getattr(
        game.sender.channel, "silent", False
    )
    matrix = game.sender.matrix() if is_noisy else None
    if every.lengths is not None:
        scores["length"] = expected_loss(message.logits, matrix, every.lengths.unsqueeze(-2))
    return expected_loss(message.logits, matrix, losses), scores


def _repeat_each(part: Any, times: int, axis: int) -> Any:
    """a, b -> a, a, b, b."""
    if isinstance(part, dict):
        return {name: _repeat_each(value, times, axis) for name, value in part.items()}
    return None if part is None else part.repeat_interleave(times, axis)


def _repeat_all(part: Any, times: int, axis: int) -> Any:
    """a, b -> a, b, a, b."""
    return None if part is None else torch.cat([part] * times, axis)
