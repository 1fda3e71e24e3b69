import csv
import itertools
import json

import numpy as np
import pytest

from compolab.experiments.sweep.manifest import Manifest, SweepRun, write_manifest


def write_lines(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))


@pytest.fixture
def make_sweep(tmp_path):
    """Write a sweep. `finals(options, seed)` gives a run's last metrics, its lines, or a state."""

    def make(grid, seeds, finals, game="games.noisy_images", **config):
        folder, runs = tmp_path / "sweep", []
        if isinstance(grid, dict):
            grid = [dict(zip(grid, v, strict=True)) for v in itertools.product(*grid.values())]
        for (index, options), seed in itertools.product(enumerate(grid), seeds):
            run = SweepRun(folder / f"cell{index}" / f"seed{seed}", options, seed)
            runs.append(run)
            outcome = finals(options, seed)
            if outcome == "not started":
                continue
            run.folder.mkdir(parents=True)
            recorded = {"ct": 0.0, **options, "random_seed": seed}
            stored = {"format_version": 1, "game": game, "options": recorded, "dataset": "toy_set"}
            (run.folder / "config.json").write_text(json.dumps(stored | config))
            state = outcome if isinstance(outcome, str) else "finished"
            status = {"state": state, "epoch": 2, "reason": "the loss turned NaN"}
            (run.folder / "status.json").write_text(json.dumps(status))
            if not isinstance(outcome, list):
                last = {"acc": 99} if isinstance(outcome, str) else outcome
                outcome = [
                    {"mode": "test", "epoch": 1, "updates": 10, **dict.fromkeys(last, 0.0)},
                    {"mode": "test", "epoch": 2, "updates": 20, "noise": 0.5, **last},
                ]
            write_lines(run.folder / "metrics.jsonl", outcome)
        folder.mkdir(exist_ok=True)
        write_manifest(folder, Manifest(game, runs))
        return folder

    return make


@pytest.fixture
def add_language():
    """Give a run a language, from rows of (values..., message, count), and maybe images."""

    def add(folder, attributes, rows, images=None):
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | {"attributes": attributes}))
        with (folder / "language.csv").open("w", newline="") as file:
            csv.writer(file).writerows([[*attributes, "message", "count"], *rows])
        if images:
            np.savez(folder / "samples.npz", meanings=list(images), images=list(images.values()))

    return add


@pytest.fixture
def add_transmission():
    return lambda folder, lines: write_lines(folder / "transmission.jsonl", lines)
