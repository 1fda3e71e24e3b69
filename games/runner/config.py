"""What a run's config.json holds. docs/runs.md gives the format."""

import json
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from compolab.errors import InputError
from compolab.files.migrations import FORMAT_VERSION
from compolab.files.records import versions
from compolab.stacked.grouping import Member
from games.runner.inputs import inputs_of
from games.runner.run import Run


def make_config(run: Run, stack: Sequence[Member] = (), slot: int = 0) -> dict[str, Any]:
    world = run.data.world
    return {
        "format_version": FORMAT_VERSION,
        "game": run.spec.name,
        "headline": run.spec.headline,
        "options": stored_options(run),
        "given": run.given,
        "dataset": world.name,
        "attributes": world.attributes,
        "input": run.data.input_kind,
        "input_shape": run.data.input_shape,
        "eos": run.anatomy.eos,
        "meanings_crc32": zlib.crc32(np.ascontiguousarray(world.meanings, "<i8").data),
        "execution": {
            "engine": run.engine,
            "device": run.device.type,
            "kernel": run.anatomy.kernel,
            "threads": run.options.threads,
            "stack": stack,
            "slot": slot,
            # Without a stack the run is only being checked, which must not start the pretraining.
            "pretrained": run.data.pretrained if stack else None,
        },
        "inputs": inputs_of(run),
        "versions": versions(),
    }


def stored_options(run: Run) -> dict[str, Any]:
    """The options as they read back from JSON, in which a tuple becomes a list."""
    try:
        return json.loads(json.dumps(vars(run.options) | {"out_dir": str(run.folder.path)}))
    except TypeError as error:
        raise InputError(f"the flags of {run.spec.name} must hold JSON values: {error}") from None
