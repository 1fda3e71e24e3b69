"""The report of `compolab measure` as a table for people, or as CSV."""

from collections.abc import Iterable, Sequence
from math import isnan
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from compolab.errors import printable
from compolab.language import spreadsheet_csv
from compolab.metrics.registry import METRICS

Report = dict[str, Any]

_FIELDS = ["value", "chance", "p_value", "z"]
_SIZES = ["rows", "meanings", "messages"]


def print_report(report: Report) -> None:
    """One language gets a row per metric. Groups get a table per metric, with a row per group."""
    _print_reading(report)
    fields, first = _FIELDS if report["permutations"] else ["value"], _groups(report)[0]

    def numbers(group: Report, name: str) -> list[str]:
        scores = map(group["metrics"][name].get, fields)
        return ["n/a" if isnan(score) else f"{score:z.3f}" for score in scores]

    if groups := report.get("groups"):
        for name in first["metrics"]:
            rows = [[*x["group"].values(), f"{x['rows']:,}", *numbers(x, name)] for x in groups]
            print_table(first["group"], ["rows", _label(name), *fields[1:]], rows)
    else:
        print_table(["metric"], fields, [[_label(x), *numbers(first, x)] for x in first["metrics"]])
    if any("topsim" in name for name in first["metrics"].keys() & METRICS.keys()):
        options = report["topsim_options"]
        parts = [options["correlation"].title(), f"{options['message_distance']} distance"]
        parts += [f"{name} numeric" for name in options["numeric"]]
        parts += [f"{name} circular ({turn:g})" for name, turn in options["circular"].items()]
        print(printable(f"Topsim: {', '.join(parts)}."))
    if report["permutations"]:
        print(
            f"Chance, p and Mantel's z come from {report['permutations']:,} permutations of the"
            f" messages among the meanings, with seed {report['seed']}.\n"
            "z is n/a where permuting changes nothing."
        )


def print_csv(report: Report) -> None:
    fields, groups = _FIELDS if report["permutations"] else ["value"], _groups(report)
    columns = [(name, field) for name in groups[0]["metrics"] for field in fields]
    ours = _SIZES + [name if field == "value" else f"{name}_{field}" for name, field in columns]
    rows = [[printable(f"group_{x}" if x in ours else x) for x in groups[0]["group"]] + ours]
    for group in groups:
        scores = [group["metrics"][name][field] for name, field in columns]
        cells = ["" if isnan(score) else f"{score:.6g}" for score in scores]
        rows.append([*map(printable, group["group"].values()), *(group[x] for x in _SIZES), *cells])
    print(spreadsheet_csv(rows), end="")


def print_table(
    labels: Iterable[str], numbers: Iterable[str], rows: Iterable[Sequence[str]]
) -> None:
    # Names come from the user's file, so nothing is read as markup or as a terminal's controls.
    columns = [Column(Text(printable(heading))) for heading in labels]
    columns += [Column(heading, justify="right") for heading in numbers]
    table = Table(*columns, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(width=10_000, highlight=False).print(table)  # So wide that no number is cut to fit.


def _groups(report: Report) -> list[Report]:
    return report.get("groups") or [{"group": {}, **report}]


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
        parts = [text[:100] + "..." * (len(text) > 100) for text in (meaning, message) if text]
        lines.append(f"  {' -> '.join(parts)}")
    print(*map(printable, lines), sep="\n")


def _label(name: str) -> str:
    return name + " (lower is better)" * (name in METRICS and METRICS[name].lower_is_better)
