"""A user's picture files: all those in a folder, or those that a table lists."""

import os
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from compolab.datasets.attribute_columns import (
    check_attributes,
    read_attributes,
    without_row_numbers,
)
from compolab.datasets.cache import cached_pixels, file_stamp
from compolab.datasets.folder_names import folder_world
from compolab.datasets.images import ImageSet
from compolab.datasets.pictures import MAX_SIDE, Originals, read_pixel_blocks
from compolab.datasets.world import World, check_features
from compolab.errors import InputError, print_notes
from compolab.tables import Table, read_table

FILE_COLUMNS = ("file", "filename", "file_name", "path", "image")
_READABLE = ".png .jpg .jpeg .jpe .jfif .webp .tif .tiff .bmp .gif .ppm .pgm .pbm .pnm"
# Formats that we can't read are listed too, so that they are refused and not silently left out.
_SUFFIXES = frozenset(f"{_READABLE} .heic .heif .avif .jxl .jp2".split())


def open_table(path: Path, features: Sequence[str] | None, root: Path) -> ImageSet:
    """The pictures under `root` that the table at `path` lists."""
    table = read_table(path)
    files = _listed_files(table, root)
    return _image_set(table_world(table, features), files, (path, root), listed_in=[path])


def open_folder(
    root: Path, features: Sequence[str] | None, pattern: str | None, labels: Path | None
) -> ImageSet:
    """Every picture under `root`, labelled by folder names, by a table of `labels`, or not at all.

    The labels don't affect the order of the pictures.
    """
    files, listed_in = _find_pictures(root)
    world = World.unlabelled(f"file:{root.name}", len(files))
    if pattern is not None:
        world = folder_world(root, files, pattern).keep(features)
    elif labels is not None:
        table = read_table(labels)
        row_of = {file: row for row, file in enumerate(_listed_files(table, root))}
        if missing := [file for file in files if file not in row_of]:
            raise InputError(
                f"--labels {labels} must list every picture, but lacks {len(missing):,}, such as "
                f"{missing[0].relative_to(root)}"
            )
        labelled, rows = table_world(table, features), [row_of[file] for file in files]
        world = World(world.name, labelled.attributes, labelled.meanings[rows])
        listed_in.append(labels)
    return _image_set(world, files, root, listed_in)


def table_world(table: Table, features: Sequence[str] | None) -> World:
    """An object for each row. Its attributes are `features`, or all columns but the file's."""
    columns = [column for column in table.columns if column not in FILE_COLUMNS]
    name = f"file:{table.path.parent.name}/{table.path.name}"
    if features is None:
        columns = without_row_numbers(table, columns, "use --features")
        world = replace(read_attributes(table, columns), name=name).keep(None)
        check_attributes(world, table.path, "--features")
    else:  # The other columns are not read, so they may hold anything.
        features = [unicodedata.normalize("NFC", feature).lower() for feature in features]
        check_features(name, features, columns)
        world = replace(read_attributes(table, features), name=name)
        world = world.keep(list(world.attributes))
    print_notes(f"{table.path}: {note}" for note in table.notes)
    return world


def _image_set(world: World, files: list[Path], source: object, listed_in: list[Path]) -> ImageSet:
    """`source` names the cache. `listed_in` are the folders or tables that decide the `files`."""
    try:
        stamps = [file_stamp(path) for path in files + listed_in]
    except OSError as error:  # Such as a link to a file that is gone.
        _refuse(error)
    blocks = read_pixel_blocks(files)
    pixels = cached_pixels("images", source, (MAX_SIDE, stamps[: len(files)]), blocks, len(files))
    return ImageSet(world, pixels, originals=Originals.from_files(files), stamps=stamps)


def _find_pictures(root: Path) -> tuple[list[Path], list[Path]]:
    """The sorted picture files under `root`, and all its folders. Hidden ones are left out."""
    files: list[Path] = []
    folders: dict[Path, Path] = {}
    for place, subfolders, names in os.walk(root, onerror=_refuse, followlinks=True):
        folder = Path(place)
        if (first := folders.setdefault(folder.resolve(), folder)) != folder:
            raise InputError(f"{first} and {folder} are one folder: remove the link between them")
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        visible = [folder / name for name in sorted(names) if not name.startswith(".")]
        files += [file for file in visible if file.suffix.lower() in _SUFFIXES]
    if not files:
        raise InputError(f"--dataset {root} holds no pictures")
    return files, list(folders.values())


def _listed_files(table: Table, root: Path) -> list[Path]:
    column = next((name for name in FILE_COLUMNS if name in table.columns), "file")
    lines: dict[Path, int] = {}
    for row, cell in enumerate(table.column(column)):
        if not cell:
            raise table.error(row, f"{column!r} is empty")
        # Windows writes backslashes. Tables are read as NFC, but macOS may name files in NFD.
        name = cell.replace("\\", "/")
        spellings = [root / name, root / unicodedata.normalize("NFD", name)]
        if (file := next(filter(os.path.isfile, spellings), None)) is None:
            raise table.error(row, f"the image {spellings[0]} is missing")
        if file in lines:
            raise table.error(row, f"{cell} is already listed on line {lines[file]}")
        lines[file] = table.lines[row]
    return list(lines)


def _refuse(error: OSError) -> NoReturn:
    raise InputError(f"{error.filename} can't be read: {error.strerror}") from None
