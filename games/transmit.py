"""`python -m games.transmit RUN`: teach a run's language to new receivers."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from compolab.errors import InputError, Parser, one_line_errors, say
from compolab.files import runs
from compolab.files.runs import RunFolder
from compolab.files.writing import strict_json, write_bytes
from games.kinds import positive, probability, whole
from games.plugin_flags import plugins_of
from games.runner.preparing import open_run
from games.runner.resuming import starting_point
from games.runner.training import fast_cpu
from games.runner.transmission import teach
from games.trained import load_run


def main(params: Sequence[str]) -> None:
    parser = Parser(
        prog="python -m games.transmit",
        description="Freeze a trained sender, and train new receivers on its messages.",
    )
    parser.add_argument("folders", nargs="+", type=Path, metavar="RUN", help="a run's folder")
    parser.add_argument(
        "--receivers", type=whole(1, 1000), default=3, help="how many new receivers (3)"
    )
    parser.add_argument("--updates", type=whole(1), default=1000, help="updates for each (1000)")
    parser.add_argument("--every", type=whole(1), default=20, help="updates per validation (20)")
    parser.add_argument("--lr", type=positive, help="their learning rate; by default the run's")
    parser.add_argument(
        "--target_acc", type=probability, help="the accuracy to reach; by default the run's"
    )
    parser.add_argument("--dataset", help="where the run's own data file is, if it has moved")
    parser.add_argument("--data_dir", help="where the run's image set is, if it has moved")
    parser.add_argument("--sender", type=whole(0), help="in a population, the one that teaches")
    parser.add_argument("--game", metavar="MODULE", help="needed for a run of your own game")
    with one_line_errors():
        flags = parser.parse_args(params)
        if flags.updates % flags.every:
            raise InputError(f"--every {flags.every} must divide --updates {flags.updates}")
        for path in flags.folders:
            if RunFolder(path).config() and RunFolder(path).status()["state"] != "finished":
                raise InputError(f"{path} holds a run that hasn't finished training")
            if flags.sender is None and RunFolder(path).n_senders > 1:
                raise InputError(f"{path} holds several senders: choose one, as in --sender 0")
        for path in flags.folders:
            _transmit(RunFolder(path), flags)


def _transmit(folder: RunFolder, flags: Any) -> None:
    with folder.locked():
        trained = load_run(folder.path, flags.game, sender=flags.sender or 0)
        moved = {name: path for name in ("dataset", "data_dir") if (path := getattr(flags, name))}
        if unknown := moved.keys() - vars(trained.options).keys():
            raise InputError(f"--{unknown.pop()} is no flag of {trained.spec.name}")
        plugins = plugins_of(
            trained.spec.options, ["--channel=matrix", "--loss=none", "--metric=none"]
        )
        options = replace(trained.options, **moved, lr=flags.lr or trained.options.lr)
        run = open_run(trained.spec, options, plugins, folder)
        config = run.config()
        if any(config[key] != trained.config[key] for key in ("dataset", "meanings_crc32")):
            raise InputError(f"the game's --dataset isn't what {folder.path} was trained on")
        target = options.target_acc if flags.target_acc is None else flags.target_acc
        with fast_cpu(threads=1):
            run = run.for_checkpoint(starting_point(run))
            lines = teach(
                run, trained.game.sender, flags.receivers, flags.updates, flags.every, target
            )
        if flags.sender is not None:
            lines = [line | {"sender": flags.sender} for line in lines]
        text = "".join(f"{strict_json(line)}\n" for line in lines)
        write_bytes(folder.path / runs.TRANSMISSION, text.encode())
    if len(flags.folders) == 1 and not sys.stdout.isatty():
        print(text, end="", flush=True)
    for line in lines[-flags.receivers :]:
        needed = line["updates_to_target"] or f"more than {flags.updates}"
        say(
            f"{folder.path} ({run.data.world.name}), receiver {line['receiver']}: {needed} updates "
            f"to an accuracy of {target:g}; {run.progress(line):.3f} at the end"
        )


if __name__ == "__main__":
    main(sys.argv[1:])
