"""A sweep never pools unlike runs, drops a value, regroups its runs or trusts a damaged file."""

import json
import shutil
from pathlib import Path

import pytest

import compolab

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:a fake")]

EXAMPLE = Path(__file__).parents[2] / "examples/my_game.py"
READING_GAME = """
import argparse, json, pathlib
from scale import SCALE

def main(params):
    parser = argparse.ArgumentParser()
    parser.add_argument("--random_seed", type=int)
    parser.add_argument("--words", default="words.txt")
    parser.add_argument("--offset", type=int, default=0)
    parser.add_argument("--mode", default="soft")
    parser.add_argument("--hard", type=json.loads, default=True)
    parser.add_argument("--always", type=bool, default=True)
    opts = parser.parse_args(params)
    size = len(pathlib.Path(opts.words).read_text())
    print(json.dumps({"epoch": 1, "loss": SCALE * size + opts.offset, "is_hard": int(opts.hard)}))
"""


def edit(file, old, new):
    text = Path(file).read_text()
    assert old in text
    Path(file).write_text(text.replace(old, new))


@pytest.fixture
def reading_game(sweep, monkeypatch):
    """A plain game with an input file and a module of its own."""
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # Python can miss an edit within a second.
    Path("reading_game.py").write_text(READING_GAME)
    Path("scale.py").write_text("SCALE = 1\n")
    Path("words.txt").write_text("abc")


@pytest.mark.parametrize(
    ("file", "old", "new", "name"),
    [("words.txt", "abc", "cba", "--words words.txt"), ("scale.py", "1", "1.0", "scale.py")],
)
def test_an_edit_is_refused_by_name_until_it_is_accepted(sweep, reading_game, file, old, new, name):
    assert sweep("reading_game") == 0
    edit(file, old, new)
    assert sweep("reading_game --seeds 2") == 2
    assert f"{name} changed" in sweep.err and sweep.err.count("\n") == 1
    assert len(sweep.runs()) == 1

    assert sweep("reading_game --seeds 2 --accept_changes") == 0
    assert sweep("reading_game --seeds 3") == 0
    with pytest.warns(UserWarning, match=f"accepted.*{name}"):
        results = compolab.load_results("out")
    assert list(results.columns[:2]) == ["seed", "state"]
    assert list(results["loss"]) == [3, 3, 3]


def test_a_plain_games_new_default_makes_another_cell_even_if_accepted(sweep, reading_game):
    sweep("reading_game")
    edit("reading_game.py", "default=0", "default=10")
    assert sweep("reading_game --seeds 2 --accept_changes") == 0
    with pytest.warns(UserWarning) as notes:
        results = compolab.load_results("out")
    assert any("differ in offset" in str(note.message) for note in notes)
    assert results[["offset", "loss"]].to_numpy().tolist() == [[0, 3], [10, 13]]


def test_false_reaches_a_plain_game_or_is_refused(sweep, reading_game):
    assert sweep("reading_game --hard false true") == 0
    assert [folder.lines()[0]["is_hard"] for folder in sweep.folders()] == [0, 1]
    assert sweep("reading_game --always false") == 2  # bool("false") is True.
    assert "false leaves --always on" in sweep.err


def test_a_game_spec_keeps_its_defaults_and_is_held_to_its_files(sweep):
    shutil.copy(EXAMPLE, ".")
    Path("matrix.txt").write_text("0.9 0.1\n0.1 0.9\n")
    line = "my_game --vocab_size 2 --noise_matrix matrix.txt --n_epochs 1 --updates_per_epoch 2"
    line += " --no_cuda --jobs 1"
    assert sweep(line) == 0
    edit("my_game.py", "flag(64,", "flag(8,")
    edit("matrix.txt", "0.9 0.1", "0.8 0.2")
    assert sweep(f"{line} --seeds 2") == 2
    assert "my_game.py" in sweep.err and "--noise_matrix matrix.txt" in sweep.err

    edit("matrix.txt", "0.8 0.2", "0.90 0.10")
    assert sweep(f"{line} --seeds 2 --accept_changes") == 0
    assert "keeps the defaults it began with, for hidden" in sweep.err
    assert [folder.config()["options"]["hidden"] for folder in sweep.folders()] == [64, 64]


def test_a_sweep_in_which_no_run_has_begun_takes_todays_defaults(sweep):
    line = (
        "reconstruction --n_values 5 --hidden_size 8 --n_epochs 1 --updates_per_epoch 1 --no_cuda"
    )
    assert sweep(line) == 0
    today = sweep.folders()[0].config()["options"]["batch_size"]
    edit("out/sweep.json", f'"batch_size": {today}', '"batch_size": 3')
    shutil.rmtree(sweep.runs()[0].folder)
    assert sweep(line) == 0
    assert sweep.folders()[0].config()["options"]["batch_size"] == today


def test_false_is_refused_where_our_games_take_a_number(sweep):
    Path("grid.toml").write_text("straight_through = false\n")
    assert sweep("noisy_images --dataset symbolic --grid grid.toml") == 2
    assert "--straight_through=false" in sweep.err
    assert not Path("out").exists()


def test_a_killed_sweep_keeps_the_stacks_that_had_not_begun(sweep):
    Path("hang-0").touch()
    process = sweep.start("stacked_game --seeds 9 --jobs 1")
    sweep.wait_until(lambda: Path("calls.jsonl").exists() and sweep.epochs()[2] == [1])
    process.kill()
    process.wait()
    (call,) = sweep.calls()
    sweep.wait_until(lambda: not sweep.is_alive(call["pid"]))  # Or it could still finish its stack.
    Path("hang-0").unlink()
    assert sweep("stacked_game --seeds 9 --jobs 2") == 0
    assert sweep.stacks() == [[0, 1, 2], [3, 4, 5], [6, 7, 8]]


def first_line(path):
    return path.read_text().splitlines(keepends=True)[0]


@pytest.mark.parametrize(
    ("name", "damaged"),
    [
        ("metrics.jsonl", first_line),
        ("metrics.jsonl", lambda path: ""),
        ("status.json", lambda path: ""),
        ("config.json", lambda path: "\0" * 40),
    ],
)
def test_a_damaged_run_is_named_and_trained_again_alone(sweep, name, damaged):
    sweep("plain_game --seeds 2")
    sweep.calls()
    path = sweep.runs()[1].folder / name
    path.write_text(damaged(path))
    with pytest.warns(UserWarning, match=f"seed_1/{name} is damaged"):
        assert list(compolab.load_results("out")["state"]) == ["finished", "failed"]

    assert sweep("plain_game --seeds 2") == 0
    assert f"{path} is damaged" in sweep.err
    assert sweep.stacks() == [[1]]
    assert list(compolab.load_results("out")["loss"]) == [0.5, 1.5]


@pytest.mark.parametrize("game", ["plain_game --lr 1 2", "stacked_game --noise 0 0.1"])
@pytest.mark.parametrize("lost", [["sweep.json"], ["sweep.json", ".sweep.json"]])
def test_a_lost_list_of_runs_is_rebuilt_and_nothing_trains_twice(sweep, game, lost):
    sweep(game)
    sweep.calls()
    for name in lost:
        Path("out", name).unlink()
    assert sweep(f"{game} --seeds 2") == 0
    assert "sweep.json is missing" in sweep.err
    assert [seed for stack in sweep.stacks() for seed in stack] == [1, 1]
    assert len(json.loads(Path("out/sweep.json").read_text())["runs"]) == 4


def test_a_file_that_the_game_writes_is_no_input(sweep, reading_game):
    edit("reading_game.py", "    size =", "    size = 0\n    _ =")
    with Path("reading_game.py").open("a") as game:
        game.write("    pathlib.Path(opts.words).write_text(str(opts.random_seed))\n")
    assert sweep("reading_game --seeds 2 --jobs 1") == 0
    assert sweep("reading_game --seeds 3") == 0
    assert {key for folder in sweep.folders() for key in folder.config()["inputs"]} == {
        "reading_game.py",
        "scale.py",
    }


def test_source_that_format_2_recorded_stops_no_sweep_but_is_warned_of(sweep, reading_game):
    sweep("reading_game")
    sweep.folders()[0].update_config(inputs={"source": "0123456789ab"})
    assert sweep("reading_game --seeds 2") == 0
    (warning,) = sweep.folders()[1].config()["warnings"]
    assert "can't check whether the game's source has changed" in warning
