"""What a game turns out to be when it is built."""

from dataclasses import dataclass

from compolab.engine.senders import Parts
from compolab.errors import InputError
from games.parts.game import Game
from games.parts.optimizers import ELEMENTWISE
from games.parts.vision import Vision
from games.runner.building import Builder


@dataclass(frozen=True)
class Anatomy:
    run_axis: bool
    """Whether any layer is stacked, so that batches lead with a run axis."""
    all_stacked: bool
    """Whether each run has its own copy of every weight and buffer."""
    optimizer: str
    eos: int | None
    has_hidden_state: bool
    recurrent: bool
    kernel: str
    kernel_note: str | None
    """Why the convolutions aren't fused, if the user should know."""

    @property
    def stacks(self) -> bool:
        return self.all_stacked and self.optimizer in ELEMENTWISE


_KNOWN: dict[tuple[object, str], Anatomy] = {}


def examine(builder: Builder) -> Anatomy:
    """A sweep asks about every seed, so the answer is kept for all runs that could share it."""
    options = builder.options
    ignored = {*options.with_role("per_run"), *options.with_role("incidental")}
    shared = {name: value for name, value in vars(options).items() if name not in ignored}
    key = builder.spec, repr((shared, builder.n_values, builder.input_shape, builder.device))
    if key not in _KNOWN:
        _KNOWN[key] = _examine(builder)
    return _KNOWN[key]


def _examine(builder: Builder) -> Anatomy:
    """Build the game for one run and for two. What is per run grows, and what is shared doesn't."""
    member = builder.options.values_with_role("per_run")
    (game, setup), (pair, _) = builder.build([member]), builder.build([member, member])
    doubled = pair.state_dict()
    stacked = [
        name in doubled and (values.shape[:1], doubled[name].shape[:1]) == ((1,), (2,))
        for name, values in game.state_dict().items()
    ]
    if any(stacked) and not isinstance(game, Game):
        raise InputError(f"{builder.spec.name} has stacked layers, which need a games.Game")
    vision = next((layer for layer in game.modules() if isinstance(layer, Vision)), None)
    parts = Parts(game.sender)
    return Anatomy(
        run_axis=any(stacked),
        all_stacked=all(stacked),
        optimizer=type(builder.optimizer(game, setup)).__name__.lower(),
        eos=parts.eos,
        has_hidden_state=parts.hidden_layer is not None,
        recurrent=parts.stepwise,
        kernel=vision.kernel if vision else "torch",
        kernel_note=vision.kernel_note if vision else None,
    )
