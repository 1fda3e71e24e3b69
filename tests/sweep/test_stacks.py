import json
from dataclasses import replace

import pytest

from compolab.experiments.sweep.plan import Plan
from compolab.experiments.sweep.run import SweepRun
from compolab.experiments.sweep.stacks import make_stacks


def test_a_member_killed_before_it_had_a_folder_rejoins_its_stack(tmp_path):
    cells = [(0, 0), (0.1, 1), (0.1, 0), (0, 1)]
    runs = [
        SweepRun(tmp_path / str(i), {"noise": noise}, seed) for i, (noise, seed) in enumerate(cells)
    ]
    members = [{"random_seed": seed, "noise": noise} for noise, seed in cells]
    stack, plans = [members[0], members[3]], [Plan("same", 8, member) for member in members]
    runs[0].folder.mkdir()
    config = {"format_version": 1, "execution": {"stack": stack, "slot": 0}}
    (runs[0].folder / "config.json").write_text(json.dumps(config))
    runs = [replace(run, plan=plan) for run, plan in zip(runs, plans, strict=True)]
    assert make_stacks(runs, n_workers=1) == [[runs[0], runs[3]], runs[1:3]]


@pytest.mark.parametrize(
    ("n_seeds", "n_workers", "sizes"),
    [(20, 1, [40, 20]), (20, 2, [40, 20]), (20, 3, [20] * 3), (30, 2, [45, 45]), (50, 2, [50] * 3)],
)
def test_a_cell_is_split_only_to_save_a_stack_or_to_fill_a_worker(
    tmp_path, n_seeds, n_workers, sizes
):
    runs = [
        SweepRun(tmp_path / f"{noise}/{seed}", {"noise": noise}, seed, plan=Plan("same", 50))
        for noise in (0, 0.1, 0.3)
        for seed in range(n_seeds)
    ]
    stacks = make_stacks(runs, n_workers)
    assert list(map(len, stacks)) == sizes
    assert [run for stack in stacks for run in stack] == runs
