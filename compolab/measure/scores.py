"""The chosen metrics of each language, beside their chance levels, as `--json` prints them."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from itertools import product
from math import tau
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import track

from compolab.datasets.array_files import list_arrays
from compolab.datasets.attribute_values import numbers_in
from compolab.datasets.embedding_files import load_embeddings
from compolab.errors import InputError, print_notes
from compolab.language import PAD, Language
from compolab.measure.corpus import Corpus
from compolab.measure.options import Options
from compolab.measure.sources import check_corpus, read_corpus, run_of
from compolab.metrics import segment_topsim, topsim
from compolab.metrics.chance import compare, permuted_meanings
from compolab.metrics.distances import MAX_CUSTOM_ITEMS, Scale
from compolab.metrics.embeddings import EMBEDDING_TOPSIM, embedding_topsims, read_embeddings
from compolab.metrics.registry import METRICS, Metric
from compolab.metrics.summary import own_score
from compolab.metrics.tally import Tally, orders
from compolab.tables import check_limit

FORMAT_VERSION = 1

Report = dict[str, Any]


def make_report(options: Options, chosen: Mapping[str, Callable[..., float]]) -> Report:
    corpus, run = read_corpus(options), run_of(options.file)
    whole, vectors = corpus.language, _read_embeddings(corpus, options)
    ours = {name: x for name, x in METRICS.items() if whole.attributes or not x.needs_meanings}
    for name in sorted(chosen.keys() & METRICS.keys() - ours.keys()):
        raise InputError(f"{name} needs meanings, and {corpus.table.path} has no attributes")
    metrics, scales = chosen or ours, _read_scales(corpus, options)
    check_corpus(corpus, options, scales, any(map(_is_topsim, metrics.values())))
    languages = {key: whole.take(rows) for key, rows in corpus.groups.items()}
    tallies = {key: Tally.read(*_trials(language), PAD) for key, language in languages.items()}
    for tally in tallies.values() if whole.attributes else ():
        _check_cost(options.file, tally, bool(scales))
    print_notes(corpus.table.notes)

    count, seed = options.permutations, options.seed
    if count is None:  # Enough for p = 0.005, or for p = 0.05 where each is slow.
        is_slow = any(len(x.counts) > 2_500 or x.concepts.max() >= 300 for x in tallies.values())
        count = (19 if is_slow else 199) if whole.attributes or vectors else 0
    distances = {"correlation": options.correlation, "message_distance": options.message_distance}
    of_topsim = dict(distances)
    if scales:
        of_topsim["meaning_distance"] = [scales.get(name) for name in whole.attributes]
    keywords = {
        topsim: of_topsim,
        segment_topsim: of_topsim | {"threshold": options.segment_threshold},
    }

    def scores(key: tuple[str, ...], name: str) -> list[float]:
        """The language's own score, and then its scores under the permutations."""
        if isinstance(metric := metrics.get(name), Metric):
            return metric.run(tallies[key], count, seed, **keywords.get(metric.function, {}))
        meanings, messages = _trials(languages[key])
        if metric is None:
            return embedding_topsims(vectors[key], messages, PAD, count, seed, **distances)
        permuted = permuted_meanings(meanings, count, seed)
        if vectors and not whole.attributes:
            permuted = (vectors[key][order] for order in orders(len(messages), count, seed))
        return [own_score(name, metric, each, messages, PAD) for each in permuted]

    results: dict[tuple[str, ...], Report] = {key: {} for key in languages}
    jobs = list(product(languages, [EMBEDDING_TOPSIM, *metrics] if vectors else metrics))
    console, hidden = Console(stderr=True), not sys.stderr.isatty()
    for key, name in track(jobs, "Scoring", console=console, transient=True, disable=hidden):
        lower_is_better = name in METRICS and METRICS[name].lower_is_better
        result = compare(scores(key, name), lower_is_better)
        results[key][name] = asdict(result) | {"z": result.z}

    report = {
        "format_version": FORMAT_VERSION,
        "dataset": run.config().get("dataset") if run else None,
        **_sizes(whole, tallies.get(()) or Tally.read(*_trials(whole), PAD)),
        "eos": corpus.eos,
        "first_rows": [
            {"meaning": whole.meaning(row), "message": whole.spell(whole.symbols(row))}
            for row in range(min(len(whole), 3))
        ],
        "notes": corpus.table.notes,
        "topsim_options": {
            **distances,
            "numeric": [name for name, scale in scales.items() if not scale.period],
            "circular": {name: scale.period for name, scale in scales.items() if scale.period},
            "segment_threshold": options.segment_threshold,
        },
        "permutations": count,
        "seed": seed,
    }
    if not options.group_by:
        return report | {"metrics": results[()]}
    report["groups"] = []
    for key, tally in tallies.items():
        group = dict(zip(options.group_by, key, strict=True))
        report["groups"].append({"group": group, **_sizes(whole, tally), "metrics": results[key]})
    return report


def _is_topsim(metric: Callable[..., float]) -> bool:
    return isinstance(metric, Metric) and metric.function in (topsim, segment_topsim)


def _trials(language: Language) -> tuple[np.ndarray, np.ndarray]:
    """The rows that every metric gets. Without attributes, all have the one meaning 0."""
    meanings, messages = language.trials()
    return meanings if language.attributes else np.zeros((len(messages), 1), dtype=int), messages


def _sizes(language: Language, tally: Tally) -> Report:
    sizes = [len(np.unique(values)) for values in tally.meanings.T]
    return {
        "rows": int(tally.counts.sum()),
        "attributes": dict(zip(language.attributes, sizes, strict=False)),
        "meanings": len(tally.meanings) if language.attributes else 0,
        "messages": len(tally.messages),
        "vocab_size": len(tally.symbols),
        "max_len": tally.messages.shape[1],
    }


def _check_cost(path: Path, tally: Tally, has_scales: bool) -> None:
    """Topsim's time grows with the square of the rows, and TRE's with the cube of the values."""
    values, sample = int(tally.concepts.max()) + 1, "measure a sample"
    symbols = sum(len(np.unique(position)) for position in tally.messages.T)
    check_limit(path, values, 3_000, "values", "leave out ids and file names with --attributes")
    check_limit(path, len(tally.counts), 50_000, "distinct rows in one language", sample)
    check_limit(path, values * symbols, 50_000_000, "pairs of a value and a symbol", sample)
    if has_scales:
        check_limit(path, len(tally.meanings), MAX_CUSTOM_ITEMS, "numeric meanings", sample)


def _read_scales(corpus: Corpus, options: Options) -> dict[str, Scale]:
    """The scale of each numeric or circular attribute. "place" stands for "place.0" and so on."""
    attributes, scales = corpus.language.attributes, {}
    for given in (*options.numeric, *options.circular):
        if not (names := [name for name in attributes if given in (name, name.rpartition(".")[0])]):
            found = ", ".join(map(repr, attributes))
            raise InputError(f"{given!r} is not among the attributes: {found}")
        for name in names:
            if name in scales:
                raise InputError(f"{name!r} is named twice in --numeric and --circular")
            table = replace(corpus.table, columns={name: corpus.language.values(name)})
            numbers = np.array([*numbers_in(table, name, attributes[name]).values()], dtype=float)
            if (turn := options.circular.get(given)) is None and given in options.circular:
                turn = 360.0
                if abs(numbers).max() <= 4 * tau:
                    raise InputError(
                        f"{name!r} may not be in degrees: give its full turn, as in --circular"
                        f" {given}={tau:.6f} for radians or --circular {given}=360"
                    )
            scales[name] = Scale(numbers, turn)
    return scales


def _read_embeddings(corpus: Corpus, options: Options) -> dict[tuple[str, ...], np.ndarray]:
    """Each language's (N, D) embeddings, a row for each of its trials. Empty without the flag."""
    path, name, counts = options.file, options.embeddings, corpus.language.counts
    if name is None:
        return {}
    if corpus.is_ours:
        raise InputError("a run's language has no row for each object: see its metrics.jsonl")
    if path.suffix.lower() == ".npz" and name in (arrays := list_arrays(path)):
        vectors = read_embeddings(arrays[name].read(), f"{path}: the embeddings in {name!r}")
    elif Path(name).expanduser().is_file():
        vectors = load_embeddings(Path(name).expanduser())
    elif name == "sender_input":
        from compolab.measure.egg_files import load_interaction  # It needs torch.

        vectors = read_embeddings(load_interaction(path).sender_input, f"{path}: the inputs")
    else:
        raise InputError(f"--embeddings {name} is neither a file nor an array in {path}")
    if len(vectors) != len(counts):
        raise InputError(
            f"--embeddings {name} has {len(vectors):,} rows, but needs one for each of the "
            f"{len(counts):,} rows that are scored"
        )
    return {key: vectors[rows.repeat(counts[rows])] for key, rows in corpus.groups.items()}
