"""One update of a population: pair the agents, let the pairs play, and say who learns."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from compolab.engine import Interaction
from compolab.engine.interactions import RUN
from compolab.engine.wrapper import Wrapper
from compolab.stacked.streams import generator
from games.graph import ROLES
from games.runner.batches import Batches
from games.runner.population.agents import Agents
from games.runner.scores import ScoredGame


def draw_pairs(plays_with: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A graph (N, M) -> the senders and the receivers (2, min(N, M)) of one update.

    It is the heaviest matching under random weights, so no agent plays twice, and every edge has
    a chance. Where the graph leaves agents over, some of the pairs are not edges.
    """
    weights = rng.standard_exponential(plays_with.shape) * plays_with
    return np.array(linear_sum_assignment(weights, maximize=True))


def draw_speeds(seed: int, role: str, count: int, slowest: float) -> np.ndarray:
    """Each agent's probability of learning from an update: log-uniform from `slowest` to 1."""
    return slowest ** generator(seed, f"{role} speeds").random(count)


class Population(Wrapper):
    """The populations of R runs, who take turns in the seats of one pair's game.

    The game has K seats for each run: one for each pair of an update if it stacks, or else one.
    Its plugins therefore see nothing but a stack of pairs. `forward` gives the agents their
    gradients, and returns a loss whose own backward pass does nothing.
    """

    own_attributes = ("batches", "n_runs", "n_seats", "agents", "speeds", "plays_with", "resting")

    def __init__(self, game: ScoredGame, batches: Batches, seeds: Sequence[int]) -> None:
        super().__init__(game)
        options, all_seats = batches.run.options, len(batches.streams.seeds)
        self.batches, self.n_runs, self.n_seats = batches, len(seeds), all_seats // len(seeds)
        counts = dict(zip(ROLES, (options.senders, options.receivers), strict=True))
        self.agents = {x: Agents(getattr(game, x), all_seats, len(seeds), counts[x]) for x in ROLES}
        self.speeds = {
            role: np.stack([draw_speeds(seed, role, count, options.slowest) for seed in seeds])
            for role, count in counts.items()
        }
        self.plays_with = np.zeros((options.senders, options.receivers), bool)
        self.plays_with[tuple(np.transpose(options.edges))] = True
        self.resting = -1
        """A sender that learns nothing for now, as in the first updates of its generation."""

    def seat(self, pairs: np.ndarray) -> None:
        """Put senders and receivers (2, R, K) into the game."""
        for agents, numbers in zip(self.agents.values(), pairs, strict=True):
            agents.seat(agents.rows(numbers))

    def forward(self, *batch: Any) -> tuple[Tensor, Interaction]:
        if not self.training:
            return self._first_senders_language(batch)
        pairs, learns = self._draw()
        n_turns = pairs.shape[-1] // self.n_seats
        losses = []
        for turn, own_batch in enumerate(chain([batch], self.batches.training(n_turns - 1))):
            seats = np.s_[..., turn * self.n_seats : (turn + 1) * self.n_seats]
            losses.append(self._update(own_batch, pairs[seats], learns[seats]))
        return torch.stack(losses).mean().requires_grad_(), Interaction.empty()

    def _draw(self) -> tuple[np.ndarray, np.ndarray]:
        """This update's senders and receivers, and whether each learns: both (2, R, pairs)."""
        rngs = self.batches.streams.generators("pairs")[:: self.n_seats]
        pairs = np.stack([draw_pairs(self.plays_with, rng) for rng in rngs], axis=1)
        coins = np.stack([rng.random(pairs[:, 0].shape) for rng in rngs], axis=1)
        runs = np.arange(self.n_runs)[:, None]
        speeds = np.stack([self.speeds[x][runs, pairs[i]] for i, x in enumerate(ROLES)])
        is_edge = self.plays_with[pairs[0], pairs[1]]
        learns = (coins < speeds) & is_edge
        learns[0] &= pairs[0] != self.resting
        # An idle seat repeats another pair, so that the training scores are of edges only.
        spare = pairs[:, runs, is_edge.argmax(1)[:, None]]
        return np.where(is_edge, pairs, spare), learns

    def _update(self, batch: Any, pairs: np.ndarray, learns: np.ndarray) -> Tensor:
        if not self.batches.run.options.partition:
            return self._play(batch, pairs, dict(zip(ROLES, learns, strict=True)))
        # A sender learns from the receiver it drew, and that receiver from its own sender.
        self._play(batch, pairs[[1, 1]], {"receiver": learns[1]})
        return self._play(batch, pairs, {"sender": learns[0]})

    def _play(self, batch: Any, pairs: np.ndarray, learns: dict[str, np.ndarray]) -> Tensor:
        """Play one batch. Only the roles in `learns` get gradients."""
        self.seat(pairs)
        loss, _ = self.wrapped(*batch)
        weights = [x for role in learns for x in self.agents[role].learned.values()]
        gradients = iter(torch.autograd.grad(loss, weights, materialize_grads=True))
        for role, mask in learns.items():
            agents = self.agents[role]
            own = [next(gradients) for _ in agents.learned]
            agents.learn(agents.rows(pairs[ROLES.index(role)]), mask.ravel(), own)
        return loss.detach() / self.n_seats

    def _first_senders_language(self, batch: Any) -> tuple[Tensor, Interaction]:
        """For a game's own callbacks, which expect one language for each run."""
        first_edge = np.argwhere(self.plays_with)[0]
        self.seat(np.broadcast_to(first_edge[:, None, None], (2, self.n_runs, self.n_seats)))
        loss, logs = self.wrapped(*batch)
        kept = logs.aux_input[RUN] % self.n_seats == 0
        logs.labels, logs.message = logs.labels[kept], logs.message[kept]
        logs.aux_input = {name: values[kept] for name, values in logs.aux_input.items()}
        logs.aux_input[RUN] //= self.n_seats
        return loss / self.n_seats, logs
