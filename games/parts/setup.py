"""What a game's `build` gets beside its options."""

from dataclasses import dataclass

from compolab.errors import InputError
from compolab.stacked.layers import Rngs
from compolab.stacked.streams import Streams
from games.options import Options, SenderOptions
from games.parts.estimators import Estimator, Exact, Gumbel, Reinforce
from games.parts.tasks import Task


@dataclass(frozen=True)
class Setup:
    options: Options
    n_values: tuple[int, ...]
    """How many values each attribute has."""
    input_shape: tuple[int, ...]
    """Of what the sender sees of one object."""
    task: Task
    streams: Streams

    def rngs(self, name: str) -> Rngs:
        """A generator for each run, from which stacked layers draw their first weights."""
        return self.streams.generators(name)

    @property
    def message_size(self) -> int:
        """The length of a flattened message, for a receiver that reads it all at once."""
        closing_eos = getattr(self.options, "variable_length", False)
        return ((self.options.max_len or 0) + closing_eos) * self.options.vocab_size

    def estimator(self) -> Estimator:
        """The one that the flags ask for."""
        options = self.options
        if not isinstance(options, SenderOptions):
            raise InputError("a game with an estimator needs options that subclass SenderOptions")
        kind = {"gumbel": Gumbel, "reinforce": Reinforce, "exact": Exact}[options.estimator]
        estimator = kind(self.streams, options.variable_length, options.eval_messages == "sample")
        estimator.entropy_bonus = options.entropy_bonus or 0.0
        if isinstance(estimator, Gumbel):
            estimator.temperature = options.temperature
            estimator.straight_through = 1.0 if kind is Exact else options.straight_through
        return estimator
