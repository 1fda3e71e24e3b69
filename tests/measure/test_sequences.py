"""The parser against what the libraries really print."""

import numpy as np
import pytest
import torch

from compolab.sequences import parse, parser_for

PRINTERS = {
    "list": str,
    "tuple": lambda ids: str(tuple(ids)),
    "array": lambda ids: str(np.array(ids)),
    "array repr": lambda ids: repr(np.array(ids, dtype=np.int32)),
    "floats": lambda ids: str(np.array(ids, dtype=float)),
    "scientific": lambda ids: " ".join(f"{each:.18e}" for each in ids),
    "numpy scalars": lambda ids: str(list(np.array(ids, dtype=np.float32))),
    "numpy strings": lambda ids: str(list(np.array(ids, dtype=str))),
    "bytes": lambda ids: str(np.array(ids, dtype=bytes)),
    "a batch of one": lambda ids: str(np.array([ids])),
    "tensor": lambda ids: str(torch.tensor(ids, dtype=torch.uint8)),
    "tensor with a graph": lambda ids: str(torch.tensor(ids, dtype=float, requires_grad=True) * 1),
    "tensors": lambda ids: str(list(torch.tensor(ids))),
}


@pytest.mark.parametrize("length", [0, 1, 2, 60])
@pytest.mark.parametrize("printer", PRINTERS)
def test_printed_ids_are_read_back(printer, length):
    ids = np.random.default_rng(length).integers(200, size=length).tolist()
    assert parse(PRINTERS[printer](ids)) == list(map(str, ids))


@pytest.mark.parametrize(
    ("cell", "items"),
    [
        ("ka, mo", ["ka", "mo"]),
        ("ka;mo", ["ka", "mo"]),
        ("k'a mo", ["k'a", "mo"]),
        ("ka [EOS] [PAD]", ["ka", "[EOS]", "[PAD]"]),
        (str(["it's", "a, b"]), ["it's", "a, b"]),
        ('c("ka", "mo")', ["ka", "mo"]),
        ("c(1L, 20L)", ["1", "20"]),
        ("integer(0)", []),
        ("tensor([1, 2], device='cuda:0')", ["1", "2"]),
        (str(np.eye(3)[[2, 0]]), ["2", "0"]),
        ("[[0.1, 0.9], [0.8, 0.2]]", ["1", "0"]),
        ("01 1", ["01", "1"]),
    ],
)
def test_punctuation_is_no_part_of_a_symbol(cell, items):
    assert parse(cell) == items


def test_a_range_is_read_only_among_rs_vectors():
    assert parser_for(["c(1, 5)", "3:1"])("3:1") == ["3", "2", "1"]
    assert parser_for(["1:5", "3:1"])("3:1") == ["3:1"]


@pytest.mark.parametrize(
    "cell",
    ["[1, 2", "1, 2]", "[1, 2)", "1,,2", "a b, c", "[1] [2]", "ka (mo)", "{1: 2}", 'a"b c'],
)
def test_an_unclear_cell_is_refused(cell):
    with pytest.raises(ValueError, match=r"bracket|out of place|commas"):
        parse(cell)


def test_an_array_printed_with_gaps_is_refused():
    with pytest.raises(ValueError, match="left out"):
        parse(str(np.arange(2000)))


def test_a_printed_series_is_refused():
    with pytest.raises(ValueError, match="pandas Series"):
        parse("0    1\n1    5\nName: 3, dtype: int64")
