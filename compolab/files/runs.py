"""A run on disk. Nothing here needs torch. docs/runs.md gives the format."""

import itertools
import json
import zlib
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args
from zipfile import BadZipFile

from compolab.errors import InputError, say
from compolab.files.damage import DamagedError, check_archive
from compolab.files.identity import Config, changed_inputs, differing, identity
from compolab.files.migrations import FORMAT_VERSION, migrate
from compolab.files.records import input_name, versions
from compolab.files.writing import append_line, strict_json, write_bytes, write_json

if TYPE_CHECKING:
    import numpy as np

    from compolab.language import Language

CONFIG = "config.json"
METRICS = "metrics.jsonl"
STATUS = "status.json"
LANGUAGE = "language.csv"
CHECKPOINT = "checkpoint.pt"
HELD_OUT = "held_out.csv"
SAMPLES = "samples.npz"
TRANSMISSION = "transmission.jsonl"
HISTORY = "history.jsonl"
POPULATION = "population.json"

HISTORY_ROWS = 40
_HISTORY_ARRAYS = ("meanings", "messages", "counts")
_TAIL_BYTES = 16_384

State = Literal["finished", "failed", "unfinished"]
Record = dict[str, Any]


@dataclass(frozen=True)
class RunFolder:
    """A writer holds `locked`, and calls `check_same`, `start`, `append` and then `finish`."""

    path: Path

    # Reading

    @property
    def started(self) -> bool:
        return (self.path / CONFIG).is_file()

    def config(self) -> Record:
        if not self.started:
            raise InputError(f"{self.path} is not a run's folder: it has no {CONFIG}")
        path = self.path / CONFIG
        return migrate(path, "config", _parse(path, path.read_bytes()))

    def status(self) -> Record:
        """The run's `state`. One that has ended has its `epoch`, and one that failed a `reason`."""
        path = self.path / STATUS
        status = _parse(path, path.read_bytes()) if path.is_file() else {"state": "unfinished"}
        if status.get("state") not in get_args(State):
            raise DamagedError(path, "it has no valid state")
        return status

    def has_ended(self, n_epochs: int = 0) -> bool:
        """Whether training would change nothing: the run has `n_epochs`, or its loss became NaN."""
        try:
            status = self.status()
        except DamagedError:
            return False
        if status["state"] == "finished":
            # If the run stopped early, `n_epochs` is the length that it was given.
            return max(status.get("n_epochs", 0), status.get("epoch", 0)) >= n_epochs
        return status["state"] == "failed" and not status.get("crashed")

    def lines(self, name: str = METRICS) -> list[Record]:
        """The records of a JSON Lines file, without a last line that a crash cut short."""
        whole_lines = self._read(name).split(b"\n")[:-1]
        return [_parse(self.path / name, line) for line in whole_lines if line.strip()]

    def results(self) -> list[Record]:
        """The log's records. If the run finished, its log and language must be whole."""
        status, lines = self.status(), self.lines()
        if status["state"] != "finished":
            return lines
        logged = [line["epoch"] for line in lines if isinstance(line.get("epoch"), int | float)]
        if not lines or (logged and logged[-1] < status.get("epoch", 0)):
            found = f"it ends at epoch {logged[-1]}" if logged else "it has no lines"
            why = f"{found}, but the run finished epoch {status.get('epoch')}"
            raise DamagedError(self.path / METRICS, why)
        self._check_length(*status.get("lines", ()))
        return lines

    @property
    def n_senders(self) -> int:
        """1, unless one of our games trained a population here."""
        config = self.config()
        return config["options"].get("senders", 1) if "execution" in config else 1

    def sender_file(self, sender: int, name: str = LANGUAGE) -> str:
        """What one sender's language.csv or held_out.csv is called."""
        return name if self.n_senders == 1 else name.replace(".", f"_sender_{sender}.")

    def population(self) -> Record:
        """A finished population's graph, speeds, and scores by sender and by pair."""
        return _parse(self.path / POPULATION, self._read(POPULATION))

    def refuse_population(self) -> None:
        if (count := self.n_senders) > 1:
            raise InputError(
                f"{self.path} holds {count} senders, each with its own language: give the file "
                f"of one, such as {self.path / self.sender_file(0)}"
            )

    def language_file(self, name: str = LANGUAGE) -> Path:
        """The path of a language's file, if it is whole and from the run's last epoch."""
        path, state = self.path / name, self.status()["state"]
        if name in (LANGUAGE, HELD_OUT):
            self.refuse_population()
        if state != "finished":
            left = f"only the {LANGUAGE} of an earlier epoch" if path.exists() else f"no {LANGUAGE}"
            raise InputError(f"{self.path} has {left}: the run is {state}")
        self._check_length(LANGUAGE, HELD_OUT, name)
        return path

    def language(self, name: str = LANGUAGE) -> "Language":
        """A finished run's language, or with `HELD_OUT` that of its held-out combinations."""
        from compolab.language import Language  # It loads NumPy, which --help needn't wait for.

        config, path = self.config(), self.language_file(name)
        if not path.is_file():
            raise InputError(f"{self.path} has no {name}")
        return Language.read(path, config.get("attributes", {}), config.get("eos"))

    def history(self) -> "dict[int, Language]":
        """Excerpts of a finished run's language, by epoch. Older runs have only the last."""
        import numpy as np

        last, history = self.language().excerpt(HISTORY_ROWS), {}
        try:
            for line in self.lines(HISTORY):
                arrays: Record = {name: np.array(line[name], int) for name in _HISTORY_ARRAYS}
                history[int(line["epoch"])] = replace(last, **arrays)
        except (ValueError, KeyError, TypeError) as error:
            raise DamagedError(self.path / HISTORY, error) from None
        return history | {self.status()["epoch"]: last}

    def samples(self) -> "dict[str, np.ndarray]":
        """The arrays in samples.npz, or none if the run has no such file."""
        import numpy as np

        if not (path := self.path / SAMPLES).is_file():
            return {}
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as samples:
                return {"meanings": samples["meanings"], **samples}
        except (ValueError, KeyError, EOFError, BadZipFile, zlib.error) as error:
            raise DamagedError(path, error) from None

    def last_epoch(self) -> int:
        for line in reversed(self.tail(METRICS)):
            with suppress(ValueError, KeyError, TypeError):
                return int(json.loads(line)["epoch"])
        return 0

    def tail(self, name: str) -> list[str]:
        """The last lines of one of the run's files. The first of them may be cut."""
        path = self.path / name
        if not path.is_file():
            return []
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
            return file.read().decode(errors="replace").splitlines()

    # Writing

    def locked(self) -> AbstractContextManager[object]:
        """Be the folder's only writer. The system frees the lock of a process that is killed."""
        from filelock import FileLock, Timeout  # It loads asyncio, which --help needn't wait for.

        self.path.mkdir(parents=True, exist_ok=True)
        try:
            return FileLock(self.path / ".lock").acquire(blocking=False)
        except Timeout:
            raise InputError(f"{self.path} is being written by another process") from None

    def check_same(
        self,
        config: Config,
        *,
        defaults: Mapping[str, Any] | None = None,
        ignore: Collection[str] = (),
        accept_changes: bool = False,
    ) -> None:
        """Refuse a folder that holds anything but the run of `config`. Its length may differ.

        Args:
            defaults: The values of the options that the game has gained since the run began.
            ignore: More options that may differ.
        """
        if not self.started:
            for name in (METRICS, CHECKPOINT, LANGUAGE, SAMPLES, HISTORY):
                if (self.path / name).exists():
                    raise InputError(f"{self.path} holds a {name} but no run: use a new --out_dir")
            return
        old = self.config()
        was, now = (_settings(each, defaults or {}, ignore) for each in (old, config))
        changes = [_change(name, was[name], now[name]) for name in differing([was, now])]
        if not changes and "meanings_crc32" in differing([old, config]):
            changes = ["other objects in its --dataset"]
        if changes:
            raise InputError(
                f"{self.path} holds a run with {', '.join(changes)}: undo that, or use a new folder"
            )
        edited = changed_inputs(old.get("inputs", {}), config.get("inputs", {}))
        # The checkpoint that a run started from is no longer needed, and may be overwritten.
        names = [input_name(k, config["options"]) for k in edited if k != "load_from_checkpoint"]
        if names and self.has_progress() and not accept_changes:
            raise InputError(
                f"{' and '.join(names)} changed since the run in {self.path} began: undo that, "
                "use a new folder, or add --accept_changes if it changes no result"
            )

    def has_progress(self) -> bool:
        """Whether the folder has a checkpoint or a result, which new training would add to."""
        has_result = self.has_ended() and self.status()["state"] == "finished"
        return has_result or (self.path / CHECKPOINT).is_file()

    def start(self, config: Config, epoch: int = 0) -> list[Record]:
        """Begin a run, or go on with it after `epoch`. Returns the log's lines up to there."""
        self.path.mkdir(parents=True, exist_ok=True)
        self.set_status("unfinished")
        if (outdated := self.path / TRANSMISSION).exists():  # The language is about to change.
            outdated.replace(outdated.with_stem(f"transmission_epoch_{epoch}"))
        stored = {"format_version": FORMAT_VERSION, **config, "versions": versions()}
        write_json(self.path / CONFIG, stored)
        return self.rewind(epoch)

    def update_config(self, **entries: Any) -> None:
        write_json(self.path / CONFIG, self.config() | entries)

    def rewind(self, epoch: float) -> list[Record]:
        """Drop the lines after `epoch`, which resuming will repeat. Returns the log's others."""
        if (self.path / HISTORY).exists():
            self._rewind(HISTORY, epoch)
        return self._rewind(METRICS, epoch)

    def _rewind(self, name: str, epoch: float) -> list[Record]:
        kept = [x for x in self.lines(name) if x.get("epoch", epoch + 1) <= epoch] if epoch else []
        write_bytes(self.path / name, "".join(f"{strict_json(x)}\n" for x in kept).encode())
        return kept

    def append(self, record: Record) -> None:
        append_line(self.path / METRICS, strict_json(record))

    def append_history(self, epoch: int, language: "Language") -> None:
        excerpt = language.excerpt(HISTORY_ROWS)
        arrays = {name: getattr(excerpt, name).tolist() for name in _HISTORY_ARRAYS}
        append_line(self.path / HISTORY, json.dumps({"epoch": epoch, **arrays}))

    def write_language(self, language: "Language", name: str = LANGUAGE) -> None:
        """The config must hold the language's `attributes` and `eos`."""
        write_bytes(self.path / name, language.to_csv())

    def finish(self, epoch: int, n_epochs: int | None = None) -> None:
        """`n_epochs` is the length that was asked for, in case the run stopped earlier."""
        asked = {"n_epochs": n_epochs} if n_epochs and n_epochs > epoch else {}
        self.set_status("finished", epoch=epoch, **asked)

    def fail(self, epoch: int, reason: str, crashed: bool = False) -> None:
        """A run that `crashed` is worth another try. One whose loss became NaN is not."""
        details = {"crashed": True} if crashed else {}
        self.set_status("failed", epoch=epoch, reason=reason, **details)

    def end_from_log(self, n_epochs: int | None = None) -> None:
        """Finish or fail the run of a game without a `GameSpec`, by its last logged loss."""
        losses = [line["loss"] for line in self.lines() if "loss" in line]
        if losses and losses[-1] is None:
            self.fail(self.last_epoch(), "the loss is NaN or infinite")
        else:
            self.finish(self.last_epoch(), n_epochs)

    def set_status(self, state: State, **details: Any) -> None:
        if state == "finished":
            present = (name for name in self._counted() if (self.path / name).is_file())
            details["lines"] = {name: self._read(name).count(b"\n") for name in present}
        write_json(self.path / STATUS, {"state": state, **details})

    # Damage

    def damage(self, resuming: bool = False) -> DamagedError | None:
        """The first damaged file. A checkpoint is slow to check, so that needs `resuming`."""
        try:
            if self.started:
                self.config()
            elif self.status()["state"] == "finished":
                raise DamagedError(self.path / CONFIG, "it is missing")
            self.results()
            if resuming and (self.path / CHECKPOINT).is_file():
                check_archive(self.path / CHECKPOINT)
                self.lines(HISTORY)
        except DamagedError as error:
            return error
        return None

    def repair(self, damage: DamagedError) -> None:
        """Move the files that can't be trusted to a subfolder, so that training writes them again.

        A status follows from the checkpoint. Any other file needs training from the start, which
        gives the same numbers.
        """
        names, outcome = [], "It is rebuilt"
        if damage.path.name != STATUS:
            names = [CHECKPOINT, TRANSMISSION, SAMPLES, HISTORY, POPULATION, *self._counted()]
            outcome = "The run trains again from the start"
        places = (self.path / f"damaged_{number}" for number in itertools.count(1))
        aside = next(place for place in places if not place.exists())
        aside.mkdir()
        # The status goes after the results, so that a repair that is killed is done again.
        for name in (*names, STATUS, damage.path.name):
            if (self.path / name).exists():
                (self.path / name).rename(aside / name)
        say(f"warning: {damage}. {outcome}. The old files are in {aside}")

    def _counted(self) -> list[str]:
        """A finished run's status has the number of lines of these files, to show if one is cut."""
        senders = sorted(path.name for path in self.path.glob("*_sender_*.csv"))
        return [METRICS, LANGUAGE, HELD_OUT, *senders]

    def _check_length(self, *names: str) -> None:
        for name, written in self.status().get("lines", {}).items():
            if name in names and (left := self._read(name).count(b"\n")) < written:
                raise DamagedError(self.path / name, f"it has {left} of its {written} lines")

    def _read(self, name: str) -> bytes:
        path = self.path / name
        return path.read_bytes() if path.is_file() else b""


def _settings(config: Config, defaults: Mapping[str, Any], ignore: Collection[str]) -> Record:
    """What must stay the same when a run goes on, by the name that a message gives it."""
    options = json.loads(strict_json({**defaults, **config["options"]}))
    names = [*identity({"options": options}), *options.keys() & {"random_seed", "threads"}]
    flags = {f"--{name}": options[name] for name in names if name not in ("n_epochs", *ignore)}
    return {"the game": config["game"], "--dataset": config.get("dataset")} | flags


def _change(name: str, was: Any, now: Any) -> str:
    is_matrix = any(isinstance(x, list) and x and isinstance(x[0], list) for x in (was, now))
    return f"another {name}" if is_matrix else f"{name} {was} (now {now})"


def _parse(path: Path, content: bytes) -> Record:
    try:
        record = json.loads(content)
    except ValueError as error:
        raise DamagedError(path, error if content.strip() else "it is empty") from None
    if not isinstance(record, dict):
        raise DamagedError(path, "expected a JSON object")
    return record
