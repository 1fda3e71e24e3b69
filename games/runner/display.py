"""What a person sees before and after training, on stderr."""

import csv
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from rich.console import Console
from rich.table import Table

from compolab.datasets.splits import row_ids
from compolab.files import runs
from compolab.files.runs import RunFolder
from games.options import Options, SenderOptions
from games.runner.run import Run

WIDEST_GRID = 6
LONGEST_LIST = 16

Language = dict[tuple[str, ...], Counter[str]]


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def announce(stack: Sequence[Run], start_epoch: int) -> None:
    run, options = stack[0], stack[0].options
    seeds, noises, cts = (
        ",".join(dict.fromkeys(str(each.member[key]) for each in stack))
        for key in ("random_seed", "noise", "ct")
    )
    updates = options.n_epochs * run.updates_per_epoch
    changes = any(each.options.noise != options.noise_start for each in stack)
    warms_up = changes and options.noise_warmup
    if changes and options.noise_cycle:
        on, off = options.noise_cycle
        noises += f" for {on} and {options.noise_start} for {off} in turn"
    warmup = f"{options.noise_start} for {options.noise_warmup} updates, then " if warms_up else ""
    n_messages, n_meanings = _n_messages(run), int(row_ids(run.data.world.meanings).max()) + 1
    say(
        f"engine {run.engine} on {run.device.type} | data {run.data.world.name} | seed {seeds} | "
        f"{options.channel} noise {warmup}{noises} | ct {cts} | {updates} updates | "
        f"{_count(n_messages)} messages for {n_meanings:,} meanings"
        + (f" | resuming after epoch {start_epoch}" if start_epoch else "")
    )
    if warms_up and options.noise_warmup >= updates:
        say(
            f"warning: the run ends after {updates} updates, before the warm-up does, so --noise "
            "never applies: lower --noise_warmup or raise --n_epochs"
        )
    if options.noise_start and not (options.noise_warmup or options.noise_cycle):
        say("warning: --noise_start never applies, because --noise_warmup is 0")
    if n_messages < n_meanings:
        say(
            f"warning: {n_messages:,} messages can't tell {n_meanings:,} meanings apart: raise "
            "--vocab_size or --max_len"
        )
    _warn_of_generations(options, run.given, updates)
    if isinstance(options, SenderOptions):
        _warn_of_unused_flags(options, run.given, updates)
    if run.anatomy.kernel_note:
        say(f"note: the convolutions run in torch, because {run.anatomy.kernel_note}")
    if run.anatomy.run_axis and not run.anatomy.stacks:
        part = "its optimiser mixes weights" if run.anatomy.all_stacked else "it has plain modules"
        say(f"note: this game trains a seed at a time, because {part}")


def _n_messages(run: Run) -> int:
    vocab_size, max_len = run.options.vocab_size, run.options.max_len or 0
    if run.anatomy.eos is None:
        return vocab_size**max_len
    return sum((vocab_size - 1) ** length for length in range(max_len + 1))


def _count(number: int) -> str:
    return f"{number:,}" if number < 10**9 else f"{number:.1e}"


def _warn_of_generations(options: Options, given: Sequence[str], updates: int) -> None:
    for name in ("receiver_reset", "generation_updates"):
        if (every := getattr(options, name)) >= updates:
            say(f"warning: --{name} never applies, because the run ends after {updates} updates")
        elif every and 0 < updates % every < every / 2:
            say(
                f"warning: the run ends {updates % every} updates after its last new receiver, "
                f"which is barely trained: make its {updates} updates a multiple of --{name}"
            )
    for name in given:
        if name.startswith(("imitation_", "receiver_updates")) and not options.generation_updates:
            say(f"warning: --{name} never applies, because --generation_updates is 0")


def _warn_of_unused_flags(options: SenderOptions, given: Sequence[str], updates: int) -> None:
    if options.kl_updates > updates:
        say(
            f"warning: the run ends after {updates} updates, before the KL has gone from "
            f"{options.kl_start} to {options.kl}: lower --kl_updates or raise --n_epochs"
        )
    if "kl_start" in given and not options.kl_updates:
        say("warning: --kl_start never applies, because --kl_updates is 0")
    for name in ("temperature", "straight_through"):
        if name in given and options.estimator != "gumbel":
            say(f"warning: --{name} never applies, because --estimator is {options.estimator}")


def warn_of_leak(run: Run, trained_with: dict[str, Any]) -> None:
    now = run.options.values_with_role("split")
    if other := [name for name, value in trained_with.items() if now.get(name, value) != value]:
        say(
            f"warning: the checkpoint was trained with --{other[0]} {trained_with[other[0]]}, so "
            "this run may test on objects that it has trained on"
        )


def show_result(folder: RunFolder) -> None:
    # Names come from users' files, so nothing is read as markup.
    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    config, line = folder.config(), folder.lines()[-1]
    if missing := [name for name in config["headline"] if name not in line]:
        say(f"warning: the game's headline names {missing[0]}, which it doesn't log")
    line = {name: line[name] for name in config["headline"] if name in line} | line
    scores = [
        (
            name,
            "undefined"
            if value is None
            else f"{value:.3f}"
            if isinstance(value, float)
            else str(value),
        )
        for name, value in line.items()
        if name not in ("mode", "epoch", "updates", "noise", "dataset")
    ]
    half = (len(scores) + 1) // 2
    table = Table(
        title=f"After {line['updates']} updates on {config['dataset']}", show_header=False
    )
    for left, right in zip(scores[:half], [*scores[half:], ("", "")], strict=False):
        table.add_row(*left, *right)
    console.print(table, _language_table(config["attributes"], _read_language(folder)))
    say(f"saved in {folder.path}")


def _read_language(folder: RunFolder) -> Language:
    language: Language = defaultdict(Counter)
    with (folder.path / runs.LANGUAGE).open(encoding="utf-8", newline="") as file:
        for *meaning, message, count in list(csv.reader(file))[1:]:
            language[tuple(meaning)][message] = int(count)
    return dict(language)


def _language_table(attributes: dict[str, list[str]], language: Language) -> Table:
    def cell(meaning: tuple[str, ...]) -> str:
        if meaning not in language:
            return "·"
        message, count = language[meaning].most_common(1)[0]
        share = count / language[meaning].total()
        return message if share > 0.995 else f"{message} ({share:.0%})"

    values = list(attributes.values())
    if len(values) == 2 and len(values[0]) <= LONGEST_LIST and len(values[1]) <= WIDEST_GRID:
        table = Table(" × ".join(attributes), *values[1], title="Commonest messages")
        for first in values[0]:
            table.add_row(first, *(cell((first, second)) for second in values[1]))
        return table
    table = Table(*attributes, "message", title="Commonest messages")
    for meaning in list(language)[:LONGEST_LIST]:
        table.add_row(*meaning, cell(meaning))
    if len(language) > LONGEST_LIST:
        table.caption = f"{len(language) - LONGEST_LIST} more in {runs.LANGUAGE}"
    return table
