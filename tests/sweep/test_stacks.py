import json
from dataclasses import replace

from compolab.experiments.sweep.manifest import SweepRun
from compolab.experiments.sweep.plan import Plan
from compolab.experiments.sweep.planning import make_stacks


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
