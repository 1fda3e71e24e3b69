"""Languages in the files that EGG's `InteractionSaver` writes. The one reader that needs torch."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from compolab.engine.interactions import Eos, read_language
from compolab.engine.meanings import Meanings, NoMeaningsError, given_meanings, guess_meanings
from compolab.errors import InputError
from compolab.measure.arrays import as_table
from compolab.measure.corpus import Corpus, check_archive
from compolab.measure.encoding import encode
from compolab.measure.options import NO_EOS, Options
from compolab.metrics.embeddings import read_embeddings

_KIND = "an interaction saved by EGG, UTF-8 text or a file named .npz"
# The classes that a file may name. All load as `_Fields`, so EGG need not be installed.
_INTERACTION_CLASSES = (
    "egg.core.interaction.Interaction",
    "compolab.engine.builtin.Interaction",
)


class _Fields:
    message: Any = None
    sender_input = receiver_input = labels = aux_input = message_length = None


_FIELDS = {
    "sender_input": "the sender's input",
    "targets": "what the targets among the receiver's candidates have in common",
    "labels": "the labels",
}


def read_interaction(path: Path, options: Options) -> Corpus:
    logs, eos = _load(path), _eos(options.eos)
    vectors = None
    if options.embeddings == "sender_input":
        vectors = read_embeddings(logs.sender_input, f"{path}: the sender's inputs")
        if options.meanings is None and options.attributes is None:
            options = replace(options, attributes=[])
    try:
        meanings, messages, end = read_language(logs, _source(logs, options), eos)
        is_stated = options.attributes == [] or given_meanings(logs.aux_input) is not None
        field, found = (None, None) if is_stated else guess_meanings(logs)
    except NoMeaningsError:
        others = [f"--meanings {field}" for field in _FIELDS if field != options.meanings]
        raise InputError(
            f"{path}: can't tell the meanings, which must be integer attributes or their one-hots,"
            f" and not the targets' positions: try {' or '.join(others)}, or --attributes '' to"
            " score the messages alone, or --embeddings sender_input"
        ) from None
    except (ValueError, TypeError, AttributeError, IndexError) as error:
        raise InputError(f"{path} holds no language to score: {error}") from None
    if not len(messages):
        raise InputError(f"{path} is empty")
    arrays = {f"a{index}": values for index, values in enumerate(meanings.T)}
    table = as_table(path, arrays | {options.message_column: messages}, options.message_column)
    if field and options.meanings is None:
        table.notes.append(f"the meanings are {_FIELDS[field]}; --meanings names another field")
    are_positions = found is None or (field != "labels" and logs.receiver_input is not None)
    if field and options.meanings == "labels" and are_positions:
        problem = "the labels seem to say only where the targets are: try --meanings targets"
        options.refuse("labels", f"{path}: {problem}")
    return replace(encode(table, options, known_eos=end), embeddings=vectors)


def _source(logs: _Fields, options: Options) -> Meanings:
    if options.attributes == []:
        return lambda _: torch.zeros(len(logs.message), dtype=torch.long)
    return options.meanings


def _load(path: Path) -> _Fields:
    check_archive(path, _KIND)
    stand_ins: list[Any] = [(_Fields, name) for name in _INTERACTION_CLASSES]
    try:
        with torch.serialization.safe_globals(stand_ins), warnings.catch_warnings(action="ignore"):
            if unsafe := sorted(torch.serialization.get_unsafe_globals_in_checkpoint(path)):
                raise InputError(
                    f"{path} holds Python objects ({', '.join(unsafe[:3])}), and loading them could"
                    " run code: give an interaction that holds only tensors"
                )
            # Mapped, so that images among the sender's inputs are never read.
            logs = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except (InputError, OSError):
        raise
    except Exception:  # torch raises many types for a damaged file.
        raise InputError(f"{path} is damaged, or is not {_KIND}") from None
    if not isinstance(logs, _Fields):
        raise InputError(f"{path} holds a {type(logs).__name__}, not one of EGG's interactions")
    return logs


def _eos(text: str | None) -> Eos:
    if text is None:
        return "auto"
    if text == NO_EOS:
        return None
    try:
        return int(text)
    except ValueError:
        raise InputError(f"--eos must be a symbol id or {NO_EOS}, not {text!r}") from None
