"""What a run used: digests of its input files and of the user's code, and package versions."""

import hashlib
import platform
import sys
import sysconfig
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import compolab

SOURCE, DATA = "source", "dataset"
"""Keys of a run's inputs, beside the names of source files and of options that name files.

Format 2 has one digest, under SOURCE, for all source files.
"""

MAX_FOLDER_BYTES = 10**9
_PACKAGES = ("torch", "numpy", "scipy", "egg")
_LIBRARIES = ("/site-packages/", "/dist-packages/", "/egg/core/", sysconfig.get_path("stdlib"))
_OURS = ("callbacks", "channels", "compolab", "games", "losses")


@cache
def versions() -> dict[str, str]:
    found = {"compolab": compolab.__version__, "python": platform.python_version()}
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def is_source(key: str) -> bool:
    return key == SOURCE or key.endswith(".py")


def input_name(key: str, options: Mapping[str, Any]) -> str:
    """How a message names one of a run's inputs.

    >>> input_name("dataset", {"dataset": "my/images"}), input_name("mine.py", {})
    ('--dataset my/images', 'mine.py')
    """
    if isinstance(options.get(key), str):
        return f"--{key} {options[key]}"
    names = {SOURCE: "the game's source", DATA: "the game's data"}
    return names.get(key, key if is_source(key) else f"the file of --{key}")


def digest(*contents: bytes | memoryview) -> str:
    parts = b"".join(hashlib.sha256(content).digest() for content in contents)
    return hashlib.sha256(parts).hexdigest()[:12]


def path_digest(path: Path) -> str:
    """Of a file's bytes, or of a folder's files: by content, or by size if it is large."""
    if not path.is_dir():
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:12]
    names = sorted(file.relative_to(path) for file in path.rglob("*") if file.is_file())
    names = [name for name in names if not any(part.startswith(".") for part in name.parts)]
    marks: list[object] = [(path / name).stat().st_size for name in names]
    if sum((path / name).stat().st_size for name in names) <= MAX_FOLDER_BYTES:
        marks = [path_digest(path / name) for name in names]
    return digest(ascii([[name.as_posix() for name in names], marks]).encode())


def source_digests(*files: str | None) -> dict[str, str]:
    """A digest, by name, of each file of a user's game or plugins, and of their own modules.

    Those are the modules imported so far from the same project. Libraries count by their version.
    Without this, seeds from before and after an edit would be averaged as one experiment.
    """
    found = (_project_digests(Path(file).absolute(), len(sys.modules)) for file in files if file)
    return {name: digest for digests in found for name, digest in digests.items()}


@cache  # Each run of a stack asks. The answer changes only when more modules are imported.
def _project_digests(file: Path, n_modules: int) -> dict[str, str]:
    if not file.is_file() or _is_ours(file):
        return {}
    project = next(folder for folder in file.parents if not (folder / "__init__.py").exists())
    return {
        path.relative_to(project).as_posix(): _source_digest(path)
        for path in (file, *_imported_from(project))
        if path.parent == file.parent
        or not (_is_ours(path) or any(folder in str(path) for folder in _LIBRARIES))
    }


def _is_ours(path: Path) -> bool:
    return any(path.is_relative_to(Path(compolab.__file__).parents[1] / name) for name in _OURS)


def _imported_from(folder: Path) -> list[Path]:
    modules = (module for name, module in sys.modules.copy().items() if "_main__" not in name)
    files = (str(getattr(module, "__dict__", {}).get("__file__")) for module in modules)
    paths = (Path(file) for file in files if file.startswith(f"{folder}/") and is_source(file))
    return sorted(filter(Path.is_file, paths))


@cache  # A process goes on running the code that it imported, even if the file is edited.
def _source_digest(path: Path) -> str:
    return digest(path.read_bytes().replace(b"\r\n", b"\n"))
