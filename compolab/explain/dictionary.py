"""A language's dictionary, in the form that `compolab explain` prints as JSON."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from compolab.explain.words import Word, compact
from compolab.language import Language
from compolab.measure.corpus import END
from compolab.metrics.counting import distinct_rows

N_EXAMPLES = 3
N_COMMONEST = 20

Record = dict[str, Any]


@dataclass(frozen=True)
class Spelling:
    """How the source writes its symbols."""

    symbols: Mapping[int, str]
    separator: str = " "

    def split(self, message: Sequence[int]) -> list[str]:
        return [self.symbols.get(symbol, str(symbol)) for symbol in message if symbol != END]

    def __call__(self, message: Sequence[int]) -> str:
        return self.separator.join(self.split(message))


def make_dictionary(language: Language, words: list[Word], spell: Spelling) -> Record:
    """`words` give an entry each, in their order. Each row counts as often as it occurred."""
    counts, attributes = language.counts, list(language.attributes.items())
    messages = compact(language.messages)
    symbols_explained = np.zeros_like(messages, dtype=bool)
    values_explained = np.zeros(language.meanings.shape, dtype=bool)
    entries = []
    for attribute, value, piece in words:
        cells = piece.cells(messages)
        said, meant = cells.any(axis=1), language.meanings[:, attribute] == value
        hits = np.flatnonzero(said & meant)
        symbols_explained |= cells & meant[:, None]
        values_explained[hits, attribute] = True
        examples = hits[np.argsort(-counts[hits], kind="stable")[:N_EXAMPLES]]
        name, values = attributes[attribute]
        entries.append(
            {
                "attribute": name,
                "value": values[value],
                "word": spell(piece.symbols),
                "symbols": spell.split(piece.symbols),
                "position": piece.position,
                "count": int(counts[hits].sum()),
                "precision": float(counts[hits].sum() / counts[said].sum()),
                "recall": float(counts[hits].sum() / counts[meant].sum()),
                "examples": [_example(language, row, spell) for row in examples],
                "swap": None,
            }
        )
    named = {(word.attribute, word.value) for word in words}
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
        "explained": {
            "symbols": _share(symbols_explained, messages != END, counts),
            "values": _share(values_explained, np.ones_like(values_explained), counts),
        }
        if attributes
        else None,
        "commonest_messages": _commonest(language, spell),
    }


def _example(language: Language, row: int, spell: Spelling) -> Record:
    values = zip(language.attributes.items(), language.meanings[row], strict=True)
    meaning = {name: names[index] for (name, names), index in values}
    return {"meaning": meaning, "message": spell(language.symbols(row))}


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


def _commonest(language: Language, spell: Spelling) -> list[Record]:
    messages, index = distinct_rows(language.messages - END)
    counts = np.bincount(index, language.counts)
    return [
        {"message": spell((messages[row] + END).tolist()), "count": int(counts[row])}
        for row in np.argsort(-counts, kind="stable")[:N_COMMONEST]
    ]
