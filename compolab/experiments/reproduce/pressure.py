"""The six tables of the pressure paper, and its figure of transmission."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from compolab.experiments.report.settings import Settings
from compolab.experiments.reproduce.claims import Claim, Correlation, Difference
from compolab.experiments.reproduce.experiment import Experiment, Paper, Scale, published_difference
from compolab.experiments.reproduce.published import (
    Published,
    pressure_correlations,
    pressure_table,
)

LEAST_EFFECT = 0.02  # A published difference below this doesn't count as a claim.


def _length(options: Settings) -> float:
    """An epoch is five times the world's size."""
    size = int(options["n_values"]) ** int(options["n_attributes"])
    per_epoch = int(options.get("updates_per_epoch", max(1, 5 * size // 64)))
    return int(options["n_epochs"]) * per_epoch


PAPER = Paper(
    citation="“Effect of Pressure for Compositionality on Language Emergence”, anonymous",
    game="games.reconstruction",
    scales={
        "smoke": Scale(2, {"preset": "paper", "n_epochs": 2, "updates_per_epoch": 5}),
        "quick": Scale(6, {"preset": "paper", "n_epochs": 25}),
        "paper": Scale(6, {"preset": "paper", "n_epochs": 100}),
    },
    settings={
        **{"preset": "paper", "lr": "0.01", "batch_size": "64", "train_fraction": "0.65"},
        **{"topo_reference": "hidden", "noise": "0", "dropout": "0", "weight_decay": "0"},
    },
    length=_length,
    best_three=True,
    legend="best three of six seeds, ± its spread",
)
_TABLE_4 = pressure_table(4)


def _setting(options: Settings) -> str:
    parts = [options["receiver"]] if "receiver" in options else []
    if "n_values" in options:
        parts.append(f"X({options['n_values']}, {options['n_attributes']})")
    if "vocab_size" in options:
        parts.append(f"M({options['vocab_size']}, {options['max_len']})")
    return ", ".join(
        parts + [f"{n} {options[n]}" for n in ("lr", "train_fraction") if n in options]
    )


def _claim(
    text: str, table: list[Published], treated: Settings, control: Settings, margin: float = 0
) -> Difference:
    """`{moves}` in the text becomes the direction of the published difference."""
    effect = published_difference(table, "acc_attr", treated, control)
    text = text.format(moves="raises" if effect > 0 else "lowers")
    shared = {name: value for name, value in treated.items() if name not in control}
    return Difference(f"{text}: {_setting(shared)}", "acc_attr", treated, control, effect, margin)


def _best_pressure(table: list[Published]) -> Iterator[Settings]:
    """For each setting, the cell with the best accuracy among those with some pressure."""
    for _, rows in groupby(table, lambda row: _setting(row.options)):
        with_pressure = (row for row in rows if row.options["ct"] != "0")
        yield max(with_pressure, key=lambda row: row.value).options


def _pressure_claims(table: list[Published], cells: list[Settings]) -> list[Difference]:
    return [_claim("Pressure {moves} test accuracy", table, cell, {"ct": "0"}) for cell in cells]


def _experiment(
    number: int, title: str, table: list[Published], x: str, claims: list[Difference]
) -> Experiment:
    cells = [row.options for row in table]
    return Experiment(f"pressure{number}", title, PAPER, cells, x, table, list(claims))


def _table_1() -> Experiment:
    table = pressure_correlations()
    claims: list[Claim] = []
    for row in table:
        # The lowest threshold at which all four groups are significant.
        if row.options["train_acc"] == "0.8":
            among = {name: value for name, value in row.options.items() if name != "train_acc"}
            text = f"More compositional languages generalise better: {_setting(among)}"
            claims.append(Correlation(text, among, 0.8, row.value))
    cells = [row.options for row in _TABLE_4 if row.options["ct"] == "0"]
    title = "Compositionality and generalisation, without pressure"
    return Experiment("pressure1", title, PAPER, cells, "max_len", table, claims, correlations=True)


def _table_2() -> Experiment:
    table = pressure_table(2)
    claims = _pressure_claims(table, list(_best_pressure(table)))
    claims = [claim for claim in claims if abs(claim.published) >= LEAST_EFFECT]
    return _experiment(2, "Pressure at other learning rates", table, "ct", claims)


def _table_3() -> Experiment:
    table = pressure_table(3)
    least, _, most = _best_pressure(table)
    claims = [
        *_pressure_claims(table, [least]),
        _claim("Much data masks the pressure's gain", table, most, {"ct": "0"}, LEAST_EFFECT),
    ]
    return _experiment(3, "Pressure with more training data", table, "ct", claims)


def _table_4() -> Experiment:
    strongest = [row.options for row in _TABLE_4 if row.options["ct"] == "1"]
    gains = _pressure_claims(_TABLE_4, list(_best_pressure(_TABLE_4)))
    losses = _pressure_claims(_TABLE_4, strongest)
    claims = [claim for claim in gains if claim.published >= LEAST_EFFECT]
    claims += [claim for claim in losses if claim.published <= -LEAST_EFFECT]
    return _experiment(4, "Pressure and test accuracy", _TABLE_4, "ct", claims)


def _with_controls(number: int, option: str, with_pressure: bool) -> list[Published]:
    """Tables 5 and 6 take their controls from Table 4."""
    table = pressure_table(number)
    settings = {_setting(row.options) for row in table}
    best = list(_best_pressure(_TABLE_4)) if with_pressure else []
    controls = [
        replace(row, options=row.options | {option: "0"})
        for row in _TABLE_4
        if _setting(row.options) in settings and (row.options["ct"] == "0" or row.options in best)
    ]
    return controls + table


def _table_5() -> Experiment:
    table = _with_controls(5, "dropout", with_pressure=True)
    claims = [
        _claim("Pressure beats dropout", table, row.options, {"ct": "0", "dropout": "0.5"})
        for row in table
        if row.options["ct"] != "0"
    ]
    return _experiment(5, "Dropout in place of pressure", table, "dropout", claims)


def _table_6() -> Experiment:
    table = _with_controls(6, "weight_decay", with_pressure=False)
    claims = [
        _claim("Weight decay {moves} test accuracy", table, row.options, {"weight_decay": "0"})
        for row in pressure_table(6)
    ]
    return _experiment(6, "Weight decay in place of pressure", table, "weight_decay", claims)


def _transmission() -> Experiment:
    """Figure 4, which gives no numbers."""
    world = {"receiver": "linear", "n_values": "10", "n_attributes": "4"}
    cells, claims = [], list[Claim]()
    for vocab_size, max_len in (("10", "6"), ("2", "14"), ("2", "17")):
        treated = world | {"vocab_size": vocab_size, "max_len": max_len, "ct": "1"}
        text = f"New receivers learn faster after pressure: {_setting(treated)}"
        matched = {"acc_attr": LEAST_EFFECT}
        claim = Difference(
            text, "transmission_mean_acc_attr", treated, {"ct": "0"}, matched=matched
        )
        cells += claim.cells
        claims.append(claim)
    title = "Transmission to new receivers"
    return Experiment("transmission", title, PAPER, cells, "ct", [], claims, transmission=True)


EXPERIMENTS = [
    build() for build in (_table_1, _table_2, _table_3, _table_4, _table_5, _table_6, _transmission)
]
