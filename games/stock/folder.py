"""The run folder of a stock game."""

import csv
import io
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from callbacks.compositionality import Languages
from compolab.engine.interactions import eos_to_the_end
from compolab.errors import InputError
from compolab.files import runs
from compolab.files.migrations import FORMAT_VERSION
from compolab.files.records import versions
from compolab.files.writing import write_bytes, write_json


def start(path: Path, game: str, options: dict[str, Any]) -> None:
    """Write the config, unless that would lose another run. A sweep writes its own."""
    folder = runs.RunFolder(path)
    resumes = options["load_from_checkpoint"] or options["preemptable"]
    if folder.lines() and not (resumes and folder.config()["game"] == game):
        raise InputError(f"{path} holds a run: choose another --out_dir")
    plain = {
        k: v if isinstance(v, int | float | str | None) else str(v) for k, v in options.items()
    }
    path.mkdir(parents=True, exist_ok=True)
    config = {"format_version": FORMAT_VERSION, "game": game, "options": plain}
    write_json(path / runs.CONFIG, config | {"versions": versions()})
    folder.set_status("unfinished")


def finish(path: Path) -> None:
    folder = runs.RunFolder(path)
    last = (folder.lines() or [{"epoch": 0, "loss": 0}])[-1]
    if last["loss"] is None:
        folder.set_status("failed", epoch=last["epoch"], reason="the loss is NaN or infinite")
    else:
        folder.set_status("finished", epoch=last["epoch"])


def save_languages(path: Path, languages: Languages) -> None:
    """A population's first sender gets language.csv, and each other one a file beside it."""
    meanings, by_sender, eos = languages
    attributes = {
        f"attribute_{number}": [str(value) for value in np.unique(column)]
        for number, column in enumerate(meanings.T, start=1)
    }
    for index, messages in enumerate(by_sender):
        name = f"language_sender_{index}.csv" if index else runs.LANGUAGE
        write_bytes(path / name, _as_csv(list(attributes), meanings, messages, eos))
    config = runs.RunFolder(path).config()
    write_json(path / runs.CONFIG, config | {"attributes": attributes, "eos": eos})


def _as_csv(names: list[str], meanings: np.ndarray, messages: np.ndarray, eos: int | None) -> bytes:
    """The distinct pairs of meaning and message, with their counts. What follows an EOS is EOS."""
    texts = (" ".join(map(str, row)) for row in eos_to_the_end(messages, eos).tolist())
    counts = Counter(zip(map(tuple, meanings.tolist()), texts, strict=True))
    content = io.StringIO()
    table = csv.writer(content, lineterminator="\n")
    table.writerow([*names, "message", "count"])
    table.writerows([*meaning, text, count] for (meaning, text), count in sorted(counts.items()))
    return content.getvalue().encode()
