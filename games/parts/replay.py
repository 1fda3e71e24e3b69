"""Giving a receiver a chosen message, in any game that the runner trains."""

from typing import Any

import torch
from torch import Tensor, nn

from compolab.engine.messages import ids_of
from compolab.engine.senders import Parts
from games.parts.estimators import Message, lengths_of
from games.parts.game import Game


def output_like(example: Any, ids: Tensor, vocab_size: int) -> Any:
    """The message `ids` in the same form as `example`, which is an output of the sender."""
    symbols = nn.functional.one_hot(ids, vocab_size).float()
    if isinstance(example, Message):
        logits = torch.zeros_like(symbols[..., : example.logits.shape[-2], :])
        if example.lengths is None:
            return Message(symbols, logits)
        return Message(symbols, logits, lengths_of(ids))
    if isinstance(example, tuple):
        return ids, *[torch.zeros_like(ids, dtype=torch.float32)] * 2
    return symbols


def answer_to(game: Any, output: Any, receiver_input: Tensor | None) -> Tensor:
    """The receiver's output for a sender's `output`."""
    if isinstance(game, Game):
        return game.answer(output, receiver_input)
    if isinstance(output, tuple):  # REINFORCE's receivers find the length themselves.
        return game.receiver(output[0], receiver_input, None)[0]
    answer = game.receiver(output, receiver_input, None)
    if Parts(game.sender).eos is None:
        return answer
    last = lengths_of(ids_of(output)).long() - 1  # It has answered after each symbol.
    return answer[torch.arange(len(answer)), last]
