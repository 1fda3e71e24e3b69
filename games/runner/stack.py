"""A stack of runs as one EGG game, with the plugins attached."""

from collections.abc import Sequence
from typing import Any

from callbacks import CompositionalityLogger, checkpoints
from callbacks.checkpoints import Checkpoint
from channels import Channel, MatrixNoise, NoiseSchedule, NoisySender, PermutationNoise
from compolab.engine import Callback, make_trainer
from compolab.stacked.grouping import Member
from games.options import SenderOptions
from games.runner.batches import Batches
from games.runner.evaluation import ExtraScores, WholeLanguage
from games.runner.generations import generation_callbacks
from games.runner.global_draws import GlobalDraws
from games.runner.gpu_memory import FitEvaluation
from games.runner.kl_schedule import KlSchedule
from games.runner.logs import UniformLogs
from games.runner.run import Run
from games.runner.settings import Settings
from losses import TopographicPressure


class Stack:
    """The model of `run`, once for each of `members`."""

    def __init__(self, run: Run, members: Sequence[Member]) -> None:
        if len(members) > 1 and not run.anatomy.stacks:
            raise ValueError(f"runs of {run.spec.name} would share weights, and can't be stacked")
        options, spec, builder = run.options, run.spec, run.builder
        game, setup = builder.build(members)
        run.data.connect(game)
        self.run, self.members, self.streams = run, members, setup.streams
        self.batches = Batches(run, setup.task, self.streams)

        self.channel = self._channel()
        game.sender = NoisySender(game.sender, self.channel)
        # In training, only the pressure reads what was sent.
        game.sender.tap.wanted = any(member["ct"] for member in members)
        if run.anatomy.has_hidden_state or options.topo_reference == "meaning":
            game = TopographicPressure(game, self._each("ct"), options.topo_reference)  # type: ignore[arg-type]
            game.most_values = max(run.data.world.n_values)
        self.game = UniformLogs(game, run.anatomy.run_axis).to(run.device)

        self.optimizer = builder.optimizer(self.game, setup)
        self.scheduler = spec.scheduler(setup.options, self.optimizer) if spec.scheduler else None
        self.callbacks = spec.callbacks(setup.options, self.game.unpressed)
        self._settings = Settings(self.game, self.optimizer)

    def trainer(self, recorders: Sequence[Callback] = ()) -> Any:
        run, options = self.run, self.run.options
        noise = NoiseSchedule(
            self.channel, options.noise_warmup, options.noise_start, options.noise_cycle
        )
        callbacks = [FitEvaluation(self.batches), self.streams, GlobalDraws(self.streams), noise]
        if isinstance(options, SenderOptions):
            callbacks.append(KlSchedule(self.game.unpressed, noise, options))
        callbacks += [
            self.game.training_scores,
            CompositionalityLogger("labels", eos=run.anatomy.eos, echo=False),
            *[WholeLanguage(self.batches)] * run.data.whole_language,
            ExtraScores(self.batches, self._each("noise")),
            *generation_callbacks(self.batches, self.members),
            *self.callbacks,
            *recorders,
        ]
        return make_trainer(
            run.engine,
            self.game,
            self.optimizer,
            self.batches.training(run.updates_per_epoch),
            self.batches.test(),
            callbacks,
            scheduler=self.scheduler,
            validation_freq=options.validation_freq,
            update_freq=options.update_freq,
            fp16=options.fp16,
        )

    def checkpoint(self, slot: int, epoch: int) -> Checkpoint:
        own = slot if self.run.anatomy.all_stacked else None
        return checkpoints.take(self.game, self.optimizer, own, epoch) | {
            "settings": self._settings.state_dict(),
            "callbacks": {name: each.state_dict() for name, each in self._stateful().items()},
        }

    def restore(self, by_slot: Sequence[Checkpoint]) -> None:
        stacked = self.run.anatomy.all_stacked
        checkpoints.restore_weights(self.game, by_slot, stacked)
        checkpoints.restore_optimizer(self.game, self.optimizer, by_slot, stacked)
        self._settings.load_state_dict(by_slot[0]["settings"])
        for name, each in self._stateful().items():
            if name in by_slot[0]["callbacks"]:
                each.load_state_dict(by_slot[0]["callbacks"][name])

    def _stateful(self) -> dict[str, Any]:
        """The game's own scheduler and callbacks that have a `state_dict`."""
        parts = [each for each in (self.scheduler, *self.callbacks) if hasattr(each, "state_dict")]
        return {f"{index}.{type(each).__name__}": each for index, each in enumerate(parts)}

    def _each(self, name: str) -> Any:
        """A per-run option as the plugins take it: a list if there is a run axis."""
        values = [member[name] for member in self.members]
        return values if self.run.anatomy.run_axis else values[0]

    def _channel(self) -> Channel:
        options, noise, draws = self.run.options, self._each("noise"), self.streams["channel"]
        if options.noise_matrix:
            return MatrixNoise.from_matrix(options.noise_matrix, noise, draws=draws)
        kind = MatrixNoise if options.channel == "matrix" else PermutationNoise
        return kind(options.vocab_size, noise, draws=draws)
