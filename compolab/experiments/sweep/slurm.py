"""Training stacks as Slurm job arrays, one stack to a job."""

import getpass
import hashlib
import json
import logging
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from compolab.errors import InputError
from compolab.experiments.sweep.stacks import Stack
from compolab.experiments.sweep.state import forget_crash, is_settled, record_crash
from compolab.experiments.sweep.workers import Watcher, train_stacks
from compolab.files import write_json
from compolab.runs import FORMAT_VERSION, RunFolder, check_version

FOLDER = "slurm"
JOBS = "jobs.json"

MAX_ARRAY = 1000  # Slurm's default MaxArraySize admits no more.
MAX_TIMEOUTS = 20


@dataclass(frozen=True)
class Slurm:
    """What each job asks for. `time` is in minutes, and `options` go to sbatch."""

    partition: str | None = None
    time: int = 60
    gpus: int = 0
    cpus: int = 1
    mem: str | None = None
    options: Mapping[str, str | bool] = field(default_factory=dict)


class _Job:
    def __call__(self, game: str, stack: Stack) -> None:
        if missing := [run for run in stack if not is_settled(run)]:
            train_stacks(game, [missing], [None], lambda training, ended: None)

    def checkpoint(self, game: str, stack: Stack) -> Any:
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
    stored = json.loads(path.read_bytes())
    check_version(path, stored.get("format_version"))
    queue = _queue(directory)
    return {
        job: [directory / folder for folder in folders]
        for job, folders in stored["jobs"].items()
        if job in queue
    }


def submit(
    game: str, stacks: Sequence[Stack], directory: Path, slurm: Slurm, at_once: int | None
) -> dict[str, Stack]:
    """Send the stacks out, record them beside the jobs still queued, and return them by job."""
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
        additional_parameters={"requeue": True, **slurm.options},
    )
    recorded = queued_jobs(directory)
    jobs = {}
    for start in range(0, len(stacks), MAX_ARRAY):
        array = stacks[start : start + MAX_ARRAY]
        for run in (run for stack in array for run in stack):
            forget_crash(run)
        absolute = [[replace(run, folder=run.folder.resolve()) for run in s] for s in array]
        try:
            submitted = executor.map_array(_Job(), [game] * len(array), absolute)
        except submitit.core.utils.FailedJobError as error:
            raise InputError(f"Slurm refused the jobs: {error}") from None
        for job, stack in zip(submitted, array, strict=True):
            jobs[job.job_id] = stack
            recorded[job.job_id] = [run.folder for run in stack]
        _record(directory, recorded)
    return jobs


def follow(jobs: Mapping[str, Stack], directory: Path, watch: Watcher) -> None:
    """Wait until the jobs have left the queue. This asks squeue, as sacct needs accounting."""
    waiting = dict(jobs)
    start = time.monotonic()
    while waiting:
        time.sleep(min(30, 1 + (time.monotonic() - start) / 20))
        try:
            queue = _queue(directory)
        except OSError as error:  # A busy controller times out now and then.
            print(f"{error}; trying again", file=sys.stderr)
            continue
        ended = {job: waiting.pop(job) for job in list(waiting) if job not in queue}
        for job, stack in ended.items():
            silent = [run for run in stack if not RunFolder(run.folder).status().get("crashed")]
            log = directory / FOLDER / f"{job}_0_log.out"
            record_crash(silent, f"Slurm job {job} ended before the run did: see {log}")
        watch(list(waiting.values()), list(ended.values()))


def job_name(directory: Path) -> str:
    return f"compolab-{hashlib.sha256(bytes(directory.resolve())).hexdigest()[:8]}"


def _queue(directory: Path) -> set[str]:
    filters = [f"--user={getpass.getuser()}", f"--name={job_name(directory)}"]
    command = ["squeue", "--all", "--array", "--noheader", "--format=%i", *filters]
    answer = subprocess.run(command, capture_output=True, text=True, check=False)
    if answer.returncode:
        raise OSError(f"squeue failed: {answer.stderr.strip()}")
    return set(answer.stdout.split())


def _record(directory: Path, jobs: Mapping[str, Sequence[Path]]) -> None:
    relative = {
        job: [folder.relative_to(directory).as_posix() for folder in folders]
        for job, folders in jobs.items()
    }
    write_json(directory / FOLDER / JOBS, {"format_version": FORMAT_VERSION, "jobs": relative})
