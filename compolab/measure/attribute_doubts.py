"""Signs that a file's attributes were misread, each with the flag that settles it."""

import re
import shlex
from collections.abc import Collection, Iterator, Mapping

import numpy as np

from compolab.datasets.attribute_columns import doubtful_attributes, joiner_of
from compolab.datasets.attribute_values import as_number
from compolab.datasets.world import World
from compolab.measure.corpus import COUNT, END, Corpus
from compolab.measure.selection import how_to_leave_out
from compolab.metrics.counting import distinct_rows
from compolab.metrics.inputs import decode_joined_one_hots
from compolab.sequences import MISSING

_BOOKKEEPING = re.compile(
    r"(gen|subj?|subject|ppt|pid|pair|group|grp|team|run|step|cond|lang|split|block|round|item|id"
    r"|idx|row|acc|correct|loss|reward|rt|freq|agent|model)([ _.]?(id|number|num|nr|no))?"
    r"|.*(chain|generation|lineage|participant|speaker|sender|learner|worker|dyad|population|seed"
    r"|epoch|iteration|condition|language|phase|session|trial|accuracy|frequency).*"
)


def of_attributes(corpus: Corpus, scaled: Collection[str]) -> Iterator[str]:
    """`scaled` are the attributes that the user has called numeric or circular."""
    signs = {}
    if corpus.layout.attributes is None:
        rows = corpus.meanings.repeat(corpus.counts.clip(max=2), axis=0)
        signs = doubtful_attributes(World("", corpus.attributes, rows))
        yield from _of_columns(corpus, signs)
    yield from _of_values(corpus, {*scaled, *signs})
    yield from _of_languages(corpus)


def _of_columns(corpus: Corpus, signs: Mapping[str, str]) -> Iterator[str]:
    if not corpus.attributes:
        yield "there are no attributes, so only the metrics that need no meanings are given"
    for name in corpus.attributes:
        if name in signs:
            yield f"{name!r} {signs[name]}; if it is no attribute, use --attributes"
        elif _BOOKKEEPING.fullmatch(name):
            yield (
                f"{name!r} counts as an attribute; if it is none, use --attributes, --group_by"
                " or --where"
            )


def _of_values(corpus: Corpus, settled: Collection[str]) -> Iterator[str]:
    alone, may_split = len(corpus.attributes) == 1, corpus.layout.attribute_separator is None
    for name, values in corpus.attributes.items():
        if name in settled:
            continue
        joiner = joiner_of(values, alone) if may_split else None
        if joiner is not None:
            yield (
                f"{name!r} is one attribute, but {values[0]!r} looks like several; to split it, use"
                f" --attribute_separator={shlex.quote(joiner)}"
            )
        if joiner in (None, ".") and _are_quantities(values):
            yield (
                f"values of {name!r}, such as {values[1]} and {values[2]}, only count as same or"
                " different; to weigh how far apart they are, use --numeric or --circular"
            )
        elif may_split and joiner is None and alone and len(values) > 8:
            yield (
                f"{name!r} is the only attribute, so its {len(values):,} values are all equally far"
                " apart; if it joins several, give each a column, or use --attribute_separator"
            )
        for value in _strays(values):
            yield f"{value!r} counts as a value of {name!r}{how_to_leave_out(name, [value])}"
    if len(corpus.attributes) > 3 and all(map(("0", "1").__eq__, corpus.attributes.values())):
        groups = decode_joined_one_hots(corpus.meanings).shape[1]
        if groups < len(corpus.attributes):
            yield f"the attributes look like the one-hots of {groups}; if so, give each one column"


def _strays(values: tuple[str, ...]) -> list[str]:
    """Values that look missing, or else the one word among numbers."""
    words = [value for value in values if as_number(value) is None]
    return words if len(words) == 1 < len(values) - 1 else sorted(MISSING & {*values} - {"None"})


def _are_quantities(values: tuple[str, ...]) -> bool:
    """Numbers that are too far apart, or too finely spaced, to be the ids of categories."""
    numbers = [float(number) for number in map(as_number, values) if number is not None]
    if len(numbers) < max(3, len(values)):
        return False
    return any(number % 1 for number in numbers) or np.ptp(numbers) > 4 * len(numbers)


def _of_languages(corpus: Corpus) -> Iterator[str]:
    """Where one meaning has several messages, a column that was left out may tell why."""
    used = {corpus.layout.message_column, COUNT, *corpus.layout.group_by, *corpus.attributes}
    used |= {*(corpus.layout.attributes or ())}
    unused = [name for name in corpus.table.columns if name not in used]
    if not corpus.attributes or not unused:
        return
    group = np.zeros(len(corpus.meanings), dtype=np.int64)
    for index, rows in enumerate(corpus.groups.values()):
        group[rows] = index
    meaning = distinct_rows(np.c_[group, corpus.meanings])[1].tolist()
    message = distinct_rows(corpus.messages - END)[1].tolist()
    meanings = len({*meaning})
    if len({*zip(meaning, message, strict=True)}) == meanings:
        return
    splitting = [
        name
        for name in unused
        if len({*(cells := corpus.table.columns[name])}) <= len(cells) / 4
        and len({*zip(meaning, cells, strict=True)}) >= 1.5 * meanings
    ]
    if splitting:
        yield (
            "one meaning has several messages, in rows that differ in"
            f" {', '.join(map(repr, splitting[:6]))}; if these are different languages, use"
            " --group_by or --where"
        )
