"""What a person sees before and after training, on stderr."""

import csv
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from rich.console import Console
from rich.table import Table

from compolab import runs
from compolab.runs import RunFolder
from games.shared.run import Run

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
    say(
        f"engine {run.engine} on {run.device.type} | data {run.data.world.name} | seed {seeds} | "
        f"{options.channel} noise {warmup}{noises} | ct {cts} | {updates} updates"
        + (f" | resuming after epoch {start_epoch}" if start_epoch else "")
    )
    if warms_up and options.noise_warmup >= updates:
        say(
            f"warning: the run ends after {updates} updates, before the warm-up does, so --noise "
            "never applies: lower --noise_warmup or raise --n_epochs"
        )
    if options.noise_start and not (options.noise_warmup or options.noise_cycle):
        say("warning: --noise_start never applies, because --noise_warmup is 0")
    if run.kernel_note:
        say(f"note: the convolutions run in torch, because {run.kernel_note}")


def warn_of_leak(run: Run, trained_with: dict[str, Any]) -> None:
    if other := [name for name, value in trained_with.items() if run.split_options[name] != value]:
        say(
            f"warning: the checkpoint was trained with --{other[0]} {trained_with[other[0]]}, so "
            "this run may test on objects that it has trained on"
        )


def show_result(folder: RunFolder) -> None:
    # Names come from users' files, so nothing is read as markup.
    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    config, line = folder.config(), folder.lines()[-1]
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
