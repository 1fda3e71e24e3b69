"""Chance levels: a metric's score when the same messages are given to meanings at random."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import isnan, nan
from typing import Any

import numpy as np

from compolab.errors import InputError
from compolab.metrics.counting import distinct_rows, renumber
from compolab.metrics.inputs import check_count, read_meanings
from compolab.metrics.registry import by_function
from compolab.metrics.tally import Tally, orders
from compolab.metrics.topographic import sampled, topsim


@dataclass(frozen=True)
class ChanceLevel:
    value: float
    """The metric of the language itself."""
    chance: float
    """Its mean over the permutations."""
    p_value: float
    """The share of the permutations, and the language itself, that score at least as well."""
    z = nan
    """Mantel's z: (value − chance) ÷ the standard deviation over the permutations.

    It is not a field, because programs unpack `astuple(result)` into three names.
    """


def chance_level(
    metric: Callable[..., float],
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
    permutations, seed = check_count("permutations", permutations, 1), check_count("seed", seed, 0)
    if known := by_function(metric):
        language = Tally.read(meanings, messages, metric_options.pop("eos", None))
        if metric is topsim:
            max_rows = metric_options.pop("max_rows", None)
            language = sampled(language, max_rows, metric_options.pop("seed", seed))
        scores = known.scores(language, permutations, seed, **metric_options)
    else:
        relabelled = permuted_meanings(meanings, permutations, seed)
        scores = [float(metric(rows, messages, **metric_options)) for rows in relabelled]
    if lower_is_better is None:
        lower_is_better = known is not None and known.lower_is_better
    return compare(scores, lower_is_better)


def permuted_meanings(meanings: Any, permutations: int, seed: int) -> Iterator[np.ndarray]:
    """The (N, A) meanings as they are, and then under each permutation of the distinct ones."""
    values, codes = renumber(read_meanings(meanings))
    distinct, index = distinct_rows(codes)
    return (values[distinct[order[index]]] for order in orders(len(distinct), permutations, seed))


def compare(scores: Sequence[float], lower_is_better: bool) -> ChanceLevel:
    """The first score, which is the language's own, against the others."""
    value, permuted = scores[0], np.array(scores[1:])
    permuted = permuted[~np.isnan(permuted)]
    if isnan(value) or not len(permuted):
        return ChanceLevel(value, nan, nan)
    better = permuted < value if lower_is_better else permuted > value
    # Rounding must not split a tie.
    as_good = better | np.isclose(permuted, value, rtol=1e-9, atol=1e-12)
    chance = float(permuted.mean())
    result = ChanceLevel(value, chance, p_value=(1 + int(as_good.sum())) / (1 + len(permuted)))
    if not np.allclose(permuted, chance, rtol=1e-9, atol=1e-12):
        object.__setattr__(result, "z", (value - chance) / float(permuted.std()))
    return result
