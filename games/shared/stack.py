"""Building a stack of runs as one EGG game, with the plugins attached."""

from collections.abc import Sequence
from typing import Any

from callbacks import CompositionalityLogger
from channels import Channel, MatrixNoise, NoiseSchedule, NoisySender, PermutationNoise
from compolab.engine import Callback, make_trainer
from compolab.engine.streams import Streams
from games.shared.data import Batches
from games.shared.evaluation import ExtraScores
from games.shared.kl_schedule import KlSchedule
from games.shared.options import Options
from games.shared.run import Run
from losses import TopographicPressure


class Stack:
    """The model of `run`, once for each of `members`: their seed, noise and ct."""

    def __init__(self, run: Run, members: Sequence[dict[str, Any]]) -> None:
        options, data = run.options, run.data
        seeds, noises, cts = (
            [each[key] for each in members] for key in ("random_seed", "noise", "ct")
        )
        self.run = run
        self.streams = Streams(seeds, run.device)
        self.batches = Batches(data, options, self.streams)
        self.channel = _channel(options, noises, self.streams)

        game = run.definition.game(
            options, data.world.n_values, data.input_shape, self.streams, run.kernel
        )
        game.sender = NoisySender(game.sender, self.channel)
        game.sender.tap.wanted = any(cts)  # In training, only the pressure reads what was sent.
        self.game = TopographicPressure(game, cts, options.topo_reference).to(run.device)  # type: ignore[arg-type]
        self.optimizer = run.definition.optimizer(options, self.game)

    def trainer(self, recorders: Sequence[Callback] = ()) -> Any:
        run, options = self.run, self.run.options
        noise = NoiseSchedule(
            self.channel, options.noise_warmup, options.noise_start, options.noise_cycle
        )
        callbacks = [
            self.streams,
            noise,
            KlSchedule(self.game.wrapped, noise, options.kl, options.noise_kl),  # type: ignore[arg-type]
            CompositionalityLogger("labels", eos=None, echo=False),
            ExtraScores(self.batches, self.channel, options.n_epochs),
            *recorders,
        ]
        return make_trainer(
            run.engine,
            self.game,
            self.optimizer,
            self.batches.training(run.updates_per_epoch),
            self.batches.evaluation(self.batches.test_rows),
            callbacks,
            validation_freq=options.validation_freq,
            update_freq=options.update_freq,
            fp16=options.fp16,
        )


def _channel(options: Options, noises: list[float], streams: Streams) -> Channel:
    if options.noise_matrix:
        return MatrixNoise.from_matrix(options.noise_matrix, noises, draws=streams["channel"])
    kind = MatrixNoise if options.channel == "matrix" else PermutationNoise
    return kind(options.vocab_size, noises, draws=streams["channel"])
