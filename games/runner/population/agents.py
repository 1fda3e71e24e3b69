"""Keeping many agents, and putting some of them into a game."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from compolab.engine.wrapper import unwrapped
from compolab.stacked.streams import upload
from games.parts.vision import FrozenVision

State = dict[str, Tensor]


class Agents:
    """All the senders, or all the receivers, of R runs. Agent i of run r is row r × count + i.

    `module` is the game's sender or receiver, which has room for S agents at a time: its seats.
    Each agent's weights are one parameter, so the optimiser keeps its state and step count apart,
    and leaves it alone in an update that gives it no gradient.
    """

    def __init__(self, module: nn.Module, n_seats: int, n_runs: int, count: int) -> None:
        self.count, self.n_seats, tensors = count, n_seats, own_tensors(module)
        self.seated = {name: x.detach().view(n_seats, -1) for name, x in tensors.items()}
        self.learned = {name: x for name, x in tensors.items() if x.requires_grad}
        self.buffers = [name for name in tensors if name not in self.learned]

        sizes = [self.seated[name].shape[1] for name in self.learned]
        weights = next(iter(self.learned.values())).new_zeros(n_runs * count, sum(sizes))
        self.parameters = [nn.Parameter(row) for row in weights]
        self.kept: State = dict(zip(self.learned, weights.split(sizes, dim=1), strict=True))
        for name in self.buffers:
            self.kept[name] = self.seated[name][:1].repeat(n_runs * count, 1)
        self.device = weights.device

    def rows(self, numbers: np.ndarray) -> np.ndarray:
        """Agents' numbers within their runs (R, ...) -> their rows, flattened."""
        by_run = numbers.reshape(len(numbers), -1)
        return (by_run + self.count * np.arange(len(numbers))[:, None]).ravel()

    def seat(self, rows: np.ndarray) -> None:
        """Copy the agents `rows` (S,) into the game."""
        index = upload(rows, self.device)
        for name, seated in self.seated.items():
            torch.index_select(self.kept[name], 0, index, out=seated)

    def learn(self, rows: np.ndarray, learns: np.ndarray, gradients: Sequence[Tensor]) -> None:
        """Give the seated agents for which `learns` (S,) holds their gradients and new buffers."""
        by_seat = torch.cat([x.reshape(self.n_seats, -1) for x in gradients], dim=1).unbind()
        seats = np.flatnonzero(learns)
        for seat, row in zip(seats.tolist(), rows[seats].tolist(), strict=True):
            self.parameters[row].grad = by_seat[seat]
        if self.buffers:
            index = upload(seats, self.device)
            self.put(rows[seats], {name: self.seated[name][index] for name in self.buffers})

    def put(self, rows: np.ndarray, state: State) -> None:
        """Overwrite the agents `rows` (n,) with tensors that hold n agents each."""
        index = upload(rows, self.device)
        for name, values in state.items():
            kept = self.kept[name]
            kept[index] = values.detach().reshape(len(rows), kept.shape[1]).to(kept)


def own_tensors(agent: nn.Module) -> State:
    """An agent's weights and buffers, without the pretrained vision that all agents share."""
    agent = unwrapped(agent)
    frozen = [layer for layer in agent.modules() if isinstance(layer, FrozenVision)]
    shared = {buffer for layer in frozen for buffer in layer.buffers()}
    return {name: x for name, x in agent.state_dict(keep_vars=True).items() if x not in shared}
