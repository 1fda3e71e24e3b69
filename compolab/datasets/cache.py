"""Images and features that are prepared once, as files that parallel runs map and share."""

import errno
import hashlib
import io
import json
import math
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import filelock
import numpy as np
import platformdirs
from rich.console import Console
from rich.markup import escape
from rich.progress import Progress

from compolab.errors import InputError
from compolab.files.records import path_digest
from compolab.files.writing import replacing, write_bytes, write_json

FORMAT_VERSION = 1
SECONDS_BETWEEN_LINES = 30

Stamp = tuple[str, int, int, int]


def cache_root() -> Path:
    chosen = os.environ.get("COMPOLAB_CACHE") or platformdirs.user_cache_dir("compolab")
    return Path(chosen).expanduser()


def file_stamp(path: Path | str) -> Stamp:
    """Changes when the file does. Copying and moving can keep its mtime, but not its ctime."""
    status = os.stat(path)  # noqa: PTH116
    return str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def content_digest(files: Sequence[Path]) -> str:
    """A digest of the files' bytes, in order. They are read again only when a stamp changes."""

    def build(folder: Path) -> None:
        digests = "".join(map(path_digest, files))
        write_bytes(folder / "digest", hashlib.sha256(digests.encode()).hexdigest().encode())

    stamps = [file_stamp(file) for file in files]
    return (cached("checksum", list(map(str, files)), stamps, build) / "digest").read_text()


def cached(
    name: str, source: object, stamp: object, build: Callable[[Path], None], resumable: bool = False
) -> Path:
    """Return the cache folder of `source`. If it is missing, `build` fills it first.

    The folder appears whole or not at all. A new `stamp` replaces the source's old folder. Both are
    compared by `repr`. A `resumable` build starts with the files that an interrupted one left.
    """
    family = f"{name}-{_digest(source)}"
    folder = cache_root() / f"{family}-{_digest((FORMAT_VERSION, stamp))}"
    if _is_whole(folder):
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with _lock(folder.with_name(f"{family}.lock"), name):
            if not _is_whole(folder):
                _rebuild(folder, family, build, resumable)
    except OSError as error:
        raise OSError(
            f"can't prepare {name} in {folder.parent}: {error.strerror or error}; "
            "set COMPOLAB_CACHE to keep caches elsewhere"
        ) from error
    return folder


def with_progress(
    blocks: Iterable[np.ndarray], title: str, total: int, done: int = 0
) -> Iterator[np.ndarray]:
    """Yield `blocks` and count their rows: in a bar on a terminal, or else in a few lines."""
    console, next_line = Console(stderr=True), 0.0
    with Progress(console=console, disable=not console.is_terminal) as bar:
        task = bar.add_task(f"Preparing {escape(title)}", total=total, completed=done)
        for block in blocks:
            yield block
            done += len(block)
            bar.update(task, completed=done)
            if bar.disable and time.monotonic() >= next_line:
                print(f"Preparing {title}, once: {done:,} of {total:,}", file=sys.stderr)
                next_line = time.monotonic() + SECONDS_BETWEEN_LINES
        bar.update(task, completed=total)


def write_pixels(folder: Path, name: str, blocks: Iterable[np.ndarray], total: int) -> None:
    """Store uint8 blocks (n, H, W, C) of about `total` images in all."""
    count, free = 0, shutil.disk_usage(folder).free
    # Plain writes, because a full disk kills a process that writes through a memory map.
    with replacing(folder / "pixels.u8") as scratch, scratch.open("wb") as file:
        for block in with_progress(blocks, name, total):
            if (needed := total * math.prod(block.shape[1:])) > free:
                cause = f"it needs {needed / 1e6:,.0f} MB, {free / 1e6:,.0f} are free"
                raise OSError(errno.ENOSPC, cause)
            file.write(block.tobytes())
            count += len(block)
    if not count:
        raise InputError(f"--dataset {name} has no images to keep")
    write_json(folder / "pixels.json", {"shape": [count, *block.shape[1:]]})


def read_pixels(folder: Path) -> np.ndarray:
    """(N, H, W, C) uint8, read-only."""
    shape = tuple(json.loads((folder / "pixels.json").read_bytes())["shape"])
    return np.asarray(np.memmap(folder / "pixels.u8", np.uint8, "r", shape=shape))


def write_array(path: Path, array: np.ndarray) -> None:
    buffer = io.BytesIO()  # NumPy's own error for a full disk doesn't name the cause.
    np.save(buffer, array)
    write_bytes(path, buffer.getvalue())


def cached_pixels(
    name: str, source: object, stamp: object, blocks: Iterable[np.ndarray], total: int
) -> np.ndarray:
    """The images of `blocks`, a generator that runs only if they aren't cached."""
    return read_pixels(
        cached(name, source, stamp, lambda folder: write_pixels(folder, name, blocks, total))
    )


def _rebuild(folder: Path, family: str, build: Callable[[Path], None], resumable: bool) -> None:
    scratch = folder.with_name(f".partial-{folder.name}")
    for leftover in folder.parent.glob(f".partial-{family}*"):  # From a killed process.
        if not (resumable and leftover == scratch):
            shutil.rmtree(leftover, ignore_errors=True)
    scratch.mkdir(exist_ok=True)
    try:
        build(scratch)
        sizes = {f.name: f.stat().st_size for f in scratch.iterdir() if "sizes.json" not in f.name}
        write_json(scratch / "sizes.json", sizes)
        for old in folder.parent.glob(f"{family}-*"):
            shutil.rmtree(old, ignore_errors=True)
        scratch.rename(folder)
    finally:
        if not resumable:
            shutil.rmtree(scratch, ignore_errors=True)


def _is_whole(folder: Path) -> bool:
    """Also False if a file was truncated or removed later, as happens on scratch disks."""
    try:
        sizes = json.loads((folder / "sizes.json").read_bytes())
        return all((folder / name).stat().st_size == size for name, size in sizes.items())
    except (OSError, ValueError):
        return False


def _lock(path: Path, name: str) -> filelock.AcquireReturnProxy:
    lock = filelock.FileLock(path)
    try:
        return lock.acquire(timeout=0)
    except filelock.Timeout:
        print(f"Waiting for another process to prepare {name}", file=sys.stderr)
        return lock.acquire()


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:12]
