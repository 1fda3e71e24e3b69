"""The labels of our metrics and options, and the range of each metric."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

Range = tuple[float, float]
_SHARE, _CORRELATION, _AMOUNT = (0.0, 1.0), (-1.0, 1.0), (0.0, math.inf)
_ANY = (-math.inf, math.inf)

_METRICS: dict[str, tuple[str, Range]] = {
    "acc": ("accuracy", _SHARE),
    "acc_attr": ("attribute accuracy", _SHARE),
    "acc_noisy": ("accuracy under noise", _SHARE),
    "acc_all": ("accuracy among all objects", _SHARE),
    "acc_near": ("accuracy among near misses", _SHARE),
    "symbols_changed": ("share of symbols changed", _SHARE),
    "loss": ("loss", _ANY),
    "length": ("length", _AMOUNT),
    "length_entropy": ("length entropy", _AMOUNT),
    "sender_entropy": ("sender entropy", _AMOUNT),
    "receiver_entropy": ("receiver entropy", _AMOUNT),
    "topsim": ("topsim", _CORRELATION),
    "topsim_hamming": ("Hamming topsim", _CORRELATION),
    "segment_topsim": ("segment topsim", _CORRELATION),
    "embedding_topsim": ("embedding topsim", _CORRELATION),
    "messages_used": ("messages in use", _AMOUNT),
    "view_agreement": ("agreement between views", _SHARE),
    "topo_pearson": ("topographic ρ", _CORRELATION),
    "posdis": ("posdis", _SHARE),
    "bosdis": ("bosdis", _SHARE),
    "conflict_count": ("conflict count", _AMOUNT),
    "context_independence": ("context independence", _SHARE),
    "entropy": ("message entropy", _AMOUNT),
    "agreement": ("agreement between senders", _SHARE),
    "updates_to_target": ("updates to target", _AMOUNT),
    "transmission_updates": ("new receivers' updates to target", _AMOUNT),
}
_PREFIXES = {
    "train_": "training ",
    "zero_shot_": "zero-shot ",
    "strangers_": "strangers' ",
    "transmission_mean_": "new receivers' ",
}
_OPTIONS = {
    "ct": "pressure",
    "lr": "learning rate",
    "kl": "KL weight",
    "vocab_size": "vocabulary",
    "max_len": "message length",
    "n_epochs": "epochs",
    "n_attributes": "attributes",
    "n_values": "values",
    "dataset": "data set",
}


def label(name: str, renamed: Mapping[str, str], capital: bool = True) -> str:
    """A user's label for `acc`, such as "Test accuracy", may be untrue of `train_acc`.

    >>> label("zero_shot_acc", {}), label("sender_cell", {})
    ('Zero-shot accuracy', 'Sender cell')
    >>> [label(x, {"acc": "Test accuracy"}) for x in ("acc", "train_acc")]
    ['Test accuracy', 'Training accuracy']
    """
    if name in renamed:
        return renamed[name]
    prefix, rest = _split(name)
    if rest in _METRICS:
        text = _PREFIXES.get(prefix, "") + _METRICS[rest][0]
    else:
        text = _OPTIONS.get(name, name.replace("_", " "))
    return text[0].upper() + text[1:] if capital and text[:1].isascii() and text else text


def value_range(metric: str, values: ArrayLike) -> Range:
    """A metric's bounds, if we know them and `values` keep to them. A game may log percentages."""
    name, values = _split(metric)[1], np.asarray(values, dtype=float)
    low, high = _SHARE if name.startswith("probe_") else _METRICS.get(name, ("", _ANY))[1]
    return _ANY if (values < low - 1e-9).any() or (values > high + 1e-9).any() else (low, high)


def is_ours(metric: str) -> bool:
    """Whether the games log this metric without being asked to."""
    return _split(metric)[1] in _METRICS


def _split(name: str) -> tuple[str, str]:
    prefix = next((p for p in _PREFIXES if name.startswith(p) and name[len(p) :] in _METRICS), "")
    return prefix, name.removeprefix(prefix)
