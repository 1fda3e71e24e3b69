"""Score `compolab explain` on generated languages whose lexicon is known.

    python benchmarks/dictionaries.py [--first_seed 100] [--seeds 20]

An entry is right if its symbols, attribute and value are exactly those of a word. Each seed draws
its own world: 2 to 4 attributes of 4 to 10 values, and 1,000 rows.
"""

import argparse
import itertools
from dataclasses import dataclass

import numpy as np

import compolab
from compolab.language import Language

ROWS = 1000


@dataclass(frozen=True)
class Kind:
    free_order: bool = False
    lengths: tuple[int, int] = (1, 1)
    """The shortest and longest word. Words of several symbols share 12 symbols."""
    synonyms: int = 1
    noise: float = 0.0
    """The chance that a symbol is replaced by another."""


KINDS = {
    "fixed order": Kind(),
    "free order": Kind(free_order=True),
    "words of 2 to 4 symbols": Kind(lengths=(2, 4)),
    "2 synonyms for each value": Kind(synonyms=2),
    "10% noise": Kind(noise=0.1),
}
ALL_AT_ONCE = Kind(True, (2, 4), 2, 0.1)


def generate(kind: Kind, n_values: list[int], rows: int, rng: np.random.Generator):
    """Meanings, messages padded with -1, and the lexicon as (attribute, value, symbols)."""
    is_long, n_words = kind.lengths != (1, 1), sum(n_values) * kind.synonyms
    # In a fixed order, the attributes use the same single symbols.
    vocab_size = 12 if is_long else n_words if kind.free_order else max(n_values) * kind.synonyms
    words, taken = {}, set()
    for attribute, size in enumerate(n_values):
        taken = taken if is_long or kind.free_order else set()
        for key in itertools.product([attribute], range(size), range(kind.synonyms)):
            while key not in words:
                length = rng.integers(kind.lengths[0], kind.lengths[1] + 1)
                if (word := tuple(rng.integers(vocab_size, size=length).tolist())) not in taken:
                    words[key] = word
                    taken.add(word)
    meanings = rng.integers(n_values, size=(rows, len(n_values)))
    choices = rng.integers(kind.synonyms, size=meanings.shape).tolist()
    orders = np.indices(meanings.shape)[1]
    orders = (rng.permuted(orders, axis=1) if kind.free_order else orders).tolist()
    messages = np.full((rows, len(n_values) * kind.lengths[1]), -1)
    for row, meaning in enumerate(meanings.tolist()):
        said = [s for a in orders[row] for s in words[a, meaning[a], choices[row][a]]]
        messages[row, : len(said)] = said
    others = (messages + rng.integers(1, vocab_size, size=messages.shape)) % vocab_size
    is_hit = (rng.random(messages.shape) < kind.noise) & (messages >= 0)
    lexicon = {(attribute, value, word) for (attribute, value, _), word in words.items()}
    return meanings, np.where(is_hit, others, messages), lexicon


def explain(meanings: np.ndarray, messages: np.ndarray) -> dict:
    names = {str(a): [str(v) for v in range(n + 1)] for a, n in enumerate(meanings.max(axis=0))}
    return compolab.explain(Language.from_trials(meanings, messages, names, eos=-1))


def draw(kind: Kind, seed: int):
    rng = np.random.default_rng(seed)
    return generate(kind, rng.integers(4, 11, size=rng.integers(2, 5)).tolist(), ROWS, rng)


def f1(kind: Kind, seed: int) -> float:
    meanings, messages, lexicon = draw(kind, seed)
    found = [
        (int(entry["attribute"]), int(entry["value"]), tuple(map(int, entry["symbols"])))
        for entry in explain(meanings, messages)["entries"]
    ]
    return 2 * len(lexicon & set(found)) / (len(lexicon) + len(found))


def shuffled(kind: Kind, seed: int, among_meanings: bool) -> tuple[int, float]:
    """The entries and the explained share, with messages dealt out to rows or to meanings."""
    meanings, messages, _ = draw(kind, seed)
    rng = np.random.default_rng([seed, 1])
    if among_meanings:
        distinct, index = np.unique(meanings, axis=0, return_inverse=True)
        meanings = rng.permutation(distinct)[index.ravel()]
    else:
        meanings = rng.permutation(meanings)
    dictionary = explain(meanings, messages)
    return len(dictionary["entries"]), dictionary["explained"]["symbols"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--first_seed", type=int, default=100)
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    print(f"{'':26} mean F1  lowest   shuffled rows: entries, share   shuffled meanings")
    means = []
    for name, kind in {**KINDS, "all at once": ALL_AT_ONCE}.items():
        scores = [f1(kind, seed) for seed in seeds]
        means.append(np.mean(scores))
        line = f"{name:26} {means[-1]:7.3f} {min(scores):7.3f}"
        for among_meanings in (False, True):
            entries, share = np.mean([shuffled(kind, s, among_meanings) for s in seeds], axis=0)
            line += f" {entries:18.2f} {share:6.3f}"
        print(line)
    print(f"{'mean of the first five':26} {np.mean(means[:5]):7.3f}")


if __name__ == "__main__":
    main()
