"""Images converted once, into a file that parallel runs map and share."""

import errno
import hashlib
import io
import json
import math
import os
import shutil
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

import filelock
import numpy as np
import platformdirs
from rich.console import Console
from rich.markup import escape
from rich.progress import Progress

from compolab.errors import InputError
from compolab.files.writing import replacing, write_bytes, write_json

FORMAT_VERSION = 1


def cache_root() -> Path:
    chosen = os.environ.get("COMPOLAB_CACHE") or platformdirs.user_cache_dir("compolab")
    return Path(chosen).expanduser()


def file_stamp(path: Path) -> tuple[str, int, int]:
    """Changes when the file does."""
    status = path.stat()
    return str(path), status.st_size, status.st_mtime_ns


def cached(name: str, source: object, stamp: object, build: Callable[[Path], None]) -> Path:
    """The folder that `build` filled for this source, with `write_pixels` and any other files.

    A folder appears whole or not at all. It replaces those of the same `source` with another
    `stamp`. Both are told apart by their `repr`.
    """
    family = f"{name}-{_digest(source)}"
    folder = cache_root() / f"{family}-{_digest((FORMAT_VERSION, stamp))}"
    if _is_whole(folder):
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with _lock(folder.with_name(f"{family}.lock"), name):
            if not _is_whole(folder):
                _rebuild(folder, family, build)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(
            error.errno,
            f"can't prepare {name} in {folder.parent}: {error.strerror}; "
            "set COMPOLAB_CACHE to keep caches elsewhere",
        ) from error
    return folder


def write_pixels(folder: Path, name: str, blocks: Iterable[np.ndarray], total: int) -> None:
    """Store uint8 blocks (n, H, W, C) of about `total` images in all, with a progress bar."""
    console = Console(stderr=True)
    count = 0
    shape: tuple[int, ...] = ()
    # Plain writes, because a full disk kills a process that writes through a memory map.
    with (
        replacing(folder / "pixels.u8") as scratch,
        scratch.open("wb") as file,
        Progress(console=console, disable=not console.is_terminal) as progress,
    ):
        task = progress.add_task(f"Preparing {escape(name)}", total=total)
        for block in blocks:
            if not shape:
                shape = block.shape[1:]
                _require_space(folder, total * math.prod(shape))
                if not console.is_terminal:
                    print(f"Preparing {name}, once", file=sys.stderr)
            file.write(block.tobytes())
            count += len(block)
            progress.advance(task, len(block))
        progress.update(task, total=count)
    if not count:
        raise InputError(f"--dataset {name} has no images to keep")
    write_json(folder / "pixels.json", {"format_version": FORMAT_VERSION, "shape": [count, *shape]})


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


def _rebuild(folder: Path, family: str, build: Callable[[Path], None]) -> None:
    scratch = folder.with_name(f".partial-{family}")
    shutil.rmtree(scratch, ignore_errors=True)  # A killed writer's leftovers.
    scratch.mkdir()
    try:
        build(scratch)
        write_json(scratch / "sizes.json", {f.name: f.stat().st_size for f in scratch.iterdir()})
        for old in folder.parent.iterdir():
            if old.name.startswith(f"{family}-"):
                shutil.rmtree(old, ignore_errors=True)
        scratch.rename(folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _is_whole(folder: Path) -> bool:
    """False too if files were since cut or removed, as on a cluster's scratch disk."""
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


def _require_space(folder: Path, needed: int) -> None:
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise OSError(errno.ENOSPC, f"it needs {needed / 1e6:,.0f} MB, {free / 1e6:,.0f} are free")


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:12]
