"""Asking every sender of a population about the same objects."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from compolab.engine.interactions import eos_to_the_end
from compolab.engine.messages import EOS, ids_of
from compolab.engine.wrapper import unwrapped
from compolab.errors import InputError


@torch.no_grad()
def ask_each(senders: Sequence[nn.Module], logs: Any) -> Tensor:
    """The ids (B, S, L) that S senders give the objects of a batch, without noise.

    The game itself asks only one sender about each batch.
    """
    if logs.sender_input is None:
        raise InputError("to score a population, log its input (store_sender_input=True)")
    messages = []
    for sender in senders:
        device = next(sender.parameters(), logs.sender_input).device
        aux_input = logs.aux_input and {k: v.to(device) for k, v in logs.aux_input.items()}
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            ids = ids_of(unwrapped(sender)(logs.sender_input.to(device), aux_input))
        messages.append(ids.reshape(len(ids), -1).T.cpu())
    return nn.utils.rnn.pad_sequence(messages, padding_value=EOS).permute(2, 1, 0)


def agreement(meanings: np.ndarray, languages: Sequence[np.ndarray], eos: int | None) -> float:
    """The share of meanings for which two senders say the same, as the mean over all pairs.

    >>> agreement(np.array([[0], [1]]), [np.array([[1], [2]]), np.array([[1], [3]])], None)
    0.5
    """
    if len(languages) < 2:
        return np.nan
    languages = [eos_to_the_end(ids, eos) for ids in languages]
    same = np.mean([(first == second).all(1) for first, second in combinations(languages, 2)], 0)
    _, meaning, counts = np.unique(meanings, axis=0, return_inverse=True, return_counts=True)
    return float(np.mean(np.bincount(meaning.ravel(), same) / counts))
