"""Which runs can train as one model, and how many of them."""

from dataclasses import dataclass

from games.options import MAX_PRESSED_BATCH, Options
from games.runner.memory import bytes_per_run
from games.runner.run import Run
from games.runner.trial import find_obstacle

MAX_STACK_BYTES = 2**29  # A model that needs more gains little from a larger stack.
MAX_UNEVEN_ROWS = 200_000  # Of all runs together. Each size of a split is evaluated apart.


@dataclass(frozen=True)
class Stacking:
    key: str
    """Equal for runs that can train as one model."""
    size: int
    """The most runs that are worth stacking."""
    obstacle: str | None
    """Why the game can't be stacked at all."""

    @property
    def notes(self) -> list[str]:
        return [f"this game trains a seed at a time, because {self.obstacle}"] * bool(self.obstacle)


_KNOWN: dict[tuple[object, str], Stacking] = {}


def stacking_of(run: Run) -> Stacking:
    """A sweep asks about every seed, so the answer is kept for all runs that share it."""
    # Plain modules are built for one run at a time, and may keep a flag's value anywhere.
    per_run = (run.options if run.structure.run_axis else Options).with_role("per_run")
    may_differ = {*per_run, *run.options.with_role("incidental")} - {"engine"}
    key = repr((run.spec.name, {k: v for k, v in vars(run.options).items() if k not in may_differ}))
    if (run.spec, key) not in _KNOWN:
        _KNOWN[run.spec, key] = _examine(run, key)
    known = _KNOWN[run.spec, key]
    return known if known.size > 1 else Stacking(repr(vars(run.options)), 1, known.obstacle)


def _examine(run: Run, key: str) -> Stacking:
    options, data, structure = run.options, run.data, run.structure
    if structure.obstacle:
        return Stacking(key, 1, structure.obstacle)
    if not run.plugins.channel.target.can_stack():  # type: ignore[attr-defined]
        return Stacking(key, 1, f"the channel {options.channel} doesn't declare `stacks = True`")
    if options.fp16:
        return Stacking(key, 1, "with --fp16 one run's overflow would make all skip the step")

    # The pressure's pairs take memory in the square of the batch.
    limits = [run.spec.stack_size(data), MAX_PRESSED_BATCH**2 // options.batch_size**2]
    if data.images is None and run.device.type == "cpu":  # Images may need pretraining first.
        limits.append(MAX_STACK_BYTES // bytes_per_run(run))
    if not structure.run_axis:
        obstacle = find_obstacle(run) if min(limits) > 1 else "one run of it fills a stack"
        if obstacle:
            return Stacking(key, 1, obstacle)
    if not data.splits_evenly(options):
        can_pad = structure.takes_padded_pools and not data.shows_pixels
        limits.append(MAX_UNEVEN_ROWS // len(data.world) if can_pad else 1)
    return Stacking(key, max(1, min(limits) // max(options.senders, options.receivers)), None)
