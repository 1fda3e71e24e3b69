"""Refusing messages that look misread. Each refusal names the flag that reads them rightly."""

import re
import shlex
from collections import Counter
from unicodedata import category

import numpy as np

from compolab.datasets.attribute_columns import JOINERS
from compolab.datasets.attribute_values import plain_spelling
from compolab.errors import InputError
from compolab.measure.corpus import END, Corpus
from compolab.measure.options import NO_EOS
from compolab.measure.selection import where_not
from compolab.metrics.counting import distinct_rows
from compolab.sequences import MISSING, is_printed

_NO_ANSWER = MISSING | {"?", "-", "."}
_NAMED_END = re.compile(r"eos|[<\[](eos|end|/s|sep)[>\]]", re.IGNORECASE)
_PADDING = re.compile(r"0|-1|-100|nan|null|none|na|[<\[]?pad[>\]]?", re.IGNORECASE)
_TAG = re.compile(r"<[^<>]+>|\[[A-Z]+\]|-\d+|\?")
_LIST_PUNCTUATION = re.compile(r"[,;()\[\]{}\"]|^[|/:'‘“].|.[|/:'’”!?]$")
_FRACTION = re.compile(r"-?\d*\.\d+(e[+-]\d+)?")


def check_messages(corpus: Corpus) -> None:
    cells = Counter(corpus.table.columns[corpus.options.message_column])
    _check_absent(corpus, cells)
    _check_separator(corpus, cells)
    _check_spelling(corpus)
    if corpus.options.eos != NO_EOS and corpus.language.messages.shape[1] > 1:
        _check_endings(corpus)


def _check_absent(corpus: Corpus, cells: Counter[str]) -> None:
    """An empty list, or a message that starts with its EOS, was clearly meant to be empty."""
    for check, spellings in (("empty", {""}), ("missing", _NO_ANSWER - {corpus.eos})):
        if found := sorted(spellings & cells.keys()):
            corpus.options.refuse(
                check,
                f"{sum(cells[cell] for cell in found):,} of {cells.total():,} messages are"
                f" {' or '.join(map(repr, filter(None, found))) or 'empty'}: to leave them out, use"
                f" {where_not(corpus.options.message_column, found)}",
            )


def _check_separator(corpus: Corpus, cells: Counter[str]) -> None:
    options, messages = corpus.options, corpus.language.messages
    symbols, length = list(corpus.symbols.values()), (messages != END).sum(axis=1).max()
    long = [symbol for symbol in symbols if len(symbol) > 1]
    # Ids from 0 to 19 are single symbols, but 15, 16, 25 and 26 may be pairs, unless in a list.
    are_ids = all(map(str.isdecimal, symbols)) and (
        len({*map(len, symbols)}) > 1 or all(map(is_printed, cells))
    )
    if length == 1 and long and not are_ids and options.separator is None:
        joiner = next((j for j in JOINERS if 2 * sum(j in s for s in long) > len(symbols)), "")
        raise InputError(
            f"every message is read as one symbol: to split {long[0]!r}, use"
            f" --separator={shlex.quote(joiner)}; to keep it whole, use --separator=' '"
        )
    spaced = [cell for cell in cells if " " in cell and not is_printed(cell)]
    if options.separator == "" and 0 < 2 * len(spaced) <= len(cells):
        problem = (
            f"only some messages have spaces, as in {spaced[0][:60]!r}, and spaces are dropped"
        )
        options.refuse("spaces", problem)
    if fractions := list(filter(_FRACTION.fullmatch, symbols)):
        problem = f"{fractions[0]!r} is read as a symbol: if these are scores, save their argmax"
        options.refuse("vectors", problem)
    elif stray := [symbol for symbol in symbols if _has_punctuation(symbol, options.separator)]:
        problem = f"{stray[0]!r} is read as a symbol: remove the punctuation, or set --separator"
        options.refuse("punctuation", problem)
    elif symbols == ["0", "1"] and length > 2 and _are_one_hots(messages):
        options.refuse("vectors", "the messages look like one-hot vectors: save their argmax")


def _has_punctuation(symbol: str, separator: str | None) -> bool:
    """Once the user has named the separator, only the punctuation of lists counts."""
    if _TAG.fullmatch(symbol) or symbol in _NO_ANSWER - {"-", "."}:
        return False
    if separator is not None:
        return bool(_LIST_PUNCTUATION.search(symbol)) or not symbol.isprintable()
    word = re.sub(r"\b['’]\b|_", "", symbol)
    return any(category(char)[0] in "PZC" or char in "<>|" for char in word)


def _are_one_hots(bits: np.ndarray) -> bool:
    return bool((bits != END).all() and not np.ptp(bits.sum(axis=1)))


def _check_spelling(corpus: Corpus) -> None:
    later = set(np.unique(corpus.language.messages[:, 1:]).tolist())
    spellings: dict[str, str] = {}
    for index, symbol in corpus.symbols.items():
        # A letter's case may be meant, unless capitals only ever start a word.
        is_initial = corpus.options.separator == "" and index not in later
        plain = symbol.lower() if is_initial else plain_spelling(symbol)
        if (first := spellings.setdefault(plain, symbol)) != symbol:
            fix = "use --lowercase" if first.lower() == symbol.lower() else "spell them one way"
            problem = f"{first!r} and {symbol!r} are read as two symbols: if they are one, {fix}"
            corpus.options.refuse("spelling", problem)


def _check_endings(corpus: Corpus) -> None:
    messages = corpus.language.messages
    messages = distinct_rows(messages - END)[0] + END
    messages = messages[messages[:, 0] != END]
    if found := _find_eos(messages, corpus.symbols, only_by_name=corpus.eos is not None):
        symbol, sign = found
        raise InputError(
            f"{symbol!r} {sign}: to cut messages there, use --eos={shlex.quote(symbol)};"
            f" if it is an ordinary symbol, use --eos={NO_EOS}"
        )
    for index in _padding(messages[:, ::-1], corpus.symbols) if corpus.eos is None else ():
        if _PADDING.fullmatch(symbol := corpus.symbols[index]) and (messages[:, 1] == index).any():
            raise InputError(
                f"{symbol!r} looks like padding on the left: move it to the right and name it with"
                f" --eos; if it is an ordinary symbol, use --eos={NO_EOS}"
            )


def _find_eos(
    messages: np.ndarray, symbols: dict[int, str], only_by_name: bool
) -> tuple[str, str] | None:
    """A symbol that behaves like an EOS or like padding, and the evidence."""
    for symbol in filter(_NAMED_END.fullmatch, symbols.values()):
        return symbol, "is named like an end-of-sequence symbol"
    if only_by_name or len(messages) < 2:
        return None
    last = messages[np.arange(len(messages)), (messages != END).sum(axis=1) - 1]
    if (last == last[0]).all():
        return symbols[last[0]], "ends every message"
    for index in _padding(messages, symbols):
        return symbols[index], "only ever fills the end of a message, like padding"
    for index, symbol in symbols.items():
        if len(symbols) > 2 and _PADDING.fullmatch(symbol) and (messages == index).any(1).all():
            return symbol, "is in every message, like an end-of-sequence symbol"
    return None


def _padding(messages: np.ndarray, symbols: dict[int, str]) -> list[int]:
    """The symbols that no other symbol follows, if they repeat or have a usual name of padding."""
    before, after = messages[:, :-1], messages[:, 1:]
    final = np.setdiff1d(after[after != END], before[(before != after) & (after != END)]).tolist()
    repeated = set(before[before == after].tolist())
    # In a positional code, all the symbols of the last position are final.
    stand_out = [index for index in final if index in repeated or len(final) < 3]
    usual = [index for index in stand_out if _PADDING.fullmatch(symbols[index])]
    has_one_length = (messages != END).all()
    return usual or [index for index in final if index in repeated and has_one_length]
