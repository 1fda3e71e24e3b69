"""The chosen metrics of a language, each beside its chance level."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from math import tau
from typing import Any

import numpy as np

from compolab.datasets.attribute_values import numbers_in
from compolab.errors import InputError
from compolab.measure.corpus import Corpus
from compolab.metrics import ChanceLevel, registry, segment_topsim, topsim
from compolab.metrics.chance import compare
from compolab.metrics.distances import MAX_CUSTOM_ITEMS, Scale, Scales
from compolab.metrics.tally import Tally

MAX_DISTINCT_ROWS = 50_000
MAX_VALUES = 3_000
MAX_VALUES_BY_SYMBOLS = 50_000_000
DEGREES = 360.0


def choose(names: Sequence[str] | None, corpus: Corpus) -> list[str]:
    """The metrics that were asked for, or else all that the corpus has the columns for."""
    possible = [
        name
        for name, metric in registry.METRICS.items()
        if corpus.attributes or not metric.needs_meanings
    ]
    for name in names or ():
        if name not in possible:
            raise InputError(f"{name} needs meanings, and {corpus.table.path} has no attributes")
    return list(names or possible)


def read_scales(
    corpus: Corpus, numeric: Sequence[str], circular: Mapping[str, float | None]
) -> dict[str, Scale]:
    """The scale of each numeric or circular attribute. "place" stands for "place.0" and so on."""
    scales = {}
    for given in (*numeric, *circular):
        names = [name for name in corpus.attributes if given in (name, name.rpartition(".")[0])]
        if not names:
            found = ", ".join(map(repr, corpus.attributes))
            raise InputError(f"{given!r} is not among the attributes: {found}")
        for name in names:
            if name in scales:
                raise InputError(f"{name!r} is called numeric or circular twice")
            numbers = _numbers(corpus, name)
            if circular.get(given, DEGREES) is None and abs(numbers).max() <= 4 * tau:
                corpus.table.notes.append(
                    f"{name!r} is read as degrees; for another full turn, as of radians, use"
                    f" --circular {name}={tau:.6f}"
                )
            scales[name] = Scale(
                numbers, (circular[given] or DEGREES) if given in circular else None
            )
    return scales


def check_cost(corpus: Corpus, language: Tally, scaled: bool) -> None:
    """Topsim grows with the square of the rows, and the fit behind TRE with the cube of values."""
    if not corpus.attributes:
        return
    placed_symbols = sum(len(np.unique(position)) for position in language.messages.T)
    values, sample = _n_values(language), "measure a sample"
    no_ids = "leave out ids and file names" + (
        "" if corpus.layout.attributes else " with --attributes"
    )
    for size, limit, what, fix in (
        (values, MAX_VALUES, "attribute values", no_ids),
        (len(language.counts), MAX_DISTINCT_ROWS, "distinct rows", sample),
        (values * placed_symbols, MAX_VALUES_BY_SYMBOLS, "value-symbol pairs", sample),
        (len(language.meanings) * scaled, MAX_CUSTOM_ITEMS, "meanings with numbers", sample),
    ):
        if size > limit:
            raise InputError(
                f"{corpus.table.path} has {size:,} {what} in one language, and the limit is"
                f" {limit:,}: {fix}"
            )


def default_permutations(languages: Iterable[Tally]) -> int:
    """Enough for p = 0.005, or for p = 0.05 where each is slow."""
    small = all(len(one.counts) <= 2_500 and _n_values(one) <= 300 for one in languages)
    return 199 if small else 19


def topsim_options(
    corpus: Corpus, scales: Mapping[str, Scale], correlation: str, message_distance: str
) -> dict[str, Any]:
    options: dict[str, Any] = {"correlation": correlation, "message_distance": message_distance}
    if scales:
        options["meaning_distance"] = Scales([scales.get(name) for name in corpus.attributes])
    return options


def score(
    name: str,
    language: Tally,
    permutations: int,
    seed: int,
    of_topsim: Mapping[str, Any],
    threshold: float,
) -> ChanceLevel:
    metric = registry.METRICS[name]
    options = {topsim: of_topsim, segment_topsim: {**of_topsim, "threshold": threshold}}
    scores = metric.run(language, permutations, seed, **options.get(metric.function, {}))
    return compare(scores[: permutations + 1], metric.lower_is_better)


def _numbers(corpus: Corpus, name: str) -> np.ndarray:
    values = corpus.attributes[name]
    cells = [values[index] for index in corpus.meanings[:, [*corpus.attributes].index(name)]]
    table = replace(corpus.table, columns={name: cells})  # It may be part of one of the file's.
    return np.array([*numbers_in(table, name, values).values()], dtype=float)


def _n_values(language: Tally) -> int:
    return int(language.concepts.max()) + 1
