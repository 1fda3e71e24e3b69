"""Files made up after those that researchers publish. The values are SciPy's and editdistance's."""

from pathlib import Path

import pytest

from compolab.datasets.arrays import open_arrays
from compolab.datasets.attributes import read_world
from compolab.errors import InputError

CASES = Path(__file__).parent / "cases"
LETTERS = "--attributes=shape,fill --separator="
POINTS = "--no_header --message_column=0 --separator= --numeric=1"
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
        ("xy_cells.tsv", f"{POINTS} --attribute_separator=,", "topsim", 0.889),
        ("batch_per_line.jsonl", "--attributes=labels --batches", "topsim", 1),
        ("nested_rows.json", "--json_path=pairs --message_column=1", "topsim", 1),
        ("nested_rows.json", "--json_path=pairs/* --message_column=1", "topsim", 1),
    ],
)
def test_a_language_gets_its_right_value(values, name, flags, metric, right):
    assert values(CASES / name, *flags.split())[metric] == pytest.approx(right, abs=5e-4)


@pytest.mark.parametrize(
    ("name", "flags", "advice"),
    [
        ("padded.csv", "", "--eos=0"),
        ("numpy_scalars.csv", "", "--eos=0"),
        ("blank_trials.csv", LETTERS, "9 of 18 messages are empty"),
        ("two_languages.csv", LETTERS, "--group_by chain"),
        ("two_languages.csv", "--separator=", "--group_by chain"),
        ("angles.csv", "--separator=", "--circular"),
        ("xy_cells.tsv", POINTS, "--attribute_separator=,"),
        ("batch_per_line.jsonl", "--attributes=labels", "--batches"),
    ],
)
def test_an_unclear_file_is_refused_with_its_flag(measure, name, flags, advice):
    with pytest.raises(InputError, match=advice):
        measure(CASES / name, *flags.split())


def test_worlds_get_their_right_attributes():
    assert list(read_world(CASES / "world_striped.csv").attributes) == ["colour", "striped", "size"]
    assert list(read_world(CASES / "world_unnamed.csv").attributes) == ["a", "b"]


def test_dsprites_hdf5_has_its_labels_in_a_group():
    world = open_arrays(CASES / "dsprites_layout.hdf5", None).world
    sizes = dict(zip(world.attributes, world.n_values, strict=True))
    assert sizes == {"shape": 3, "scale": 2, "orientation": 4}
