"""What the figures draw, read from their axes before they are rendered."""

import numpy as np
import pytest
from scipy.stats import spearmanr

from compolab.experiments.report.figures import (
    curves,
    languages,
    levels,
    relations,
    style,
)
from compolab.experiments.report.study import read_study
from compolab.experiments.report.view import View


@pytest.fixture
def view(make_sweep):
    def finals(options, seed):
        return {"acc": 0.78 + 0.04 * seed, "topsim": options["noise"] + options["ct"] + seed}

    return View(read_study(make_sweep({"noise": [0.5, 0], "ct": [0, 10]}, range(5), finals)))


def test_each_series_is_a_line_of_means_over_its_seeds(view):
    means, *seeds = levels.metrics(view, view.finished, ["topsim"]).axes
    assert [line.get_xydata().tolist() for line in means.lines] == [
        [[0, 2], [0.5, 2.5]],
        [[0, 12], [0.5, 12.5]],
    ]
    assert sorted(seeds[0].lines[1].get_ydata()) == list(np.arange(10, 15, 0.5))
    assert all(ax.get_ylim()[0] <= 0 and ax.get_ylim()[1] >= 14.5 for ax in seeds)


def test_heat_map_has_a_row_per_series(view):
    ax = levels.heat_map(View(view.study, metrics=["topsim"]), view.finished).axes[0]
    assert ax.images[0].get_array().tolist() == [[2, 2.5], [12, 12.5]]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["pressure 0", "pressure 10"]


def test_thresholds_keep_the_accurate_seeds_and_count_them(view):
    runs = view.finished.query("series == 0")
    by_threshold, counts = levels.given_accuracy(view, runs).axes
    sections, section_counts = levels.accurate_seeds(view, runs).axes
    assert by_threshold.lines[0].get_ydata()[[0, -1]].tolist() == [2, 4]
    assert counts.lines[0].get_ydata()[[0, -1]].tolist() == [5, 1]
    assert [line.get_ydata()[0] for line in sections.lines] == [2.5, 3, 3.5]
    assert [line.get_ydata()[0] for line in section_counts.lines] == [4, 3, 2]


def test_a_level_that_reaches_only_the_lowest_threshold_gets_a_dot(make_sweep):
    def finals(options, seed):
        return {"acc": 0.25 if options["noise"] else 0.9, "topsim": 0.5}

    view = View(read_study(make_sweep({"noise": [0, 0.5]}, range(2), finals)))
    means = levels.given_accuracy(view, view.finished).axes[0]
    assert [line.get_marker() for line in means.lines] == ["", "."]


def test_learning_curves_average_seeds_at_each_step(view):
    ax = curves.learning(view, view.finished, ["topsim"]).axes[0]
    assert ax.lines[1].get_xydata().tolist() == [[10, 0], [20, 2.5]]
    assert curves.transmission(view, view.finished) is None


def test_a_run_that_stops_early_keeps_its_last_value_in_the_curve(make_sweep):
    logs = [{2: 1.0}, {2: 0.0, 3: None, 4: 0.5}]

    def lines(_, seed):
        return [{"epoch": epoch, "acc": acc} for epoch, acc in logs[seed].items()]

    view = View(read_study(make_sweep([{}], range(2), lines)))
    (line,) = curves.learning(view, view.finished, ["acc"]).axes[0].lines
    assert line.get_xydata().tolist() == [[2, 0.5], [4, 0.75]]


def test_pair_plot_gives_the_pooled_correlation(view):
    rho = spearmanr(view.finished["acc"], view.finished["topsim"]).statistic
    ax = relations.pair_plot(view, view.finished).axes[1]
    assert ax.texts[0].get_text().splitlines()[0] == f"ρ = {rho:.2f}"


def test_levels_that_would_overlap_are_spaced_evenly():
    assert list(style.positions(["0", "0.1", "0.5"])) == [0, 0.1, 0.5]
    assert list(style.positions(["0", "1e-06", "1"])) == [0, 1, 2]


def test_long_level_names_are_slanted_where_they_are_shown(make_sweep):
    grid = {"method": [f"a long name {number}" for number in range(5)]}
    view = View(read_study(make_sweep(grid, range(2), lambda _, seed: {"acc": seed})))
    lowest = levels.metrics(view, view.finished, ["acc"]).axes[-1]
    assert [label.get_rotation() for label in lowest.get_xticklabels()] == [40] * 5


def test_an_empty_message_is_marked_and_an_untested_meaning_is_blank(view):
    def shapes(messages):
        grid = languages.Grid("", [("a", ["x"]), ("b", ["y"])], messages, {}, {})
        return languages.sheet(view, [grid]).axes[0].collections[0].get_paths()

    assert shapes({(0, 0): []}) and not shapes({})


def test_language_is_the_median_runs_with_each_meanings_commonest_message(make_sweep, add_language):
    folder = make_sweep([{}], range(3), lambda _, seed: {"topsim": [0.9, 0.1, 0.5][seed]})
    attributes = {"hue": ["red", "NA"], "size": ["01", "1"], "floor": ["x", "y"]}
    rows = [
        ("NA", "01", "x", "3 1", 10),
        ("NA", "01", "x", "0 0", 9),
        ("red", "1", "x", "2 12", 1),
        ("red", "1", "y", "4 4", 50),
    ]
    images = {(1, 0, 0): np.full((4, 6, 1), 7, np.uint8), (1, 0, 1): np.zeros((4, 6, 1), np.uint8)}
    for seed in range(3):
        add_language(folder / f"cell0/seed{seed}", attributes, rows, images)
    view = View(read_study(folder))
    (grid,), _ = languages.median_grids(view)
    assert grid.title == "seed 2, topsim 0.500, floor x"
    assert grid.messages == {(1, 0): [3, 1], (0, 1): [2, 12]}
    mosaic = languages.sheet(view, [grid]).axes[0].images[0].get_array()[..., :3]
    assert (mosaic[len(mosaic) // 2 + 32, 32] == 7).all() and (mosaic[32, 32] == 255).all()

    (folder / "cell0/seed2/samples.npz").write_bytes(b"PK\x03\x04 cut short")
    grids, (remark,) = languages.median_grids(view)
    assert not grids and "seed2/samples.npz is damaged" in remark
