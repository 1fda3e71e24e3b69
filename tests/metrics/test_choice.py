"""Choosing the metrics of a log."""

from functools import partial
from types import SimpleNamespace

import pytest
import torch

from callbacks import CompositionalityLogger
from compolab import metrics
from compolab.engine.interactions import RUN
from compolab.errors import InputError
from compolab.metrics.registry import METRICS
from compolab.metrics.summary import choose_metrics, language_metrics

MEANINGS = torch.tensor([[0, 0], [0, 1], [1, 0], [1, 1]])
MESSAGES = torch.tensor([[1, 0, 9], [1, 3, 0], [2, 0, 8], [2, 3, 0]])


def symbols_said(meanings, messages):
    return sum(map(len, messages))


def logged(choice, **aux_input):
    logs = SimpleNamespace(labels=MEANINGS, message=MESSAGES, aux_input=aux_input, aux={})
    logger = CompositionalityLogger(lambda logs: logs.labels, eos=0, echo=False, metrics=choice)
    logger.on_validation_end(0.0, logs, 1)
    return {name: values.flatten().tolist() for name, values in logs.aux.items()}


def test_the_logger_logs_the_chosen_metrics_and_no_others():
    scores = logged(["mutual_information", symbols_said, metrics.message_entropy])
    assert scores == {"mutual_information": [2], "symbols_said": [6], "message_entropy": [2]}


def test_a_dict_names_the_metrics_of_each_run_in_a_stack():
    scores = logged({"n": symbols_said, "bits": "entropy"}, **{RUN: torch.tensor([0, 1, 1, 1])})
    assert scores == {"n": [1, 5], "bits": [0, pytest.approx(1.5849625)]}


def test_a_function_logged_as_topsim_is_not_replaced_by_ours(language):
    pearson = partial(metrics.topsim, correlation="pearson")
    chosen = choose_metrics({"topsim": pearson, "topsim_hamming": "topsim_hamming"})
    assert language_metrics(*language, 0, chosen)["topsim"] == pearson(*language, eos=0)


@pytest.mark.parametrize("name", METRICS)
def test_a_registered_metric_is_its_public_function(grid, language, name):
    rows = grid(2, 3, 4), language[1][:24]
    entry = METRICS[name]
    expected = entry.function(*rows[not entry.needs_meanings :], eos=0, **entry.options)
    assert language_metrics(*rows, 0, choose_metrics([name])) == {name: expected}


@pytest.mark.parametrize(
    ("choice", "cause"),
    [
        ("topsim", "must be a list"),
        (["top_sim"], "no metric 'top_sim': choose from topsim"),
        ([3], "no metric 3"),
        ([lambda meanings, messages: 0], "has no name"),
        (["posdis", metrics.posdis], "already has 'posdis'"),
        ({"loss": symbols_said}, "already has 'loss'"),
        ({"all": lambda meanings, messages: messages}, "'all' must return one number"),
    ],
)
def test_a_bad_choice_names_its_cause(choice, cause):
    with pytest.raises(InputError, match=cause):
        logged(choice)
