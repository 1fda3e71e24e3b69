"""What `compolab measure` tells people."""

from collections.abc import Iterator
from math import isnan
from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

from compolab.measure.corpus import Corpus, Layout
from compolab.metrics.language import END, Language
from compolab.tables import plain_spelling

_LOWER_IS_BETTER = ("conflict_count", "tree_reconstruction_error")


def print_report(report: dict[str, Any]) -> None:
    # Names come from the user's file, so nothing is read as markup or as a terminal's controls.
    attributes = ", ".join(f"{_shown(name)} ({n})" for name, n in report["attributes"].items())
    if report["dataset"]:
        print(f"Data: {_shown(report['dataset'])}")
    eos = "" if report["eos"] is None else f", cut at {report['eos']!r}"
    print(f"{report['rows']:,} rows, {report['meanings']:,} meanings: {attributes}")
    print(
        f"{report['messages']:,} messages: vocabulary {report['vocab_size']:,},"
        f" length up to {report['max_len']}{eos}"
    )
    fields = {"value": "value"}
    if report["permutations"]:
        fields |= {"chance": "chance", "p_value": "p"}
    table = Table("metric", box=box.SIMPLE_HEAD)
    for heading in fields.values():
        table.add_column(heading, justify="right")
    for key, result in report["metrics"].items():
        cells = ("n/a" if isnan(result[field]) else f"{result[field]:z.3f}" for field in fields)
        table.add_row(f"{key} (lower is better)" if key in _LOWER_IS_BETTER else key, *cells)
    Console(width=100, highlight=False).print(table)
    if report["permutations"]:
        print(
            f"Chance and p: {report['permutations']:,} permutations of the messages among the"
            f" meanings, seed {report['seed']}.\n"
            "Permuting can't change entropy or mutual information."
        )


def _shown(name: str) -> str:
    return name if name.isprintable() else repr(name)


def doubts(corpus: Corpus, language: Language, layout: Layout) -> Iterator[str]:
    """Signs that the file was read otherwise than the user meant."""
    rows, length = len(corpus.meanings), language.messages.shape[1]
    if corpus.symbols and layout.attributes is None and len(corpus.attributes) > 1 and rows > 3:
        for name, values in zip(corpus.attributes, corpus.meanings.T, strict=True):
            if (size := len(np.unique(values))) in (1, rows):
                sign = "never varies" if size == 1 else "differs in every row"
                yield f"{name!r} {sign}; if it is no attribute, use --attributes"
    spellings: dict[str, str] = {}
    for symbol in corpus.symbols:
        if (first := spellings.setdefault(plain_spelling(symbol), symbol)) != symbol:
            yield f"{first!r} and {symbol!r} count as different symbols"
            break
    if layout.separator is None and length == 1 and any(len(s) > 1 for s in corpus.symbols):
        yield "every message is one symbol; to split it into characters, use --separator ''"
    if layout.eos is None and corpus.eos is None and length > 1:
        sizes = (language.messages != END).sum(axis=1)
        last = language.messages[np.arange(len(sizes)), sizes - 1]
        if len(last) > 1 and (last == last[0]).all():
            yield "every message ends in the same symbol; if it marks the end, name it with --eos"
