"""Building a game for the members of a stack, and finding out what was built."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import nn

from compolab.engine.senders import Parts
from compolab.errors import InputError
from compolab.stacked.grouping import Member
from compolab.stacked.streams import Streams
from games.options import Options, SenderOptions
from games.parts.candidates import PickCandidate
from games.parts.definition import GameDefinition
from games.parts.game import Game
from games.parts.optimizers import ELEMENTWISE, make_optimizer
from games.parts.setup import Setup
from games.parts.tasks import NameAttributes
from games.parts.vision import Vision
from games.runner.plain import stack_games
from games.runner.seeding import Seeding


@dataclass(frozen=True)
class Structure:
    """What the runner must know of a game before it trains."""

    run_axis: bool
    """Whether any layer is stacked, so that batches lead with a run axis."""
    all_stacked: bool
    """Whether each run has its own copy of every weight and buffer."""
    optimizer: str
    eos: int | None
    has_hidden_state: bool
    recurrent: bool
    takes_padded_pools: bool
    """Whether the task gives the same batches when `Objects.pool` repeats rows."""
    shares_candidates: bool
    """Whether the receiver takes one set of candidates (R, 1, C, ...) for a whole batch."""
    kernel: str
    notes: tuple[str, ...]
    obstacle: str | None
    """Why no two runs can be stacked, as far as that shows without playing."""

    @property
    def stacks(self) -> bool:
        """Whether stacked layers alone keep the runs apart."""
        return self.all_stacked and not self.obstacle


_KNOWN: dict[tuple[object, str], Structure] = {}


@dataclass(frozen=True)
class Builder:
    spec: GameDefinition
    options: Options
    n_values: tuple[int, ...]
    input_shape: tuple[int, ...]
    device: torch.device

    def build(self, members: Sequence[Member]) -> tuple[Any, Setup]:
        """The game for `members`, on the CPU and without plugins, and what it was built from."""
        if len(members) == 1 or self.structure().run_axis:
            return self._build_at_once(members)
        games, setups = zip(*(self._build_at_once([member]) for member in members), strict=True)
        streams = setups[0].streams  # The first game holds these, and now draws for all runs.
        streams.begin([member["random_seed"] for member in members])
        return stack_games(games, streams), replace(setups[0], options=self._options_of(members))

    def _options_of(self, members: Sequence[Member]) -> Options:
        """A per-run flag is a tuple, so that no builder takes one run's value for all of them."""
        options = copy.copy(self.options)
        vars(options).update({key: tuple(each[key] for each in members) for key in members[0]})
        return options

    def _build_at_once(self, members: Sequence[Member]) -> tuple[Any, Setup]:
        streams = Streams([member["random_seed"] for member in members], self.device)
        options = self._options_of(members)
        with Seeding(streams):
            task = self.spec.task(options) if self.spec.task else NameAttributes()
            setup = Setup(options, self.n_values, self.input_shape, task, streams)
            game = self.spec.build(options, setup)

        if not all(isinstance(getattr(game, x, None), nn.Module) for x in ("sender", "receiver")):
            raise InputError(f"{self.spec.name} must build a game with a sender and a receiver")
        tensors = (*game.named_parameters(), *game.named_buffers())
        if lazy := [name for name, values in tensors if nn.parameter.is_lazy(values)]:
            raise InputError(f"{lazy[0]} is in a lazy module: use one that takes its input's size")
        if isinstance(options, SenderOptions):
            if not isinstance(game, Game):
                raise InputError(
                    f"{self.spec.name} would ignore the flags of SenderOptions, since it builds no "
                    "games.Game: subclass Options instead"
                )
            game.kl, game.length_cost = options.kl, options.length_cost
        return game, setup

    def optimizer(self, game: nn.Module, setup: Setup) -> torch.optim.Optimizer:
        return (self.spec.optimizer or make_optimizer)(setup.options, list(game.parameters()))

    def structure(self) -> Structure:
        """A sweep asks about every seed, so the answer is kept for all runs that share it."""
        ignored = {*self.options.with_role("per_run"), *self.options.with_role("incidental")}
        shared = {name: value for name, value in vars(self.options).items() if name not in ignored}
        key = self.spec, repr((shared, self.n_values, self.input_shape, self.device))
        if key not in _KNOWN:
            _KNOWN[key] = self._examine()
        return _KNOWN[key]

    def _examine(self) -> Structure:
        """Build the game for one run and for two. A weight that is per run doubles."""
        member = self.options.values_with_role("per_run")
        (game, setup), (pair, _) = (self._build_at_once([member] * n) for n in (1, 2))
        weights, doubled = game.state_dict(), pair.state_dict()
        shared = [
            name
            for name, values in weights.items()
            if name not in doubled or (values.shape[:1], doubled[name].shape[:1]) != ((1,), (2,))
        ]
        run_axis = len(shared) < len(weights)
        if run_axis and not isinstance(game, Game):
            raise InputError(f"{self.spec.name} has stacked layers, which need a games.Game")
        optimizer = type(self.optimizer(game, setup)).__name__.lower()
        vision = next((layer for layer in game.modules() if isinstance(layer, Vision)), None)
        notes = []
        if vision and vision.kernel_note:
            notes.append(f"the convolutions run in torch, because {vision.kernel_note}")
        obstacle = None
        if not isinstance(game, Game):
            obstacle = f"its {type(game).__name__} is not a games.Game"
        elif run_axis and shared:
            obstacle = f"{shared[0]} is in a plain module, beside stacked layers"
        elif optimizer not in ELEMENTWISE:
            obstacle = "its optimiser mixes weights"
        parts = Parts(game.sender)
        return Structure(
            run_axis=run_axis,
            all_stacked=not shared,
            optimizer=optimizer,
            eos=parts.eos,
            has_hidden_state=parts.hidden_layer is not None,
            recurrent=bool(parts.stepwise),
            takes_padded_pools=type(setup.task) in (NameAttributes, PickCandidate),
            shares_candidates=getattr(game.receiver, "shares_candidates", False),
            kernel=vision.kernel if vision else "torch",
            notes=tuple(notes),
            obstacle=obstacle,
        )
