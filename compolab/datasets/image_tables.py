"""A user's image files, listed in a CSV with a column per attribute."""

import os
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from compolab.datasets.attribute_columns import (
    check_attributes,
    read_attributes,
    without_row_numbers,
)
from compolab.datasets.features import check_features, keep_features
from compolab.datasets.folder_names import EXAMPLE
from compolab.datasets.images import ImageSet, open_files
from compolab.datasets.world import World
from compolab.errors import InputError, print_notes
from compolab.tables import Table, read_table

TABLE_SUFFIXES = (".csv", ".tsv")
FILE_COLUMNS = ("file", "filename", "file_name", "path", "image")


def tables_in(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.iterdir()
        if path.suffix.lower() in TABLE_SUFFIXES and not path.name.startswith((".", "~$"))
    )


def find_table(folder: Path) -> Path:
    if not (tables := tables_in(folder)):
        raise InputError(
            f"--dataset {folder} holds no CSV of file names and attributes: add one, or read them "
            f"from its folders' names, as in --folder_pattern {EXAMPLE}"
        )
    if len(tables) > 1:
        names = ", ".join(table.name for table in tables)
        raise InputError(f"--dataset {folder} holds several tables ({names}): give the path of one")
    return tables[0]


def open_table(path: Path, features: Sequence[str] | None, data_dir: Path | None) -> ImageSet:
    """The images that the table at `path` lists, from `data_dir` or else the table's folder."""
    root = data_dir or path.parent
    return open_files(*read_picture_labels(path, features, root), (path, root), [path])


def read_picture_labels(
    path: Path, features: Sequence[str] | None, root: Path
) -> tuple[World, list[Path]]:
    """The attributes in the table at `path`, and the file under `root` that each row names."""
    table = read_table(path)
    file_column = next((name for name in FILE_COLUMNS if name in table.columns), None)
    if file_column is None:
        found = ", ".join(map(repr, table.columns))
        raise InputError(f"{path} needs a column named 'file', but has only {found}")
    return table_world(table, features), _listed_files(table, file_column, root)


def table_world(table: Table, features: Sequence[str] | None) -> World:
    """An object for each row. Its attributes are `features`, or all columns but the file's."""
    columns = [column for column in table.columns if column not in FILE_COLUMNS]
    name = f"file:{table.path.parent.name}/{table.path.name}"
    if features is None:
        columns = without_row_numbers(table, columns, "use --features")
        world = keep_features(replace(read_attributes(table, columns), name=name), None)
        check_attributes(world, table.path, "--features")
    else:  # The other columns are not read, so they may hold anything.
        features = [unicodedata.normalize("NFC", feature).lower() for feature in features]
        check_features(name, features, columns)
        world = replace(read_attributes(table, features), name=name)
        world = keep_features(world, list(world.attributes))
    print_notes(f"{table.path}: {note}" for note in table.notes)
    return world


def _listed_files(table: Table, column: str, root: Path) -> list[Path]:
    lines: dict[Path, int] = {}
    for row, cell in enumerate(table.columns[column]):
        if not cell:
            raise table.error(row, f"{column!r} is empty")
        # Windows writes backslashes. Tables are read as NFC, but macOS may name files in NFD.
        spellings = [
            root / unicodedata.normalize(form, cell.replace("\\", "/")) for form in ("NFC", "NFD")
        ]
        file = next(filter(os.path.isfile, spellings), None)
        if file is None:
            raise table.error(row, f"the image {spellings[0]} is missing")
        if file in lines:  # It could land in both the training and the test set.
            raise table.error(row, f"{cell} is already listed on line {lines[file]}")
        lines[file] = table.lines[row]
    return list(lines)
