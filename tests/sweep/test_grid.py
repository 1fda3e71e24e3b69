import json
from pathlib import Path

import pytest

from compolab.errors import InputError
from compolab.experiments.sweep.grid import (
    as_flags,
    distinct_cells,
    expand,
    parse_flags,
    parse_seeds,
    read_grid,
)


@pytest.mark.parametrize(
    ("text", "seeds"),
    [
        ("3", [0, 1, 2]),
        ("100-102", [100, 101, 102]),
        ("5,1,5", [5, 1]),
        ("5 1", [5, 1]),
        ("1-2, 9", [1, 2, 9]),
        ("7-7", [7]),
    ],
)
def test_seeds(text, seeds):
    assert parse_seeds(text) == seeds


@pytest.mark.parametrize("text", ["0", "", "-1", "5-2", "1.5", "a", "1-2-3", "9999999999"])
def test_bad_seeds_are_refused(text):
    with pytest.raises(InputError, match="--seeds"):
        parse_seeds(text)


def test_equal_values_are_one_cell():
    grid = parse_flags(["--noise", "0", "0.0", "-0.0", "0.1", "0.10", ".1", "--noise=1e-1", "1e3"])
    assert [as_flags(cell) for cell in distinct_cells(expand(grid))] == [
        ["--noise=0"],
        ["--noise=0.1"],
        ["--noise=1000"],
    ]


def test_text_stays_as_typed():
    values = ["007", "1_000", "nan", "hue,shape", "a b", "1e500"]
    assert parse_flags(["--name", *values]) == {"name": values}


@pytest.mark.slow
def test_grid_matches_eggs_own_reader(egg, tmp_path):
    from egg.nest.common import sweep

    path = tmp_path / "grid.json"
    grid = {"lr": [0.1, 1e-5], "cell": "gru", "fp16": [False, True], "off": False, "n": [3, -4]}
    path.write_text(json.dumps(grid))
    assert [as_flags(cell) for cell in expand(read_grid(path)[0])] == sweep(path)


def test_toml_as_windows_saves_it(tmp_path):
    path = tmp_path / "grid.TOML"
    text = 'seeds = "3-4"\r\nnoise = [0.0, 0.1]\r\nfeatures = [["a", "b"], "c"]\r\nfp16 = false\r\n'
    path.write_bytes(text.encode("utf-8-sig"))
    assert read_grid(path) == (
        {"noise": [0, 0.1], "features": ["a,b", "c"], "fp16": [False]},
        [3, 4],
    )


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("g.json", b'{"lr": 1, "--lr": 2}', "lr is given twice"),
        ("g.json", b'{"lr": null}', "lr must be"),
        ("g.json", b"[1]", "expected options"),
        ("g.json", b'{"lr": 1,\n}', "line 2"),
        ("g.json", b"[" * 100_000, "recursion"),
        ("g.json", b" " * 1_000_001, "1,000,000 bytes"),
        ("g.toml", b"", "expected options"),
        ("g.toml", b"lr = []", "lr has no values"),
        ("g.toml", b"lr = nan", "lr must be"),
        ("g.toml", b"[options]\nlr = 1", "options must be"),
        ("g.toml", b"seeds = 2\nrandom_seed = 1", "not both"),
        ("g.toml", "lr = 1".encode("utf-16"), "not UTF-8"),
        ("g.yaml", b"lr: 1", ".toml or .json"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_grid_names_the_file_and_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_grid(tmp_path / name)


@pytest.mark.slow
def test_command_line_overrides_the_file(sweep):
    Path("g.json").write_text('{"lr": [1, 2], "double": [false, true], "random_seed": [7]}')
    assert sweep("plain_game --grid g.json --lr 3") == 0
    assert [(run.options, run.seed) for run in sweep.runs()] == [
        ({"lr": 3, "double": False}, 7),
        ({"lr": 3, "double": True}, 7),
    ]
    assert [folder.lines()[0]["loss"] for folder in sweep.folders()] == [3 + 7, 6 + 7]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("stacked_game --noise 0 0.1 2", "stacked_game --noise=2: --noise must be at most 1"),
        ("plain_game --lr 1 fast", "--lr: invalid float value: 'fast'"),
        ("plain_game --lrate 1", "unrecognized arguments: --lrate=1"),
        ("no_such_game", "No module named 'no_such_game'"),
        ("json", "no main(params)"),
        ("mine/train.py", "such as mine.train"),
        ("--lr 1 plain_game", "GAME comes first"),
        ("plain_game 3", "follows no option"),
        ("plain_game --seeds 2 --random_seed 1", "not both"),
        ("plain_game --grid absent.toml", "absent.toml: No such file"),
        ("plain_game --jobs 0", "--jobs"),
        ("plain_game --slurm_time 30", "--slurm_time needs --slurm"),
        ("plain_game --lr 1 2 --seeds 60000", "up to 100,000 runs"),
    ],
)
def test_a_mistake_gets_one_line_and_starts_nothing(sweep, line, cause):
    assert sweep(line) == 2
    assert cause in sweep.err
    assert sweep.err.count("\n") == 1
    assert not list(Path().iterdir())
