"""The one parser for a sequence in a cell, as Python, NumPy, torch and R print it."""

import ast
import re
import warnings
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

MISSING = frozenset({"NA", "<NA>", "N/A", "n/a", "#N/A", "NaN", "nan", "None", "NULL", "null"})
"""What programs write for a value that isn't there."""

_CALL = r"(?:(?:np|numpy|torch|jnp|tf)\.\w+|[aA]rray|tensor|matrix|u?int\d*|float\d*|c|list)\("
_TAG = r"\[[A-Z]{2,}\]"  # A tokenizer's [PAD] or [EOS] is a symbol.
_TOKEN = re.compile(
    rf"""\s*(?:
        (?P<quoted>[bu]?(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"))(?=[\s,;)\]]|$)
        | (?P<tag>{_TAG})
        | (?P<open>{_CALL}|[(\[])
        | (?P<close>[)\]])
        | (?P<comma>[,;])
        | (?P<word>[^\s,;()\[\]{{}}"]+)(?=[\s,;)\]]|$)
        | (?P<other>\S+)
    )""",
    re.VERBOSE,
)
_PRINTED = re.compile(rf"(?!{_TAG})(?:{_CALL}|[(\[{{])", re.VERBOSE)
_PUNCTUATION = re.compile(r"""[,;()\[\]{}'"]""")
_INTEGER_LIST = re.compile(r"\[\d+(?:, \d+)*\]")
_KEYWORD = re.compile(r",\s*(?:dtype|device|grad_fn|requires_grad|shape)=(?:\([^()]*\)|[^,()]*)")
_SERIES_END = re.compile(r"\bdtype: \w+$")
_R_EMPTY = re.compile(r"(?:integer|numeric|character)\(0\)")
_R_INTEGER = re.compile(r"(?<=[(\s])(-?\d+)L(?=[,)])")
_R_RANGE = re.compile(r"(\d{1,3}):(\d{1,3})")
_WHOLE = re.compile(r"(-?\d{1,18})\.0*")
_SCIENTIFIC = re.compile(r"-?\d(\.\d*)?e[+-]\d\d")


def is_printed(cell: str) -> bool:
    """Whether a cell starts like a list that a program printed."""
    return bool(_PRINTED.match(cell) or _R_EMPTY.fullmatch(cell))


def plain_number(item: str) -> str:
    """One spelling for 1, 1.0 and 1.000e+00. But 01 and 1 stay different strings of bits.

    >>> [plain_number(item) for item in ("1.", "1.000000e+01", "2.5000e-01", "01", "ka.")]
    ['1', '10', '0.25', '01', 'ka.']
    """
    if "." not in item and "e+" not in item:
        return item
    if _SCIENTIFIC.fullmatch(item):
        item = repr(float(item))
    if not (whole := _WHOLE.fullmatch(item)):
        return item
    return "0" if whole[1] == "-0" else whole[1]


def split_at(cell: str, separator: str) -> list[str]:
    """Split a cell at the user's separator. "" gives each character, without the spaces."""
    items = cell.split(separator) if separator else "".join(cell.split())
    return [plain_number(item.strip()) for item in items]


def parser_for(column: Collection[str]) -> Callable[[str], list[str]]:
    """`parse`, but in a column of R's vectors it also reads 1:3, as R prints c(1L, 2L, 3L)."""

    def parse_r(cell: str) -> list[str]:
        if not (span := _R_RANGE.fullmatch(cell)):
            return parse(cell)
        first, last = map(int, span.groups())
        step = 1 if first <= last else -1
        return list(map(str, range(first, last + step, step)))

    return parse_r if any(cell.startswith("c(") for cell in column) else parse


def parse(cell: str) -> list[str]:
    """A cell's items. Raises `ValueError`, with the cause, unless all of the cell is understood.

    >>> [parse(cell) for cell in ("ka mo", "ka, mo", "[1. 2.]", "c(1L, 2L)", "[np.int64(1)]")]
    [['ka', 'mo'], ['ka', 'mo'], ['1', '2'], ['1', '2'], ['1']]
    """
    if "\n" in cell and _SERIES_END.search(cell):
        raise ValueError("it is a pandas Series, printed with its index")
    if not _PUNCTUATION.search(cell):
        return list(map(plain_number, cell.split()))
    if _INTEGER_LIST.fullmatch(cell):
        return cell[1:-1].split(", ")
    if _R_EMPTY.fullmatch(cell):
        return []
    if cell.startswith("c("):
        cell = _R_INTEGER.sub(r"\1", cell)
    items = _nested_items(_KEYWORD.sub("", cell))
    if items and isinstance(items[0], list):
        items = items[0]
    return [item if isinstance(item, str) else _one_hot_index(item) for item in items]


class _Level:
    """The items so far between one pair of brackets, or outside all."""

    def __init__(self, closer: str = "") -> None:
        self.closer = closer
        self.items: list[Any] = []
        self.commas = 0

    def check_commas(self) -> None:
        if self.commas and self.commas < len(self.items) - 1:
            raise ValueError("only some of its items are separated by commas")

    def closed(self) -> Any:
        self.check_commas()
        # tensor(3) is 3, and array([1, 2]) and [[1, 2]] are [1, 2].
        return self.items[0] if len(self.items) == 1 else self.items


def _nested_items(cell: str) -> list[Any]:
    levels, previous, bare_bracket = [_Level()], "open", False
    for token in _TOKEN.finditer(cell):
        kind, level = token.lastgroup or "", levels[-1]
        text = token[kind]
        if kind == "open":
            bare_bracket |= len(levels) == 1 and text in "[("
            levels.append(_Level("]" if text == "[" else ")"))
        elif kind == "close" and text == level.closer:
            levels[-2].items.append(levels.pop().closed())
        elif kind == "comma" and previous not in ("open", "comma"):
            level.commas += 1
        elif text == "..." and level.closer:
            raise ValueError("it was printed with items left out")
        elif kind == "quoted":
            level.items.append(_unquoted(text))
        elif kind in ("word", "tag"):
            level.items.append(plain_number(text))
        else:
            raise ValueError(f"{text[:20]!r} is out of place")
        previous = kind
    if len(levels) > 1:
        raise ValueError("a bracket is never closed")
    levels[0].check_commas()
    items = levels[0].items
    # Scalars such as tensor(1) may stand side by side, but a list must be the whole cell.
    if len(items) > 1 and (bare_bracket or not all(isinstance(item, str) for item in items)):
        raise ValueError("it has brackets inside it")
    return items


def _unquoted(text: str) -> str:
    text = text.lstrip("bu")
    if "\\" not in text:
        return plain_number(text[1:-1].strip())
    try:
        with warnings.catch_warnings(action="ignore"):
            return str(ast.literal_eval(text)).strip()
    except SyntaxError:
        raise ValueError(f"the quotes of {text[:20]!r} are broken") from None


def _one_hot_index(row: list[Any]) -> str:
    """The position of the 1 in a one-hot vector, or of the largest share in a relaxed one."""
    with suppress(TypeError, ValueError):
        shares = list(map(float, row))
        if abs(sum(shares) - 1) < 0.02 and min(shares) >= 0:
            return str(shares.index(max(shares)))
    raise ValueError("it holds lists that are not one-hots")
