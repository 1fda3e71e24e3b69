"""Languages in the files that EGG's `InteractionSaver` writes. The one reader that needs torch."""

import warnings
from pathlib import Path
from typing import Any

import torch

from compolab.errors import InputError
from compolab.interactions import Eos, read_language
from compolab.measure.corpus import NO_EOS, Corpus, Layout, check_archive, check_shape

_KIND = "an interaction saved by EGG, and its name does not end in .csv, .tsv, .jsonl or .npz"
# The classes that a file may name. All load as `_Fields`, so EGG need not be installed.
_INTERACTION_CLASSES = (
    "egg.core.interaction.Interaction",
    "compolab.engine.builtin.Interaction",
)


class _Fields:
    sender_input = receiver_input = labels = aux_input = message = message_length = None


def read_interaction(path: Path, layout: Layout) -> Corpus:
    logs = _load(path)
    eos = _eos(layout.eos)
    try:
        meanings, messages, end = read_language(logs, layout.meanings, eos)
    except (ValueError, TypeError, AttributeError, IndexError) as error:
        if "meanings=" in str(error):  # That advice is for callers in Python.
            raise InputError(
                f"{path}: can't tell the meanings, which must be integer attributes or their"
                " one-hots: try --meanings labels or --meanings sender_input"
            ) from None
        raise InputError(f"{path} holds no language to score: {error}") from None
    check_shape(path, len(meanings), meanings.shape[1], messages.shape[1])
    names = tuple(f"a{index}" for index in range(meanings.shape[1]))
    return Corpus(names, meanings, messages, end, None if end is None else str(end))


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
