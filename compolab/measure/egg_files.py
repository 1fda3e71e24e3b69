"""Languages in the files that EGG's `InteractionSaver` writes. The one reader that needs torch."""

import re
import warnings
from pathlib import Path
from typing import Any

import torch

from compolab.engine.interactions import read_language
from compolab.engine.meanings import NoMeaningsError, given_meanings, guess_meanings
from compolab.errors import InputError
from compolab.measure.arrays import as_table, check_archive
from compolab.measure.corpus import Corpus, encode
from compolab.measure.options import NO_EOS, Options

_KIND = "an interaction saved by EGG, UTF-8 text or a file named .npz"
_CLASSES = ("egg.core.interaction.Interaction", "compolab.engine.builtin.Interaction")
_FIELDS = {
    "sender_input": "the sender's input",
    "targets": "what the targets among the receiver's candidates have in common",
    "labels": "the labels",
}


class Interaction:
    """Each of `_CLASSES` loads as this one, so EGG need not be installed."""

    message: Any = None
    sender_input = receiver_input = labels = aux_input = message_length = None


def read_interaction(path: Path, options: Options) -> Corpus:
    if options.eos not in (None, NO_EOS) and not re.fullmatch(r"-?\d+", options.eos):
        raise InputError(f"--eos must be a symbol id or {NO_EOS}, not {options.eos!r}")
    logs, source = load_interaction(path), options.meanings
    has_vectors = vars(options).get("embeddings") == "sender_input"
    no_attributes = options.attributes == [] or (has_vectors and not (source or options.attributes))
    try:
        find = (lambda _: torch.zeros(len(logs.message)).long()) if no_attributes else source
        meanings, messages, eos = read_language(logs, find, None if options.eos else "auto")
        is_stated = no_attributes or given_meanings(logs.aux_input) is not None
        field, found = (None, None) if is_stated else guess_meanings(logs)
    except NoMeaningsError:
        others = " or ".join(f"--meanings {field}" for field in _FIELDS if field != source)
        raise InputError(
            f"{path}: found no integer attributes or one-hots to use as meanings: try {others};"
            " for continuous meanings, --embeddings sender_input; for none, --attributes ''"
        ) from None
    except (ValueError, TypeError, AttributeError, IndexError) as error:
        raise InputError(f"{path} holds no language to score: {error}") from None
    if not len(messages):
        raise InputError(f"{path} is empty")
    arrays = {} if no_attributes else {f"a{index}": each for index, each in enumerate(meanings.T)}
    table = as_table(path, arrays | {options.message_column: messages}, options.message_column)
    if field and source is None:
        table.notes.append(f"the meanings are {_FIELDS[field]}; --meanings names another field")
    are_positions = found is None or (field != "labels" and logs.receiver_input is not None)
    if field and source == "labels" and are_positions:
        problem = "the labels seem to say only where the targets are: try --meanings targets"
        options.refuse("labels", f"{path}: {problem}")
    return encode(table, options, eos)


def load_interaction(path: Path) -> Interaction:
    check_archive(path, _KIND)
    stand_ins: list[Any] = [(Interaction, name) for name in _CLASSES]
    try:
        with torch.serialization.safe_globals(stand_ins), warnings.catch_warnings(action="ignore"):
            unsafe = sorted(torch.serialization.get_unsafe_globals_in_checkpoint(path))
            # Mapped, so that images among the sender's inputs are never read.
            logs = None if unsafe else torch.load(path, "cpu", weights_only=True, mmap=True)
    except Exception:  # torch raises many types for a damaged file.
        raise InputError(f"{path} is damaged, or is not {_KIND}") from None
    if unsafe:
        raise InputError(
            f"{path} holds Python objects ({', '.join(unsafe[:3])}), and loading them could run"
            " code: give an interaction that holds only tensors"
        )
    if not isinstance(logs, Interaction):
        raise InputError(f"{path} holds a {type(logs).__name__}, not one of EGG's interactions")
    return logs
