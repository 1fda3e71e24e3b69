"""The one parser for a sequence in a cell, as Python, NumPy, torch and R print it."""

import ast
import re
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import Any

MISSING = frozenset({"NA", "<NA>", "N/A", "n/a", "#N/A", "NaN", "nan", "None", "NULL", "null"})
"""What programs write for a value that isn't there."""

_CALL = r"(?:(?:np|numpy|torch|jnp|tf)\.\w+|[aA]rray|tensor|matrix|u?int\d*|float\d*|c|list)\("
_TAG = r"\[[A-Z]{2,}\]"  # A tokenizer's [PAD] or [EOS] is a symbol.
_OPEN = rf"{_CALL}|\(|(?!{_TAG})\["
_TOKEN = re.compile(
    rf"""\s*(?:
        (?P<quoted>[bu]?(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"))(?=[\s,;)\]]|$)
        | (?P<open>{_OPEN})
        | (?P<word>{_TAG}|[^\s,;()\[\]{{}}"]+(?=[\s,;)\]]|$))
        | (?P<comma>[,;])
        | (?P<other>[)\]]|\S+)
    )""",
    re.VERBOSE,
)
_PRINTED = re.compile(rf"{_OPEN}|\{{")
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
    try:
        items = _read_items(_TOKEN.finditer(_KEYWORD.sub("", cell)))
    except RecursionError:
        raise ValueError("it has too many brackets inside each other") from None
    if items and isinstance(items[0], list):
        items = items[0]
    return [item if isinstance(item, str) else _one_hot_index(item) for item in items]


def _read_items(tokens: Iterator[re.Match[str]], closer: str = "") -> list[Any]:
    """The items up to the bracket `closer`, or up to the end of the cell."""
    items: list[Any] = []
    commas, previous, has_list = 0, "comma", False
    for token in tokens:
        kind = token.lastgroup or ""
        if (text := token[kind]) == closer:
            break
        if text == "..." and closer:
            raise ValueError("it was printed with items left out")
        if kind == "open":
            inner = _read_items(tokens, "]" if text == "[" else ")")
            # tensor(3) is 3, and array([1, 2]) and [[1, 2]] are [1, 2].
            items.append(inner[0] if len(inner) == 1 else inner)
            has_list |= text in "[(" or isinstance(items[-1], list)
        elif kind in ("quoted", "word"):
            items.append(_unquoted(text) if kind == "quoted" else plain_number(text))
        elif kind == "comma" and previous != "comma":
            commas += 1
        else:
            raise ValueError(f"{text[:20]!r} is out of place")
        previous = kind
    else:
        if closer:
            raise ValueError("a bracket is never closed")
    if 0 < commas < len(items) - 1:
        raise ValueError("only some of its items are separated by commas")
    # Scalars such as tensor(1) may stand side by side, but a list must be the whole cell.
    if has_list and len(items) > 1 and not closer:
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
