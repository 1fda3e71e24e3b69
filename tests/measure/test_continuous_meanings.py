"""Embeddings as meanings: in the metrics, `compolab measure` and the logger."""

from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from rapidfuzz.distance import Levenshtein
from scipy.spatial.distance import pdist
from scipy.stats import pearsonr, spearmanr

from callbacks import CompositionalityLogger
from compolab.engine import builtin
from compolab.errors import InputError
from compolab.metrics import embedding_topsim, probe_accuracies

VECTORS = np.random.default_rng(0).normal(size=(30, 120)).astype(np.float32)
VECTORS[:, :4] *= 20
MESSAGES = np.digitize(VECTORS[:, :4], [-20, 0, 20])


def textbook(vectors, messages, correlation=spearmanr):
    edits = [Levenshtein.distance(a, b) for a, b in combinations(map(list, messages), 2)]
    return pytest.approx(correlation(pdist(vectors, "cosine").round(9), edits).statistic)


def test_embedding_topsim_is_scipys():
    assert embedding_topsim(VECTORS, MESSAGES) == textbook(VECTORS, MESSAGES)
    pearson = embedding_topsim(torch.tensor(VECTORS), MESSAGES, correlation="pearson")
    assert pearson == textbook(VECTORS, MESSAGES, pearsonr)
    cut = [message[: [*message, 0].index(0)] for message in MESSAGES]
    assert embedding_topsim(VECTORS, MESSAGES, eos=0) == textbook(VECTORS, cut)


def test_undefined_and_bad_embeddings():
    assert np.isnan(embedding_topsim(VECTORS, np.ones(30)))
    assert np.isnan(embedding_topsim(VECTORS[:1].repeat(30, axis=0), MESSAGES))
    assert np.isnan(embedding_topsim(VECTORS[:1], MESSAGES[:1]))
    with pytest.raises(InputError, match="first at index 1"):
        embedding_topsim([[1, 2], [np.nan, 0]], [1, 2])


def test_the_probe_equals_a_classifier_fitted_without_each_row():
    meanings = np.c_[MESSAGES[:, 0] // 2, np.random.default_rng(1).integers(3, size=30)]
    x = np.c_[np.ones(30), np.eye(4)[MESSAGES].reshape(30, -1)]
    right = np.zeros((30, 2))
    for row, column in np.ndindex(right.shape):
        rest, y = np.delete(x, row, 0), np.delete(np.eye(3)[meanings[:, column]], row, 0)
        weights = np.linalg.solve(rest.T @ rest + np.eye(x.shape[1]), rest.T @ y)
        right[row, column] = (x[row] @ weights).argmax() == meanings[row, column]
    assert probe_accuracies(meanings, MESSAGES) == pytest.approx(right.mean(axis=0))
    assert right[:, 0].mean() > 0.95 and right[:, 1].mean() < 0.6


def test_measure_takes_embeddings_from_an_npz_or_an_interaction(tmp_path, measure, values):
    np.savez(tmp_path / "a.npz", messages=MESSAGES, meanings=VECTORS)
    report = measure(tmp_path / "a.npz", "--embeddings=meanings", "--permutations=19")
    result = report["metrics"]["embedding_topsim"]
    assert result["value"] == textbook(VECTORS, MESSAGES)
    assert abs(result["chance"]) < 0.1 and result["p_value"] == 0.05

    logs = builtin.Interaction.empty()
    logs.sender_input, logs.message = torch.tensor(VECTORS), torch.tensor(MESSAGES)
    torch.save(logs, tmp_path / "logs")
    scores = values(tmp_path / "logs", "--embeddings=sender_input")
    assert scores["embedding_topsim"] == textbook(VECTORS, MESSAGES)


def test_embeddings_follow_a_tables_groups_and_counts(tmp_path, saved, measure, capsys):
    lines = [f"{i % 2},{1 + i % 3},{' '.join(map(str, x))}" for i, x in enumerate(MESSAGES)]
    table = saved("\n".join(["seed,count,message", *lines]))
    np.save(tmp_path / "x.npy", VECTORS)
    flags = "--group_by=seed", f"--embeddings={tmp_path / 'x.npy'}", "--eos=none"
    for seed, group in enumerate(measure(table, *flags)["groups"]):
        rows = np.arange(seed, 30, 2).repeat(1 + np.arange(seed, 30, 2) % 3)
        score = group["metrics"]["embedding_topsim"]["value"]
        assert score == textbook(VECTORS[rows], MESSAGES[rows])

    np.save(tmp_path / "x.npy", VECTORS[1:])
    with pytest.raises(InputError, match="has 29 rows"):
        measure(table, *flags)


@pytest.mark.parametrize("meanings", [None, "labels"])
def test_the_logger_takes_embeddings(meanings):
    logger = CompositionalityLogger(
        meanings,
        embeddings="sender_input",
        echo=False,
        extra_metrics={"width": lambda meanings, messages: meanings.shape[1]},
    )
    game, logs = torch.nn.Identity(), builtin.Interaction.empty()
    logger.on_train_begin(SimpleNamespace(validation_data=[], game=game, callbacks=[]))
    logs.sender_input, logs.message = torch.tensor(VECTORS), torch.tensor(MESSAGES)
    logs.labels = logs.message
    logger.on_validation_end(0.0, logs, 1)
    scores = {name: value.item() for name, value in logs.aux.items()}
    assert scores["embedding_topsim"] == textbook(VECTORS, MESSAGES)
    assert scores["messages_used"] == len(np.unique(MESSAGES, axis=0))
    assert (scores["width"], "posdis" in scores) == ((4, True) if meanings else (120, False))
