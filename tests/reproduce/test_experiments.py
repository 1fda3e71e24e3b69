import csv
import json
import math

import pytest

from compolab.errors import InputError
from compolab.experiments.report.cells import as_text
from compolab.experiments.report.figures import catalog
from compolab.experiments.report.study import read_study
from compolab.experiments.reproduce import comparison, report
from compolab.experiments.reproduce.command import EXPERIMENTS, SCALES, main
from compolab.experiments.reproduce.comparison import departures
from compolab.experiments.reproduce.experiment import n_updates
from compolab.experiments.reproduce.training import fresh_seeds
from compolab.experiments.reproduce.verdicts import judge, judge_all
from compolab.experiments.statistics import Estimate
from compolab.experiments.sweep.grid import as_flags
from compolab.experiments.sweep.manifest import Manifest, SweepRun, read_manifest, write_manifest
from games.flags import parse_flags
from games.noisy_images.options import NoisyImageOptions
from games.reconstruction.game import GAME
from games.reconstruction.options import ReconstructionOptions
from games.runner.preparing import prepare

OPTIONS = {"games.noisy_images": NoisyImageOptions, "games.reconstruction": ReconstructionOptions}


@pytest.fixture
def invented(tmp_path):
    """The view of an experiment's runs, whose last metrics are `finals(options, seed)`."""

    def make(name, finals, seeds=range(100, 106), scale="paper", **overrides):
        experiment, runs = EXPERIMENTS[name], []
        for index, options in enumerate(experiment.grid(scale, overrides)):
            updates = n_updates(options)
            for seed in seeds:
                run = SweepRun(tmp_path / f"{index}-{seed}", options, seed)
                run.folder.mkdir()
                config = {
                    "format_version": 1,
                    "options": options,
                    "dataset": options.get("dataset"),
                    "headline": ["acc_attr" if experiment.paper.best_three else "acc", "topsim"],
                }
                for file, content in {
                    "config.json": config,
                    "status.json": {"state": "finished", "epoch": options["n_epochs"]},
                    "metrics.jsonl": {"updates": updates, **finals(options, seed)},
                }.items():
                    (run.folder / file).write_text(json.dumps(content) + "\n")
                runs.append(run)
        write_manifest(tmp_path, Manifest(experiment.paper.game, runs))
        return experiment, report.view_of(experiment, read_study(tmp_path))

    return make


def findings_of(experiment, view):
    return list(judge_all(experiment, view).itertuples())


def test_every_table_has_a_grid_of_the_papers_size():
    sizes = {name: len(experiment.grid("paper")) for name, experiment in EXPERIMENTS.items()}
    assert sizes == {
        **{f"noise{n}": 6 if n in (5, 6, 7) else 16 for n in range(1, 17)},
        **{f"pressure{n + 1}": size for n, size in enumerate([24, 16, 6, 117, 16, 8])},
        "populations": 20,
        "transmission": 6,
        "workshop": 20,
    }


@pytest.mark.slow
@pytest.mark.parametrize("name", EXPERIMENTS)
def test_the_games_accept_every_cell_and_at_paper_scale_have_the_papers_settings(name):
    experiment = EXPERIMENTS[name]
    kind = OPTIONS[experiment.paper.game]
    for scale in SCALES:
        for cell in experiment.grid(scale):
            options = kind.resolve(parse_flags(kind, "game", as_flags(cell)))
            assert options.eval_messages == "sample" or kind is ReconstructionOptions
            if scale == "paper":
                theirs = {
                    k: as_text(v) for k, v in experiment.paper.settings.items() if k not in cell
                }
                assert {k: as_text(getattr(options, k)) for k in theirs} == theirs
    for claim in experiment.claims:
        for wanted in claim.cells:
            assert any(wanted.items() <= cell.items() for cell in experiment.cells)


@pytest.mark.parametrize(
    ("low", "high", "published", "margin", "verdict"),
    [
        (0.01, 0.02, 0.08, 0, "held"),
        (-0.01, 0.05, 0.08, 0, "undecided"),
        (-0.01, 0.03, 0.08, 0, "failed"),
        (-0.09, -0.01, 0.08, 0, "failed"),
        (-0.09, -0.01, -0.08, 0, "held"),
        (-0.05, 0.01, -0.08, 0, "undecided"),
        (-0.03, 0.5, -0.08, 0, "failed"),
        (-0.01, 0.01, math.nan, 0, "undecided"),
        (-0.02, -0.01, math.nan, 0, "failed"),
        (-0.04, 0.04, 0, 0.05, "held"),
        (-0.04, 0.06, 0, 0.05, "undecided"),
        (-0.2, -0.06, 0, 0.05, "failed"),
    ],
)
def test_the_rule(low, high, published, margin, verdict):
    ours = Estimate((low + high) / 2, low, high, 5, p=0.01 if low * high > 0 else 0.3)
    assert judge(ours, published, margin) == verdict
    assert judge(ours._replace(n=4), published, margin) == "undecided"


def test_a_verdict_needs_the_corrected_p_value(invented):
    def finals(options, seed):
        gain = (seed - 100 + 0.3) / 20 * (options["noise"] == 0.1)  # Alone, p = 0.03.
        return {"topsim": gain, "posdis": gain}

    rise, *_ = findings_of(*invented("noise1", finals, range(100, 105), noise=[0, 0.1]))
    assert rise.low > 0 and rise.p_holm == pytest.approx(2 * rise.p)
    assert rise.verdict == "undecided"


@pytest.mark.slow
@pytest.mark.parametrize(("n_values", "n_attributes"), [(50, 2), (10, 2), (3, 2)])
def test_the_cost_is_the_games_own_length(tmp_path, n_values, n_attributes):
    cell = {"n_values": str(n_values), "n_attributes": str(n_attributes), "n_epochs": "3"}
    run = prepare(GAME, as_flags(cell | {"preset": "paper", "out_dir": str(tmp_path)}))
    assert n_updates(cell) == 3 * run.updates_per_epoch


def test_a_cell_without_a_level_stays_out_of_the_comparison(invented, tmp_path):
    experiment, _ = invented("noise1", lambda *_: {"topsim": 0.5}, [100], noise=[0.1])
    manifest = read_manifest(tmp_path)
    options = {name: value for name, value in manifest.runs[0].options.items() if name != "noise"}
    runs = [*manifest.runs, SweepRun(tmp_path / "not started", options, 100)]
    write_manifest(tmp_path, Manifest(manifest.game, runs))
    rows = comparison.compare(experiment, report.view_of(experiment, read_study(tmp_path)))
    assert list(rows.dropna(subset="value")["level"]) == ["0.1"] and rows["level"].nunique() == 16


def test_seeds_start_at_100_unless_named():
    assert fresh_seeds("3") == [100, 101, 102]
    assert fresh_seeds("7,200-201") == [7, 200, 201]


@pytest.mark.slow
@pytest.mark.parametrize(("overlap", "verdict"), [(0, "held"), (-0.2, "failed")])
def test_noise_adds_to_a_populations_effect_or_replaces_it(invented, overlap, verdict):
    def finals(options, seed):
        large, noisy = options["pairs"] == 16, options["noise"] > 0
        return {"topsim": 0.2 * large + 0.3 * noisy + (overlap + seed % 2 / 100) * large * noisy}

    experiment, view = invented("populations", finals, pairs=[1, 16], slowest=[1])
    adds = findings_of(experiment, view)[-1]
    assert (adds.value, adds.verdict) == (pytest.approx(overlap + 0.005), verdict)


def test_claims_are_judged_for_each_setting_the_user_swept(invented):
    def finals(options, seed):
        gain = options["noise"] if options["dataset"] == "shapes3d" else 0
        return {"topsim": seed / 1000 + gain + options["noise"] * (-1) ** seed / 100}

    experiment, view = invented("noise1", finals, noise=[0, 0.1], dataset=["shapes3d", "symbolic"])
    rises, stays, untested, *_ = findings_of(experiment, view)
    assert (rises.verdict, stays.verdict, untested.verdict) == ("held", "failed", "undecided")
    assert (rises.published, rises.value) == pytest.approx((0.87 - 0.79, 0.1))
    assert stays.measure.endswith("with dataset symbolic") and untested.n == 0


def test_published_values_stand_beside_the_cell_they_belong_to(invented):
    world = {"n_values": [50], "n_attributes": [2], "vocab_size": [10], "max_len": [4]}
    experiment, view = invented(
        "pressure4", lambda o, seed: {"acc_attr": (seed - 100) / 10}, ct=[0.1], **world
    )
    (table,) = comparison.tables(experiment, comparison.compare(experiment, view))
    assert [[entry.text for entry in row] for row in table.rows] == [
        ["receiver linear", "0.1", "0.250", "0.400", "0.948"],
        ["receiver recurrent", "0.1", "0.250", "0.400", "0.643"],
    ]
    assert table.rows[0][-1].details == ["[0.826, 1.070]"]
    assert list(departures(experiment, view)) == []


@pytest.mark.slow
def test_the_report_opens_with_the_claims_and_the_published_values(invented, tmp_path, monkeypatch):
    monkeypatch.setattr(catalog, "draw_all", lambda *_: [])

    def finals(options, seed):
        return {"topsim": 0.7 + options["noise"] * (1 + seed % 2 / 10)}

    experiment, _ = invented("noise1", finals, noise=[0, 0.1])
    report.report(experiment, tmp_path)
    claims, values = (
        list(csv.DictReader((tmp_path / "report" / name).read_text("utf-8").splitlines()))
        for name in ("claims.csv", "published.csv")
    )
    assert (claims[0]["verdict"], claims[0]["ours"]) == ("held", "0.105")
    assert (values[0]["ours"], values[0]["published"]) == ("0.7", "0.79")
    assert (tmp_path / "report/figures/published.pdf").is_file()


def test_a_sweep_without_a_finished_run_has_only_undecided_claims(invented, tmp_path):
    experiment, _ = invented("pressure3", lambda *_: {}, [100])
    for status in tmp_path.glob("*/status.json"):
        status.unlink()
    view = report.view_of(experiment, read_study(tmp_path))
    assert {finding.verdict for finding in findings_of(experiment, view)} == {"undecided"}
    assert list(comparison.compare(experiment, view)["n"]) == [0] * 6


def test_transmission_counts_only_seeds_of_matched_accuracy(invented):
    def finals(options, seed):
        lags = options["ct"] and seed == 100
        return {
            "acc_attr": 0.9 - 0.1 * lags,
            "transmission_mean_acc_attr": options["ct"] - 9 * lags,
        }

    finding = findings_of(*invented("transmission", finals, range(100, 108)))[0]
    assert (finding.verdict, finding.value, finding.n) == ("held", 1, 7)


@pytest.mark.slow
def test_correlations_are_taken_within_each_group(invented):
    def finals(options, seed):
        sign = 1 if options["receiver"] == "recurrent" else -1
        noise = (seed * options["max_len"]) % 3
        return {"train_acc_attr": 0.9, "acc_attr": seed, "topo_pearson": sign * seed + noise}

    experiment, view = invented("pressure1", finals)
    recurrent, linear, *_ = findings_of(experiment, view)
    assert (recurrent.verdict, recurrent.published, recurrent.n) == ("held", 0.738, 60)
    assert (linear.verdict, linear.published, linear.n) == ("failed", 0.923, 84)
    assert list(comparison.compare(experiment, view)["n"][:5]) == [60, 60, 60, 0, 0]


def test_departures_from_the_paper_are_said_plainly(invented):
    experiment, view = invented(
        "noise4", lambda *_: {"acc": 1}, [3], "quick", noise=[0.25], dataset=["symbolic"], lr=[0.5]
    )
    assert list(departures(experiment, view)) == [
        "The data is not the paper's: symbolic, in place of shapes3d.",
        "The length is not the paper's: 6,000 updates, in place of 200,000.",
        "Settings are not the paper's: preset quick, not paper; lr 0.5, not 0.0001; noise 0.25.",
        "Finished seeds: as few as 1 in a cell, in place of 100.",
        "Some seeds are below 100, where presets are tuned.",
    ]
    with pytest.raises(InputError, match=r"holds runs of games\.noisy_images"):
        report.view_of(EXPERIMENTS["pressure4"], view.study)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ("noise17", "no experiment noise17"),
        ("--scale smoke", "name first"),
        ("noise1 --report_only --noise 0", "leave out --noise"),
        ("noise1 --random_seed 3", "give --seeds"),
        ("noise1 --last 0", "--last must be"),
        ("methods --dry_run", "methods has no --dry_run"),
        ("methods --noise 0.1", "methods has no --noise"),
        ("methods --report_only --seeds 3", "leave out --seeds"),
    ],
)
def test_mistakes_are_named(params, message):
    with pytest.raises(InputError, match=message):
        main(params.split())


def test_list_names_every_experiment_with_its_cost(capsys):
    main(["--list"])
    shown = capsys.readouterr().out
    assert set(EXPERIMENTS) <= set(shown.split())
    noise1 = next(line for line in shown.splitlines() if "noise1 " in line)
    assert noise1.split()[-2:] == ["1,600", "320.0"]  # 16 levels, 100 seeds, 200,000 updates.


@pytest.mark.slow
def test_a_smoke_run_trains_transmits_and_reports(tmp_path, monkeypatch):
    figures = catalog._figures  # Drawing is slow, so only the figure that is checked is drawn.
    monkeypatch.setattr(
        catalog, "_figures", lambda *x: (f for f in figures(*x) if f[1] == "transmission")
    )
    flags = "transmission --scale smoke --seeds 1 --n_values 3 --engine builtin --jobs 1"
    main([*flags.split(), "--out_dir", str(tmp_path)])
    runs = list(csv.DictReader((tmp_path / "report/runs.csv").read_text().splitlines()))
    assert [(run["ct"], run["seed"]) for run in runs] == [("0", "100"), ("1", "100")]
    assert all(0 < float(run["transmission_mean_acc_attr"]) <= 1 for run in runs)
    page = (tmp_path / "report/report.html").read_text("utf-8")
    assert "0 held, 0 failed, 3 undecided" in page and "n_values 3, not 10" in page
    assert (tmp_path / "report/figures/transmission.pdf").is_file()
