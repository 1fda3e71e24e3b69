"""What a user should know about a run's flags. Runs store these warnings, and reports show them."""

from collections.abc import Iterator

from compolab.datasets.splits import Split
from games.options import SenderOptions
from games.parts.checkpoints import Checkpoint
from games.runner.evaluation import MIN_TEST_OBJECTS
from games.runner.run import Run


def find_warnings(run: Run, split: Split, loaded: Checkpoint | None) -> Iterator[str]:
    options, updates = run.options, run.options.n_epochs * run.updates_per_epoch
    if run.n_messages < run.data.n_meanings:
        yield (
            f"{run.n_messages:,} messages can't tell {run.data.n_meanings:,} meanings apart: raise "
            "--vocab_size or --max_len"
        )
    if len(split.test) < MIN_TEST_OBJECTS:
        yield (
            f"the test set has fewer than {MIN_TEST_OBJECTS} objects, so it is not scored: lower "
            "--train_fraction"
        )
    if options.noise != options.noise_start and options.noise_warmup >= updates:
        yield (
            f"the run ends after {updates} updates, before the warm-up does, so training never "
            "has --noise: lower --noise_warmup or raise --n_epochs"
        )
    if isinstance(options, SenderOptions) and options.kl_updates > updates:
        yield (
            f"the run ends after {updates} updates, before the KL has gone from "
            f"{options.kl_start} to {options.kl}: lower --kl_updates or raise --n_epochs"
        )
    for name in ("receiver_reset", "generation_updates"):
        if (every := getattr(options, name)) >= updates:
            yield f"--{name} has no effect, because the run ends after {updates} updates"
        elif every and 0 < updates % every < every / 2:
            yield (
                f"the run ends {updates % every} updates after its last new receiver, which is "
                f"barely trained: make its {updates} updates a multiple of --{name}"
            )
    if options.turnover >= updates:
        yield f"--turnover has no effect, because the run ends after {updates} updates"
    for name in run.given:
        if reason := _why_unused(run, name):
            yield f"--{name} has no effect, because {reason}"
    now = options.values_with_role("split")
    for name, value in (loaded["split"] if loaded else {}).items():
        if now.get(name, value) != value:
            yield (
                f"the checkpoint was trained with --{name} {value}, so this run may test on "
                "objects that it has trained on"
            )


def _why_unused(run: Run, name: str) -> str | None:
    values = vars(run.options)
    if name == "noise_start" and values[name]:
        return None if values["noise_warmup"] or values["noise_cycle"] else "--noise_warmup is 0"
    if name == "partition" and values[name] and values["senders"] == 1:
        return "there is one sender"
    if name == "noise_eos" and run.structure.eos is None:
        return "these messages have no EOS"
    if name.startswith(("imitation_", "receiver_updates")) and not values["generation_updates"]:
        return "--generation_updates is 0"
    if not isinstance(run.options, SenderOptions):
        return None
    if name == "kl_start" and not values["kl_updates"]:
        return "--kl_updates is 0"
    if name in ("temperature", "straight_through") and values["estimator"] != "gumbel":
        return f"--estimator is {values['estimator']}"
    return None
