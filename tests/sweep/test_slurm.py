"""These use the one-node cluster that .ci/slurm starts, and never any other."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from compolab.experiments.sweep.slurm import job_name

pytestmark = pytest.mark.slow


def ask(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def jobs(field="%i"):
    name = job_name(Path("out"))
    return ask("squeue", "--array", "--noheader", f"--name={name}", f"--format={field}").split()


@pytest.fixture(autouse=True)
def cluster(sweep, tmp_path_factory):
    try:
        ours = "ClusterName=compolab-test" in Path("/etc/slurm/slurm.conf").read_text()
        up = ours and "SLURM_CONF" not in os.environ and "is UP" in ask("scontrol", "ping")
    except (OSError, subprocess.CalledProcessError):
        up = False
    if not up:
        stop = pytest.fail if os.environ.get("REQUIRE_SLURM") == "1" else pytest.skip
        stop("needs the Slurm that .ci/slurm starts")
    # One test at a time, also under xdist: preemption takes the whole node.
    with FileLock(tmp_path_factory.getbasetemp().parent / "slurm.lock"):
        yield
        ask("scancel", f"--name={job_name(Path('out'))}")


def start_hanging(sweep, line):
    """Start a sweep, and wait until the run of seed 0 has trained one epoch."""
    Path("hang-0").touch()
    process = sweep.start(line)
    sweep.wait_until(lambda: Path("out/slurm/jobs.json").exists() and sweep.epochs()[0] == [1])
    return process


def test_an_array_trains_and_reports_failures(sweep):
    Path("kill-2").touch()
    line = "stacked_game --seeds 4 --stack_size 2 --slurm --slurm_partition main --slurm_time 7"
    assert sweep(f"{line} --slurm_options comment=hello") == 1
    assert sweep.states() == ["finished"] * 2 + ["failed"] * 2
    assert "signal 9" in sweep.err
    script = next(Path("out/slurm").glob("*_submission.sh")).read_text()
    for option in ["array=0-1", "partition=main", "time=7", "comment=hello"]:
        assert f"#SBATCH --{option}" in script

    Path("kill-2").unlink()
    sweep.calls()
    assert sweep(line) == 0
    assert sweep.stacks() == [[2, 3]]
    assert sweep.epochs() == [[1, 2]] * 4


@pytest.mark.parametrize("cause", ["preemption", "time limit"])
def test_a_job_is_requeued_and_goes_on(sweep, cause):
    process = start_hanging(sweep, "stacked_game --seeds 2 --n_epochs 3 --slurm")
    [job] = jobs()
    if cause == "preemption":
        ask("srun", "--partition=urgent", "--cpus-per-task=2", "true")
    else:
        ask("scancel", "--signal=USR2", job)  # The warning that precedes the limit.
    sweep.wait_until(lambda: len(Path("calls.jsonl").read_text().splitlines()) == 2)
    assert "Restarts=1" in ask("scontrol", "show", "job", job)
    assert sweep.states() == ["unfinished"] * 2
    Path("hang-0").unlink()
    assert process.wait(timeout=180) == 0
    assert sweep.epochs() == [[1, 2, 3]] * 2


def test_jobs_outlive_the_command_and_are_not_sent_twice(sweep):
    process = start_hanging(sweep, "stacked_game --slurm")
    [job] = jobs()
    process.send_signal(signal.SIGINT)
    assert process.wait(timeout=180) == 130
    assert sweep("stacked_game") == 2
    assert "has jobs in Slurm's queue" in sweep.err

    process = sweep.start("stacked_game --slurm --seeds 2")
    sweep.wait_until(lambda: sweep.states() == ["unfinished", "finished"])
    ask("scancel", job)
    assert process.wait(timeout=180) == 1
    assert f"Slurm job {job} ended before the run did" in process.stderr.read()
    assert sweep.stacks() == [[0], [1]]


@pytest.mark.parametrize(
    ("flags", "cause"), [("--slurm_partition absent", "partition"), ("--slurm_gpus 1", "gres")]
)
def test_a_refusal_is_one_line(sweep, flags, cause):
    assert sweep(f"plain_game --slurm {flags}") == 2
    assert cause in sweep.err.splitlines()[-1]


def test_a_users_job_name_and_cores_are_kept_and_the_job_is_followed(sweep):
    line = "stacked_game --slurm --slurm_options job_name=mine cpus-per-task=2"
    process = start_hanging(sweep, line)
    try:
        [job] = json.loads(Path("out/slurm/jobs.json").read_text())["jobs"]
        assert ask("squeue", "--noheader", f"--jobs={job}", "--format=%j %C") == "mine 2\n"
        assert sweep("stacked_game --dry_run") == 0
        assert sweep.out.startswith("queued")
    finally:
        Path("hang-0").unlink()
    assert process.wait(timeout=180) == 0


def test_a_sweep_can_be_submitted_from_inside_a_job(sweep):
    command = [sys.executable, "-m", "compolab", "sweep", "stacked_game", "--out_dir=out"]
    outer = ["srun", "--ntasks-per-node=1", "--time=3"]
    ask(*outer, *command, "--slurm")
    assert [call["tasks"] for call in sweep.calls()] == [None]  # Not the outer job's request.
    assert sweep.states() == ["finished"]


def test_a_job_that_used_its_time_and_cannot_resume_is_not_requeued(sweep, monkeypatch):
    monkeypatch.setenv("SBATCH_TIMELIMIT", "50")
    process = start_hanging(sweep, "plain_game --slurm --slurm_options time=3:00")
    [job] = jobs()
    assert jobs("%l") == ["3:00"]
    ask("scancel", "--signal=USR2", job)  # For so short a limit, no time is too early.
    assert process.wait(timeout=180) == 1
    assert "saved no checkpoint in the job's 3 minutes" in process.stderr.read()
    assert Path("out/defaults/seed_0/log.txt").read_text().count("# plain_game") == 1


def test_a_job_that_saved_a_checkpoint_is_requeued_at_its_limit(sweep):
    process = start_hanging(sweep, "stacked_game --slurm --slurm_time 3")
    [job] = jobs()
    Path("out/defaults/seed_0/checkpoint.pt").touch()
    ask("scancel", "--signal=USR2", job)
    sweep.wait_until(lambda: len(Path("calls.jsonl").read_text().splitlines()) == 2)
    Path("hang-0").unlink()
    assert process.wait(timeout=180) == 0
