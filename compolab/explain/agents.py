"""Asking a trained run's agents: what the sender calls a picture, and what the receiver hears."""

from functools import cached_property
from importlib import import_module
from itertools import product
from typing import Any

import numpy as np

from compolab.explain.words import Piece, Word
from compolab.files.runs import RunFolder
from compolab.language import Language

MAX_SWAPS = 500  # Rows tried for each word.
MAX_CANDIDATES = 4096
MAX_MESSAGES = 10_000  # With more, the page doesn't hold the receiver's answer to each.
MIN_EFFECT = 0.5

Message = list[int]


class Agents:
    def __init__(self, folder: RunFolder, game: Any) -> None:
        self.folder, self.run = folder, import_module("games").load_run(folder.path, game)
        self.samples = folder.samples()
        self.eos, self.max_len = self.run.config["eos"], self.run.options.max_len

    @property
    def _sample_inputs(self) -> np.ndarray | None:
        """What the agents see of the samples. A backbone saw more than the small pictures."""
        return self.samples.get("images" if self.run.config["input"] == "images" else "inputs")

    def pictures(self) -> list[tuple[np.ndarray, Message]]:
        """The sample pictures, each with the message that the sender gives it."""
        if "images" not in self.samples or self._sample_inputs is None:
            return []
        messages = self.run.describe(self._sample_inputs)
        return list(zip(self.samples["images"], messages, strict=True))

    @cached_property
    def _candidates(self) -> tuple[np.ndarray, np.ndarray] | None:
        """For a receiver that picks: the meanings that it picks from, and what it sees of each."""
        if not self.run.picks_candidates:
            return None
        if self._sample_inputs is not None:
            return self.samples["meanings"], self._sample_inputs
        if self.run.config["input"] not in ("attributes", "class"):
            return None
        meanings = self.folder.language().commonest().meanings
        meanings = np.random.default_rng(0).permutation(meanings)[:MAX_CANDIDATES]
        return meanings, meanings

    @property
    def can_answer(self) -> bool:
        has_answers = self.run.names_attributes or self._candidates is not None
        return bool(self.run.attributes) and has_answers

    def answers(self, messages: list[Message]) -> np.ndarray:
        """(N, A): the meaning that the receiver names or picks for each message."""
        if self._candidates is not None:
            meanings, inputs = self._candidates
            return meanings[self.run.pick(messages, inputs)]
        attributes, answers = self.run.attributes.items(), self.run.read(messages)
        return np.array([[values.index(x[name]) for name, values in attributes] for x in answers])

    def all_messages(self) -> list[Message]:
        """Every message that can be sent, or none if they are too many."""
        symbols = [symbol for symbol in range(self.run.options.vocab_size) if symbol != self.eos]
        lengths = [self.max_len] if self.eos is None else range(self.max_len + 1)
        if sum(len(symbols) ** length for length in lengths) > MAX_MESSAGES:
            return []
        return [list(message) for length in lengths for message in product(symbols, repeat=length)]

    def swap_test(self, word: Word, words: list[Word], language: Language) -> dict[str, Any] | None:
        """Put the word in messages about other values. Does the receiver now answer its value?

        Returns None if the word fits in no such message, or if no candidate has its value.
        """
        name = list(language.attributes)[word.attribute]
        column = [each.lower() for each in self.run.attributes].index(name)
        if self._candidates is not None and word.value not in self._candidates[0][:, column]:
            return None
        is_other = language.meanings[:, word.attribute] != word.value
        rows = np.flatnonzero(is_other & ~word.piece.cells(language.messages).any(axis=1))
        hosts = language.take(np.random.default_rng(0).permutation(rows)[:MAX_SWAPS])
        swapped = {
            row: message
            for row, message in enumerate(self._swapped(word, words, hosts))
            if message and len(message) <= self.max_len
        }
        if not swapped:
            return None
        old = self.answers([hosts.symbols(row) for row in swapped])
        new = self.answers(list(swapped.values()))
        outcomes = {
            "before": old[:, column] == word.value,
            "after": new[:, column] == word.value,
            "others_kept": np.delete(old == new, column, axis=1).all(axis=1),
        }
        counts = hosts.counts[list(swapped)]
        shares = {key: float(np.average(x, weights=counts)) for key, x in outcomes.items()}
        confirmed = shares["after"] - shares["before"] >= MIN_EFFECT
        return {"messages": len(swapped), **shares, "confirmed": confirmed}

    def _swapped(self, word: Word, words: list[Word], hosts: Language) -> list[Message | None]:
        """Each message with the word at its position, or else in place of the attribute's word."""
        symbols, position = word.piece
        places: dict[int, Piece] = {}
        for old in (old for old in words if old.attribute == word.attribute):
            cells = old.piece.cells(hosts.messages)
            starts, meant = cells.argmax(axis=1), hosts.meanings[:, old.attribute] == old.value
            for row in np.flatnonzero(cells.any(axis=1) & meant).tolist():
                if position in (None, starts[row]):
                    places.setdefault(row, old.piece._replace(position=int(starts[row])))
        swapped: list[Message | None] = []
        for row in range(len(hosts)):
            message, (old_symbols, start) = hosts.symbols(row), places.get(row, word.piece)
            if start is None or start > len(message):
                swapped.append(None)
            else:
                end = start + len(symbols if self.eos is None else old_symbols)
                swapped.append([*message[:start], *symbols, *message[end:]])
        return swapped
