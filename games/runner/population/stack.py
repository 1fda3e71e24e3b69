"""A stack of runs that are populations."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from compolab.engine import Callback
from compolab.files.runs import RunFolder
from compolab.stacked.grouping import Member
from games.parts import checkpoints
from games.parts.checkpoints import Checkpoint
from games.parts.setup import Setup
from games.runner.population.evaluation import PopulationEvaluation
from games.runner.population.game import Population
from games.runner.population.turnover import Turnover, add_agents, reseeded
from games.runner.run import Run
from games.runner.schedules import generation_callbacks
from games.runner.stack import Stack
from games.runner.stacking import stacking_of


class PopulationStack(Stack):
    """A stack with a slot for each pair that plays at once, and agents that take turns in them."""

    def __init__(self, run: Run, members: Sequence[Member]) -> None:
        pairs = min(run.options.senders, run.options.receivers)
        self.n_seats = 1 if stacking_of(run).obstacle else pairs
        seats = [reseeded(each, "seats", seat) for each in members for seat in range(self.n_seats)]
        super().__init__(run, members, seats)
        self.scores = PopulationEvaluation(self.population, self._logger(), self.evaluation)

    def write_languages(self, folder: RunFolder, slot: int) -> None:
        self.scores.write(folder, slot)

    def checkpoint(self, slot: int, epoch: int) -> Checkpoint:
        """`agents` has each role's tensors, which lead with an axis for its agents.

        `model` is the first sender and receiver, with all that the agents share.
        """
        population, stacked = self.population, self.run.structure.all_stacked
        population.seat(np.zeros((2, population.n_runs, self.n_seats), np.int64))
        state: Checkpoint = super().checkpoint(slot * self.n_seats, epoch) | {"agents": {}}
        state["population"] = [agents.count for agents in population.agents.values()]
        for role, agents in population.agents.items():
            own = slice(slot * agents.count, (slot + 1) * agents.count)
            shapes = {
                k: x.shape[stacked:] for k, x in getattr(self.game, role).state_dict().items()
            }
            state["agents"][role] = {
                name: _copy(values[own]).reshape(agents.count, *shapes[name])
                for name, values in agents.kept.items()
            }
        for name, weights in self._named_agents(slot).items():
            if moments := self.optimizer.state.get(weights):
                state["optimizer"][name] = {key: _copy(x) for key, x in moments.items()}
        return state

    def _restore_agents(self, by_slot: Sequence[Checkpoint]) -> None:
        by_seat = [each for each in by_slot for _ in range(self.n_seats)]
        checkpoints.restore_weights(self.game, by_seat, self.run.structure.all_stacked)
        weights = [each for group in self.optimizer.param_groups for each in group["params"]]
        index_of, state = {each: index for index, each in enumerate(weights)}, {}
        for slot, checkpoint in enumerate(by_slot):
            for role, agents in self.population.agents.items():
                rows = slot * agents.count + np.arange(agents.count)
                agents.put(rows, checkpoint["agents"][role])
            named = self._named_agents(slot)
            for name, moments in checkpoint["optimizer"].items():
                state[index_of[named[name]]] = {key: _copy(x) for key, x in moments.items()}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state})

    def _make_optimizer(self, setup: Setup) -> torch.optim.Optimizer:
        seeds = [member["random_seed"] for member in self.members]
        self.played = self.population = Population(self.game, self.batches, seeds)
        roles = self.population.agents
        for number in range(max(agents.count for agents in roles.values())):
            numbers = {role: number for role, agents in roles.items() if number < agents.count}
            add_agents(self.population, self.members, number, numbers)
        self._seats_optimizer = super()._make_optimizer(setup)
        everyone = nn.ParameterList(x for agents in roles.values() for x in agents.parameters)
        return self.run.builder.optimizer(everyone, setup)

    def _renewing(self) -> list[Callback]:
        options = self.run.options
        if not (options.turnover or options.receiver_reset or options.generation_updates):
            return []
        iterated = options.generation_updates and generation_callbacks(self.batches, self.seats)[0]
        return [Turnover(self.population, self.members, iterated, self._seats_optimizer)]

    def _measuring(self) -> list[Callback]:
        return [self.scores]

    def _named_agents(self, slot: int) -> dict[str, nn.Parameter]:
        return {
            f"{role}.{number}": agents.parameters[slot * agents.count + number]
            for role, agents in self.population.agents.items()
            for number in range(agents.count)
        }


def _copy(value: Any) -> Any:
    """Saving a view would save the whole stack."""
    return value.detach().to("cpu", copy=True) if torch.is_tensor(value) else value
