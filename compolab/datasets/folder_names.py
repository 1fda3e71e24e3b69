"""Reading pictures' attributes from the names of their folders (`--folder_pattern`)."""

import re
import unicodedata
from pathlib import Path

from compolab.datasets.attribute_values import as_number, plain_spelling, text_world
from compolab.datasets.world import World
from compolab.errors import InputError

EXAMPLE = r"'(?P<colour>\w+)-(?P<shape>\w+)'"
_PLURAL_ENDING = re.compile(r"(?<=[xh])es$|(?<=ss)es$|(?<=\w[^\Ws])s$")


def folder_world(root: Path, files: list[Path], pattern: str) -> World:
    """An object for each file. `pattern` must match the whole path from `root` to its folder."""
    try:
        regex = re.compile(unicodedata.normalize("NFC", pattern))
    except (re.error, OverflowError) as error:
        raise InputError(f"--folder_pattern is not a regular expression: {error}") from None
    if not regex.groupindex:
        raise InputError(f"--folder_pattern needs a named group for each attribute: {EXAMPLE}")
    if files[0].parent == root:
        raise InputError(
            f"{files[0]} is in no folder that --folder_pattern could match: move it, or give "
            "--dataset the folder that holds the named folders"
        )
    names = [unicodedata.normalize("NFC", x.parent.relative_to(root).as_posix()) for x in files]
    found = {name: match.groupdict() for name in names if (match := regex.fullmatch(name))}
    if unmatched := sorted(set(names) - found.keys()):
        raise InputError(
            f"--folder_pattern must match each folder's whole name, but fails on {len(unmatched)} "
            f"of the {len(set(names))} folders in {root}, such as {unmatched[0]!r}"
        )
    columns = {group: [found[name][group] for name in names] for group in regex.groupindex}
    for group, values in columns.items():
        if empty := [name for name in found if not found[name][group]]:
            raise InputError(f"--folder_pattern finds no {group} in the folder {empty[0]!r}")
        _check_spellings(group, sorted(set(values)), spelled_out=re.findall(r"\w+", pattern))
    return text_world(f"file:{root.name}", columns)


def _check_spellings(group: str, values: list[str], spelled_out: list[str]) -> None:
    """Refuse "oval" beside "ovals" or "Oval", which would make every metric wrong."""
    spellings: dict[object, str] = {}
    for value in values:
        number, singular = as_number(value), _PLURAL_ENDING.sub("", plain_spelling(value))
        first = spellings.setdefault(singular if number is None else number, value)
        if first != value and not (first in spelled_out and value in spelled_out):
            drop = rf"drop the plural with (?P<{group}>\w+?)s?"
            raise InputError(
                f"--folder_pattern reads both {first!r} and {value!r} as values of {group}: "
                f"{drop if value == f'{first}s' else 'rename the folders'}, or if they do differ, "
                f"spell them out, as in (?P<{group}>{first}|{value}|...)"
            )
