"""Finding a language's words.

Each round scores every pair of a piece and a value, takes each value's best piece, and blanks it
out of that value's messages. What is left shows the synonyms, and the other senses of a word.
The idea is from Boldt and Mortensen 2025, "Morpheme induction for emergent language".
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import gammaln

from compolab.explain.words import Piece, Word, compact
from compolab.language import PAD, Language
from compolab.metrics.counting import distinct_rows, renumber

MAX_RUN = 6  # A longer word is found by growing a part of it.
MIN_RATIO, MIN_EXCESS = 1.5, 0.1
ENOUGH_ROWS, ENOUGH_TRIALS = 10_000, 500
MIN_KEPT = 0.75  # The share of its uses that a piece must keep when it grows.


class Candidate(NamedTuple):
    score: float
    surprise: float
    hits: float
    value: int
    """Numbered through all attributes."""
    piece: Piece


def find_words(language: Language) -> list[Word]:
    """The words, by attribute and value. The language's messages are padded with PAD."""
    if not language.attributes:
        return []
    language = _thinned(language)
    if len(language.attributes) == 1:
        trials = np.arange(len(language)).repeat(language.counts)
        language = replace(language.take(trials), counts=np.ones_like(trials))
    evidence, left, words = Evidence(language), compact(language.messages), list[Word]()
    while candidates := evidence.best_pieces(left):
        for candidate in candidates:
            attribute, value = evidence.values[candidate.value]
            rows = np.flatnonzero(language.meanings[:, attribute] == value)
            weights, messages = evidence.weights[rows], compact(left[rows])
            if weights @ candidate.piece.cells(messages).any(axis=1) < 0.9 * candidate.hits:
                continue  # A better word has just taken its symbols.
            piece = _grown(candidate.piece, messages, weights, evidence)
            left[rows] = np.where(piece.cells(messages), PAD, messages)
            # Noise leaves parts of a word behind, and those are no synonyms.
            known = (word.piece for word in words if word[:2] == (attribute, value))
            if not any(map(piece.is_part_of, known)) and evidence.supports(piece, rows):
                words.append(Word(attribute, value, piece))
    return sorted(words, key=lambda word: word[:2])


def _thinned(language: Language) -> Language:
    """A random part of a large language, as long as its rarest value keeps enough trials."""
    totals = np.concatenate([np.bincount(x, language.counts) for x in language.meanings.T])
    share = max(ENOUGH_ROWS / len(language), ENOUGH_TRIALS / totals[totals > 0].min())
    counts = np.random.default_rng(0).binomial(language.counts, min(share, 1))
    return replace(language, counts=counts).take(np.flatnonzero(counts))


class Evidence:
    """Counts in which each meaning is one case, however often it was said.

    Otherwise a language of arbitrary names would seem to have words, if it were repeated often
    enough. With a single attribute a value is a whole meaning, so there each row is a case.
    """

    def __init__(self, language: Language) -> None:
        self.messages, rows = compact(language.messages), np.arange(len(language))
        cases, case = language.meanings, rows
        if len(language.attributes) > 1:
            cases, case = distinct_rows(language.meanings)
        self.n_cases = len(cases)
        self.weights = language.counts / np.bincount(case, language.counts)[case]
        self.rows_of_case = csr_array((self.weights, (case, rows)))

        radix = int(cases.max()) + 1
        keys, value = renumber(cases + radix * np.arange(cases.shape[1]))
        self.values = [divmod(key, radix) for key in keys.tolist()]
        """The attribute and value of each column of `values_of_case`."""
        self.values_of_case = _incidence(np.indices(cases.shape)[0].ravel(), value.ravel())
        self.sizes = self.values_of_case.sum(axis=0)

    def best_pieces(self, messages: np.ndarray) -> list[Candidate]:
        """Each value's best piece, if it has one that chance doesn't explain. The best is first."""
        found, n_pieces = list[Candidate](), 0
        for length, anywhere, rows, starts, ids in self._occurrences(messages):
            shares = self.rows_of_case @ _incidence(rows, ids, len(messages))  # (cases, pieces)
            uses, pairs = shares.sum(axis=0), (shares.T @ self.values_of_case).tocoo()
            # A synonym that is said half of the time for 5 meanings has 5 cases for it, not 2.5.
            scale = uses / shares.power(2).sum(axis=0)
            n_pieces += int(np.count_nonzero(uses * scale > 1.5))
            close = self._go_together(pairs.data, uses[pairs.row], self.sizes[pairs.col])
            piece, value, hits = pairs.row[close], pairs.col[close], pairs.data[close]
            misses, sizes = uses[piece] - hits, self.sizes[value]
            scores = self._surprise(hits, misses, sizes)
            surprises = self._surprise(hits * scale[piece], misses * scale[piece], sizes)
            example = np.empty(len(uses), dtype=np.int64)
            example[ids] = np.arange(len(ids))
            for pair, at in enumerate(example[piece].tolist()):
                symbols = messages[rows[at], starts[at] : starts[at] + length].tolist()
                form = Piece(tuple(symbols), None if anywhere else int(starts[at]))
                candidate = Candidate(scores[pair], surprises[pair], hits[pair], value[pair], form)
                found.append(candidate)
        needed = self._surprise_needed(max(n_pieces, 2) * len(self.values))
        best: dict[int, Candidate] = {}
        for candidate in sorted(found, key=lambda each: -each.score):
            if candidate.surprise >= needed[candidate.value]:
                best.setdefault(candidate.value, candidate)
        return list(best.values())

    def supports(self, piece: Piece, rows: np.ndarray) -> bool:
        """Whether the piece goes with these rows in the whole messages, before any blanking."""
        uses = self.weights * piece.cells(self.messages).any(axis=1)
        return self._go_together(uses[rows].sum(), uses.sum(), self.weights[rows].sum())

    def _occurrences(self, messages: np.ndarray) -> Iterator[tuple[Any, ...]]:
        """For each length, at a position and then anywhere: rows, starts, and the pieces' ids."""
        symbols = renumber(np.pad(messages, [(0, 0), (0, 1)], constant_values=PAD) - PAD)[1]
        rows, starts = np.nonzero(symbols)
        ids, width = np.zeros(len(rows), dtype=np.int64), messages.shape[1]
        for length in range(1, MAX_RUN + 1):
            last = symbols[rows, starts + length - 1]
            ids = renumber(ids * (symbols.max() + 1) + last)[1]
            keep = (last > 0) & self._is_common(ids, rows)
            rows, starts, ids = rows[keep], starts[keep], ids[keep]
            if not len(rows):
                return
            places, placed = renumber(ids * width + starts)
            if (common := self._is_common(placed, rows)).any():
                yield length, False, rows[common], starts[common], renumber(placed[common])[1]
            if (moves := (np.bincount(places // width) > 1)[ids]).any():
                yield length, True, rows[moves], starts[moves], renumber(ids[moves])[1]

    def _is_common(self, ids: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """For each occurrence, whether its piece occurs often enough to be any value's word."""
        enough = np.bincount(ids, self.weights[rows]) >= MIN_EXCESS * self.sizes.min()
        return (enough & (np.bincount(ids) > 1))[ids]

    def _go_together(self, hits: Any, uses: Any, sizes: Any) -> Any:
        """Whether P(piece | value) ≥ 1.5 P(piece | another value) + 0.1."""
        elsewhere = (uses - hits) / np.maximum(self.n_cases - sizes, 1)
        return hits / sizes >= MIN_RATIO * elsewhere + MIN_EXCESS

    def _surprise_needed(self, n_pairs: int) -> np.ndarray:
        """For each value: Bonferroni's level 0.05, or up to 1 if it has too few cases for that."""
        of_perfect_word = _log_choose(self.n_cases, self.sizes)
        return np.clip(of_perfect_word / 2, math.log(n_pairs), math.log(n_pairs / 0.05))

    def _surprise(self, hits: np.ndarray, misses: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """−log of the hypergeometric probability. It nears cases × mutual information."""
        others = self.n_cases - sizes
        hits, misses = np.minimum(hits, sizes), np.minimum(misses, others)
        ways = _log_choose(sizes, hits) + _log_choose(others, misses)
        return _log_choose(self.n_cases, hits + misses) - ways


def _grown(piece: Piece, messages: np.ndarray, weights: np.ndarray, evidence: Evidence) -> Piece:
    """Add the neighbours that nearly always come with a piece in its value's messages.

    The shortest part that tells a word from all others scores as well as the whole word.
    """
    cells = piece.cells(messages)
    rows = np.flatnonzero(cells.any(axis=1))
    framed = np.pad(messages, [(0, 0), (1, 1)], constant_values=PAD)
    starts = cells[rows].argmax(axis=1) + 1
    for offset in (len(piece.symbols), -1):
        symbols, index = np.unique(framed[rows, starts + offset], return_inverse=True)
        shares = np.bincount(index, weights[rows]) / weights[rows].sum()
        symbol, kept = int(symbols[shares.argmax()]), shares.max()
        if symbol == PAD or kept < MIN_KEPT:
            continue
        added = Piece((symbol,), None if piece.position is None else piece.position + offset)
        usual = evidence.weights @ added.cells(evidence.messages).any(axis=1) / evidence.n_cases
        if kept >= usual + MIN_EXCESS:  # A separator comes with every word, and belongs to none.
            after = Piece((*piece.symbols, symbol), piece.position)
            before = Piece((symbol, *piece.symbols), added.position)
            return _grown(before if offset < 0 else after, messages, weights, evidence)
    return piece


def _incidence(rows: np.ndarray, columns: np.ndarray, height: int = 0) -> csr_array:
    """A sparse matrix with a 1 at each (row, column), also where that is given twice."""
    shape = max(height, rows.max() + 1), columns.max() + 1
    return csr_array((np.ones(len(rows), dtype=bool), (rows, columns)), shape).astype(float)


def _log_choose(n: Any, k: np.ndarray) -> np.ndarray:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
