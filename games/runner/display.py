"""What a person sees before and after training, on stderr."""

from collections.abc import Sequence

import numpy as np
from rich.console import Console
from rich.table import Table

from compolab.errors import print_notes, say
from compolab.files.runs import RunFolder
from compolab.language import Language
from games.runner.run import Run

WIDEST_GRID = 6
LONGEST_LIST = 16


def announce(stack: Sequence[Run], start_epoch: int) -> None:
    run, options = stack[0], stack[0].options
    seeds, noise, cts = (
        ",".join(dict.fromkeys(str(each.member[key]) for each in stack))
        for key in ("random_seed", "noise", "ct")
    )
    if any(each.options.noise != options.noise_start for each in stack):
        if options.noise_cycle:
            on, off = options.noise_cycle
            noise += f" for {on} and {options.noise_start} for {off} in turn"
        if options.noise_warmup:
            noise = f"{options.noise_start} for {options.noise_warmup} updates, then {noise}"
    split = run.data.split(options, options.random_seed or 0)
    train, test, held_out = (len(np.unique(rows)) for rows in split)
    messages = f"{run.n_messages:,}" if run.n_messages < 10**9 else f"{run.n_messages:.1e}"
    parts = [
        f"engine {run.engine} on {run.device.type}",
        f"data {run.data.world.name}",
        f"seed {seeds}",
        f"{options.channel} noise {noise}",
        f"ct {cts}",
        *[f"{options.senders} senders, {options.receivers} receivers"] * options.is_population,
        f"{options.n_epochs * run.updates_per_epoch} updates",
        f"{messages} messages for {run.data.n_meanings:,} meanings",
        f"{train:,} objects to train, {test:,} to test"
        + f", {held_out:,} held out" * (held_out > 0),
        *[f"resuming after epoch {start_epoch}"] * (start_epoch > 0),
    ]
    say(" | ".join(parts))
    for warning in dict.fromkeys(text for each in stack for text in each.warnings):
        say(f"warning: {warning}")
    print_notes(run.structure.notes)


def show_result(folder: RunFolder) -> None:
    config, line = folder.config(), folder.lines()[-1]
    if missing := [name for name in config["headline"] if name not in line]:
        say(f"warning: {missing[0]} is in the game's headline, but the game doesn't log it")
    line = {name: line[name] for name in config["headline"] if name in line} | line
    hidden = ("mode", "epoch", "updates", "dataset", *(x for x in line if "_sender_" in x))
    scores = [(name, _shown(value)) for name, value in line.items() if name not in hidden]
    half = (len(scores) + 1) // 2
    title = f"After {line['updates']} updates on {config['dataset']}"
    table = Table(title=title, show_header=False)
    for left, right in zip(scores[:half], [*scores[half:], ("", "")], strict=False):
        table.add_row(*left, *right)
    # Names come from users' files, so nothing is read as markup.
    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    console.print(table)
    if config["attributes"]:
        console.print(_language_table(folder.language(folder.sender_file(0))))
    if folder.n_senders > 1:
        say(f"that is the language of sender 0: each of the {folder.n_senders} has its own file")
    say(f"saved in {folder.path}")


def _shown(value: float | None) -> str:
    if value is None:
        return "undefined"
    return f"{value:.3f}" if isinstance(value, float) else str(value)


def _language_table(language: Language) -> Table:
    """Each meaning's commonest message: as a grid for two small attributes, or else as a list."""
    commonest, attributes = language.commonest(), language.attributes
    meaning_of_row = np.unique(language.meanings, axis=0, return_inverse=True)[1].ravel()
    shares = commonest.counts / np.bincount(meaning_of_row, language.counts)
    *columns, messages = list(commonest.columns().values())[: len(attributes) + 1]
    cells = {
        tuple(meaning): message if share > 0.995 else f"{message} ({share:.0%})"
        for share, message, *meaning in zip(shares, messages, *columns, strict=True)
    }
    values = list(attributes.values())
    if len(values) == 2 and len(values[0]) <= LONGEST_LIST and len(values[1]) <= WIDEST_GRID:
        table = Table(" × ".join(attributes), *values[1], title="Commonest messages")
        for first in values[0]:
            table.add_row(first, *(cells.get((first, second), "·") for second in values[1]))
        return table
    table = Table(*attributes, "message", title="Commonest messages")
    for meaning in list(cells)[:LONGEST_LIST]:
        table.add_row(*meaning, cells[meaning])
    if len(cells) > LONGEST_LIST:
        table.caption = f"{len(cells) - LONGEST_LIST} more in the run's folder"
    return table
