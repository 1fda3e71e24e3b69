"""All that `compolab measure` finds, in the form that `--json` prints."""

import sys
from collections.abc import Iterable
from dataclasses import asdict
from itertools import product
from typing import Any

import numpy as np

from compolab.errors import print_notes
from compolab.language import Language
from compolab.measure import scores
from compolab.measure.corpus import Corpus
from compolab.measure.embeddings import embeddings_by_language
from compolab.measure.options import Options
from compolab.measure.sources import check_corpus, read_corpus, run_of
from compolab.metrics.embeddings import EMBEDDING_TOPSIM
from compolab.metrics.registry import Metric
from compolab.metrics.tally import Tally

FORMAT_VERSION = 1
_FIRST_ROWS = 3


def make_report(options: Options, chosen: scores.Metrics) -> dict[str, Any]:
    corpus, run = read_corpus(options.file, options), run_of(options.file)
    whole, vectors = corpus.language, embeddings_by_language(corpus)
    metrics = scores.possible_metrics(chosen, corpus)
    scales = scores.read_scales(corpus, options.numeric, options.circular)
    check_corpus(corpus, scales, any(map(scores.is_topsim, metrics.values())))
    languages = {key: whole.take(rows) for key, rows in corpus.groups.items()}
    tallies = {key: _tally(language) for key, language in languages.items()}
    for tally in tallies.values():
        scores.check_cost(corpus, tally, scaled=bool(scales))
    print_notes(corpus.table.notes)

    permutations, seed = options.permutations, options.seed
    if permutations is None:
        has_meanings = whole.attributes or vectors
        permutations = scores.default_permutations([*tallies.values()]) if has_meanings else 0
    distances = {"correlation": options.correlation, "message_distance": options.message_distance}
    of_topsim: dict[str, Any] = distances | {"threshold": options.segment_threshold}
    if scales:
        of_topsim["meaning_distance"] = [scales.get(name) for name in whole.attributes]
    results: dict[tuple[str, ...], dict[str, Any]] = {key: {} for key in languages}
    for key, each in vectors.items():
        result = scores.score_embeddings(each, languages[key], permutations, seed, **distances)
        results[key][EMBEDDING_TOPSIM] = asdict(result) | {"z": result.z}
    for key, (name, metric) in _with_progress(list(product(languages, metrics.items()))):
        if isinstance(metric, Metric):
            result = scores.score_ours(metric, tallies[key], permutations, seed, of_topsim)
        else:
            result = scores.score_users(
                name, metric, languages[key], vectors.get(key), permutations, seed
            )
        results[key][name] = asdict(result) | {"z": result.z}

    report = {
        "format_version": FORMAT_VERSION,
        "dataset": run.config().get("dataset") if run else None,
        **_sizes(whole, tallies[()] if () in tallies else _tally(whole)),
        "eos": corpus.eos,
        "first_rows": [_as_read(corpus, row) for row in range(min(len(whole), _FIRST_ROWS))],
        "notes": corpus.table.notes,
        "topsim_options": {
            **distances,
            "numeric": [name for name, scale in scales.items() if not scale.period],
            "circular": {name: scale.period for name, scale in scales.items() if scale.period},
            "segment_threshold": options.segment_threshold,
        },
        "permutations": permutations,
        "seed": seed,
    }
    if not options.group_by:
        return report | {"metrics": results[()]}
    groups = [
        {
            "group": dict(zip(options.group_by, key, strict=True)),
            **_sizes(whole, tally),
            "metrics": results[key],
        }
        for key, tally in tallies.items()
    ]
    return report | {"groups": groups}


def _tally(language: Language) -> Tally:
    return Tally.read(*scores.trials_of(language), language.eos)


def _with_progress(jobs: list[Any]) -> Iterable[Any]:
    from rich.console import Console
    from rich.progress import track

    hidden = not sys.stderr.isatty()
    return track(jobs, "Scoring", console=Console(stderr=True), transient=True, disable=hidden)


def _sizes(language: Language, tally: Tally) -> dict[str, Any]:
    sizes = [len(np.unique(values)) for values in tally.meanings.T]
    return {
        "rows": int(tally.counts.sum()),
        "attributes": dict(zip(language.attributes, sizes, strict=False)),
        "meanings": len(tally.meanings) if language.attributes else 0,
        "messages": len(tally.messages),
        "vocab_size": len(tally.symbols),
        "max_len": tally.messages.shape[1],
    }


def _as_read(corpus: Corpus, row: int) -> dict[str, Any]:
    language = corpus.language
    values = zip(language.attributes.items(), language.meanings[row], strict=True)
    return {
        "meaning": {name: names[index] for (name, names), index in values},
        "message": [corpus.symbols[symbol] for symbol in language.symbols(row)],
    }
