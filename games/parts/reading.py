"""How a recurrent receiver reads a message."""

import torch
from torch import Tensor

from compolab.stacked.layers import LSTMCell


def read(lstm: LSTMCell, symbols: Tensor, every_step: bool) -> Tensor:
    """Symbols (R, B, L, V) -> the last state (R, B, size), or the state after each symbol."""
    weight, states = lstm.joint_weight(), list[Tensor]()
    cell = symbols.new_zeros(*symbols.shape[:2], lstm.hidden_weight.shape[1])
    for symbol in symbols.unbind(2):
        hidden, cell = lstm.step(weight, symbol, states[-1] if states else None, cell)
        states.append(hidden)
    return torch.stack(states, dim=2) if every_step else states[-1]
