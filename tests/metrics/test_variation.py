from math import isnan, log2

import numpy as np
import pytest

from compolab.errors import InputError
from compolab.metrics import entanglement, homonymy, synonymy, word_order_freedom

MEASURES = (synonymy, homonymy, word_order_freedom, entanglement)
GRID = [[0, 0], [0, 1], [1, 0], [1, 1]]
THIRDS = log2(3) - 2 / 3  # The entropy of (1/3, 2/3).


def test_a_language_worked_by_hand():
    messages = [[1, 3], [1, 4], [2, 3], [1, 3]]
    # H(symbol | value) by position. First attribute: value 0 (0, 1), value 1 (1, 0).
    # Second attribute: value 0 (1, 0), value 1 (0, 1). Four symbols give at most 2 bits.
    assert synonymy(GRID, messages) == 0
    assert word_order_freedom(GRID, messages) == 0.5 / 2
    assert word_order_freedom(GRID, messages, vocab_size=16) == 0.5 / 4
    # At any position, one symbol names one value, and the other names two, as 1 to 2.
    assert homonymy(GRID, messages) == pytest.approx(THIRDS / 2)
    assert entanglement(GRID, messages) == 1


def test_partial_entanglement_by_hand():
    # Mean entropies by position: first attribute (0.5, 0.5), second attribute (1, 0.5).
    assert entanglement(GRID, [[1, 3], [1, 4], [2, 3], [5, 3]]) == 1 - 0.5 / 1


def test_synonyms_are_weighted_by_use():
    meanings, messages = [0, 0, 0, 1], [[1], [1], [2], [3]]
    assert synonymy(meanings, messages) == pytest.approx(THIRDS / 2 / log2(3))
    assert homonymy(meanings, messages) == 0


@pytest.mark.parametrize("measure", MEASURES)
def test_a_positional_code_scores_0_and_noise_nearly_1(grid, measure):
    assert measure(grid(4, 4, 4), grid(4, 4, 4)[:, ::-1]) == pytest.approx(0)
    noise = np.random.default_rng(0).integers(4, size=(5000, 5))
    assert measure(noise[:, :2], noise[:, 2:]) > 0.99


@pytest.mark.parametrize("measure", MEASURES)
def test_what_never_varies_is_left_out(language, measure):
    meanings, messages = language
    constant = np.ones((len(meanings), 1), dtype=int)
    padded = measure(np.c_[meanings, constant], np.c_[constant, messages])
    assert padded == pytest.approx(measure(meanings, messages))
    assert isnan(measure(meanings, constant)) and isnan(measure(constant, messages))


def test_a_vocabulary_smaller_than_the_symbols_used_is_refused():
    with pytest.raises(InputError, match="vocab_size must be a whole number of at least 3"):
        synonymy([0, 1, 2], [4, 5, 6], vocab_size=2)
