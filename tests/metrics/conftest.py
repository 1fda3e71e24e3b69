from functools import partial
from itertools import product

import numpy as np
import pytest

from compolab import metrics


def _entropy(meanings, messages, eos=None):
    return metrics.message_entropy(messages, eos)


METRICS = {
    "topsim": metrics.topsim,
    "topsim_hamming": partial(metrics.topsim, message_distance="hamming"),
    "topsim_normalized": partial(metrics.topsim, message_distance="normalized_edit"),
    "posdis": metrics.posdis,
    "bosdis": metrics.bosdis,
    "conflict_count": metrics.conflict_count,
    "context_independence": metrics.context_independence,
    "entropy": _entropy,
    "mutual_information": metrics.mutual_information,
    "adjusted_mutual_information": metrics.adjusted_mutual_information,
    "concept_best_matching": metrics.concept_best_matching,
    "tree_reconstruction_error": metrics.tree_reconstruction_error,
    "topsim_over_longer": partial(metrics.topsim, message_distance="edit_over_longer"),
    "synonymy": metrics.synonymy,
    "homonymy": metrics.homonymy,
    "word_order_freedom": metrics.word_order_freedom,
    "entanglement": metrics.entanglement,
    "segment_topsim": metrics.segment_topsim,
}


@pytest.fixture(params=METRICS)
def metric(request):
    """Each metric, as a function of (meanings, messages, eos=)."""
    return METRICS[request.param]


@pytest.fixture
def grid():
    """Makes every combination of attributes with the given numbers of values."""
    return lambda *sizes: np.array(list(product(*map(range, sizes))))


@pytest.fixture(params=range(2))
def language(request):
    """150 rows, some repeated, of a partly compositional language with symbols 0 to 4."""
    rng = np.random.default_rng(request.param)
    meanings = rng.integers([2, 3, 4], size=(150, 3))
    slips = rng.random(meanings.shape) < 0.3
    return meanings, np.where(slips, rng.integers(5, size=meanings.shape), meanings + 1)


@pytest.fixture
def cut():
    """Makes ragged lists of what comes before the first 0."""
    return lambda messages: [row[: [*row, 0].index(0)] for row in messages.tolist()]
