import itertools
from importlib import import_module

import pytest
import torch

from compolab.files.runs import RunFolder
from games.runner.preparing import prepare
from games.runner.stack import Stack

SHORT = "--random_seed 1 --n_epochs 2 --updates_per_epoch 10 --noise_warmup 0 --no_cuda"
SETTINGS = {
    "images": ("games.noisy_images", "--preset quick --train_fraction 0.998"),
    "symbolic": ("games.noisy_images", "--preset quick --dataset symbolic"),
    "linear": ("games.reconstruction", "--preset quick --n_values 8"),
    "recurrent": (
        "games.reconstruction",
        "--preset quick --n_values 4,5,6 --receiver recurrent --dropout 0.1",
    ),
    "referential": ("games.referential", "--hidden_size 32"),
    "referential_lstm": ("games.referential", "--hidden_size 32 --agents recurrent"),
}


class Lab:
    """Short runs of either game, by the name of a setting and more flags."""

    def __init__(self, root):
        self.root, self.numbers = root, itertools.count()

    def module(self, setting):
        return import_module(SETTINGS[setting][0])

    def params(self, setting, flags="", folder=None):
        folder = self.root / (folder or f"run{next(self.numbers)}")
        return [*f"{SHORT} {SETTINGS[setting][1]} {flags}".split(), "--out_dir", str(folder)]

    def train(self, setting, flags="", folder=None):
        params = self.params(setting, flags, folder)
        self.module(setting).main(params)
        return RunFolder(self.root / params[-1])

    def train_many(self, setting, flags, prefix):
        commands = [self.params(setting, each, f"{prefix}{i}") for i, each in enumerate(flags)]
        self.module(setting).main_many(commands)
        return [RunFolder(self.root / params[-1]) for params in commands]

    def run(self, setting, flags=""):
        return prepare(self.module(setting).GAME, self.params(setting, flags))

    def stack(self, setting, flags="", members=({},)):
        run = self.run(setting, flags)
        return Stack(run, [run.member | member for member in members])

    @staticmethod
    def results(folder):
        """Everything that two equal runs must agree on, byte for byte."""
        names = ("metrics.jsonl", "language.csv", "status.json", "checkpoint.pt")
        return {name: (folder.path / name).read_bytes() for name in names[:3]} | {
            "weights": Lab.weights(folder.path / names[3])
        }

    @staticmethod
    def weights(path):
        model = torch.load(path, weights_only=True)["model"]
        return {name: values.numpy().tobytes() for name, values in model.items()}


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


@pytest.fixture(params=["builtin", "egg"])
def engine(request):
    if request.param == "egg":
        request.getfixturevalue("egg")
    return request.param


@pytest.fixture
def refused(capsys):
    """Asserts that a call exits with status 2 and one line, and returns that line."""

    def check(call, *args):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            call(*args)
        out, err = capsys.readouterr()
        assert (stop.value.code, out, err.count("\n")) == (2, "", 1), err
        return err

    return check
