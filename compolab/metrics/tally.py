"""The table of counts that the metrics compute from: how often each meaning got each message."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from typing import Any, Self

import numpy as np

from compolab.errors import InputError
from compolab.metrics.counting import distinct_rows, renumber, tally
from compolab.metrics.inputs import read_meanings, read_messages

END = 0
"""The code of every position after a message's end. Symbols count from 1."""


@dataclass(frozen=True, eq=False)
class Tally:
    """R distinct pairs of one of M meanings and one of S messages, each with its count."""

    meanings: np.ndarray
    """(M, A) indices into `values`."""
    messages: np.ndarray
    """(S, L) codes: END, or 1 + an index into `symbols`. L is the longest message's length."""
    meaning_index: np.ndarray
    """(R,) indices into `meanings`."""
    message_index: np.ndarray
    """(R,) indices into `messages`."""
    counts: np.ndarray
    """(R,) float: how many of the user's rows each pair stands for."""
    values: np.ndarray
    """The user's attribute values, ascending."""
    symbols: np.ndarray
    """The user's symbol ids, ascending."""

    @classmethod
    def read(cls, meanings: Any, messages: Any, eos: int | None = None) -> Self:
        attributes = read_meanings(meanings)
        ids, spoken = read_messages(messages, eos)
        if len(attributes) != len(ids):
            raise InputError(
                f"{len(attributes)} meanings but {len(ids)} messages: pass one of each per row"
            )
        values, value_codes = renumber(attributes)
        symbols, symbol_codes = renumber(ids[spoken])
        codes = np.full(ids.shape, END)
        codes[spoken] = symbol_codes + 1
        distinct_meanings, meaning_index = distinct_rows(value_codes)
        distinct_messages, message_index = distinct_rows(codes)
        pairs, counts = tally(meaning_index * len(distinct_messages) + message_index, None)
        meaning_index, message_index = np.divmod(pairs, len(distinct_messages))
        return cls(
            meanings=distinct_meanings,
            messages=_trim(distinct_messages),
            meaning_index=meaning_index,
            message_index=message_index,
            counts=counts.astype(float),
            values=values,
            symbols=symbols,
        )

    @classmethod
    def of_messages(cls, messages: Any, eos: int | None = None) -> Self:
        """Each row gets a meaning of its own, so the rows keep their order."""
        return cls.read(np.arange(len(read_messages(messages, eos)[0])), messages, eos)

    @cached_property
    def lengths(self) -> np.ndarray:
        """(S,): each distinct message's number of symbols."""
        return (self.messages != END).sum(axis=1)

    @cached_property
    def concepts(self) -> np.ndarray:
        """(R, A): each row's concepts, the pairs of attribute and value, numbered from 0."""
        offsets = np.arange(self.meanings.shape[1]) * len(self.values)
        return renumber(self.meanings + offsets)[1][self.meaning_index]

    @cached_property
    def words(self) -> np.ndarray:
        """(R, L): each row's message."""
        return self.messages[self.message_index]

    def permutations(self, count: int = 0, seed: int = 0) -> Iterator[np.ndarray]:
        return orders(len(self.meanings), count, seed)

    def relabelled(self, permutation: np.ndarray) -> Self:
        """The same counts, with the messages of meaning m moved to meaning `permutation[m]`."""
        return replace(self, meaning_index=permutation[self.meaning_index])

    def commonest(self) -> Self:
        """One row per meaning, with its commonest message. Ties go to the lowest ids."""
        order = np.lexsort((self.message_index, -self.counts, self.meaning_index))
        first = order[np.diff(self.meaning_index[order], prepend=-1) > 0]
        counts = np.zeros_like(self.counts)
        counts[first] = 1
        return self._recounted(counts)

    def sample(self, size: int, seed: int) -> Self:
        """At most `size` of the user's rows, drawn without replacement."""
        if size >= self.counts.sum():
            return self
        drawn = np.random.default_rng(seed).multivariate_hypergeometric(
            self.counts.astype(np.int64), size
        )
        return self._recounted(drawn.astype(float))

    def _recounted(self, counts: np.ndarray) -> Self:
        kept = counts > 0
        meanings, meaning_index = renumber(self.meaning_index[kept])
        messages, message_index = renumber(self.message_index[kept])
        return replace(
            self,
            meanings=self.meanings[meanings],
            messages=_trim(self.messages[messages]),
            meaning_index=meaning_index,
            message_index=message_index,
            counts=counts[kept],
        )


def metric(score: Callable[..., float]) -> Callable[..., float]:
    """Give a function of a `Tally` its public form, `metric(meanings, messages, eos=None)`."""

    def public(meanings: Any, messages: Any, eos: int | None = None, **options: Any) -> float:
        return score(Tally.read(meanings, messages, eos), **options)

    return _documented_as(score, public)


def message_metric(score: Callable[..., float]) -> Callable[..., float]:
    """As `metric`, for one that needs no meanings: `metric(messages, eos=None)`."""

    def public(messages: Any, eos: int | None = None, **options: Any) -> float:
        return score(Tally.of_messages(messages, eos), **options)

    return _documented_as(score, public)


def _documented_as(score: Callable[..., float], public: Any) -> Callable[..., float]:
    rows, options = ([*inspect.signature(each).parameters.values()] for each in (public, score))
    public.__signature__ = inspect.Signature(rows[:-1] + options[1:])
    return wraps(score)(public)


def orders(size: int, count: int, seed: int) -> Iterator[np.ndarray]:
    """The identity, and then `count` random permutations."""
    yield np.arange(size)
    generator = np.random.default_rng(seed)
    for _ in range(count):
        yield generator.permutation(size)


def _trim(messages: np.ndarray) -> np.ndarray:
    return messages[:, (messages != END).any(axis=0)]
