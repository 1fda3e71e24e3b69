"""The report of `compolab measure` as a table for people, or as CSV."""

from collections.abc import Iterable, Sequence
from math import isnan
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from compolab.errors import printable
from compolab.language import spreadsheet_csv
from compolab.metrics.registry import METRICS

Report = dict[str, Any]

_HEADINGS = {"value": "value", "chance": "chance", "p_value": "p", "z": "z"}
_SIZES = ("rows", "meanings", "messages")
_METRICS_PER_TABLE = 3
_LINE = 100


def print_report(report: Report) -> None:
    _print_reading(report)
    fields = list(_HEADINGS) if report["permutations"] else ["value"]
    if "groups" in report:
        _print_groups(report["groups"], fields)
    else:
        rows = [
            [_label(name), *(_number(result[field]) for field in fields)]
            for name, result in report["metrics"].items()
        ]
        print_table(["metric"], [_HEADINGS[field] for field in fields], rows)
    _print_method(report)


def print_csv(report: Report) -> None:
    groups = report.get("groups") or [{"group": {}, **report}]
    fields = list(_HEADINGS) if report["permutations"] else ["value"]
    scores = [(name, field) for name in groups[0]["metrics"] for field in fields]
    ours = [*_SIZES, *(name if field == "value" else f"{name}_{field}" for name, field in scores)]
    header = [printable(f"group_{name}" if name in ours else name) for name in groups[0]["group"]]
    rows = [
        [
            *map(printable, group["group"].values()),
            *(group[size] for size in _SIZES),
            *(_csv_number(group["metrics"][name][field]) for name, field in scores),
        ]
        for group in groups
    ]
    print(spreadsheet_csv([header + ours, *rows]), end="")


def _print_reading(report: Report) -> None:
    lines = [f"Data: {report['dataset']}"] if report["dataset"] else []
    attributes = ", ".join(f"{name} ({n})" for name, n in report["attributes"].items())
    meanings = f"{report['meanings']:,} meanings: {attributes}" if attributes else "no meanings"
    languages = f" in {len(report['groups']):,} languages" if "groups" in report else ""
    eos = "" if report["eos"] is None else f", cut at {report['eos']!r}"
    lines += [
        f"{report['rows']:,} rows{languages}, {meanings}",
        f"{report['messages']:,} messages: vocabulary {report['vocab_size']:,},"
        f" length up to {report['max_len']}{eos}",
        "The first rows, as read:",
    ]
    for row in report["first_rows"]:
        meaning = ", ".join(f"{name}={value}" for name, value in row["meaning"].items())
        message = " ".join(map(repr, row["message"])) or "(empty)"
        lines.append(f"  {_cut(meaning)} -> {_cut(message)}" if meaning else f"  {_cut(message)}")
    print(*map(printable, lines), sep="\n")


def _print_groups(groups: list[Report], fields: list[str]) -> None:
    """Many metrics don't fit on one line, so they get several tables, with only value and z."""
    names = list(groups[0]["metrics"])
    if len(names) > 1:
        fields = [field for field in fields if field in ("value", "z")]
    for start in range(0, len(names), _METRICS_PER_TABLE):
        columns = [
            (n, field) for n in names[start : start + _METRICS_PER_TABLE] for field in fields
        ]
        rows = [
            [
                *group["group"].values(),
                f"{group['rows']:,}",
                *(_number(group["metrics"][name][field]) for name, field in columns),
            ]
            for group in groups
        ]
        headings = [name if field == "value" else _HEADINGS[field] for name, field in columns]
        print_table(list(groups[0]["group"]), ["rows", *headings], rows)


def _print_method(report: Report) -> None:
    names = report.get("groups", [report])[0]["metrics"]
    if any("topsim" in name for name in names.keys() & METRICS.keys()):
        options = report["topsim_options"]
        parts = [options["correlation"].title(), f"{options['message_distance']} distance"]
        parts += [f"{name} numeric" for name in options["numeric"]]
        parts += [f"{name} circular ({turn:g})" for name, turn in options["circular"].items()]
        print(printable(f"Topsim: {', '.join(parts)}."))
    if report["permutations"]:
        print(
            f"Chance, p and Mantel's z: {report['permutations']:,} permutations of the messages"
            f" among the meanings, seed {report['seed']}.\n"
            "z is n/a where permuting changes nothing."
        )


def print_table(
    labels: Sequence[str], numbers: Sequence[str], rows: Iterable[Sequence[str]]
) -> None:
    # Names come from the user's file, so nothing is read as markup or as a terminal's controls.
    table = Table(box=box.SIMPLE_HEAD)
    for heading in labels:
        table.add_column(Text(printable(heading)))
    for heading in numbers:
        table.add_column(heading, justify="right")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    # So wide that no number is ever cut to fit.
    Console(width=10_000, highlight=False).print(table)


def _label(name: str) -> str:
    return (
        f"{name} (lower is better)" if name in METRICS and METRICS[name].lower_is_better else name
    )


def _number(value: float) -> str:
    return "n/a" if isnan(value) else f"{value:z.3f}"


def _csv_number(value: float) -> str:
    return "" if isnan(value) else f"{value:.6g}"


def _cut(text: str) -> str:
    return text if len(text) <= _LINE else f"{text[:_LINE]}..."
