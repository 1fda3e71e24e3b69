"""The metrics that a run logs, from one reading of its language."""

from typing import Any

from compolab.metrics.concepts import conflict_count_of, context_independence_of
from compolab.metrics.disentanglement import bosdis_of, posdis_of
from compolab.metrics.distances import between_meanings, between_messages, edit_is_hamming
from compolab.metrics.information import message_entropy_of
from compolab.metrics.language import Language
from compolab.metrics.pairs import count_pairs


def language_metrics(meanings: Any, messages: Any, eos: int | None = None) -> dict[str, float]:
    """Each metric by its JSON key. Conflicts are counted on each meaning's commonest message."""
    language = Language.read(meanings, messages, eos)
    kinds = ["hamming"] if edit_is_hamming(language) else ["edit", "hamming"]
    pairs = count_pairs(
        [between_meanings(language, "hamming").take(language.meaning_index)],
        [between_messages(language, kind).take(language.message_index) for kind in kinds],
        language.counts,
        self_pairs=False,
    )
    return {
        "topsim": pairs[0].spearman(),
        "topsim_hamming": pairs[-1].spearman(),
        "posdis": posdis_of(language),
        "bosdis": bosdis_of(language),
        "conflict_count": conflict_count_of(language.commonest()),
        "context_independence": context_independence_of(language),
        "entropy": message_entropy_of(language),
    }
