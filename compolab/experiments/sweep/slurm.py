"""Training stacks as Slurm job arrays, one stack to a job."""

import getpass
import hashlib
import json
import logging
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from compolab.errors import InputError
from compolab.experiments.sweep.game import SweptGame
from compolab.experiments.sweep.manifest import StackedRuns
from compolab.experiments.sweep.state import forget_crash, has_crashed, is_settled, record_crash
from compolab.experiments.sweep.workers import Watcher, train_stacks
from compolab.files.migrations import FORMAT_VERSION, migrate
from compolab.files.writing import write_json

FOLDER = "slurm"
JOBS = "jobs.json"

MAX_ARRAY = 1000  # Slurm's default MaxArraySize admits no more.
MAX_TIMEOUTS = 20

# With these, jobs would be lost to the sweep, or would train each run several times.
_REFUSED = ("array", "cluster", "clusters", "parsable", "wait", "wrap")
_ONE_ONLY = ("nodes", "ntasks", "ntasks_per_node")
# These say how to reach the cluster. A job's other variables describe the job.
_KEPT_VARIABLES = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_CLUSTERS")


@dataclass(frozen=True)
class Slurm:
    """What each job asks for. `time` is in minutes, and `options` go to sbatch."""

    partition: str | None = None
    time: int = 60
    gpus: int = 0
    cpus: int | None = None
    mem: str | None = None
    options: Mapping[str, str | bool] = field(default_factory=dict)

    def __post_init__(self) -> None:
        options = self.sbatch_options
        flags = {"partition": "partition", "cpus_per_task": "cpus", "mem": "mem"}
        for name, value in options.items():
            option = f"--slurm_options {name.replace('_', '-')}"
            if name in _REFUSED or (name in _ONE_ONLY and str(value) != "1"):
                raise InputError(f"{option}: a sweep can't use this, as each job is one process")
            if name in flags and getattr(self, flags[name]) is not None:
                raise InputError(f"give {option} or --slurm_{flags[name]}, not both")

    @property
    def sbatch_options(self) -> dict[str, str | bool]:
        """Spelled as submitit spells its own, so that they replace those and don't join them."""
        return {name.lstrip("-").replace("-", "_"): value for name, value in self.options.items()}


class _Job:
    def __call__(self, game: SweptGame, stack: StackedRuns) -> None:
        os.environ.setdefault("OMP_NUM_THREADS", os.environ.get("SLURM_CPUS_PER_TASK", "1"))
        if missing := [run for run in stack if not is_settled(run)]:
            here = replace(game, on_cluster=False)
            train_stacks(here, [missing], [None], lambda training, ended: None)

    def checkpoint(self, game: SweptGame, stack: StackedRuns) -> Any:
        """submitit asks what to requeue. The runs' folders hold the state, so: the same call."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, game, stack)


def check_available(directory: Path) -> None:
    if not find_spec("submitit"):
        raise InputError("--slurm needs submitit: pip install submitit")
    if not all(map(shutil.which, ("sbatch", "squeue", "srun"))):
        raise InputError("--slurm needs sbatch, squeue and srun: run this on the cluster")
    if "%" in str(directory.resolve()):
        raise InputError("Slurm reads % in a path as a pattern: choose an --out_dir without one")


def queued_jobs(directory: Path) -> dict[str, list[Path]]:
    """The jobs of this sweep that are waiting or running, each with its runs' folders."""
    path = directory / FOLDER / JOBS
    if not path.is_file() or not shutil.which("squeue"):
        return {}
    try:
        stored = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(
            f"{path} is damaged ({error}): delete it once none of the sweep's jobs is in the queue"
        ) from None
    stored = migrate(path, "jobs", stored)
    queue = _queue()
    return {
        job: [directory / folder for folder in folders]
        for job, folders in stored["jobs"].items()
        if job in queue
    }


def submit(
    game: SweptGame,
    stacks: Sequence[StackedRuns],
    directory: Path,
    slurm: Slurm,
    at_once: int | None,
) -> dict[str, StackedRuns]:
    """Send the stacks out, record them beside the jobs still queued, and return them by job."""
    from unittest.mock import patch

    import submitit

    logging.getLogger("submitit").setLevel(logging.ERROR)
    executor = submitit.SlurmExecutor(directory.resolve() / FOLDER, max_num_timeout=MAX_TIMEOUTS)
    executor.update_parameters(
        job_name=job_name(directory),
        partition=slurm.partition,
        time=slurm.time,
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
    recorded = queued_jobs(directory)
    jobs = {}
    for start in range(0, len(stacks), MAX_ARRAY):
        array = stacks[start : start + MAX_ARRAY]
        for run in (run for stack in array for run in stack):
            forget_crash(run)
        absolute = [[replace(run, folder=run.folder.resolve()) for run in s] for s in array]
        try:
            with patch.dict(os.environ, _outside_any_job(), clear=True):
                submitted = executor.map_array(_Job(), [game] * len(array), absolute)
        except submitit.core.utils.FailedJobError as error:
            raise InputError(f"Slurm refused the jobs: {error}") from None
        for job, stack in zip(submitted, array, strict=True):
            jobs[job.job_id] = stack
            recorded[job.job_id] = [run.folder for run in stack]
        _record(directory, recorded)
    return jobs


def follow(jobs: Mapping[str, StackedRuns], directory: Path, watch: Watcher) -> None:
    """Wait until the jobs have left the queue. This asks squeue, as sacct needs accounting."""
    waiting = dict(jobs)
    start = time.monotonic()
    while waiting:
        time.sleep(min(30, 1 + (time.monotonic() - start) / 20))
        try:
            queue = _queue()
        except OSError as error:  # A busy controller times out now and then.
            print(f"{error}; trying again", file=sys.stderr)
            continue
        ended = {job: waiting.pop(job) for job in list(waiting) if job not in queue}
        for job, stack in ended.items():
            silent = [run for run in stack if not has_crashed(run)]
            log = directory / FOLDER / f"{job}_0_log.out"
            record_crash(silent, f"Slurm job {job} ended before the run did: see {log}")
        watch(list(waiting.values()), list(ended.values()))


def job_name(directory: Path) -> str:
    return f"compolab-{hashlib.sha256(bytes(directory.resolve())).hexdigest()[:8]}"


def cancel_command(jobs: Iterable[str]) -> str:
    """
    >>> cancel_command(["7_0", "7_1", "9"])
    'scancel 7 9'
    """
    return " ".join(["scancel", *dict.fromkeys(job.partition("_")[0] for job in jobs)])


def _outside_any_job() -> dict[str, str]:
    """The environment, less what would make new jobs copy the one that submits them."""
    if "SLURM_JOB_ID" not in os.environ:
        return dict(os.environ)
    of_job = ("SLURM_", "SLURMD_", "SRUN_", "SUBMITIT_", "CUDA_VISIBLE_DEVICES")
    return {
        name: value
        for name, value in os.environ.items()
        if name in _KEPT_VARIABLES or not name.startswith(of_job)
    }


def _queue() -> set[str]:
    """The ids of all the user's jobs. Neither a name nor a SQUEUE_ variable may hide one."""
    command = ["squeue", "--all", "--array", "--noheader", "--format=%i"]
    env = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    answer = subprocess.run(
        [*command, f"--user={getpass.getuser()}"], capture_output=True, text=True, env=env
    )
    if answer.returncode:
        raise OSError(f"squeue failed: {answer.stderr.strip()}")
    return set(answer.stdout.split())


def _record(directory: Path, jobs: Mapping[str, Sequence[Path]]) -> None:
    relative = {
        job: [folder.relative_to(directory).as_posix() for folder in folders]
        for job, folders in jobs.items()
    }
    write_json(directory / FOLDER / JOBS, {"format_version": FORMAT_VERSION, "jobs": relative})
