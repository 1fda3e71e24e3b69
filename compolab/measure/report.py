"""All that `compolab measure` finds, in the form that `--json` prints."""

import argparse
import sys
from collections.abc import Iterable
from dataclasses import asdict, fields
from itertools import product
from typing import Any

import numpy as np

from compolab.errors import print_notes
from compolab.measure import scores
from compolab.measure.attribute_doubts import of_attributes
from compolab.measure.corpus import END, Corpus, Layout
from compolab.measure.message_doubts import of_messages, of_unused_eos
from compolab.measure.sources import dataset_of_run, read_corpus
from compolab.metrics.tally import Tally

FORMAT_VERSION = 1
_FIRST_ROWS = 3


def make_report(options: argparse.Namespace) -> dict[str, Any]:
    layout = Layout(**{field.name: getattr(options, field.name) for field in fields(Layout)})
    corpus = read_corpus(options.file, layout)
    metrics = scores.choose(options.metrics, corpus)
    scales = scores.read_scales(corpus, options.numeric, options.circular)
    languages = {key: corpus.language(rows) for key, rows in corpus.groups.items()}
    for language in languages.values():
        scores.check_cost(corpus, language, scaled=bool(scales))
    notes = [*corpus.table.notes, *of_unused_eos(corpus)]
    if not corpus.of_run:
        notes += [*of_attributes(corpus, scales), *of_messages(corpus)]
    print_notes(notes)

    permutations = options.permutations
    if permutations is None:
        permutations = scores.default_permutations(languages.values()) if corpus.attributes else 0
    of_topsim = scores.topsim_options(corpus, scales, options.correlation, options.message_distance)
    results: dict[tuple[str, ...], dict[str, Any]] = {key: {} for key in languages}
    for key, name in _with_progress(list(product(languages, metrics))):
        result = scores.score(
            name, languages[key], permutations, options.seed, of_topsim, options.segment_threshold
        )
        results[key][name] = asdict(result) | {"z": result.z}

    whole = languages[()] if () in languages else corpus.language(np.flatnonzero(corpus.counts))
    report = {
        "format_version": FORMAT_VERSION,
        "dataset": dataset_of_run(options.file),
        **_describe(corpus, whole),
        "eos": corpus.eos,
        "first_rows": _first_rows(corpus),
        "notes": notes,
        "topsim_options": {
            "correlation": options.correlation,
            "message_distance": options.message_distance,
            "numeric": [name for name, scale in scales.items() if not scale.period],
            "circular": {name: scale.period for name, scale in scales.items() if scale.period},
            "segment_threshold": options.segment_threshold,
        },
        "permutations": permutations,
        "seed": options.seed,
    }
    if not layout.group_by:
        return report | {"metrics": results[()]}
    groups = [
        {
            "group": dict(zip(layout.group_by, key, strict=True)),
            **_describe(corpus, language),
            "metrics": results[key],
        }
        for key, language in languages.items()
    ]
    return report | {"groups": groups}


def _with_progress(jobs: list[Any]) -> Iterable[Any]:
    if not sys.stderr.isatty():
        return jobs
    from rich.console import Console
    from rich.progress import track

    return track(jobs, "Scoring", console=Console(stderr=True), transient=True)


def _describe(corpus: Corpus, language: Tally) -> dict[str, Any]:
    sizes = [len(np.unique(values)) for values in language.meanings.T]
    return {
        "rows": int(language.counts.sum()),
        "attributes": dict(zip(corpus.attributes, sizes, strict=False)),
        "meanings": len(language.meanings) if corpus.attributes else 0,
        "messages": len(language.messages),
        "vocab_size": len(language.symbols),
        "max_len": language.messages.shape[1],
    }


def _first_rows(corpus: Corpus) -> list[dict[str, Any]]:
    """As they were understood, so that a misreading shows at a glance."""
    return [
        {
            "meaning": {
                name: values[index]
                for (name, values), index in zip(corpus.attributes.items(), meaning, strict=True)
            },
            "message": [corpus.symbols[symbol] for symbol in message if symbol != END],
        }
        for meaning, message in zip(
            corpus.meanings[:_FIRST_ROWS], corpus.messages[:_FIRST_ROWS], strict=True
        )
    ]
