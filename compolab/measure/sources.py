"""Choosing the reader for a file, and checking what it has read."""

import re
from collections.abc import Collection
from pathlib import Path

from compolab.errors import InputError
from compolab.files import runs
from compolab.language import MESSAGE, Language
from compolab.measure.arrays import MAX_ARCHIVE_BYTES, read_npz
from compolab.measure.attribute_checks import check_attributes
from compolab.measure.corpus import Corpus, encode
from compolab.measure.json_files import read_json
from compolab.measure.message_checks import check_messages
from compolab.measure.options import Options
from compolab.measure.structure_checks import check_structure
from compolab.measure.text_files import read_text_file
from compolab.tables import Table, check_size

_READERS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), read_text_file),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), read_json),
    ".npz": read_npz,
}


def run_of(path: Path) -> runs.RunFolder | None:
    """The run, if `path` is its folder or one of the languages that it wrote."""
    run = runs.RunFolder(path if path.is_dir() else path.parent)
    is_ours = path.is_dir() or re.fullmatch(r"(language|held_out)(_sender_\d+)?\.csv", path.name)
    return run if is_ours and run.started else None


def read_corpus(options: Options) -> Corpus:
    path, run = options.file, run_of(options.file)
    config, state = (run.config(), run.status()["state"]) if run else ({}, None)
    if path.is_dir():
        if run:
            run.refuse_population()
        if not (path := path / runs.LANGUAGE).is_file():
            why = f"the run is {state}" if run else "give a file or a run's folder"
            raise InputError(f"{path.parent} has no {runs.LANGUAGE}: {why}")
    check_size(path, MAX_ARCHIVE_BYTES)
    if path.suffix.lower() in {".xlsx", ".xls", ".ods", ".numbers"}:
        raise InputError(f"{path} is a workbook: save its sheet as CSV")
    if path.suffix.lower() in {".gz", ".bz2", ".xz", ".zst"}:
        raise InputError(f"{path} is compressed: unpack it first")
    with path.open("rb") as file:  # EGG's interactions have no suffix, and logs have any.
        fallback = None if b"\0" in file.read(1024) else read_text_file
    reader = _READERS.get(path.suffix.lower(), fallback)
    for flag, fits, kind in (
        ("meanings", reader is None, "EGG's interactions"),
        ("no_header", reader is read_text_file, "text files"),
        ("json_path", reader is read_json, "JSON files"),
        ("batches", reader is read_json, "JSON files"),
        ("message_column", reader is not None, "text, JSON and npz files"),
        ("separator", reader is not None, "text, JSON and npz files"),
    ):
        if not fits and getattr(options, flag) not in (None, False, MESSAGE):
            raise InputError(f"--{flag} is only for {kind}: leave it out")
    if reader is None:
        from compolab.measure.egg_files import read_interaction  # It needs torch.

        return read_interaction(path, options)

    if run and state == "finished":
        run.language_file(path.name)  # Refuses a file that was cut short.
    if "attributes" in config:  # In a sweep of another project's game, the game wrote the file.
        language = Language.read(path, config["attributes"], config.get("eos"))
        columns = {name.lower(): cells for name, cells in language.columns().items()}
        table = Table(path, columns, list(range(1, len(language) + 1)), "row")
        known = {name.lower(): values for name, values in language.attributes.items()}
    else:
        table, known = reader(path, options), None
    if run and state != "finished":
        table.notes.append(f"the run is {state}, so this language is from an earlier epoch")
    return encode(table, options, config.get("eos"), known)


def check_corpus(
    corpus: Corpus, options: Options, scaled: Collection[str] = (), uses_distances: bool = False
) -> None:
    """Refuse a file that looks misread. `scaled` are its numeric and circular attributes."""
    if not corpus.is_ours:
        try:
            check_messages(corpus, options)
            check_attributes(corpus, options, scaled, uses_distances)
            check_structure(corpus, options)
        except InputError as error:
            raise InputError(f"{options.file}: {error}") from None
