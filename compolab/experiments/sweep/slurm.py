"""Training stacks in Slurm job arrays, one stack to a job."""

import getpass
import hashlib
import json
import logging
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from compolab.errors import InputError, say
from compolab.experiments.sweep import local
from compolab.experiments.sweep.game import Game
from compolab.experiments.sweep.progress import Updates
from compolab.experiments.sweep.run import Stack, SweepRun
from compolab.experiments.sweep.slurm_options import Slurm
from compolab.experiments.sweep.worker import Worker
from compolab.files.migrations import FORMAT_VERSION, migrate
from compolab.files.runs import CHECKPOINT
from compolab.files.writing import write_json

FOLDER = "slurm"
JOBS = "jobs.json"
Jobs = dict[str, Stack]
"""By Slurm's id."""

MAX_ARRAY = 1000  # Slurm's default MaxArraySize allows no more.
MAX_TIMEOUTS = 20

# These say how to reach the cluster. A job's other variables describe that job.
_CLUSTER_VARIABLES = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_CLUSTERS")
_JOB_VARIABLES = ("SLURM_", "SLURMD_", "SRUN_", "SUBMITIT_", "CUDA_VISIBLE_DEVICES")
# sbatch prefers its SBATCH_* variables to what a job's script says.
_SBATCH_VARIABLES = ("ARRAY_INX", "CLUSTERS", "NO_REQUEUE", "SIGNAL", "TIMELIMIT", "WAIT")


def train(
    game: Game,
    stacks: Sequence[Stack],
    directory: Path,
    slurm: Slurm,
    at_once: int | None,
    queued: Jobs,
) -> Updates:
    """Submit the stacks, and follow their jobs and the sweep's earlier `queued` ones."""
    jobs = dict(queued)
    for first in range(0, len(stacks), MAX_ARRAY):
        jobs |= _submit(game, stacks[first : first + MAX_ARRAY], directory, slurm, at_once)
        folders = {
            job: [run.folder.relative_to(directory).as_posix() for run in stack]
            for job, stack in jobs.items()
        }
        write_json(directory / FOLDER / JOBS, {"format_version": FORMAT_VERSION, "jobs": folders})
    say(f"Following {len(jobs)} Slurm jobs. Ctrl-C leaves them running. To end them, run:")
    say(cancel_command(jobs))
    start = time.monotonic()
    while jobs:
        time.sleep(min(30, 1 + (time.monotonic() - start) / 20))
        try:
            queue = _queue()
        except OSError as error:  # A busy controller times out now and then.
            say(f"{error}; trying again")
            continue
        ended = {job: jobs.pop(job) for job in list(jobs) if job not in queue}
        for job, stack in ended.items():
            log = directory / FOLDER / f"{job}_0_log.out"
            for run in stack:
                run.record_crash(f"Slurm job {job} ended before the run did: see {log}")
        yield list(jobs.values()), list(ended.values())


def _submit(
    game: Game, stacks: Sequence[Stack], directory: Path, slurm: Slurm, at_once: int | None
) -> Jobs:
    import submitit

    logging.getLogger("submitit").setLevel(logging.ERROR)
    executor = submitit.SlurmExecutor(directory.resolve() / FOLDER, max_num_timeout=MAX_TIMEOUTS)
    executor.update_parameters(
        job_name=job_name(directory),
        partition=slurm.partition,
        time=slurm.minutes,
        gres=f"gpu:{slurm.gpus}" if slurm.gpus else None,
        cpus_per_task=slurm.cpus,
        mem=slurm.mem,
        array_parallelism=at_once or MAX_ARRAY,
        signal_delay_s=30,
        stderr_to_stdout=True,
        # Slurm 22.05's srun doesn't inherit the job's cores.
        setup=["export SRUN_CPUS_PER_TASK=${SLURM_CPUS_PER_TASK:-1}"],
        additional_parameters={"requeue": True, **slurm.sbatch_options},
    )
    absolute = [[replace(run, folder=run.folder.resolve()) for run in stack] for stack in stacks]
    hidden = {x: os.environ.pop(x) for x in _misleading_variables(slurm) if x in os.environ}
    try:
        jobs = executor.map_array(_Job(game, slurm.minutes), absolute)
    except submitit.core.utils.FailedJobError as error:
        raise InputError(f"Slurm refused the jobs: {error}") from None
    finally:
        os.environ.update(hidden)
    return {job.job_id: stack for job, stack in zip(jobs, stacks, strict=True)}


class _Job:
    """What runs on a node. submitit calls `checkpoint` when Slurm warns that the job will end."""

    def __init__(self, game: Game, minutes: int) -> None:
        self.game, self.minutes, self.path = game, minutes, list(sys.path)
        self.is_stuck = False

    def __call__(self, stack: Stack) -> None:
        sys.path[:] = self.path  # A notebook may have added the game's folder.
        os.environ.setdefault("OMP_NUM_THREADS", os.environ.get("SLURM_CPUS_PER_TASK", "1"))
        self.start, self.saved = time.monotonic(), list(map(_last_saved, stack))
        try:
            if missing := [run for run in stack if not run.has_ended()]:
                for _ in local.train(self.game, [missing], [Worker()]):
                    pass
        finally:
            for run in stack if self.is_stuck else ():
                run.record_crash(
                    f"it saved no checkpoint in the job's {self.minutes} minutes, so a new job "
                    "would get no further: raise --slurm_time, or give an EGG game --preemptable "
                    "--checkpoint_dir DIR --checkpoint_freq 1"
                )

    def checkpoint(self, stack: Stack) -> Any:
        """What to requeue: the same call, unless it used its time and left nothing to resume."""
        from submitit.helpers import DelayedSubmission

        was_preempted = (time.monotonic() - self.start) / 60 < 0.9 * self.minutes - 3
        self.is_stuck = not was_preempted and self.saved == list(map(_last_saved, stack))
        return None if self.is_stuck else DelayedSubmission(self, stack)


def _last_saved(run: SweepRun) -> int:
    """When the run last wrote a checkpoint that it would go on from. 0 for never."""
    files = [run.folder / CHECKPOINT]
    if run.options.get("preemptable") and (folder := run.own_folders().get("checkpoint_dir")):
        files += Path(folder).rglob("*.tar")
    return max((file.stat().st_mtime_ns for file in files if file.is_file()), default=0)


def check_ready(directory: Path, slurm: Slurm | None, queued: Jobs) -> None:
    if not slurm:
        if queued:
            raise InputError(
                f"{directory} has jobs in Slurm's queue: add --slurm to follow them, "
                f"or end them with {cancel_command(queued)}"
            )
        return
    if not find_spec("submitit"):
        raise InputError("--slurm needs submitit: pip install submitit")
    if not all(map(shutil.which, ("sbatch", "squeue", "srun"))):
        raise InputError("--slurm needs sbatch, squeue and srun: run this on the cluster")
    if "%" in str(directory.resolve()):
        raise InputError("Slurm reads % in a path as a pattern: choose an --out_dir without one")


def queued_jobs(directory: Path, runs: Iterable[SweepRun]) -> Jobs:
    """The jobs of this sweep that are waiting or running, each with its runs."""
    path = directory / FOLDER / JOBS
    if not path.is_file() or not shutil.which("squeue"):
        return {}
    try:
        stored = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(
            f"{path} is damaged ({error}): delete it once none of the sweep's jobs is in the queue"
        ) from None
    queue, known = _queue(), {run.folder: run for run in runs}
    return {
        job: [known.get(directory / name, SweepRun(directory / name, {}, 0)) for name in folders]
        for job, folders in migrate(path, "jobs", stored)["jobs"].items()
        if job in queue
    }


def job_name(directory: Path) -> str:
    return f"compolab-{hashlib.sha256(bytes(directory.resolve())).hexdigest()[:8]}"


def cancel_command(jobs: Iterable[str]) -> str:
    """The jobs 7_0 and 7_1 belong to the array 7."""
    return " ".join(["scancel", *dict.fromkeys(job.partition("_")[0] for job in jobs)])


def _misleading_variables(slurm: Slurm) -> list[str]:
    """Those that would override what a job asks for, or make it copy the job that submits it."""
    given = {"PARTITION": slurm.partition, "GRES": slurm.gpus, "MEM_PER_NODE": slurm.mem}
    given |= {name.upper(): True for name in slurm.sbatch_options}
    names = [f"SBATCH_{name}" for name in (*_SBATCH_VARIABLES, *filter(given.get, given))]
    if "SLURM_JOB_ID" in os.environ:
        names += [name for name in os.environ if name.startswith(_JOB_VARIABLES)]
    return [name for name in names if name not in _CLUSTER_VARIABLES]


def _queue() -> set[str]:
    """The ids of all the user's jobs. This asks squeue, because sacct needs accounting."""
    answer = subprocess.run(
        ["squeue", "--all", "--array", "--noheader", "--format=%i", f"--user={getpass.getuser()}"],
        env={k: v for k, v in os.environ.items() if not k.startswith("SQUEUE_")},  # They hide jobs.
        capture_output=True,
        text=True,
    )
    if answer.returncode:
        raise OSError(f"squeue failed: {answer.stderr.strip()}")
    return set(answer.stdout.split())
