import json

from compolab.experiments.sweep.manifest import Run
from compolab.experiments.sweep.stacks import Plan, make_stacks


def test_a_member_killed_before_it_had_a_folder_rejoins_its_stack(tmp_path):
    cells = [(0, 0), (0.1, 1), (0.1, 0), (0, 1)]
    runs = [Run(tmp_path / str(i), {"noise": noise}, seed) for i, (noise, seed) in enumerate(cells)]
    stack = [
        {"random_seed": seed, "noise": noise, "ct": 0.0} for noise, seed in (cells[0], cells[3])
    ]
    runs[0].folder.mkdir()
    config = {"format_version": 1, "execution": {"stack": stack, "slot": 0}}
    (runs[0].folder / "config.json").write_text(json.dumps(config))
    assert make_stacks(runs, [Plan("same", 8)] * 4, workers=1) == [[runs[0], runs[3]], runs[1:3]]
