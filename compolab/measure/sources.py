"""Which reader a path gets."""

from pathlib import Path

from compolab.errors import InputError
from compolab.files import runs
from compolab.measure.arrays import read_npz
from compolab.measure.corpus import MAX_ARCHIVE_BYTES, Corpus, Layout
from compolab.measure.encoding import encode
from compolab.measure.json_files import read_json
from compolab.measure.text import read_delimited
from compolab.tables import check_size

_READERS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), read_delimited),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), read_json),
    ".npz": read_npz,
}


def read_corpus(path: Path, layout: Layout) -> Corpus:
    if path.is_dir():
        path = _language_of_run(path)
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if path.suffix.lower() in {".xlsx", ".xls", ".ods", ".numbers"}:
        raise InputError(f"{path} is a workbook: save its sheet as CSV")
    if path.suffix.lower() in {".gz", ".bz2", ".xz", ".zst"}:
        raise InputError(f"{path} is compressed: unpack it first")
    reader = _READERS.get(path.suffix.lower()) or (None if _is_binary(path) else read_delimited)
    for flag, misplaced, kind in (
        ("meanings", reader is not None, "EGG's interactions"),
        ("no_header", reader is not read_delimited, "text files"),
        ("json_path", reader is not read_json, "JSON files"),
        ("message_column", reader is None, "text, JSON and npz files"),
        ("separator", reader is None, "text, JSON and npz files"),
    ):
        if misplaced and getattr(layout, flag) != getattr(Layout, flag):
            raise InputError(f"--{flag} is only for {kind}: drop it")
    if run := _run_of(path):
        state = run.status()["state"]
        table = read_delimited(run.language_file() if state == "finished" else path, layout)
        if state != "finished":
            table.notes.append(f"the run is {state}, so this language is of an earlier epoch")
        return encode(table, layout, known_eos=run.config().get("eos"), of_run=True)
    if reader:
        return encode(reader(path, layout), layout)
    from compolab.measure.egg_files import read_interaction

    return read_interaction(path, layout)


def dataset_of_run(path: Path) -> str | None:
    """Named, so that a language of rendered images is never taken for one of real ones."""
    run = _run_of(path / runs.LANGUAGE if path.is_dir() else path)
    return run.config().get("dataset") if run else None


def _is_binary(path: Path) -> bool:
    """Experiments' logs have any name, and EGG's interactions have no suffix."""
    check_size(path, MAX_ARCHIVE_BYTES)
    with path.open("rb") as file:
        return b"\0" in file.read(1024)


def _run_of(file: Path) -> runs.RunFolder | None:
    run = runs.RunFolder(file.parent)
    return run if file.name == runs.LANGUAGE and run.started else None


def _language_of_run(folder: Path) -> Path:
    run = runs.RunFolder(folder)
    if run.started:
        run.config()  # Refuses a later format.
    if not (folder / runs.LANGUAGE).is_file():
        why = f"the run is {run.status().get('state')}" if run.started else "name a file or a run"
        raise InputError(f"{folder} has no {runs.LANGUAGE}: {why}")
    return folder / runs.LANGUAGE
