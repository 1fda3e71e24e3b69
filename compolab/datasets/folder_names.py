"""A user's image files, in folders whose names give the attributes (`--folder_pattern`)."""

import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from compolab.datasets.attribute_values import as_number, plain_spelling
from compolab.datasets.features import keep_features
from compolab.datasets.images import ImageSet, open_files
from compolab.datasets.world import World
from compolab.errors import InputError

EXAMPLE = r"'(?P<colour>\w+)-(?P<shape>\w+)'"

_PLURAL_ENDING = re.compile(r"(?<=[xh])es$|(?<=ss)es$|(?<=\w[^\Ws])s$")
_READABLE = ".png .jpg .jpeg .jpe .jfif .webp .tif .tiff .bmp .gif .ppm .pgm .pbm .pnm"
# Formats that we can't read are listed too, so that they are refused and not silently left out.
PICTURE_SUFFIXES = frozenset(f"{_READABLE} .heic .heif .avif .jxl .jp2".split())


def open_named_folders(root: Path, pattern: str, features: Sequence[str] | None) -> ImageSet:
    """Every picture under `root`. `pattern` must match the whole path from there to its folder."""
    regex = _compile(pattern)
    folders = find_pictures(root)
    filled = [folder for folder, files in folders.items() if files]
    names = [unicodedata.normalize("NFC", each.relative_to(root).as_posix()) for each in filled]
    if not filled:
        raise InputError(f"--dataset {root} holds no pictures")
    if "." in names:
        raise InputError(
            f"{folders[root][0]} is in no folder that --folder_pattern could match: move it, or "
            "give --dataset the folder that holds the named folders"
        )
    matches = [match for name in names if (match := regex.fullmatch(name))]
    if unmatched := [name for name in names if not regex.fullmatch(name)]:
        raise InputError(
            f"--folder_pattern must match each folder's whole name, but fails on {len(unmatched)} "
            f"of the {len(names)} folders in {root}, such as {unmatched[0]!r}"
        )

    attributes = {name: _values(name, matches, pattern) for name in regex.groupindex}
    meanings = [
        [values.index(match[name]) for name, values in attributes.items()] for match in matches
    ]
    counts = [len(folders[folder]) for folder in filled]
    world = World(f"file:{root.name}", attributes, np.array(meanings).repeat(counts, axis=0))
    files = [file for folder in filled for file in folders[folder]]
    return open_files(keep_features(world, features), files, root, list(folders))


def find_pictures(root: Path) -> dict[Path, list[Path]]:
    """`root` and each folder under it, with its picture files, sorted. Hidden ones are left out."""
    found: dict[Path, list[Path]] = {}
    first_paths: dict[Path, Path] = {}
    for place, subfolders, names in os.walk(root, onerror=_refuse, followlinks=True):
        folder = Path(place)
        if (first := first_paths.setdefault(folder.resolve(), folder)) != folder:
            raise InputError(
                f"{first} and {folder} are one folder, through a link: remove the link"
            )
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        files = [folder / name for name in sorted(names) if not name.startswith(".")]
        found[folder] = [file for file in files if file.suffix.lower() in PICTURE_SUFFIXES]
    return found


def _refuse(error: OSError) -> None:
    raise InputError(f"{error.filename} can't be read: {error.strerror}")


def _compile(pattern: str) -> re.Pattern[str]:
    try:
        regex = re.compile(unicodedata.normalize("NFC", pattern))
    except (re.error, OverflowError) as error:
        raise InputError(f"--folder_pattern is not a regular expression: {error}") from None
    if not regex.groupindex:
        raise InputError(
            f"--folder_pattern needs a named group for each attribute, as in {EXAMPLE}"
        )
    return regex


def _values(name: str, matches: Sequence[re.Match[str]], pattern: str) -> tuple[str, ...]:
    """The values of the group `name`, sorted as numbers if they all are numbers."""
    for match in matches:
        if not match[name]:
            raise InputError(f"--folder_pattern finds no {name} in the folder {match.string!r}")
    values = sorted({match[name] for match in matches})
    numbers = {value: number for value in values if (number := as_number(value)) is not None}

    # "oval" beside "ovals" or "Oval" would make every metric wrong, unless the user means it.
    spelled_out = re.findall(r"\w+", pattern)
    spellings: dict[object, str] = {}
    for value in values:
        singular = _PLURAL_ENDING.sub("", plain_spelling(value))
        first = spellings.setdefault(numbers.get(value, singular), value)
        if first != value and not (first in spelled_out and value in spelled_out):
            fix = rf"drop the plural with (?P<{name}>\w+?)s?"
            fix = fix if value == f"{first}s" else "rename the folders"
            raise InputError(
                f"--folder_pattern reads both {first!r} and {value!r} as values of {name}: {fix}, "
                f"or if they do differ, spell them out, as in (?P<{name}>{first}|{value}|...)"
            )
    return tuple(sorted(values, key=numbers.__getitem__) if len(numbers) == len(values) else values)
