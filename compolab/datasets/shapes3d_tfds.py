"""Shapes3D through tensorflow-datasets, with no need of TensorFlow."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from compolab.datasets.cache import cache_root
from compolab.datasets.shapes3d_factors import FACTORS
from compolab.errors import InputError

URL = "https://storage.googleapis.com/3d-shapes/3dshapes.h5"

_BLOCK = 1000
_WORKAROUND = f"put {URL} in a folder and pass it as --data_dir"


def download() -> tuple[Iterator[tuple[np.ndarray, np.ndarray]], int]:
    """Prepare the set beside the caches, and read it."""
    _check_array_record()
    data_dir = cache_root() / "tfds"
    with _one_line("download and prepare shapes3d"):
        from tensorflow_datasets.core.download import DownloadConfig

        builder = _builder(data_dir, file_format="array_record")  # TFRecord needs TensorFlow.
        stock_examples = builder._generate_examples

        def examples(filepath: Path) -> Iterator[tuple[int, dict[str, Any]]]:
            # TFDS encodes an array with TensorFlow, but a Pillow image with Pillow.
            for key, example in stock_examples(filepath):
                yield key, example | {"image": Image.fromarray(example["image"])}

        builder._generate_examples = examples
        builder.download_and_prepare(download_config=DownloadConfig(try_download_gcs=False))
    return read(data_dir)


def read(data_dir: Path) -> tuple[Iterator[tuple[np.ndarray, np.ndarray]], int]:
    """Blocks of images with their factors' values, and the number of images."""
    _check_array_record()
    task = f"read shapes3d from {data_dir}"
    with _one_line(task):
        source = _builder(data_dir).as_data_source(split="train")
        count = len(source)

    def blocks() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for start in range(0, count, _BLOCK):
            with _one_line(task):
                records = source.__getitems__(list(range(start, min(start + _BLOCK, count))))
            # Not label_*, which are ranks among the values present.
            values = [[record[f"value_{factor}"] for factor in FACTORS] for record in records]
            yield np.stack([record["image"] for record in records]), np.array(values)

    return blocks(), count


def _check_array_record() -> None:
    """TFDS installs array_record only on Linux, and would fail only after the download."""
    if find_spec("tensorflow_datasets") and not find_spec("array_record"):
        raise InputError(
            "--dataset shapes3d can't use tensorflow-datasets without array_record, which is "
            f"installed only on Linux: {_WORKAROUND}"
        )


def _builder(data_dir: Path, **options: str) -> Any:
    from tensorflow_datasets.datasets.shapes3d.shapes3d_dataset_builder import Builder

    return Builder(data_dir=data_dir, **options)


@contextmanager
def _one_line(task: str) -> Iterator[None]:
    try:
        with redirect_stdout(sys.stderr):  # TFDS prints, and stdout is for results.
            yield
    except ImportError as error:
        raise InputError(
            f"--dataset shapes3d needs the extra [tfds] ({error}): install it, or {_WORKAROUND}"
        ) from None
    except Exception as error:  # TFDS, requests and array_record share no narrower base.
        cause = " ".join(str(error).split())[:300] or type(error).__name__
        raise InputError(f"tensorflow-datasets can't {task} ({cause}): {_WORKAROUND}") from None
