"""Every metric of a corpus, beside its chance level."""

from collections.abc import Callable, Iterator
from functools import partial
from math import nan
from pathlib import Path

import numpy as np

from compolab import metrics
from compolab.errors import InputError
from compolab.measure.corpus import Corpus
from compolab.metrics.language import END, Language

MAX_DISTINCT_ROWS = 50_000
MAX_VALUES = 3_000
MAX_VALUES_BY_SYMBOLS = 50_000_000

# The first seven are a run's, under its keys.
METRICS: dict[str, Callable[..., float]] = {
    "topsim": metrics.topsim,
    "topsim_hamming": partial(metrics.topsim, message_distance="hamming"),
    "posdis": metrics.posdis,
    "bosdis": metrics.bosdis,
    "conflict_count": metrics.conflict_count,
    "context_independence": metrics.context_independence,
    "entropy": metrics.message_entropy,
    "mutual_information": metrics.mutual_information,
    "adjusted_mutual_information": metrics.adjusted_mutual_information,
    "concept_best_matching": metrics.concept_best_matching,
    "tree_reconstruction_error": metrics.tree_reconstruction_error,
}


def check_cost(path: Path, language: Language) -> None:
    """Topsim grows with the square of the rows, and the fit behind TRE with the cube of values."""
    placed_symbols = sum(len(np.unique(position)) for position in language.messages.T)
    values = _n_values(language)
    for size, limit, what, fix in (
        (values, MAX_VALUES, "attribute values", "leave out ids and file names with --attributes"),
        (len(language.counts), MAX_DISTINCT_ROWS, "distinct rows", "measure a sample"),
        (values * placed_symbols, MAX_VALUES_BY_SYMBOLS, "value-symbol pairs", "measure a sample"),
    ):
        if size > limit:
            raise InputError(f"{path} has {size:,} {what}, and the limit is {limit:,}: {fix}")


def default_permutations(language: Language) -> int:
    """Enough for p = 0.005, or for p = 0.05 where each is slow."""
    return 199 if len(language.counts) <= 2_500 and _n_values(language) <= 300 else 19


def score(
    corpus: Corpus, language: Language, permutations: int, seed: int
) -> Iterator[tuple[str, metrics.ChanceLevel]]:
    """Each metric in turn. As in a run's log, conflicts count each meaning's commonest message."""
    commonest = language.commonest()
    for key, metric in METRICS.items():
        meanings, messages, end = corpus.meanings, corpus.messages, corpus.end
        if metric is metrics.conflict_count:
            meanings, messages = commonest.meanings[commonest.meaning_index], commonest.words
            end = END
        if permutations:
            test = partial(metrics.chance_level, metric, permutations=permutations, seed=seed)
            yield key, test(meanings, messages, eos=end)
        else:
            rows = (messages,) if metric is metrics.message_entropy else (meanings, messages)
            yield key, metrics.ChanceLevel(metric(*rows, eos=end), nan, nan)


def _n_values(language: Language) -> int:
    return int(language.concepts.max()) + 1
