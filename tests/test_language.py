"""`Language` and its file."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

from compolab.errors import InputError
from compolab.language import Language

VALUES = ["=1+1", "+x", "-x", "@x", " =1", "'=1+1", "'tis", "-2", "-0.5", "a,b", "NA", "-1-1"]
STORED = sorted(Path(__file__).parent.glob("saved/format_[12]/**/*.csv"))


def written(tmp_path, content):
    path = tmp_path / "language.csv"
    path.write_bytes(content)
    return path


def test_formulas_stay_text_and_read_back(tmp_path):
    ids = np.arange(len(VALUES))[:, None]
    language = Language.from_trials(ids, np.c_[ids - 1, ids], {"=name": VALUES})
    path = written(tmp_path, language.to_csv())
    cells = [cell for row in csv.reader(path.read_text().splitlines()) for cell in row]
    assert [cell for cell in cells if cell.strip()[0] in "=+-@"] == ["-2", "-0.5"]
    assert Language.read(path, language.attributes, None).columns() == language.columns()


def test_unescaped_files_read_as_before(tmp_path):
    path = written(tmp_path, b"=a,message,count\n=1+1,1 2,3\n'=1+1,2 2,1\n")
    assert Language.read(path, {"=a": ["'=1+1", "=1+1"]}, None).meanings.tolist() == [[1], [0]]


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.name)
def test_stored_files_are_written_again_unchanged(path):
    config = json.loads(path.with_name("config.json").read_text())
    language = Language.read(path, config["attributes"], config.get("eos"))
    assert language.to_csv() == path.read_bytes()


def test_trials_are_counted():
    meanings = np.array([[5], [9], [5], [5]])
    messages = np.array([[2, 0, 1], [1, 1, 0], [2, 0, 2], [1, 0, 0]])
    language = Language.from_trials(meanings, messages, eos=0, understood=np.array([1, 1, 0, 1]))
    assert language.to_csv().decode().splitlines() == [
        "attribute_1,message,count,understood",
        "5,1 0 0,1,1",
        "5,2 0 0,2,1",
        "9,1 1 0,1,1",
    ]
    assert [language.commonest().symbols(row) for row in range(2)] == [[2], [1, 1]]
    assert language.trials()[0].ravel().tolist() == [0, 0, 0, 1]


def test_a_language_may_have_no_meanings(tmp_path):
    language = Language.from_trials(np.zeros((3, 0)), np.array([[1], [2], [2]]))
    again = Language.read(written(tmp_path, language.to_csv()), {}, None)
    assert again.meanings.shape == (2, 0) and again.commonest().messages.tolist() == [[2]]


@pytest.mark.parametrize("rows", [b"x,1 2\n", b"y,1 2,1\n", b"x,1 a,1\n", b"\xff"])
def test_a_damaged_file_is_refused(tmp_path, rows):
    with pytest.raises(InputError, match="is damaged"):
        Language.read(written(tmp_path, b"a,message,count\n" + rows), {"a": ["x"]}, None)
