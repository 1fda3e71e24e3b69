"""How far a run has come, as its folder tells."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from compolab.errors import InputError
from compolab.experiments.sweep.manifest import LOG, SweepRun
from compolab.files.damage import find_damage, repair
from compolab.files.runs import METRICS, DamagedError, RunFolder

_TAIL_BYTES = 16_384


def damage_of(run: SweepRun) -> DamagedError | None:
    return find_damage(RunFolder(run.folder), resuming=not is_settled(run))


def mend(runs: Sequence[SweepRun]) -> None:
    for run in runs:
        with (folder := RunFolder(run.folder)).locked():
            while damage := damage_of(run):
                repair(folder, damage)


def _status(run: SweepRun) -> dict[str, Any]:
    try:
        return RunFolder(run.folder).status()
    except DamagedError as error:  # It must not stop the other runs. The next sweep mends it.
        return {"state": "failed", "reason": str(error), "crashed": True}


def is_settled(run: SweepRun) -> bool:
    """Whether training it again would change nothing: it finished, or its loss turned NaN."""
    status = _status(run)
    if status["state"] == "finished":
        return is_long_enough(run, status)
    return status["state"] == "failed" and not status.get("crashed")


def is_long_enough(run: SweepRun, status: Mapping[str, Any]) -> bool:
    """False for a run that finished, and has since been asked for more epochs."""
    asked = str(run.options.get("n_epochs", 0))
    # A stock game may stop early, so its status also has the length that it was given.
    return asked.isdecimal() and int(asked) <= status.get("n_epochs", status.get("epoch", 0))


def failure(run: SweepRun) -> str | None:
    """Why the run has no result, or None if it has one."""
    status = _status(run)
    if status["state"] == "failed":
        return str(status.get("reason", "it failed"))
    return None if is_settled(run) else "it did not finish"


def last_epoch(run: SweepRun) -> int:
    for line in reversed(tail(run, METRICS)):
        with suppress(ValueError, KeyError, TypeError):
            return int(json.loads(line)["epoch"])
    return 0


def fraction_trained(run: SweepRun) -> float:
    folder = RunFolder(run.folder)
    if not folder.started:
        return 0.0
    if is_settled(run):
        return 1.0
    n_epochs = (folder.config()["options"] | run.options).get("n_epochs")
    return min(last_epoch(run) / n_epochs, 1.0) if isinstance(n_epochs, int) and n_epochs else 0.0


def tail(run: SweepRun, name: str) -> list[str]:
    """The last lines of one of the run's files. The first of them may be cut."""
    path = run.folder / name
    if not path.is_file():
        return []
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        return file.read().decode(errors="replace").splitlines()


def log(run: SweepRun, text: str) -> None:
    run.folder.mkdir(parents=True, exist_ok=True)
    with (run.folder / LOG).open("a", encoding="utf-8", errors="backslashreplace") as file:
        print(text, file=file)


def has_crashed(run: SweepRun) -> bool:
    return bool(_status(run).get("crashed"))


def forget_crash(run: SweepRun) -> None:
    """Games leave failed runs alone, so a run that crashed is made unfinished again."""
    folder = RunFolder(run.folder)
    if has_crashed(run):
        with folder.locked():
            folder.set_status("unfinished")


def record_crash(runs: Sequence[SweepRun], reason: str) -> None:
    """Fail those of `runs` that are not settled, unless another process is training them."""
    for run in runs:
        folder = RunFolder(run.folder)
        if not is_settled(run):
            log(run, f"Failed: {reason}")
            with suppress(InputError), folder.locked():
                folder.set_status("failed", epoch=last_epoch(run), reason=reason, crashed=True)
