"""The six tables of the pressure paper, and its figure of transmission."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from compolab.experiments.reproduce.experiment import (
    Correlation,
    Difference,
    Experiment,
    Paper,
    Published,
    published,
)
from compolab.experiments.sweep.grid import Values

LEAST_EFFECT = 0.02  # A published difference below this doesn't count as a claim.
PAPER = Paper(
    "“Effect of Pressure for Compositionality on Language Emergence”, anonymous",
    "games.reconstruction",
    scales={
        "smoke": (2, {"preset": "paper", "n_epochs": 2, "updates_per_epoch": 5}),
        "quick": (6, {"preset": "paper", "n_epochs": 25}),
        "paper": (6, {"preset": "paper", "n_epochs": 100}),
    },
    settings={
        **{"preset": "paper", "lr": 0.01, "batch_size": 64, "train_fraction": 0.65},
        **{"topo_reference": "hidden", "noise": 0, "dropout": 0, "weight_decay": 0},
    },
    legend="best three of six seeds, ± its spread",
    best_three=True,
)
TABLES = published("pressure_table1.csv") | published("pressure_tables.csv")


def _setting(options: Values) -> str:
    """In the paper's notation."""
    parts = [str(options["receiver"])] if "receiver" in options else []
    if "n_values" in options:
        parts.append(f"X({options['n_values']}, {options['n_attributes']})")
    if "vocab_size" in options:
        parts.append(f"M({options['vocab_size']}, {options['max_len']})")
    parts += [f"{name} {options[name]}" for name in ("lr", "train_fraction") if name in options]
    return ", ".join(parts)


def _claim(text: str, treated: Values, margin: float = 0, **control: float) -> Difference:
    return Difference(f"{text}: {_setting(treated)}", "acc_attr", treated, dict(control), margin)


def _effect(text: str, table: list[Published], treated: Values, option: str) -> Difference:
    """The claim that an option moves accuracy the way that it does in the table."""
    rises = _claim(text, treated, **{option: 0}).published(table) > 0
    return _claim(f"{text} {'raises' if rises else 'lowers'} test accuracy", treated, **{option: 0})


def _best_pressure(table: list[Published]) -> Iterator[Values]:
    """For each setting, the cell with the best accuracy among those with some pressure."""
    for _, rows in groupby(table, lambda row: _setting(row.options)):
        yield max((row for row in rows if row.options["ct"]), key=lambda row: row.value).options


def _with_controls(number: int, option: str, also: list[Values]) -> list[Published]:
    """Tables 5 and 6 take their controls from Table 4: the cells without pressure, and `also`."""
    settings = {_setting(row.options) for row in TABLES[number]}
    controls = [
        row._replace(options=row.options | {option: 0})
        for row in TABLES[4]
        if _setting(row.options) in settings and (not row.options["ct"] or row.options in also)
    ]
    return controls + TABLES[number]


def _table(number: int, title: str, table: list[Published], x: str, claims: list) -> Experiment:
    cells = [row.options for row in table]
    return Experiment(f"pressure{number}", title, PAPER, cells, x, table, claims)


def _experiments() -> Iterator[Experiment]:
    table, text = TABLES[1], "More compositional languages generalise better"
    # 0.8 is the lowest threshold at which all four groups are significant.
    groups = [row.options for row in table if row.options["train_acc"] == 0.8]
    claims: list = [Correlation(f"{text}: {_setting(group)}", group) for group in groups]
    cells = [row.options for row in TABLES[4] if not row.options["ct"]]
    title = "Compositionality and generalisation, without pressure"
    yield Experiment("pressure1", title, PAPER, cells, "max_len", table, claims)

    table = TABLES[2]
    claims = [_effect("Pressure", table, cell, "ct") for cell in _best_pressure(table)]
    claims = [claim for claim in claims if abs(claim.published(table)) >= LEAST_EFFECT]
    yield _table(2, "Pressure at other learning rates", table, "ct", claims)

    least_data, _, most_data = _best_pressure(table := TABLES[3])
    masked = _claim("Much data masks the pressure's gain", most_data, LEAST_EFFECT, ct=0)
    claims = [_effect("Pressure", table, least_data, "ct"), masked]
    yield _table(3, "Pressure with more training data", table, "ct", claims)

    best = list(_best_pressure(table := TABLES[4]))
    gains = [_effect("Pressure", table, cell, "ct") for cell in best]
    losses = [_effect("Pressure", table, x.options, "ct") for x in table if x.options["ct"] == 1]
    claims = [claim for claim in gains if claim.published(table) >= LEAST_EFFECT]
    claims += [claim for claim in losses if claim.published(table) <= -LEAST_EFFECT]
    yield _table(4, "Pressure and test accuracy", table, "ct", claims)

    table = _with_controls(5, "dropout", best)
    cells = [row.options for row in table if row.options["ct"]]
    claims = [_claim("Pressure beats dropout", cell, ct=0, dropout=0.5) for cell in cells]
    yield _table(5, "Dropout in place of pressure", table, "dropout", claims)

    table = _with_controls(6, "weight_decay", [])
    claims = [_effect("Weight decay", table, row.options, "weight_decay") for row in TABLES[6]]
    yield _table(6, "Weight decay in place of pressure", table, "weight_decay", claims)

    # Figure 4 gives no numbers.
    claims, world = [], {"receiver": "linear", "n_values": 10, "n_attributes": 4}
    for vocab_size, max_len in (10, 6), (2, 14), (2, 17):
        cell: dict = world | {"vocab_size": vocab_size, "max_len": max_len, "ct": 1}
        claim = _claim("New receivers learn faster after pressure", cell, ct=0)
        matched = {"acc_attr": LEAST_EFFECT}
        claims.append(replace(claim, metric="transmission_mean_acc_attr", matched=matched))
    cells, title = [cell for x in claims for cell in x.cells], "Transmission to new receivers"
    yield Experiment("transmission", title, PAPER, cells, "ct", [], claims, transmission=True)


EXPERIMENTS = list(_experiments())
