"""New agents: those that a population starts with, and those that replace the oldest."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch.optim import Optimizer

from callbacks.renewal import Renewal, forget
from compolab.stacked.grouping import Member
from compolab.stacked.streams import generator
from games.graph import ROLES
from games.runner.population.agents import own_tensors
from games.runner.population.game import Population


def reseeded(member: Member, purpose: str, number: int) -> Member:
    """`member` with another seed that follows from its own. Number 0 keeps the run's."""
    seed = member["random_seed"]
    derived = int(generator(seed, purpose, number).integers(2**63))
    return member | {"random_seed": derived if number else seed}


def add_agents(
    population: Population, members: Sequence[Member], birth: int, numbers: dict[str, int]
) -> None:
    """In each run, give the agent `numbers[role]` new weights, which `birth` decides."""
    run = population.batches.run
    game, _ = run.builder.build([reseeded(member, "agents", birth) for member in members])
    for role, number in numbers.items():
        agents = population.agents[role]
        agents.put(agents.rows(np.full(len(members), number)), own_tensors(getattr(game, role)))


class Turnover(Renewal):
    """Replaces the oldest agent, the oldest receiver, or the oldest sender and receiver.

    Args:
        iterated: With --generation_updates, the `IteratedLearning` of the game's seats.
        optimizer: One for the weights in those seats, with which a new sender imitates.
    """

    agents = ()

    def __init__(
        self, population: Population, members: Sequence[Member], iterated: Any, optimizer: Optimizer
    ) -> None:
        self.population, self.members, self.iterated = population, members, iterated
        self.options = options = population.batches.run.options
        super().__init__(
            options.turnover or options.receiver_reset or options.generation_updates, None
        )
        if iterated:
            iterated.act_on(population.wrapped, optimizer)

    def oldest(self, generation: int) -> dict[str, int]:
        """The agents that make way for `generation`, by role. Among equals, the lowest number."""
        counts = {role: agents.count for role, agents in self.population.agents.items()}
        if self.options.turnover:
            queue = [{x: i} for i in range(max(counts.values())) for x in ROLES if i < counts[x]]
            return queue[(generation - 1) % len(queue)]
        roles = ROLES if self.iterated else ("receiver",)
        return {role: (generation - 1) % counts[role] for role in roles}

    def before_update(self, generation: int, age: int) -> None:
        if generation and not age:
            self._replace(generation)
        if self.iterated:
            rests = generation and age < self.options.receiver_updates
            self.population.resting = self.oldest(generation)["sender"] if rests else -1

    def _replace(self, generation: int) -> None:
        population, numbers = self.population, self.oldest(generation)
        if self.iterated:
            shape = population.n_runs, population.n_seats
            population.seat(np.stack([np.full(shape, numbers[role]) for role in ROLES]))
            self.iterated.hand_over()
        else:
            founders = max(self.options.senders, self.options.receivers)
            add_agents(population, self.members, founders + generation, numbers)
        for role, number in numbers.items():
            agents = population.agents[role]
            rows = agents.rows(np.full(population.n_runs, number))
            if self.iterated:
                agents.put(rows, {k: x[:: population.n_seats] for k, x in agents.seated.items()})
            forget(self.trainer.optimizer, [agents.parameters[row] for row in rows])
