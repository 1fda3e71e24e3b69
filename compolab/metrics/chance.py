"""What a metric gives a language with the same messages, attached to meanings at random."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from math import isnan, nan
from typing import Any

import numpy as np

from compolab.errors import InputError
from compolab.metrics import concepts, disentanglement, information
from compolab.metrics.counting import distinct_rows, renumber
from compolab.metrics.inputs import check_count, read_meanings
from compolab.metrics.language import Language
from compolab.metrics.topographic import sampled, topsim, topsims

Metric = Callable[..., float]

_OF_LANGUAGE: dict[Metric, Metric] = {
    concepts.concept_best_matching: concepts.concept_best_matching_of,
    concepts.conflict_count: concepts.conflict_count_of,
    concepts.context_independence: concepts.context_independence_of,
    concepts.tree_reconstruction_error: concepts.tree_reconstruction_error_of,
    disentanglement.bosdis: disentanglement.bosdis_of,
    disentanglement.posdis: disentanglement.posdis_of,
}
# These don't look inside a meaning, so no permutation changes them.
_UNCHANGED: dict[Metric, Metric] = {
    information.adjusted_mutual_information: information.adjusted_mutual_information_of,
    information.message_entropy: information.message_entropy_of,
    information.mutual_information: information.mutual_information_of,
}
_LOWER_IS_BETTER = (concepts.conflict_count, concepts.tree_reconstruction_error)


@dataclass(frozen=True)
class ChanceLevel:
    value: float
    """The metric of the language itself."""
    chance: float
    """Its mean over the permutations."""
    p_value: float
    """The share of the permutations, and the language itself, that score at least as well."""


def chance_level(
    metric: Metric,
    meanings: Any,
    messages: Any,
    *,
    permutations: int = 199,
    seed: int = 0,
    lower_is_better: bool | None = None,
    **metric_options: Any,
) -> ChanceLevel:
    """Test a metric against seeded permutations of the messages among the distinct meanings.

    Rows with equal meanings move together. `metric` is one of this package, or any function of
    (meanings, messages); for the latter, higher is better unless `lower_is_better` is set.

    >>> meanings = [[a, b] for a in range(5) for b in range(5)]
    >>> result = chance_level(topsim, meanings, meanings, permutations=99)
    >>> result.value, result.p_value
    (1.0, 0.01)
    """
    if not callable(metric):
        raise InputError(f"metric must be a function, such as topsim, not {metric!r}")
    if isinstance(metric, partial) and not metric.args:
        metric_options, metric = metric.keywords | metric_options, metric.func
    if lower_is_better is None:
        lower_is_better = metric in _LOWER_IS_BETTER
    orders = partial(
        _orders, check_count("permutations", permutations, 1), check_count("seed", seed, 0)
    )
    if metric is topsim or metric in _OF_LANGUAGE or metric in _UNCHANGED:
        language = Language.read(meanings, messages, metric_options.pop("eos", None))
        if metric is topsim:
            max_rows = metric_options.pop("max_rows", None)
            language = sampled(language, max_rows, metric_options.pop("seed", seed))
        scores = _built_in_scores(metric, language, orders(len(language.meanings)), metric_options)
    else:
        values, codes = renumber(read_meanings(meanings))
        distinct, index = distinct_rows(codes)
        relabelled = (values[distinct[order[index]]] for order in orders(len(distinct)))
        scores = [float(metric(rows, messages, **metric_options)) for rows in relabelled]
    return _compare(scores[0], np.array(scores[1:]), lower_is_better)


def _orders(permutations: int, seed: int, size: int) -> Iterator[np.ndarray]:
    """The identity, and then the random permutations."""
    yield np.arange(size)
    generator = np.random.default_rng(seed)
    for _ in range(permutations):
        yield generator.permutation(size)


def _built_in_scores(
    metric: Metric, language: Language, orders: Iterator[np.ndarray], options: dict[str, Any]
) -> list[float]:
    if metric is topsim:
        return topsims(language, orders, **options)
    if metric in _UNCHANGED:
        return [_UNCHANGED[metric](language, **options)] * 2
    return [_OF_LANGUAGE[metric](language.relabelled(order), **options) for order in orders]


def _compare(value: float, permuted: np.ndarray, lower_is_better: bool) -> ChanceLevel:
    permuted = permuted[~np.isnan(permuted)]
    if isnan(value) or not len(permuted):
        return ChanceLevel(value, nan, nan)
    better = permuted < value if lower_is_better else permuted > value
    # Rounding must not split a tie.
    as_good = better | np.isclose(permuted, value, rtol=1e-9, atol=1e-12)
    return ChanceLevel(
        value, float(permuted.mean()), (1 + int(as_good.sum())) / (1 + len(permuted))
    )
