"""Continuous meanings for `compolab measure`: the vectors that `--embeddings` names."""

from pathlib import Path

import numpy as np

from compolab.datasets.array_files import list_arrays
from compolab.datasets.embedding_files import load_embeddings
from compolab.errors import InputError
from compolab.measure.corpus import Corpus
from compolab.metrics.embeddings import read_embeddings


def embeddings_by_language(corpus: Corpus) -> dict[tuple[str, ...], np.ndarray]:
    """Each language's (N, D) embeddings, a row for each of its trials. Empty without the flag."""
    path, name, counts = corpus.options.file, corpus.options.embeddings, corpus.language.counts
    if name is None:
        return {}
    if corpus.is_ours:
        raise InputError("a run's language has no row for each object: see its metrics.jsonl")
    if corpus.embeddings is not None:
        vectors = corpus.embeddings
    elif path.suffix.lower() == ".npz" and name in (arrays := list_arrays(path)):
        vectors = read_embeddings(arrays[name].read(), f"{path}: the embeddings in {name!r}")
    elif Path(name).expanduser().is_file():
        vectors = load_embeddings(Path(name).expanduser())
    else:
        raise InputError(f"--embeddings {name} is neither a file nor an array in {path}")
    if len(vectors) != len(counts):
        raise InputError(
            f"--embeddings {name} has {len(vectors):,} rows, but needs one for each of the "
            f"{len(counts):,} rows that are scored"
        )
    return {key: vectors[rows.repeat(counts[rows])] for key, rows in corpus.groups.items()}
