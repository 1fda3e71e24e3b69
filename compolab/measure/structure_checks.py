"""Two misreadings that no name gives away: a column of speakers, and an EOS in some messages.

Both show as structure that appears under another reading. A language that is merely not
compositional has no better reading. Distances here are (P,) arrays, over all pairs of a sample.
"""

import re
import shlex
from collections import Counter
from math import sqrt, tanh

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from compolab.errors import InputError
from compolab.language import Language
from compolab.measure.corpus import Corpus
from compolab.measure.message_checks import PADDING, eos_error
from compolab.measure.options import NO_EOS, Options

MAX_ROWS = 200
MAX_EOS_CANDIDATES = 20


def check_structure(corpus: Corpus, options: Options) -> None:
    """Of several groups, the largest stands for all."""
    language = corpus.language.take(max(corpus.groups.values(), key=len))
    if not language.attributes:
        return
    if corpus.eos is None and options.eos != NO_EOS and (eos := _hidden_eos(language)) is not None:
        raise eos_error(language.spelling[eos], "is followed by what looks like noise")
    name = _speaker_column(language) if options.attributes is None else None
    if name and not re.search(r"\.\d+$", name):  # The items of one array or cell are attributes.
        columns = shlex.quote(",".join([*options.group_by, name]))
        raise InputError(
            f"each value of {name!r} has its own words for the other attributes, as a speaker has:"
            f" score each language with --group_by {columns}; if it is an attribute, use"
            f" --attributes {shlex.quote(','.join(language.attributes))}"
        )


def _speaker_column(language: Language) -> str | None:
    """An attribute that has no word of its own, but changes the words for all the others."""
    language, messages = _sample(language.commonest())
    differ, edits = _differ(language.meanings), _edits(messages)
    others = differ.sum(axis=1) - differ.T
    within = [_topsim(x[~apart], edits[~apart]) for x, apart in zip(others, differ.T, strict=True)]
    across = differ[:, (best := int(np.argmax(within)))]
    if not across.any() or _topsim(others[best, across], edits[across], z=0) >= within[best] / 3:
        return None
    same = ~_differ(language.messages)
    has_word = (same[~across].mean(axis=0) - same[across].mean(axis=0) > 0.5).any()
    # The code (a + b, b + c, c + a) has no word for b either. But its messages all differ, where
    # several of two independent speakers' would coincide.
    is_entangled = edits.all() and across.sum() * same[across].mean(axis=0).prod() > 3
    return None if has_word or is_entangled else list(language.attributes)[best]


def _hidden_eos(language: Language) -> int | None:
    """A symbol that noise follows. Those with a usual name for an EOS need less evidence."""
    language, messages = _sample(language.take(np.arange(len(language)).repeat(language.counts)))
    apart, pairs = _differ(language.meanings).sum(axis=1), np.triu_indices(len(language), 1)
    followed = Counter(symbol for message in messages for symbol in {*message[:-1]})
    gains = {}
    for symbol, rows in followed.most_common(MAX_EOS_CANDIDATES):
        # Both leave out the symbol itself, so they differ only in what follows it.
        whole = _edits([[each for each in message if each != symbol] for message in messages])
        cut = _edits([message[: [*message, symbol].index(symbol)] for message in messages])
        merged = (cut == 0) & (whole > 0)
        if len(np.unique(np.compress(merged & (apart > 0), pairs, axis=1))) > rows / 4:
            continue  # What follows it tells meanings apart.
        gain = _topsim(apart, cut) - _topsim(apart, whole, z=0)
        repeats_agree = merged[apart == 0].sum() > 20 + 3 * np.count_nonzero(cut[apart == 0])
        needed = max(0.02, 0.1 / rows) if PADDING.fullmatch(language.spelling[symbol]) else 0.25
        if repeats_agree or gain > needed:
            gains[symbol] = gain
    return max(gains, key=gains.__getitem__, default=None)


def _sample(language: Language) -> tuple[Language, list[list[int]]]:
    sample = language.take(np.random.default_rng(0).permutation(len(language))[:MAX_ROWS])
    return sample, [sample.symbols(row) for row in range(len(sample))]


def _differ(rows: np.ndarray) -> np.ndarray:
    """(P, K): in which of K columns each pair of rows differs."""
    first, second = np.triu_indices(len(rows), 1)
    return rows[first] != rows[second]


def _edits(messages: list[list[int]]) -> np.ndarray:
    return cdist(messages, messages, scorer=Levenshtein.distance)[np.triu_indices(len(messages), 1)]


def _topsim(meanings: np.ndarray, messages: np.ndarray, z: float = 4) -> float:
    """Pearson's correlation, or 0 unless it is `z` standard errors above 0."""
    if len(meanings) < 4 or not np.ptp(meanings) or not np.ptp(messages):
        return 0.0
    r = float(np.corrcoef(meanings, messages)[0, 1])
    return r if r > tanh(z / sqrt(len(meanings) - 3)) else 0.0
