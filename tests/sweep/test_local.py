import signal
from pathlib import Path

import psutil
import pytest

from compolab.experiments.sweep.launch import Execution, run_sweep
from compolab.experiments.sweep.progress import follow
from compolab.experiments.sweep.run import SweepRun

pytestmark = pytest.mark.slow


@pytest.mark.fresh_workers
def test_plain_game_is_recorded(sweep):
    assert sweep("plain_game --lr 1 2 --seeds 3-4 --checkpoint_dir saved") == 0
    for run, folder in zip(sweep.runs(), sweep.folders(), strict=True):
        lr = run.options["lr"]
        assert run.folder == Path(f"out/lr={lr}/seed_{run.seed}")
        assert [line["loss"] for line in folder.lines()] == [lr + run.seed, lr / 2 + run.seed]
        assert folder.config()["options"].items() > (run.options | {"n_epochs": 2}).items()
        assert "{not JSON" in (run.folder / "log.txt").read_text()
        assert Path(f"saved/lr={lr}/seed_{run.seed}/final.tar").read_text() == str(run.seed)
    assert sweep.states() == ["finished"] * 4
    assert sweep.out == ""
    assert sweep.err.count("warning: a fake") == 1
    assert [folder.config()["warnings"] for folder in sweep.folders()] == [["a fake"]] * 4


def test_a_plans_warning_is_shown_once_and_stored_with_its_run(sweep):
    assert sweep("stacked_game --noise 0 1 --jobs 1") == 0
    assert sweep.err.count("warning: all is noise") == 1
    assert [folder.config().get("warnings") for folder in sweep.folders()] == [
        None,
        ["all is noise"],
    ]


@pytest.mark.fresh_workers
def test_a_game_can_use_processes_and_their_pipes_dont_hide_its_death(sweep):
    Path("forking.py").write_text(
        "import multiprocessing, os, time\n"
        "def main(params):\n"
        "    child = multiprocessing.Process(target=lambda: time.sleep(600))\n"
        "    print('{}')\n"
        "    child.start()\n"
        "    print(child.pid, file=open('pid', 'w'), flush=True)\n"
        "    os._exit(7)\n"
    )
    assert sweep("forking") == 1
    assert "ended with status 7" in sweep.err
    sweep.wait_until(lambda: not sweep.is_alive(Path("pid").read_text()))


def test_running_again_does_only_what_is_missing(sweep):
    sweep("stacked_game --noise 0.1 --seeds 2 --jobs 1")
    assert sweep.stacks() == [[0, 1]]
    assert sweep("stacked_game --noise 0.10 --seeds 2") == 0
    assert sweep.stacks() == []
    assert sweep("stacked_game --noise 0 0.1 --seeds 3 --jobs 1") == 0
    assert sweep.stacks() == [[0, 1, 2, 2]]
    assert sweep("stacked_game --noise 0") == 0
    asked = [(0.1, 0), (0.1, 1), (0, 0), (0, 1), (0, 2), (0.1, 2)]
    assert [(run.options["noise"], run.seed) for run in sweep.runs()] == asked
    assert [folder.lines()[0]["noise"] for folder in sweep.folders()] == [n for n, _ in asked]
    assert sweep.epochs() == [[1, 2]] * 6


@pytest.mark.parametrize("game", ["stacked_game", "plain_game"])
def test_more_epochs_extend_the_runs(sweep, game):
    sweep(f"{game} --seeds 2")
    assert sweep(f"{game} --seeds 3 --n_epochs 4") == 0
    assert sweep.epochs() == [[1, 2, 3, 4]] * 3
    assert [run.options for run in sweep.runs()] == [{"n_epochs": 4}] * 3
    assert sweep(f"{game} --seeds 3 --n_epochs 3") == 2
    assert "--n_epochs 3 is less than the 4" in sweep.err
    assert sweep(f"{game} --seeds 3") == 2
    assert "was given --n_epochs 4" in sweep.err


def test_several_lengths_are_cells(sweep):
    sweep("stacked_game --n_epochs 1 --seeds 2")
    sweep("stacked_game --n_epochs 2")
    assert sweep("stacked_game --n_epochs 1 2 --seeds 2") == 0
    lengths = [(run.options["n_epochs"], run.seed) for run in sweep.runs()]
    assert sorted(lengths) == [(1, 0), (1, 1), (2, 0), (2, 1)]
    assert [len(epochs) for epochs in sweep.epochs()] == [length for length, _ in lengths]


def test_stacks_share_a_key_and_workers_are_reused(sweep):
    assert sweep("stacked_game --width 1 2 --seeds 7 --jobs 2") == 0
    calls = sweep.calls()
    assert sorted(call["seeds"] for call in calls) == [[0, 1, 2]] * 2 + [[3, 4, 5, 6]] * 2
    assert len({call["pid"] for call in calls}) == 2


@pytest.mark.parametrize(
    ("flags", "stacks"),
    [("--jobs 2", [[0, 1], [2, 3]]), ("--jobs 1 --stack_size 1", [[0], [1], [2], [3]])],
)
def test_a_stack_is_split(sweep, flags, stacks):
    sweep(f"stacked_game --seeds 4 {flags}")
    assert sweep.stacks() == stacks


@pytest.mark.fresh_workers
def test_each_worker_gets_one_of_the_visible_gpus(sweep, monkeypatch):
    Path("two_gpus.py").write_text(
        "import sys, unittest.mock\n"
        "from stacked_game import GAME\n"
        "sys.modules['torch'] = unittest.mock.Mock(**{'cuda.device_count.return_value': 2})\n"
    )
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    assert sweep("two_gpus --seeds 4") == 0
    assert sorted(call["gpu"] for call in sweep.calls()) == ["3", "5"]


def test_dry_run_lists_and_writes_nothing(sweep):
    sweep("stacked_game --noise 0")
    before = sorted(Path().rglob("*")), Path("out/sweep.json").read_text()
    assert sweep("stacked_game --noise 0 0.1 --dry_run") == 0
    assert sweep.out.splitlines() == [
        "finished\tout/noise=0/seed_0\t--noise=0 --random_seed=0",
        "to train\tout/noise=0.1/seed_0\t--noise=0.1 --random_seed=0",
    ]
    assert (sorted(Path().rglob("*")), Path("out/sweep.json").read_text()) == before


def test_failures_are_reported_and_only_crashes_are_tried_again(sweep):
    faults = [Path("crash-0"), Path("kill-1"), Path("nan-2")]
    for fault in faults:
        fault.touch()
    assert sweep("plain_game --seeds 4 --jobs 1") == 1
    assert sweep.states() == ["failed", "failed", "failed", "finished"]
    for text in ["RuntimeError: out of luck", "signal 9", "loss is NaN", "seed_1/log.txt"]:
        assert text in sweep.err
    assert "Traceback" in Path("out/defaults/seed_0/log.txt").read_text()
    sweep.calls()
    for fault in faults:
        fault.unlink()
    assert sweep("plain_game --seeds 4") == 1
    assert sweep.stacks() == [[0], [1]]
    assert sweep.states() == ["finished", "finished", "failed", "finished"]
    assert sweep.epochs() == [[1, 2]] * 4


def test_a_games_own_message_is_the_reason(sweep):
    Path("full").touch()
    assert sweep("stacked_game --seeds 2 --jobs 1") == 1
    for folder in sweep.folders():
        assert folder.status()["reason"] == "OSError: no space left"
        assert "no space left" in (folder.path / "log.txt").read_text()


def test_a_game_without_json_lines_fails(sweep):
    assert sweep("plain_game --silent") == 1
    assert "as_json=True" in sweep.err


def test_a_killed_stack_goes_on_together_and_apart_from_new_runs(sweep):
    Path("kill-0").touch()
    assert sweep("stacked_game --seeds 6 --jobs 1") == 1
    assert sweep.states() == ["failed"] * 3 + ["finished"] * 3
    Path("kill-0").unlink()
    sweep.calls()
    assert sweep("stacked_game --seeds 7 --jobs 4") == 0
    assert sweep.stacks() == [[0, 1, 2], [6]]
    assert sweep.epochs() == [[1, 2]] * 7


def test_python_entry_point_returns_the_failed_runs(sweep):
    Path("nan-8").touch()
    cells = [{"noise": 0.0}, {"noise": 0}, {"noise": 0.5, "width": 2}]
    failed = run_sweep("stacked_game", cells, [7, 8], Path("out"), Execution(jobs=1))
    assert [(run.options, run.seed) for run in failed] == [(cells[1], 8), (cells[2], 8)]
    assert sweep.states() == ["finished", "failed"] * 2
    assert len({call["pid"] for call in sweep.calls()}) == 1


def test_any_text_gets_a_folder_of_its_own(sweep):
    names = ["../a", ".._a", ".._A", "[bold]$(x) " + "é" * 300]
    assert sweep("plain_game --name " + " ".join(f"'{name}'" for name in names)) == 0
    assert [folder.lines()[0]["name"] for folder in sweep.folders()] == names
    assert len({str(path).lower() for path in Path("out").glob("*/seed_0")}) == 4


def test_another_games_folder_is_refused(sweep):
    sweep("plain_game")
    assert sweep("stacked_game") == 2
    assert "holds a sweep of plain_game" in sweep.err


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_stopped_sweep_leaves_no_process_and_can_go_on(sweep, stop, status):
    Path("hang-1").touch()
    process = sweep.start("plain_game --seeds 3 --jobs 1")
    pid_file = Path("pids-1")
    sweep.wait_until(lambda: pid_file.exists() and pid_file.read_text())
    pids = pid_file.read_text().split()
    assert all(map(sweep.is_alive, pids))
    pids += [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
    assert sweep("plain_game --seeds 9") == 2
    assert "another process" in sweep.err

    process.send_signal(stop)
    assert process.wait(timeout=180) == status
    sweep.wait_until(lambda: not any(map(sweep.is_alive, pids)))
    if stop == signal.SIGINT:
        again = "compolab sweep plain_game --seeds 3 --jobs 1 --out_dir out"
        assert process.stderr.read().splitlines()[-1] == again
    assert sweep.states() == ["finished", "unfinished", "unfinished"]
    Path("hang-1").unlink()
    assert sweep("plain_game --seeds 3") == 0
    assert sweep.stacks() == [[0], [1], [2]]


def test_time_left_counts_only_this_sweeps_progress(tmp_path, monkeypatch, capsys):
    (tmp_path / "metrics.jsonl").write_text('{"epoch": 4}\n')
    stack = [SweepRun(tmp_path, {"n_epochs": 10}, 0)]
    monkeypatch.setattr("time.monotonic", lambda: 0)

    def updates():
        (tmp_path / "metrics.jsonl").write_text('{"epoch": 4}\n{"epoch": 6}\n{"epo')
        monkeypatch.setattr("time.monotonic", lambda: 90)
        yield [stack], []

    follow(updates(), [stack])
    assert capsys.readouterr().err == " 60% 0/1 runs, 0:03:00 left\n"
