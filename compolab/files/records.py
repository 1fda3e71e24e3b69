"""Records of what a run used: digests of its input files and its game's source, and versions."""

import ast
import hashlib
import platform
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import compolab

SOURCE, DATA = "source", "dataset"
"""Two keys of a run's inputs. The others are the names of options that name files."""

MAX_FOLDER_BYTES = 10**9
_PACKAGES = ("torch", "numpy", "scipy", "egg")
_OURS = [
    Path(compolab.__file__).resolve().parents[1] / name
    for name in ("callbacks", "channels", "compolab", "games", "losses")
]


@cache
def versions() -> dict[str, str]:
    found = {"compolab": compolab.__version__, "python": platform.python_version()}
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def input_name(key: str, options: Mapping[str, Any]) -> str:
    """
    >>> input_name("dataset", {"dataset": "my/images"}), input_name(SOURCE, {})
    ('--dataset my/images', "the game's source")
    """
    if isinstance(options.get(key), str):
        return f"--{key} {options[key]}"
    return {SOURCE: "the game's source", DATA: "the game's data"}.get(key, f"the file of --{key}")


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


@cache  # A process goes on running the code that it imported, whatever is edited since.
def source_digest(file: str | None) -> dict[str, str]:
    """`{SOURCE: digest}` of a game's file and its own imports. Empty for a game of ours."""
    if file is None or not Path(file).is_file() or _is_ours(start := Path(file).resolve()):
        return {}
    top = start
    while (top.parent / "__init__.py").is_file():
        top = top.parent
    searched = {top.parent, *(Path(entry).resolve() for entry in sys.path)}
    roots = [root for root in start.parents if root in searched]

    sources, waiting = {}, [start]
    while waiting:
        if (path := waiting.pop()) not in sources:
            sources[path] = path.read_bytes().replace(b"\r\n", b"\n")
            imported = _imported_files(path, sources[path], roots)
            waiting += [other for other in imported if _is_own(other, top)]
    return {SOURCE: digest(*sorted(sources.values()))}


def _imported_files(path: Path, source: bytes, roots: list[Path]) -> Iterator[Path]:
    with suppress(SyntaxError, ValueError):  # A module that is never really imported.
        for node in ast.walk(ast.parse(source)):
            if not isinstance(node, ast.Import | ast.ImportFrom):
                continue
            prefix, level = getattr(node, "module", None) or "", getattr(node, "level", 0)
            for root in path.parents[level - 1 : level] if level else roots:
                for alias in node.names:
                    parts = f"{prefix}.{alias.name}".strip(".").split(".")
                    for end in range(1, len(parts) + 1):
                        stem = root.joinpath(*parts[:end])
                        files = stem.with_suffix(".py"), stem / "__init__.py"
                        yield from filter(Path.is_file, files)


def _is_ours(path: Path) -> bool:
    return any(map(path.is_relative_to, _OURS))


def _is_own(path: Path, top: Path) -> bool:
    """Whether a file is part of the game in the package `top`. Libraries count by version."""
    if _is_ours(path) or "egg/core/" in path.as_posix():
        return False
    return path.is_relative_to(top) or not {"site-packages", "dist-packages"} & set(path.parts)
