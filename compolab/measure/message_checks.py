"""Refusing messages that look misread. Each refusal names the flag that reads them rightly."""

import re
import shlex
from collections import Counter
from itertools import pairwise
from unicodedata import category

from compolab.datasets.attribute_columns import JOINERS
from compolab.datasets.attribute_values import plain_spelling
from compolab.errors import InputError
from compolab.measure.corpus import Corpus
from compolab.measure.options import NO_EOS, Options
from compolab.measure.selection import where_not
from compolab.sequences import MISSING, is_printed

PADDING = re.compile(r"0|-1|-100|nan|null|none|na|[<\[]?pad[>\]]?", re.IGNORECASE)

_NAMED_END = re.compile(r"eos|[<\[](eos|end|/s|sep)[>\]]", re.IGNORECASE)
_TAG = re.compile(r"<[^<>]+>|\[[A-Z]+\]|-\d+|\?")
_LIST_PUNCTUATION = re.compile(r"[,;()\[\]{}\"]|^[|/:'‘“].|.[|/:'’”!?]$")
_FRACTION = re.compile(r"-?\d*\.\d+(e[+-]\d+)?")


def check_messages(corpus: Corpus, options: Options) -> None:
    cells = Counter(corpus.table.columns[options.message_column])
    # An empty list, or a message that starts with its EOS, was clearly meant to be empty.
    for check, spellings in (("empty", {""}), ("missing", {*MISSING, *"?-."} - {corpus.eos})):
        if found := sorted(spellings & cells.keys()):
            options.refuse(
                check,
                f"{sum(cells[cell] for cell in found):,} of {cells.total():,} messages are"
                f" {' or '.join(map(repr, filter(None, found))) or 'empty'}: to leave them out, use"
                f" {where_not(options.message_column, found)}",
            )
    symbols = list(corpus.language.spelling.values())
    _check_separator(corpus.messages, symbols, cells, options)
    _check_spelling(corpus.messages, symbols, options)
    if options.eos != NO_EOS and corpus.language.messages.shape[1] > 1:
        for symbol in filter(_NAMED_END.fullmatch, symbols):
            raise eos_error(symbol, "is named like an end-of-sequence symbol")
        if corpus.eos is None:
            _check_endings({tuple(message) for message in corpus.messages if message}, symbols)


def eos_error(symbol: str, evidence: str) -> InputError:
    return InputError(
        f"{symbol!r} {evidence}: to cut messages there, use --eos={shlex.quote(symbol)};"
        f" if it is an ordinary symbol, use --eos={NO_EOS}"
    )


def _check_separator(
    messages: list[list[str]], symbols: list[str], cells: Counter[str], options: Options
) -> None:
    length, long = max(map(len, messages)), [symbol for symbol in symbols if len(symbol) > 1]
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
    spaced = [cell[:60] for cell in cells if " " in cell and not is_printed(cell)]
    if options.separator == "" and 0 < 2 * len(spaced) <= len(cells):
        problem = f"only some messages have spaces, as in {spaced[0]!r}, and spaces are dropped"
        options.refuse("spaces", problem)
    if fractions := list(filter(_FRACTION.fullmatch, symbols)):
        problem = f"{fractions[0]!r} is read as a symbol: if these are scores, save their argmax"
        options.refuse("vectors", problem)
    elif stray := [symbol for symbol in symbols if _has_punctuation(symbol, options.separator)]:
        problem = f"{stray[0]!r} is read as a symbol: remove the punctuation, or set --separator"
        options.refuse("punctuation", problem)
    elif symbols == ["0", "1"] and length > 2 and len({tuple(sorted(m)) for m in messages}) == 1:
        options.refuse("vectors", "the messages look like one-hot vectors: save their argmax")


def _has_punctuation(symbol: str, separator: str | None) -> bool:
    """Once the user has named the separator, only the punctuation of lists counts."""
    if _TAG.fullmatch(symbol) or symbol in MISSING:
        return False
    if separator is not None:
        return bool(_LIST_PUNCTUATION.search(symbol)) or not symbol.isprintable()
    word = re.sub(r"\b['’]\b|_", "", symbol)
    return any(category(char)[0] in "PZC" or char in "<>|" for char in word)


def _check_spelling(messages: list[list[str]], symbols: list[str], options: Options) -> None:
    later = {symbol for message in messages for symbol in message[1:]}
    spellings: dict[str, str] = {}
    for symbol in symbols:
        # A letter's case may be meant, unless capitals only ever start a word.
        is_initial = options.separator == "" and symbol not in later
        plain = symbol.lower() if is_initial else plain_spelling(symbol)
        if (first := spellings.setdefault(plain, symbol)) != symbol:
            fix = "use --lowercase" if first.lower() == symbol.lower() else "spell them one way"
            problem = f"{first!r} and {symbol!r} are read as two symbols: if they are one, {fix}"
            options.refuse("spelling", problem)


def _check_endings(messages: set[tuple[str, ...]], symbols: list[str]) -> None:
    """Refuse a symbol that behaves like an EOS or like padding."""
    if len(messages) < 2:
        return
    if len(last := {message[-1] for message in messages}) == 1:
        raise eos_error(last.pop(), "ends every message")
    pairs = {pair for message in messages for pair in pairwise(message)}
    final = {after for _, after in pairs} - {before for before, after in pairs if before != after}
    repeated = {symbol for symbol in final if (symbol, symbol) in pairs}
    usual = list(filter(PADDING.fullmatch, symbols))
    # In a positional code, all the symbols of the last position are final.
    padding = (final if len(final) < 3 else repeated).intersection(usual)
    if padding or (repeated and len({*map(len, messages)}) == 1):
        raise eos_error(min(padding or repeated), "only fills messages' ends, like padding")
    for symbol in usual:
        if len(symbols) > 2 and all(symbol in message for message in messages):
            raise eos_error(symbol, "is in every message, like an end-of-sequence symbol")
        if {before for before, after in pairs if after == symbol} == {symbol}:
            raise InputError(
                f"{symbol!r} looks like padding on the left: move it to the right and name it with"
                f" --eos; if it is an ordinary symbol, use --eos={NO_EOS}"
            )
