"""Files made up after those that researchers publish. The values are SciPy's and editdistance's."""

from pathlib import Path

import pytest

from compolab.datasets.arrays import open_arrays
from compolab.datasets.attributes import read_world

CASES = Path(__file__).parent / "cases"
LETTERS = "--attributes=shape,fill --separator="
ANGLES = "--separator= --circular=angle --correlation=pearson --message_distance=edit_over_longer"


@pytest.mark.parametrize(
    ("name", "flags", "metric", "right"),
    [
        ("vector_cell.csv", "", "topsim", 1),
        ("numpy_scalars.csv", "--eos=0", "topsim", 1),
        ("comma_words.csv", "", "topsim", 1),
        ("padded.csv", "--eos=0", "concept_best_matching", 0.702),
        ("index_column.csv", "", "posdis", 1),
        ("blank_trials.csv", f"{LETTERS} --where=phase=say", "topsim", 1),
        ("two_languages.csv", f"{LETTERS} --where=chain=B", "topsim", 1),
        ("angles.csv", ANGLES, "topsim", 0.7541),
        ("array.json", "", "topsim", 1),
        ("messages_only.jsonl", "", "entropy", 3.1699),
        ("target_mask_labels", "", "topsim", 1),
    ],
)
def test_a_language_gets_its_right_value(values, name, flags, metric, right):
    assert values(CASES / name, *flags.split())[metric] == pytest.approx(right, abs=5e-4)


@pytest.mark.parametrize(
    ("name", "flags", "note"),
    [
        ("padded.csv", "", "--eos=0"),
        ("index_column.csv", "", "'index' is left out"),
        ("blank_trials.csv", LETTERS, "9 of 18 messages are empty"),
        ("two_languages.csv", LETTERS, "differ in 'chain'"),
        ("two_languages.csv", "--separator=", "'chain' counts as an attribute"),
        ("angles.csv", "--separator=", "--circular"),
        ("target_mask_labels", "", "the sender's input"),
    ],
)
def test_a_doubtful_reading_gets_its_note(measure, name, flags, note):
    assert note in "\n".join(measure(CASES / name, *flags.split())["notes"])


def test_worlds_get_their_right_attributes():
    assert list(read_world(CASES / "world_striped.csv").attributes) == ["colour", "striped", "size"]
    assert list(read_world(CASES / "world_unnamed.csv").attributes) == ["a", "b"]


def test_dsprites_hdf5_has_its_labels_in_a_group():
    world = open_arrays(CASES / "dsprites_layout.hdf5", None).world
    sizes = dict(zip(world.attributes, world.n_values, strict=True))
    assert sizes == {"shape": 3, "scale": 2, "orientation": 4}
