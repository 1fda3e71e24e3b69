"""Each metric against its definition, written the slow way, or against scikit-learn."""

from collections import Counter
from itertools import permutations
from math import isnan, log

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import adjusted_mutual_info_score, mutual_info_score
from sklearn.preprocessing import OneHotEncoder

from compolab import metrics
from compolab.errors import InputError
from compolab.metrics.concepts import textbook_conflict_count
from compolab.metrics.summary import language_metrics
from compolab.metrics.topographic import textbook_topsim


def labels(rows):
    return [str(list(row)) for row in rows]


def test_the_fast_forms_equal_the_textbook_ones(language, cut):
    meanings, messages = (part[:80] for part in language)
    right = textbook_topsim(meanings, cut(messages))
    assert metrics.topsim(meanings, messages, eos=0) == pytest.approx(right)
    turned = messages[:, [2, 0, 1]]
    assert metrics.conflict_count(meanings, turned) == textbook_conflict_count(meanings, turned) > 0


def test_information_agrees_with_scikit_learn(language, cut):
    meanings, messages = language
    x, y = labels(meanings), labels(cut(messages))
    assert metrics.message_entropy(messages, 0) == pytest.approx(mutual_info_score(y, y) / log(2))
    assert metrics.mutual_information(*language, 0) == pytest.approx(
        mutual_info_score(x, y) / log(2)
    )
    assert metrics.adjusted_mutual_information(*language, 0) == pytest.approx(
        adjusted_mutual_info_score(x, y)
    )


def test_adjusted_information_needs_something_to_repeat_and_something_to_vary():
    assert isnan(metrics.adjusted_mutual_information([0, 1, 2], [5, 6, 7]))
    assert isnan(metrics.adjusted_mutual_information([0, 0, 0], [5, 5, 5]))
    assert metrics.adjusted_mutual_information([0, 1, 2], [5, 5, 7]) == pytest.approx(0, abs=1e-12)


def test_best_matching_is_the_best_of_all_dictionaries(language, cut):
    meanings, messages = language[0][:40, :2], cut(language[1][:40])
    rows = [(set(enumerate(m)), s) for m, s in zip(meanings.tolist(), messages, strict=True)]
    explained = max(
        sum(dictionary[symbol - 1] in concepts for concepts, said in rows for symbol in said)
        for dictionary in permutations(set().union(*(concepts for concepts, _ in rows)), 4)
    )
    assert metrics.concept_best_matching(meanings, messages) == pytest.approx(
        explained / sum(max(2, len(said)) for said in messages)
    )


def test_reconstruction_error_is_the_residual_of_a_regression(language, cut):
    meanings, messages = language
    padded = [[*said, 0, 0, 0][:3] for said in cut(messages)]
    x, y = (OneHotEncoder(sparse_output=False).fit_transform(rows) for rows in (meanings, padded))
    residual = y - LinearRegression().fit(x, y).predict(x)
    assert metrics.tree_reconstruction_error(meanings, messages, eos=0) == pytest.approx(
        (residual**2).sum(axis=1).mean()
    )


def test_a_concept_with_only_empty_messages_has_no_context_independence():
    assert metrics.context_independence([0, 1], [[], [3]]) == 0.5


def test_one_attribute_has_no_information_gap():
    assert isnan(metrics.posdis([0, 1, 2], [0, 1, 2]))
    assert isnan(metrics.bosdis([0, 1, 2], [0, 1, 2]))


def test_a_huge_table_is_refused():
    with pytest.raises(InputError, match="identifier"):
        metrics.concept_best_matching(np.arange(6000), np.arange(6000))


@pytest.mark.parametrize("eos", [None, 0])
@pytest.mark.parametrize("width", [2, 3])
def test_the_summary_agrees_with_each_function(language, cut, width, eos):
    meanings, messages = (part[:, :width] for part in language)
    said = {}
    ragged = messages.tolist() if eos is None else cut(messages)
    for meaning, message in sorted(zip(meanings.tolist(), ragged, strict=True)):
        said.setdefault(tuple(meaning), Counter())[tuple(message)] += 1
    commonest = [counts.most_common(1)[0][0] for counts in said.values()]
    assert language_metrics(meanings, messages, eos) == pytest.approx(
        {
            "topsim": metrics.topsim(meanings, messages, eos=eos),
            "topsim_hamming": metrics.topsim(meanings, messages, "hamming", eos),
            "posdis": metrics.posdis(meanings, messages, eos),
            "bosdis": metrics.bosdis(meanings, messages, eos),
            "conflict_count": metrics.conflict_count(list(said), commonest),
            "context_independence": metrics.context_independence(meanings, messages, eos),
            "entropy": metrics.message_entropy(messages, eos),
        }
    )


def test_one_rare_long_message_leaves_the_summarys_conflicts_defined(grid):
    rows = grid(2, 2).tolist() * 2
    assert language_metrics([*rows, [0, 0]], [*rows, [1, 1, 1]])["conflict_count"] == 0


def test_the_summary_of_nothing_is_undefined():
    assert all(map(isnan, language_metrics([], []).values()))
