"""Digests of what a run uses beside its options: its data, its files and an outside game's code."""

import json
import sys
import zlib
from pathlib import Path

import numpy as np

from compolab.files.records import DATA, digest, path_digest, source_digest
from games.flags import declared_flags
from games.parts.data import Data
from games.runner.run import Run

# Their pixels are computed, so they follow from the options, up to a machine's rounding.
RENDERED = ("rendered_shapes3d", "rendered_obverter")


def inputs_of(run: Run) -> dict[str, str]:
    module = sys.modules.get(run.spec.name) or sys.modules.get(run.spec.build.__module__)
    inputs = dict(source_digest(getattr(module, "__file__", None)))
    for flags in declared_flags(type(run.options)).values():
        for name in (name for name, flag in flags.items() if flag.metavar == "FILE"):
            value = getattr(run.options, name)
            if isinstance(value, list):  # The flag has read its file.
                inputs[name] = digest(json.dumps(value).encode())
            elif isinstance(value, str) and Path(value).is_file():
                inputs[name] = path_digest(Path(value))
    is_rendered = getattr(run.options, "dataset", None) in RENDERED
    return inputs | {DATA: _data_digest(run.data, with_pixels=not is_rendered)}


def _data_digest(data: Data, with_pixels: bool) -> str:
    arrays = [data.world.meanings, *([] if data.inputs is None else [data.inputs])]
    checksums = [zlib.crc32(np.ascontiguousarray(array).data) for array in arrays]
    if data.images is not None and with_pixels:
        checksums += data.images.checksum
    return digest(json.dumps([data.world.attributes, checksums]).encode())
