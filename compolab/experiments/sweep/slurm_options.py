"""What each Slurm job asks for, and which sbatch options a sweep can't work with."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from compolab.errors import InputError
from compolab.experiments.sweep.grid import check_count

DEFAULT_MINUTES = 60
MIN_MINUTES = 3  # Slurm's warning can come 90 seconds before the end.

_REFUSED = {
    **dict.fromkeys(
        ("array", "cluster", "clusters", "parsable", "quiet", "test_only", "wait", "wrap"),
        "the sweep submits and follows its own job arrays",
    ),
    "chdir": "jobs run in the current folder, where their flags were checked",
    "no_requeue": "a job is requeued at its time limit, to go on from its checkpoints",
    "signal": "the sweep needs its own signal to requeue a job at its time limit",
    "time_min": "a job must know its time limit: give --slurm_time",
}
_ONE_ONLY = ("nodes", "ntasks", "ntasks_per_gpu", "ntasks_per_node", "tasks_per_node")
_OWN_FLAGS = {
    **{"partition": "partition", "time": "time"},
    **dict.fromkeys(("cpus_per_task", "cpus_per_gpu"), "cpus"),
    **dict.fromkeys(("mem", "mem_per_cpu", "mem_per_gpu"), "mem"),
    **dict.fromkeys(("gres", "gpus", "gpus_per_node", "gpus_per_socket", "gpus_per_task"), "gpus"),
}
# Given in full, these replace submitit's own values. Abbreviated, both would reach sbatch.
_REPLACED = ("error", "job_name", "open_mode", "output", "requeue", "wckey")


@dataclass(frozen=True)
class Slurm:
    """`time` is in minutes, and `options` go to sbatch."""

    partition: str | None = None
    time: int | None = None
    gpus: int | None = None
    cpus: int | None = None
    mem: str | None = None
    options: Mapping[str, str | bool] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_count("slurm_gpus", self.gpus, least=0)
        check_count("slurm_cpus", self.cpus)
        for name, value in self.sbatch_options.items():
            option = f"--slurm_options {name.replace('_', '-')}"
            known = [*_REFUSED, *_ONE_ONLY, *_OWN_FLAGS, *_REPLACED]
            if not re.fullmatch(r"[a-z]\w+", name) or not str(value).isprintable():
                raise InputError(f"{option}: write an sbatch option's long name, as in account=lab")
            if name not in known and (full := [x for x in known if x.startswith(name)]):
                raise InputError(f"{option}: write the name in full: {full[0].replace('_', '-')}")
            if name in _REFUSED:
                raise InputError(f"{option} can't be used: {_REFUSED[name]}")
            if name in _ONE_ONLY and str(value) != "1":
                raise InputError(f"{option} must be 1, since each job is one process")
            if name in _OWN_FLAGS and getattr(self, _OWN_FLAGS[name]):
                raise InputError(f"give {option} or --slurm_{_OWN_FLAGS[name]}, not both")
        if self.minutes < MIN_MINUTES:
            raise InputError(f"a Slurm job's time limit must be at least {MIN_MINUTES} minutes")

    @property
    def sbatch_options(self) -> dict[str, str | bool]:
        """With underscores, as submitit spells its own options. False leaves an option out."""
        given = {name: value for name, value in self.options.items() if value is not False}
        return {name.lstrip("-").replace("-", "_"): value for name, value in given.items()}

    @property
    def minutes(self) -> int:
        time = DEFAULT_MINUTES if self.time is None else self.time
        return _minutes(str(self.sbatch_options.get("time", time)))


def _minutes(time: str) -> int:
    """Read a time as sbatch does. Seconds round up.

    >>> [_minutes(time) for time in ("30", "30:10", "2:00:00", "1-0", "1-2:30", "1-0:0:1")]
    [30, 31, 120, 1440, 1590, 1441]
    """
    if not (match := re.fullmatch(r"(?:(\d{1,9})-)?(\d{1,9}(?::\d{1,9}){0,2})", time)):
        raise InputError(f"{time!r} is not a Slurm time limit: write 90, 1:30:00 or 2-12")
    parts = [int(part) for part in match[2].split(":")]
    has_hours = match[1] or len(parts) == 3
    hours, minutes, seconds = ([*parts, 0, 0] if has_hours else [0, *parts, 0])[:3]
    return (int(match[1] or 0) * 24 + hours) * 60 + minutes + (seconds + 59) // 60
