"""Signs that a file's messages were misread, each with the flag that settles it."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator
from itertools import compress
from unicodedata import category

import numpy as np

from compolab.datasets.attribute_columns import JOINERS
from compolab.datasets.attribute_values import plain_spelling
from compolab.measure.corpus import END, NO_EOS, Corpus
from compolab.measure.selection import how_to_leave_out
from compolab.metrics.counting import distinct_rows
from compolab.sequences import MISSING, is_printed

_NO_ANSWER = MISSING | {"?", "-", "."}
_NAMED_END = re.compile(r"eos|[<\[](eos|end|/s|sep)[>\]]", re.IGNORECASE)
_PADDING = re.compile(r"0|-1|-100|nan|null|none|na|[<\[]?pad[>\]]?", re.IGNORECASE)
_TAG = re.compile(r"<[^<>]+>|\[[A-Z]+\]|-\d+")
_STRAY = re.compile(r"[,;()\[\]{}\"]|^[|/:'‘“].|.[|/:'’”!?]$")
_FRACTION = re.compile(r"-?\d*\.\d+(e[+-]\d+)?")


def of_messages(corpus: Corpus) -> Iterator[str]:
    for check in (_of_absent_messages, _of_spelling, _of_symbols, _of_endings):
        yield from check(corpus)


def of_unused_eos(corpus: Corpus) -> Iterator[str]:
    if corpus.layout.eos not in (None, NO_EOS) and corpus.eos is None:
        eos, found = corpus.layout.eos, ", ".join(map(repr, corpus.symbols[:8]))
        yield f"--eos {eos!r} never occurs, so nothing is cut; the symbols start {found}"


def _of_absent_messages(corpus: Corpus) -> Iterator[str]:
    name = corpus.layout.message_column
    cells = corpus.table.columns[name]
    empty = Counter(compress(cells, corpus.messages[:, 0] == END))
    missing = Counter(filter(_NO_ANSWER.__contains__, cells)) - empty
    when = "" if corpus.eos is None else f" once cut at {corpus.eos!r}"
    for absent, fate in (
        (empty, f"are empty{when}, and count as messages of no symbols"),
        (missing, "look missing, but count as words"),
    ):
        if absent:
            fix = how_to_leave_out(name, sorted(absent))
            yield f"{absent.total():,} of {len(cells):,} messages {fate}{fix}"


def _of_spelling(corpus: Corpus) -> Iterator[str]:
    """Slips of people who type their answers."""
    later = {corpus.symbols[i] for i in np.unique(corpus.messages[:, 1:]) if i != END}
    by_letter = corpus.layout.separator == ""
    spellings: dict[str, str] = {}
    for symbol in corpus.symbols:
        # A letter's case may be meant, unless capitals only ever start a word.
        plain = symbol.lower() if by_letter and symbol not in later else plain_spelling(symbol)
        if (first := spellings.setdefault(plain, symbol)) != symbol:
            yield f"{first!r} and {symbol!r} count as different symbols"
            break
    cells = dict.fromkeys(corpus.table.columns[corpus.layout.message_column])
    spaced = [cell for cell in cells if by_letter and " " in cell and not is_printed(cell)]
    if 0 < 2 * len(spaced) <= len(cells):
        yield f"spaces are no symbols, so {spaced[0][:60]!r} is read without them"


def _of_symbols(corpus: Corpus) -> Iterator[str]:
    symbols, length = corpus.symbols, (corpus.messages != END).sum(axis=1).max()
    long = [symbol for symbol in symbols if len(symbol) > 1]
    # Ids from 0 to 19 are single symbols, but 15, 16, 25 and 26 may be pairs.
    are_ids = all(map(str.isdecimal, symbols)) and len({*map(len, symbols)}) > 1
    if length == 1 and long and not are_ids:
        joiner = next((j for j in JOINERS if 2 * sum(j in s for s in long) > len(symbols)), "")
        fix = f"; to split {long[0]!r}, use --separator={shlex.quote(joiner)}"
        yield "every message is one symbol" + fix * (joiner != corpus.layout.separator)
    elif fractions := [symbol for symbol in symbols if _FRACTION.fullmatch(symbol)]:
        yield f"{fractions[0]!r} counts as a symbol; if messages are scores, save their argmax"
    elif stray := [s for s in symbols if _has_punctuation(s, corpus.layout.separator)]:
        fix = "; name what parts symbols with --separator" * (corpus.layout.separator is None)
        yield f"{stray[0]!r} counts as a symbol, punctuation and all{fix}"
    elif symbols == ("0", "1") and length > 2 and _are_one_hots(corpus.messages):
        yield "messages count as strings of bits; if they are one-hots, save their argmax"


def _has_punctuation(symbol: str, separator: str | None) -> bool:
    """Once the user has named the separator, only the punctuation of lists is suspect."""
    if _TAG.fullmatch(symbol) or symbol in MISSING or symbol == "?":
        return False
    if separator is not None:
        return bool(_STRAY.search(symbol)) or not symbol.isprintable()
    word = re.sub(r"\b['’]\b|_", "", symbol)
    return any(category(char)[0] in "PZC" or char in "<>|" for char in word)


def _are_one_hots(bits: np.ndarray) -> bool:
    return bool((bits != END).all() and not np.ptp(bits.sum(axis=1)))


def _of_endings(corpus: Corpus) -> Iterator[str]:
    if corpus.layout.eos == NO_EOS or corpus.messages.shape[1] < 2:
        return
    if corpus.eos is not None:  # Padding is cut, but an EOS before it may be left.
        for symbol in filter(_NAMED_END.fullmatch, corpus.symbols):
            if (corpus.messages == corpus.symbols.index(symbol)).any():
                yield f"{symbol!r} counts as a symbol; to cut it, use --eos={shlex.quote(symbol)}"
        return
    messages = distinct_rows(corpus.messages - END)[0] + END
    messages = messages[messages[:, 0] != END]
    if len(messages) < 2:
        return
    if found := _ending(messages, corpus.symbols):
        symbol, sign = found
        yield f"{symbol!r} {sign}; to cut messages there, use --eos={shlex.quote(symbol)}"
    for index in _fillers(messages[:, ::-1], corpus.symbols):
        if _PADDING.fullmatch(corpus.symbols[index]) and (messages[:, 1] == index).any():
            yield f"{corpus.symbols[index]!r} looks like padding on the left: move it to the right"


def _ending(messages: np.ndarray, symbols: tuple[str, ...]) -> tuple[str, str] | None:
    """A symbol that behaves as padding or as an end does, and the sign of it."""
    last = messages[np.arange(len(messages)), (messages != END).sum(axis=1) - 1]
    if (last == last[0]).all():
        # Behind EGG's `PlusOneWrapper`, the closing symbol is an ordinary word elsewhere.
        before, after = messages[:, :-1], messages[:, 1:]
        goes_on = ((before == last[0]) & (after != last[0]) & (after != END)).any()
        doubt = ", but may be a word too, since others follow it in some" * bool(goes_on)
        return symbols[last[0]], f"ends every message{doubt}"
    for symbol in filter(_NAMED_END.fullmatch, symbols):
        return symbol, "is named like an end-of-sequence symbol"
    for index in _fillers(messages, symbols):
        return symbols[index], "only ever fills the end of a message, as padding does"
    for symbol in filter(_PADDING.fullmatch, symbols):
        if len(symbols) > 2 and (messages == symbols.index(symbol)).any(axis=1).all():
            return symbol, "is in every message, as an end-of-sequence symbol is"
    return None


def _fillers(messages: np.ndarray, symbols: tuple[str, ...]) -> list[int]:
    """The symbols that no other follows, if they repeat or are spelt as padding is."""
    before, after = messages[:, :-1], messages[:, 1:]
    final = np.setdiff1d(after[after != END], before[(before != after) & (after != END)]).tolist()
    repeated = set(before[before == after].tolist())
    # In a positional code, all the symbols of the last position are final.
    stand_out = [index for index in final if index in repeated or len(final) < 3]
    usual = [index for index in stand_out if _PADDING.fullmatch(symbols[index])]
    has_one_length = (messages != END).all()
    return usual or [index for index in final if index in repeated and has_one_length]
