"""`python -m games.transmit RUN`: teach a run's language to new receivers."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from compolab import runs
from compolab.errors import InputError, Parser, one_line_errors
from compolab.files import strict_json, write_bytes
from compolab.runs import RunFolder
from games.shared.display import say
from games.shared.flags import probability, whole
from games.shared.run import Run
from games.shared.training import fast_cpu
from games.shared.transmission import teach
from games.trained import DEFINITIONS, TrainedRun


def main(params: Sequence[str]) -> None:
    parser = Parser(
        prog="python -m games.transmit",
        description="Freeze a trained sender, and train new receivers on its messages.",
    )
    parser.add_argument("folders", nargs="+", type=Path, metavar="RUN", help="a run's folder")
    parser.add_argument("--receivers", type=whole(1, 1000), default=3, help="how many (3)")
    parser.add_argument("--updates", type=whole(1), default=1000, help="for each (1000)")
    parser.add_argument("--every", type=whole(1), default=20, help="updates per validation (20)")
    parser.add_argument("--target_acc", type=probability, help="by default the run's own")
    parser.add_argument("--dataset", help="where the run's own data file is, if it has moved")
    parser.add_argument("--data_dir", help="likewise")
    with one_line_errors():
        flags = parser.parse_args(params)
        if flags.updates % flags.every:
            raise InputError(f"--every {flags.every} must divide --updates {flags.updates}")
        for path in flags.folders:
            if RunFolder(path).config() and RunFolder(path).status()["state"] != "finished":
                raise InputError(f"{path} holds a run that hasn't finished training")
        for path in flags.folders:
            _transmit(RunFolder(path), flags)


def _transmit(folder: RunFolder, flags: Any) -> None:
    with folder.locked():
        trained = TrainedRun(folder.path)
        moved = {name: path for name in ("dataset", "data_dir") if (path := getattr(flags, name))}
        if not moved.keys() <= trained.config["options"].keys():
            raise InputError("--data_dir is for runs of the image game")
        options = replace(trained._options, **moved)
        run = Run.of(DEFINITIONS[trained.config["game"]], options, folder)
        if any(
            run.config([], 0)[key] != trained.config[key] for key in ("dataset", "meanings_crc32")
        ):
            raise InputError(f"--dataset {options.dataset} isn't what {folder.path} was trained on")
        target = options.target_acc if flags.target_acc is None else flags.target_acc
        with fast_cpu(threads=1):
            lines = teach(
                run, trained._game.sender, flags.receivers, flags.updates, flags.every, target
            )
        text = "".join(f"{strict_json(line)}\n" for line in lines)
        write_bytes(folder.path / runs.TRANSMISSION, text.encode())
    if len(flags.folders) == 1 and not sys.stdout.isatty():
        print(text, end="", flush=True)
    for line in lines[-flags.receivers :]:
        needed = line["updates_to_target"] or f"more than {flags.updates}"
        say(
            f"{folder.path} ({run.data.world.name}), receiver {line['receiver']}: {needed} updates "
            f"to acc_attr {target:g}; {line['acc_attr']:.3f} at the end"
        )


if __name__ == "__main__":
    main(sys.argv[1:])
