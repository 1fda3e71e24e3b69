from itertools import product

import numpy as np
import pytest
import torch
from PIL import Image

from compolab.cli import main


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache folder, not yet made."""
    monkeypatch.setenv("COMPOLAB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def random_images():
    return lambda *shape: np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


@pytest.fixture
def cards(tmp_path, cache):
    """Folders named like those of the SET cards. Red shows the number, green the shape."""
    for number, shape, copy in product([1, 2, 10], ["diamond", "oval"], range(5)):
        folder = tmp_path / "cards" / f"{number}-{shape}{'s' * (number > 1)}"
        folder.mkdir(parents=True, exist_ok=True)
        colour = (20 * number, 200 * (shape == "oval"), copy)
        Image.new("RGB", (20, 30), colour).save(folder / f"{copy}.bmp")
    return tmp_path / "cards"


@pytest.fixture
def card_pattern():
    return r"(?P<number>\d{1,2})-(?P<shape>\w+?)s?"


@pytest.fixture
def pixels_of():
    return lambda data: data.images(torch.arange(len(data.world))).numpy()


@pytest.fixture
def names_of():
    """Each object's value names."""

    def names(world):
        values = list(world.attributes.values())
        return [tuple(values[a][v] for a, v in enumerate(row)) for row in world.meanings]

    return names


@pytest.fixture
def refusal(capsys, cache, tmp_path, monkeypatch):
    """The one line with which `compolab data` fails, having left no cache and no sheet."""
    monkeypatch.chdir(tmp_path)

    def run(*params, status=2):
        with pytest.raises(SystemExit) as stop:
            main(["data", *map(str, params)])
        out, err = capsys.readouterr()
        assert (stop.value.code, out) == (status, "")
        assert err.splitlines()[-1].startswith("error: ")
        assert not [*cache.glob("*/pixels.*"), *tmp_path.glob("*contact_sheet*")]
        return err.splitlines()[-1]

    return run
