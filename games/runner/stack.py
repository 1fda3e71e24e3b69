"""A stack of runs as one EGG game, with the plugins attached."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from torch.optim import Optimizer

from callbacks import CompositionalityLogger
from channels import NoisySender
from compolab.engine import Callback, make_trainer
from compolab.engine.wrapper import Wrapper
from compolab.files.runs import HELD_OUT, RunFolder
from compolab.stacked.grouping import Member
from games.parts import checkpoints
from games.parts.checkpoints import Checkpoint
from games.parts.setup import Setup
from games.runner.batches import Batches
from games.runner.evaluation import Evaluation
from games.runner.run import Run
from games.runner.schedules import NoiseAndKl, generation_callbacks
from games.runner.scores import ScoredGame
from games.runner.seeding import Seeding
from games.runner.settings import Settings
from games.runner.unlabelled import UnlabelledMetrics
from losses import ExtraLosses, TopographicPressure

MAX_ONE_HOT = 64  # Up to this vocabulary, one-hots cost no more than ids.


class Stack:
    """The model of `run`, once for each of `members`. A population gives each several `seats`."""

    def __init__(self, run: Run, members: Sequence[Member], seats: Sequence[Member] = ()) -> None:
        self.seats = seats or members
        if len(self.seats) > 1 and run.structure.obstacle:
            raise ValueError(f"runs can't be stacked, because {run.structure.obstacle}")
        if len(self.seats) > 1:  # Then plain modules get a run axis too.
            run = replace(run, structure=replace(run.structure, run_axis=True, all_stacked=True))
        options, spec, builder = run.options, run.spec, run.builder
        game, setup = builder.build(self.seats)
        run.data.connect(game)
        if options.vocab_size > MAX_ONE_HOT and getattr(game.receiver, "reads_ids", False):
            game.sender.estimator.prefers_ids = True
        self.run, self.members, self.streams = run, members, setup.streams
        seeds = [x["random_seed"] for x in members for _ in range(len(self.seats) // len(members))]
        self.batches = Batches(run, setup.task, self.streams, split_seeds=seeds)

        self.channel = run.plugins.make_channel(
            options, self._each("noise"), self.streams["channel"]
        )
        eos: Any = "auto" if run.structure.eos is None else options.noise_eos
        game.sender = NoisySender(game.sender, self.channel, eos=eos)
        game.sender.tap.wanted = any(member["ct"] for member in members)
        self.bare_game = game
        if run.plugins.losses:
            game = ExtraLosses(game, {x.name: x.bound(vars(options)) for x in run.plugins.losses})
        if run.structure.has_hidden_state or options.topo_reference == "meaning":
            game = TopographicPressure(game, self._each("ct"), options.topo_reference)  # type: ignore[arg-type]
            game.most_values = max(run.data.world.n_values, default=None)
        self.game = ScoredGame(game, run.structure.run_axis).to(run.device)
        self.evaluation = Evaluation(self.game, self.batches, self.channel.noise)

        self.played: Wrapper = self.game
        self.optimizer = self._make_optimizer(setup)
        self.scheduler = spec.scheduler(setup.options, self.optimizer) if spec.scheduler else None
        self.callbacks = spec.callbacks(setup.options, self.bare_game)
        self.settings = Settings(self.game, self.optimizer)
        self._stateful: dict[str, Any] = {
            f"{index}.{type(part).__name__}": part
            for index, part in enumerate(
                x for x in (self.scheduler, *self.callbacks) if hasattr(x, "state_dict")
            )
        }
        self._restored: dict[str, Any] = {}

    def trainer(self, recorders: Sequence[Callback] = ()) -> Any:
        """The callbacks first set the draws and levels, then measure, and then record."""
        run, options = self.run, self.run.options
        setting = [Seeding(self.streams), NoiseAndKl(self.bare_game, options), *self._renewing()]
        trainer = make_trainer(
            run.engine,
            self.played,
            self.optimizer,
            self.batches.training(run.updates_per_epoch),
            self.batches.language(),
            [*setting, *self._measuring(), *self.callbacks, *recorders],
            scheduler=self.scheduler,
            validation_freq=options.validation_freq,
            update_freq=options.update_freq,
            fp16=options.fp16,
        )
        if scaler := getattr(trainer, "scaler", None):  # EGG's loss scale under --fp16.
            self._stateful["scaler"] = scaler
            if "scaler" in self._restored:
                scaler.load_state_dict(self._restored["scaler"])
        return trainer

    def write_languages(self, folder: RunFolder, slot: int) -> None:
        folder.write_language(self.evaluation.language(slot))
        if held_out := self.evaluation.held_out(slot):
            folder.write_language(held_out, HELD_OUT)

    def checkpoint(self, slot: int, epoch: int) -> Checkpoint:
        own = slot if self.run.structure.all_stacked else None
        return checkpoints.take(self.game, self.optimizer, own, epoch) | {
            "settings": self.settings.state_dict(),
            "callbacks": {name: each.state_dict() for name, each in self._stateful.items()},
        }

    def restore(self, by_slot: Sequence[Checkpoint]) -> None:
        self._restore_agents(by_slot)
        self.settings.load_state_dict(by_slot[0]["settings"])
        self._restored = by_slot[0]["callbacks"]
        for name in self._stateful.keys() & self._restored.keys():
            self._stateful[name].load_state_dict(self._restored[name])

    def _restore_agents(self, by_slot: Sequence[Checkpoint]) -> None:
        stacked = self.run.structure.all_stacked
        checkpoints.restore_weights(self.game, by_slot, stacked)
        checkpoints.restore_optimizer(self.game, self.optimizer, by_slot, stacked)

    def _make_optimizer(self, setup: Setup) -> Optimizer:
        return self.run.builder.optimizer(self.game, setup)

    def _renewing(self) -> list[Callback]:
        return generation_callbacks(self.batches, self.members)

    def _measuring(self) -> list[Callback]:
        return [self.game.means, self._logger(), self.evaluation]

    def _logger(self) -> Callback:
        run, options = self.run, vars(self.run.options)
        added = {each.name: each.bound(options) for each in run.plugins.metrics}
        if not run.data.training_sees_labels:
            return UnlabelledMetrics(self.game, self.batches, added)
        eos = run.structure.eos
        return CompositionalityLogger("labels", eos=eos, echo=False, extra_metrics=added)

    def _each(self, name: str) -> Any:
        """A per-run option as the plugins take it: a list if there is a run axis."""
        values = [member[name] for member in self.seats]
        return values if self.run.structure.run_axis else values[0]
