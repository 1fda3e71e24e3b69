"""`compolab measure FILE`: score a language from any source."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import track

from compolab import runs
from compolab.errors import InputError, Parser
from compolab.files import strict_json
from compolab.measure.arrays import read_npz
from compolab.measure.corpus import NO_EOS, Corpus, Layout
from compolab.measure.display import doubts, print_report
from compolab.measure.scores import METRICS, check_cost, default_permutations, score
from compolab.measure.text import read_csv, read_json_lines
from compolab.metrics.language import Language

FORMAT_VERSION = 1
MAX_PERMUTATIONS = 100_000

_READERS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), read_csv),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), read_json_lines),
    ".npz": read_npz,
}


def main(params: Sequence[str]) -> None:
    options = _parser().parse_args(params)
    if not 0 <= (options.permutations or 0) <= MAX_PERMUTATIONS:
        raise InputError(f"--permutations must be from 0 to {MAX_PERMUTATIONS:,}")
    if options.seed < 0:
        raise InputError("--seed must be 0 or more")
    layout = Layout(**{field.name: getattr(options, field.name) for field in fields(Layout)})

    corpus = read_corpus(options.file, layout)
    language = Language.read(corpus.meanings, corpus.messages, corpus.end)
    check_cost(options.file, language)
    for doubt in doubts(corpus, language, layout):
        print(f"note: {doubt}", file=sys.stderr)

    permutations = options.permutations
    if permutations is None:
        permutations = default_permutations(language)
    scores = track(
        score(corpus, language, permutations, options.seed),
        "Scoring",
        total=len(METRICS),
        console=Console(stderr=True),
        transient=True,
        disable=not sys.stderr.isatty(),
    )
    report = {
        "format_version": FORMAT_VERSION,
        "dataset": _dataset_of_run(options.file),
        **_describe(corpus, language),
        "permutations": permutations,
        "seed": options.seed,
        "metrics": {key: asdict(result) for key, result in scores},
    }
    if options.json:
        print(strict_json(report))
    else:
        print_report(report)


def read_corpus(path: Path, layout: Layout) -> Corpus:
    if path.is_dir():
        path = _language_of_run(path)
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if path.suffix.lower() in {".xlsx", ".xls", ".ods", ".numbers"}:
        raise InputError(f"{path} is a workbook: save its sheet as CSV")
    if reader := _READERS.get(path.suffix.lower()):
        if layout.meanings:
            raise InputError("--meanings is for EGG's interactions: use --attributes")
        return reader(path, layout)
    if layout != Layout(eos=layout.eos, meanings=layout.meanings):
        raise InputError(
            "--attributes, --message_column and --separator are for .csv, .tsv, .jsonl and .npz"
            " files: for EGG's interactions use --meanings"
        )
    from compolab.measure.egg_files import read_interaction

    return read_interaction(path, layout)


def _language_of_run(folder: Path) -> Path:
    run = runs.RunFolder(folder)
    if run.started:
        run.config()  # Refuses a later format.
    if not (folder / runs.LANGUAGE).is_file():
        why = f"the run is {run.status().get('state')}" if run.started else "name a file or a run"
        raise InputError(f"{folder} has no {runs.LANGUAGE}: {why}")
    return folder / runs.LANGUAGE


def _dataset_of_run(path: Path) -> str | None:
    """Named, so that a language of rendered images is never taken for one of real ones."""
    run = runs.RunFolder(path.parent if path.name == runs.LANGUAGE else path)
    return run.config().get("dataset") if run.started else None


def _describe(corpus: Corpus, language: Language) -> dict[str, Any]:
    sizes = [len(np.unique(values)) for values in language.meanings.T]
    return {
        "rows": len(corpus.meanings),
        "attributes": dict(zip(corpus.attributes, sizes, strict=True)),
        "meanings": len(language.meanings),
        "messages": len(language.messages),
        "vocab_size": len(language.symbols),
        "max_len": language.messages.shape[1],
        "eos": corpus.eos,
    }


def _column(text: str) -> str:
    return text.strip().lower()


def _parser() -> argparse.ArgumentParser:
    parser = Parser(prog="compolab measure", description="Score a language from a file.")
    add = parser.add_argument
    add(
        "file",
        type=Path,
        metavar="FILE",
        help="a run's folder; a .csv, .tsv, .jsonl or .npz file; or an interaction saved by EGG",
    )
    add("--json", action="store_true", help="print JSON in place of the table")
    add(
        "--attributes",
        type=lambda text: [_column(name) for name in text.split(",")],
        metavar="A,B",
        help="the attribute columns (default: all but the message and count)",
    )
    add(
        "--message_column",
        type=_column,
        default=Layout.message_column,
        metavar="NAME",
        help="the column, key or array of the messages (default: %(default)s)",
    )
    add(
        "--separator",
        metavar="TEXT",
        help="what stands between symbols, or '' for a symbol per character (default: spaces)",
    )
    add(
        "--eos",
        metavar="SYMBOL",
        help=f"cut messages at this symbol (default: {NO_EOS}, but 0 for EGG's recurrent games)",
    )
    add(
        "--meanings",
        choices=("labels", "sender_input"),
        help="the field of an EGG interaction that holds the attributes (default: found)",
    )
    add(
        "--permutations",
        type=int,
        metavar="N",
        help="for the chance levels; 0 skips them (default: 199, or 19 for a large language)",
    )
    add("--seed", type=int, default=0, help="of the permutations (default: %(default)s)")
    return parser
