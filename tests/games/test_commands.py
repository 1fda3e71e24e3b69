import json
import os
import pty
import re
import subprocess
import sys
from statistics import fmean

import pytest
import torch

from compolab.cli import main as compolab
from compolab.files.runs import RunFolder
from games import Game


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "flags", "least"),
    [
        ("images", "--noise 0.1 --noise_warmup 300 --updates_per_epoch 250", {"acc_attr": 0.7}),
        ("symbolic", "--noise 0.05 --ct 0.1 --updates_per_epoch 400", {"acc": 0.7}),
        ("linear", "--ct 0.1 --updates_per_epoch 250", {"train_acc": 0.9, "acc_attr": 0.3}),
        ("recurrent", "--noise 0.02 --updates_per_epoch 250", {"train_acc": 0.5, "acc_attr": 0.4}),
    ],
)
def test_the_games_learn(lab, setting, flags, least):
    last = lab.train(setting, flags).lines()[-1]
    assert all(last[name] > value for name, value in least.items()), last


@pytest.mark.slow
@pytest.mark.parametrize("reference", ["hidden", "hidden_detached", "meaning"])
@pytest.mark.parametrize(
    ("setting", "world", "strength"), [("symbolic", "", 5), ("linear", "--n_values 5,5,5,5", 1)]
)
def test_pressure_raises_the_correlation_in_either_game(lab, setting, world, strength, reference):
    common = f"{world} --topo_reference {reference} --updates_per_epoch 100 --kl 0.01"
    flags = [
        f"{common} --ct {ct} --random_seed {seed}" for ct in (0, strength) for seed in range(4)
    ]
    rho = [folder.lines()[-1]["topo_pearson"] for folder in lab.train_many(setting, flags, "ct")]
    assert fmean(rho[4:]) > fmean(rho[:4]) + 0.05, rho


@pytest.mark.slow
@pytest.mark.parametrize("channel", ["matrix", "permutation"])
@pytest.mark.parametrize("setting", ["symbolic", "linear"])
def test_noise_changes_training_only_after_the_warm_up(lab, setting, channel):
    flags = f"--channel {channel} --noise_warmup 10 --noise"
    clean, noisy = (lab.train(setting, f"{flags} {noise}").lines() for noise in (0, 0.5))
    assert [line["noise"] for line in noisy] == [0.5, 0.5]
    assert clean[0]["loss"] == noisy[0]["loss"]
    assert abs(clean[1]["loss"] - noisy[1]["loss"]) > 1e-4
    assert clean[1]["acc_noisy"] == clean[1]["acc"]


@pytest.mark.slow
def test_the_noise_and_its_kl_come_and_go_together(lab, capsys):
    flags = "--n_epochs 5 --l2 0 --lr 1e-12 --noise_warmup 10 --noise_cycle 10,20 --noise_start 0.1"
    plain, raised, always = (
        lab.train("symbolic", f"{flags} --noise 0.3 {kl}").lines()
        for kl in ("--kl 0.5", "--kl 0.5 --noise_kl 2", "--kl 2.5")
    )
    assert "then 0.3 for 10 and 0.1 for 20 in turn" in capsys.readouterr().err
    # The weights stand still, so the losses differ by the KL's weight alone.
    expected = [plain[0], always[1], plain[2], plain[3], always[4]]
    assert [x["loss"] for x in raised] == pytest.approx([x["loss"] for x in expected])
    assert always[1]["loss"] > plain[1]["loss"] + 0.001


@pytest.mark.slow
def test_noise_acts_where_the_papers_put_it(lab):
    cases = [("images", "matrix"), ("images", "permutation"), ("linear", "matrix")]
    when = [lab.stack(setting, f"--channel {kind}").game.sender.when for setting, kind in cases]
    assert when == ["before", "after", "after"]


@pytest.mark.slow
def test_acc_noisy_is_that_of_a_tight_code_through_the_channel(lab):
    # With as many messages as meanings, every error in either symbol makes the answer wrong.
    flags = "--vocab_size 4 --ct 5 --topo_reference meaning --updates_per_epoch 300 --lr 0.003"
    last = lab.train("symbolic", f"{flags} --noise 0.2 --noise_warmup 599").lines()[-1]
    assert last["acc"] == 1
    assert last["acc_noisy"] == pytest.approx(0.8**2, abs=0.04)


def test_stdout_is_the_log_and_stderr_tells_the_story(lab, capsys):
    folder = lab.train("symbolic", "--noise 0.1 --noise_warmup 20")
    out, err = capsys.readouterr()
    assert out == (folder.path / "metrics.jsonl").read_text()
    lines = [json.loads(line, parse_constant=pytest.fail) for line in out.splitlines()]
    assert [(x["mode"], x["epoch"], x["updates"]) for x in lines] == [
        ("test", 1, 10),
        ("test", 2, 20),
    ]
    assert "data symbolic | seed 1 | matrix noise 0.0 for 20 updates, then 0.1" in err
    assert "warning: the run ends after 20 updates, before the warm-up does" in err
    assert re.search(r"cube.*cylinder.*sphere.*capsule", err)
    message = re.search(r"green,capsule,(\d \d),100", (folder.path / "language.csv").read_text())[1]
    assert re.search(rf"green.* {message} +\W\n", err)


@pytest.mark.slow
def test_a_terminal_gets_a_live_display_and_no_json(lab):
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "games.reconstruction", *lab.params("linear")]
    with subprocess.Popen(
        command, stdout=terminal, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(terminal)
        shown = b""
        while b"saved in" not in shown:
            shown += os.read(screen, 4096)
    os.close(screen)
    assert process.returncode == 0
    assert b"epoch 2/2" in shown and b'"mode"' not in shown


@pytest.mark.slow
def test_without_out_dir_each_run_gets_a_new_folder(lab, monkeypatch):
    monkeypatch.chdir(lab.root)
    for _ in range(2):
        lab.module("linear").main(lab.params("linear")[:-2])
    states = [RunFolder(path).status()["state"] for path in (lab.root / "runs").iterdir()]
    assert states == ["finished"] * 2


def test_presets_hold_the_papers_values_and_yield_to_flags(lab):
    images, reconstruction = (
        lab.run("images").spec.options,
        lab.run("linear").spec.options,
    )
    paper = images.resolve({"preset": "paper", "batch_size": 8})
    assert (paper.lr, paper.n_epochs * paper.updates_per_epoch) == (1e-4, 200_000)
    assert (paper.noise_warmup, paper.eval_messages, paper.batch_size) == (0, "sample", 8)
    assert images.resolve({}).preset == "default"
    assert reconstruction.resolve({"preset": "paper"}).n_epochs == 100
    assert reconstruction.resolve({"preset": "paper"}).lr == 0.01
    assert (reconstruction.resolve({}).grid, reconstruction.resolve({}).preset) == (
        [50, 50],
        "default",
    )


@pytest.mark.slow
def test_the_compositional_preset_generalises_better_without_the_labels(lab):
    flags = "--n_values 50 --n_epochs 1 --updates_per_epoch 1000 --preset"
    quick, best = (lab.train("linear", f"{flags} {name}") for name in ("quick", "compositional"))
    assert best.config()["options"]["ct"] == 0
    for name in ("acc_attr", "posdis"):
        assert best.lines()[-1][name] > quick.lines()[-1][name] + 0.15


def test_none_switches_a_presets_cycle_off(lab):
    cycles = [
        lab.run("symbolic", f"--preset compositional {flags}").options.noise_cycle
        for flags in ("--noise_cycle 3,4", "--noise_cycle none")
    ]
    assert cycles == [[3, 4], None]


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["symbolic", "recurrent"])
def test_measuring_a_run_gives_its_last_log_line(lab, capsys, setting):
    folder = lab.train(setting, "--eval_messages sample")
    capsys.readouterr()
    compolab(["measure", str(folder.path), "--json", "--permutations", "1"])
    measured, last = json.loads(capsys.readouterr().out)["metrics"], folder.lines()[-1]
    for name in ("topsim", "topsim_hamming", "posdis", "bosdis", "conflict_count", "entropy"):
        assert measured[name]["value"] == pytest.approx(last[name])


@pytest.mark.slow
def test_updates_to_target_is_the_first_validation_that_reached_it(lab):
    lines = lab.train("symbolic", "--n_epochs 10 --updates_per_epoch 20 --target_acc 0.7").lines()
    first = next(line["updates"] for line in lines if line["acc_attr"] >= 0.7)
    assert 20 < first < 200
    assert [x["updates_to_target"] for x in lines] == [
        None if x["updates"] < first else first for x in lines
    ]


@pytest.mark.slow
def test_tensorboard_gets_the_logged_values(lab):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    folder = lab.train("linear", f"--tensorboard --tensorboard_dir {lab.root}/board")
    scalars = EventAccumulator(str(lab.root / "board")).Reload().Scalars("test/loss")
    assert [x.value for x in scalars] == pytest.approx([line["loss"] for line in folder.lines()])


@pytest.mark.slow
def test_a_nan_stops_the_run_and_keeps_the_log(lab, capsys, monkeypatch, engine):
    def objective(self, task_loss, message):
        return task_loss * next(factors, float("nan"))

    factors = iter([1.0] * 14)  # The first epoch's ten updates, and its evaluation.
    monkeypatch.setattr(Game, "objective", objective)
    for _ in range(2):  # Running it again changes nothing.
        with pytest.raises(SystemExit) as stop:
            lab.train("linear", f"--n_epochs 500 --engine {engine}", "nan")
        assert stop.value.code == 1
        assert "error: the loss turned NaN or infinite in epoch 2" in capsys.readouterr().err
        assert [line["epoch"] for line in RunFolder(lab.root / "nan").lines()] == [1]


@pytest.mark.parametrize(
    ("setting", "flags"),
    [
        *(("images", f"--noise {value}") for value in ("1.5", "-0.1", "nan", "loud")),
        ("images", "--noise_start 2"),
        *(("images", f"--noise_cycle {value}") for value in ("500", "5,0", "5,5,5", "on,off")),
        ("images", "--temperature 0"),
        ("images", "--vocab_size 1"),
        ("images", "--ct -1"),
        ("images", "--lr inf"),
        ("images", "--tile 7"),
        ("images", "--features smell"),
        ("images", "--dataset nowhere"),
        ("images", "--kernel fused --filters 3"),
        ("images", "--vocab 5"),
        ("images", "--preemptable"),
        ("symbolic", "--tile 8"),
        ("symbolic", "--train_fraction 0.5"),
        ("linear", "--fp16"),
        ("linear", "--lr 1e39 --optimizer sgd"),
        ("linear", "--batch_size 5000 --ct 0.1"),
        ("symbolic", "--holdout 0.9"),
        ("symbolic", "--holdout 0.2 --features shape"),
        ("linear", "--train_fraction 1"),
        ("linear", "--train_fraction 0.001"),
        ("linear", "--n_attributes 30"),
        ("linear", "--n_values 3,4 --n_attributes 3"),
        ("linear", "--batch_size 1"),
        ("linear", "--n_epochs 0"),
        ("linear", "--random_seed -1"),
        ("linear", "--noise_matrix nowhere.txt"),
    ],
)
def test_a_bad_option_gets_one_line_naming_it_and_no_folder(lab, refused, setting, flags):
    assert flags.split()[0] in refused(lab.train, setting, flags)
    assert not list(lab.root.iterdir())


@pytest.mark.parametrize(
    "text",
    [
        "0.9 0.1\n0.25 0.75",
        "\ufeff0.9,0.1\r\n,\r\n0.25,0.75\r\n",
        "0,9;0,1\n0,25;0,75",
        '"0.9"\t1e-1\n.25\t.75',
    ],
)
def test_a_matrix_file_is_read_as_users_save_it(lab, text):
    (lab.root / "w.csv").write_text(text, encoding="utf-8", newline="")
    stack = lab.stack("symbolic", f"--vocab_size 2 --noise_matrix {lab.root}/w.csv")
    assert stack.run.options.noise_matrix == [[0.9, 0.1], [0.25, 0.75]]
    received = stack.channel(torch.ones(1, 20_000, dtype=torch.long))
    assert received.float().mean() == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0.9 0.2\n0.2 0.9", "isn't stochastic"),
        ("0.9 0.2\n0.1 0.8", "transpose"),
        ("1.5 -0.5\n0 1", "negative"),
        ("1 0\n1", "expected 2 cells"),
        ("a b\n1 0\n0 1", "line 1"),
        ("1 0 0\n0 1 0\n0 0 1", "--vocab_size"),
        ("", "is empty"),
    ],
)
def test_a_bad_matrix_is_refused(lab, refused, text, cause):
    (lab.root / "w.txt").write_text(text)
    line = refused(lab.train, "symbolic", f"--vocab_size 2 --noise_matrix {lab.root}/w.txt")
    assert "--noise_matrix" in line and cause in line
