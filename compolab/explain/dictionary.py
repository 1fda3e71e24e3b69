"""A language's dictionary, in the form that `compolab explain` prints as JSON."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from compolab.explain.words import Word, compact
from compolab.language import PAD, Language
from compolab.metrics.counting import distinct_rows

N_EXAMPLES = 3
N_COMMONEST = 20

Record = dict[str, Any]


def make_dictionary(language: Language, words: list[Word], separator: str | None = None) -> Record:
    """`words` give an entry each, in their order. Each row counts as often as it occurred."""

    def text(symbols: Iterable[int]) -> str:
        return (" " if separator is None else separator).join(language.spell(symbols))

    counts, attributes = language.counts, list(language.attributes.items())
    messages, entries = compact(language.messages), []
    symbols_explained = np.zeros_like(messages, dtype=bool)
    values_explained = np.zeros(language.meanings.shape, dtype=bool)
    for attribute, value, piece in words:
        cells, (name, values) = piece.cells(messages), attributes[attribute]
        said, meant = cells.any(axis=1), language.meanings[:, attribute] == value
        hits = np.flatnonzero(said & meant)
        symbols_explained |= cells & meant[:, None]
        values_explained[hits, attribute] = True
        entry = {
            "attribute": name,
            "value": values[value],
            "word": text(piece.symbols),
            "symbols": language.spell(piece.symbols),
            "position": piece.position,
            "count": int(counts[hits].sum()),
            "precision": float(counts[hits].sum() / counts[said].sum()),
            "recall": float(counts[hits].sum() / counts[meant].sum()),
            "examples": [
                {"meaning": language.meaning(row), "message": text(language.symbols(row))}
                for row in hits[np.argsort(-counts[hits], kind="stable")[:N_EXAMPLES]]
            ],
            "swap": None,
        }
        entries.append(entry)
    named = {(word.attribute, word.value) for word in words}
    explained = {
        "symbols": _share(symbols_explained, messages != PAD, counts),
        "values": _share(values_explained, np.ones_like(values_explained), counts),
    }
    distinct, index = distinct_rows(language.messages - PAD)
    uses = np.bincount(index, counts)
    return {
        "rows": int(counts.sum()),
        "entries": entries,
        "synonyms": _sharing(entries, ("attribute", "value"), "words", ("word", "position")),
        "ambiguous": _sharing(entries, ("word", "position"), "values", ("attribute", "value")),
        "no_word": [
            {"attribute": name, "value": values[value]}
            for attribute, (name, values) in enumerate(attributes)
            for value in np.unique(language.meanings[:, attribute]).tolist()
            if (attribute, value) not in named
        ],
        "explained": explained if attributes else None,
        "commonest_messages": [
            {"message": text(np.trim_zeros(distinct[row]) + PAD), "count": int(uses[row])}
            for row in np.argsort(-uses, kind="stable")[:N_COMMONEST]
        ],
    }


def _sharing(
    entries: list[Record], shared: Sequence[str], name: str, differing: Sequence[str]
) -> list[Record]:
    """The groups of several entries that agree in the fields `shared`."""
    groups = defaultdict(list)
    for entry in entries:
        groups[tuple(entry[key] for key in shared)].append({key: entry[key] for key in differing})
    return [
        {**dict(zip(shared, key, strict=True)), name: members}
        for key, members in groups.items()
        if len(members) > 1
    ]


def _share(part: np.ndarray, whole: np.ndarray, counts: np.ndarray) -> float:
    total = counts @ whole.sum(axis=1)
    return float(counts @ part.sum(axis=1) / total) if total else np.nan
