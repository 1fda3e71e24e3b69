"""Refusing attributes that look misread. Each refusal names the flag that reads them rightly."""

import re
import shlex
from collections.abc import Collection

import numpy as np

from compolab.datasets.attribute_columns import joiner_of, non_attributes
from compolab.datasets.attribute_values import as_number
from compolab.datasets.world import World
from compolab.errors import InputError
from compolab.language import COUNT, PAD, Language
from compolab.measure.corpus import Corpus
from compolab.measure.options import Options
from compolab.measure.selection import where_not
from compolab.metrics.counting import distinct_rows
from compolab.metrics.inputs import decode_joined_one_hots
from compolab.sequences import MISSING

# Names of columns that tell languages apart, and of those that describe one trial.
_OF_LANGUAGE = re.compile(
    r"(gen|subj?|subject|ppt|pid|pair|group|grp|team|run|step|cond|lang|split|block|round|agent"
    r"|model|user|who|author|player|talker)([ _.]?(id|number|num|nr|no))?"
    r"|.*(chain|generation|lineage|participant|speaker|sender|learner|worker|dyad|population|seed"
    r"|epoch|iteration|condition|language|phase|session|listener|receiver|informant|dialect).*"
)
_OF_TRIAL = re.compile(
    r"(item|id|idx|row|batch|acc|loss|reward|rt|score|counts|prob)([ _.]?(id|idx|num|nr|no))?"
    r"|.*(trial|accuracy|correct|success|understood|freq|probability|timestamp).*"
)


def check_attributes(
    corpus: Corpus, options: Options, scaled: Collection[str], uses_distances: bool
) -> None:
    """`scaled` are the attributes that the user has called numeric or circular."""
    attributes = corpus.language.attributes
    if options.attributes is None:
        _check_columns(corpus.language, scaled)
    for name, values in attributes.items():
        joiner = joiner_of(values, alone=len(attributes) == 1)
        if name in scaled:  # "10,90" is a number with a decimal comma, or a point.
            parts = zip(*(value.split(",") for value in values), strict=False)
            joiner = "," if sum(len({*part}) > 1 for part in parts) > 1 else None
        if joiner is not None and options.attribute_separator is None:
            options.refuse(
                "joined",
                f"values of {name!r}, such as {values[0]!r}, look like several attributes: to split"
                f" them, use --attribute_separator={shlex.quote(joiner)}",
            )
        words = [value for value in values if as_number(value) is None]
        lone_word = words if len(words) == 1 < len(values) - 1 else []
        if missing := lone_word or sorted(MISSING & {*values} - {"None"}):
            problem = f"{name!r} has the value {missing[0]!r}: to leave such rows out, use"
            options.refuse("missing", f"{problem} {where_not(name, missing)}")
        if uses_distances and name not in scaled and not words and _are_quantities(values):
            options.refuse(
                "categories",
                f"values of {name!r}, such as {values[1]} and {values[2]}, count only as same or"
                f" different: to use their distance, give --numeric {name} or --circular {name}",
            )
    if attributes:
        _check_one_language(corpus, options)


def _check_columns(language: Language, scaled: Collection[str]) -> None:
    attributes = {name: tuple(values) for name, values in language.attributes.items()}
    named = list(filter(_OF_LANGUAGE.fullmatch, attributes))
    by_name = named + list(filter(_OF_TRIAL.fullmatch, attributes if len(attributes) > 1 else ()))
    # A row that is counted twice is not the only one with its values.
    world = World("", attributes, language.meanings.repeat(language.counts.clip(max=2), axis=0))
    if problem := non_attributes(world, "--attributes", by_name, trusted=scaled):
        groups = f", and score each language alone with --group_by {shlex.quote(','.join(named))}"
        raise InputError(problem + groups if named else problem)
    are_bits = len(attributes) > 3 and all(values == ("0", "1") for values in attributes.values())
    if are_bits and decode_joined_one_hots(language.meanings).shape[1] < len(attributes):
        raise InputError(
            "the columns look like one-hot vectors: give each attribute one column, or list these"
            " columns in --attributes"
        )


def _are_quantities(values: Collection[str]) -> bool:
    """Whether numbers are too far apart, or too finely spaced, to be the ids of categories."""
    numbers = np.array([as_number(value) for value in values], dtype=float)
    return len(values) > 2 and bool((numbers % 1).any() or np.ptp(numbers) > 4 * len(numbers))


def _check_one_language(corpus: Corpus, options: Options) -> None:
    """Where one meaning has several messages, a column that was left out may be the reason."""
    language, columns = corpus.language, corpus.table.columns
    used = {options.message_column, COUNT, *options.group_by, *(options.attributes or ())}
    used |= {name for column in language.attributes for name in (column, column.rpartition(".")[0])}
    if not (unused := [n for n in columns if n not in used and not _OF_TRIAL.fullmatch(n)]):
        return
    keys = [distinct_rows(language.meanings)[1].tolist(), *map(columns.get, options.group_by)]
    meanings = len({*zip(*keys, strict=True)})
    if len({*zip(distinct_rows(language.messages - PAD)[1], *keys, strict=True)}) == meanings:
        return
    for name in unused:
        values_per_meaning = len({*zip(columns[name], *keys, strict=True)}) / meanings
        has_large_groups = values_per_meaning >= 1.5 and len({*columns[name]}) <= len(language) / 4
        if has_large_groups or (values_per_meaning > 1 and _OF_LANGUAGE.fullmatch(name)):
            options.refuse(
                "pooled",
                f"one meaning has several messages, in rows that differ in {name!r}: score each"
                f" language with --group_by {shlex.quote(','.join([*options.group_by, name]))},"
                " or pick one with --where",
            )
