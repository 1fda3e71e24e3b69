"""The chosen metrics of a language, each beside its chance level."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import tau
from typing import Any

import numpy as np

from compolab.datasets.attribute_values import numbers_in
from compolab.errors import InputError
from compolab.language import Language
from compolab.measure.corpus import Corpus
from compolab.metrics import ChanceLevel, registry, segment_topsim, topsim
from compolab.metrics.chance import compare, permuted_meanings
from compolab.metrics.distances import MAX_CUSTOM_ITEMS, Scale
from compolab.metrics.embeddings import embedding_topsims
from compolab.metrics.summary import own_score
from compolab.metrics.tally import Tally, orders

MAX_DISTINCT_ROWS = 50_000
MAX_VALUES = 3_000
MAX_VALUES_BY_SYMBOLS = 50_000_000
DEGREES = 360.0

Metrics = Mapping[str, Callable[..., float]]


def trials_of(language: Language) -> tuple[np.ndarray, np.ndarray]:
    """The rows that every metric gets. Without attributes, all have the one meaning 0."""
    meanings, messages = language.trials()
    return meanings if language.attributes else np.zeros((len(messages), 1), dtype=int), messages


def possible_metrics(chosen: Metrics, corpus: Corpus) -> Metrics:
    """The chosen metrics, or else all of ours that the file has the columns for."""
    lacking = [
        name
        for name, metric in registry.METRICS.items()
        if metric.needs_meanings and not corpus.language.attributes
    ]
    if impossible := chosen.keys() & lacking:
        raise InputError(
            f"{min(impossible)} needs meanings, and {corpus.table.path} has no attributes"
        )
    return chosen or {name: each for name, each in registry.METRICS.items() if name not in lacking}


def is_topsim(metric: Callable[..., float]) -> bool:
    return isinstance(metric, registry.Metric) and metric.function in (topsim, segment_topsim)


def read_scales(
    corpus: Corpus, numeric: Sequence[str], circular: Mapping[str, float | None]
) -> dict[str, Scale]:
    """The scale of each numeric or circular attribute. "place" stands for "place.0" and so on."""
    attributes, scales = corpus.language.attributes, {}
    for given in (*numeric, *circular):
        names = [name for name in attributes if given in (name, name.rpartition(".")[0])]
        if not names:
            found = ", ".join(map(repr, attributes))
            raise InputError(f"{given!r} is not among the attributes: {found}")
        for name in names:
            if name in scales:
                raise InputError(f"{name!r} is named twice in --numeric and --circular")
            values = attributes[name]
            cells = [values[i] for i in corpus.language.meanings[:, [*attributes].index(name)]]
            table = replace(corpus.table, columns={name: cells})
            numbers = np.array([*numbers_in(table, name, values).values()], dtype=float)
            if circular.get(given, DEGREES) is None and abs(numbers).max() <= 4 * tau:
                raise InputError(
                    f"{name!r} may not be in degrees: give its full turn, as in --circular"
                    f" {given}={tau:.6f} for radians or --circular {given}=360"
                )
            period = (circular[given] or DEGREES) if given in circular else None
            scales[name] = Scale(numbers, period)
    return scales


def check_cost(corpus: Corpus, tally: Tally, scaled: bool) -> None:
    """Topsim's time grows with the square of the rows, and TRE's with the cube of the values."""
    placed_symbols = sum(len(np.unique(position)) for position in tally.messages.T)
    values, sample = _n_values(tally), "measure a sample"
    for size, limit, what, fix in (
        (values, MAX_VALUES, "attribute values", "leave out ids and file names with --attributes"),
        (len(tally.counts), MAX_DISTINCT_ROWS, "distinct rows", sample),
        (values * placed_symbols, MAX_VALUES_BY_SYMBOLS, "value-symbol pairs", sample),
        (len(tally.meanings) * scaled, MAX_CUSTOM_ITEMS, "meanings with numbers", sample),
    ):
        if size > limit and corpus.language.attributes:
            raise InputError(
                f"{corpus.table.path} has {size:,} {what} in one language, and the limit is"
                f" {limit:,}: {fix}"
            )


def default_permutations(tallies: Sequence[Tally]) -> int:
    """Enough for p = 0.005, or for p = 0.05 where each is slow."""
    small = all(len(tally.counts) <= 2_500 and _n_values(tally) <= 300 for tally in tallies)
    return 199 if small else 19


def score_ours(
    metric: registry.Metric,
    tally: Tally,
    permutations: int,
    seed: int,
    topsim_options: Mapping[str, Any],
) -> ChanceLevel:
    options = dict(topsim_options) if is_topsim(metric) else {}
    if metric.function is topsim:
        del options["threshold"]
    scores = metric.run(tally, permutations, seed, **options)
    return compare(scores[: permutations + 1], metric.lower_is_better)


def score_users(
    name: str,
    metric: Callable[..., float],
    language: Language,
    vectors: np.ndarray | None,
    permutations: int,
    seed: int,
) -> ChanceLevel:
    """It gets the same rows and the same permutations as ours. Higher counts as better.

    Without attributes, its meanings are the embeddings in `vectors`, if there are any.
    """
    meanings, messages = trials_of(language)
    score = partial(own_score, name, metric, messages=messages, eos=language.eos)
    permuted = permuted_meanings(meanings, permutations, seed)
    if vectors is not None and not language.attributes:
        permuted = (vectors[order] for order in orders(len(vectors), permutations, seed))
    return compare(list(map(score, permuted)), False)


def score_embeddings(
    vectors: np.ndarray, language: Language, permutations: int, seed: int, **distances: Any
) -> ChanceLevel:
    messages, eos = language.trials()[1], language.eos
    return compare(
        embedding_topsims(
            vectors, messages, eos, permutations=permutations, seed=seed, **distances
        ),
        lower_is_better=False,
    )


def _n_values(tally: Tally) -> int:
    return int(tally.concepts.max()) + 1
