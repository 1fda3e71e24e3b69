import errno
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from compolab.datasets.cache import cached_pixels

WRITER = """
import os, sys, time, numpy as np
from compolab.datasets.cache import cached_pixels

def blocks():
    print("built", flush=True)
    for value in range(3):
        yield np.full((1, 100, 100, 1), value, np.uint8)
        os._exit(9) if sys.argv[1:] else time.sleep(0.3)

print(cached_pixels("set", "source", 1, blocks(), 3).sum())
"""


def filled(value, stamp=1, source="source"):
    blocks = iter([np.full((2, 3, 3, 1), value, np.uint8)])
    return cached_pixels("set", source, stamp, blocks, 2)


def test_a_cache_lasts_until_its_source_changes(cache):
    old = filled(1)
    assert filled(2).max() == 1
    assert filled(3, source="other").max() == 3
    assert filled(4, stamp=2).max() == 4
    assert filled(5, source="other").max() == 3
    assert old.max() == 1  # A run that has it open goes on.
    assert len(list(cache.glob("*/pixels.u8"))) == 2


@pytest.mark.parametrize("name", ["pixels.u8", "pixels.json", "sizes.json"])
def test_a_damaged_cache_is_built_again(cache, name):
    filled(1)
    (path,) = cache.glob(f"*/{name}")
    os.truncate(path, 5)
    assert filled(2).min() == 2
    path.unlink()
    assert filled(3).min() == 3


@pytest.mark.slow
def test_after_a_killed_writer_parallel_runs_build_once(cache):
    command = [sys.executable, "-c", WRITER]
    assert subprocess.run([*command, "die"], capture_output=True).returncode == 9
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    words = sorted(word for run in runs for word in run.communicate()[0].split())
    assert words == ["30000"] * 3 + ["built"]
    assert not list(cache.glob(".partial*"))


def test_a_full_disk_is_one_line(refusal, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    line = refusal("rendered_obverter", "--images_per_combination", 1, status=1)
    assert "No space left" in line and "COMPOLAB_CACHE" in line
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=5e6))
    assert "needs 786 MB, 5 are free" in refusal("rendered_obverter", status=1)


def test_an_unusable_cache_folder_is_one_line(cache, refusal):
    cache.touch()
    assert "COMPOLAB_CACHE" in refusal("rendered_shapes3d", status=1)
