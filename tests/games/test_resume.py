import errno
import itertools
import json
import multiprocessing
import os
import resource
import signal
import sys
import time
from pathlib import Path

import pytest
import torch

from compolab.files.runs import RunFolder
from games import transmit
from games.reconstruction.options import ReconstructionOptions
from games.runner.preparing import prepare
from games.runner.recorder import Recorder

NOISY = "--noise 0.2 --noise_warmup 15 --noise_cycle 7,4 --noise_kl 0.1 --ct 0.1"


def start(lab, setting, flags, file_size_limit=None):
    """Train in a fork, which needn't import torch again. Returns it, with its stdout and stderr."""
    if sys.platform != "linux" or torch.cuda.is_available():
        pytest.skip("torch can't be forked here")
    main, (reading, writing) = lab.module(setting).main, os.pipe()

    def train():
        sys.stdout = sys.stderr = os.fdopen(writing, "w", buffering=1)
        if file_size_limit:
            resource.setrlimit(resource.RLIMIT_FSIZE, (file_size_limit, file_size_limit))
        main(lab.params(setting, flags, "cut"))

    process = multiprocessing.get_context("fork").Process(target=train, daemon=True)
    process.start()
    os.close(writing)
    return process, os.fdopen(reading)


def snapshot(folder):
    files = [path for path in folder.path.iterdir() if path.name != ".lock"]
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["images", "recurrent"])
def test_a_killed_process_ends_with_the_numbers_of_one_never_stopped(lab, refused, setting, engine):
    flags = f"{NOISY} --n_epochs 14 --batch_size 16 --engine {engine}"
    expected = lab.results(lab.train(setting, flags))
    for how, status, pause in [(signal.SIGKILL, -9, 0.003), (signal.SIGINT, 130, 0.02)]:
        process, output = start(lab, setting, flags)
        with output:
            assert len(list(itertools.islice((x for x in output if x[0] == "{"), 2))) == 2
            time.sleep(pause)
            os.kill(process.pid, signal.SIGSTOP)
            try:
                assert "another process" in refused(lab.train, setting, flags, "cut")
            finally:
                os.kill(process.pid, how)
                os.kill(process.pid, signal.SIGCONT)
            assert "Traceback" not in output.read()
        process.join()
        assert process.exitcode == status
    assert RunFolder(lab.root / "cut").status()["state"] == "unfinished"
    assert lab.results(lab.train(setting, flags, "cut")) == expected


@pytest.mark.slow
@pytest.mark.parametrize("room", [2_000, 100_000])
def test_a_disk_that_fills_mid_write_loses_nothing(lab, room):
    lab.train("linear", "--n_epochs 3", "cut")
    log = lab.root / "cut/metrics.jsonl"
    # Room for part of the next log line, or for the line but not the checkpoint.
    limit = max(room, log.stat().st_size + 100)
    process, output = start(lab, "linear", "--n_epochs 6", limit)
    with output:
        last_line = output.readlines()[-1]
    process.join()
    assert process.exitcode == 1
    assert last_line.startswith("error: ") and str(lab.root / "cut") in last_line
    resumed = lab.train("linear", "--n_epochs 6", "cut")
    assert lab.results(resumed) == lab.results(lab.train("linear", "--n_epochs 6"))


@pytest.mark.slow
def test_a_stack_survives_a_failure_at_every_single_write(lab, monkeypatch):
    flags = [
        f"{NOISY} --n_epochs 3 --validation_freq 2 --updates_per_epoch 2 --random_seed {s}"
        for s in (1, 2)
    ]
    expected = [lab.results(folder) for folder in lab.train_many("linear", flags, "whole")]
    for fatal in itertools.count():
        writes = itertools.count()

        def fsync(_, writes=writes, fatal=fatal):
            if next(writes) == fatal:
                raise OSError(errno.ENOSPC, "No space left on device")

        monkeypatch.setattr(os, "fsync", fsync)
        try:
            lab.train_many("linear", flags, f"cut{fatal}-")
            break
        except SystemExit as stop:
            assert stop.code == 1
        resumed = lab.train_many("linear", flags, f"cut{fatal}-")
        assert [lab.results(folder) for folder in resumed] == expected, fatal
        assert [folder.config()["execution"]["slot"] for folder in resumed] == [0, 1]
    assert fatal > 15


@pytest.mark.slow
def test_a_member_of_a_stack_goes_on_alone_with_the_stacks_numbers(lab):
    flags = [f"--random_seed {seed} --ct {seed / 4} --noise {seed / 8}" for seed in range(3)]
    whole = lab.train_many("symbolic", [f"{each} --n_epochs 4" for each in flags], "whole")
    lab.train_many("symbolic", flags, "half")
    for slot in (0, 2):
        extended = lab.train("symbolic", f"{flags[slot]} --n_epochs 4", f"half{slot}")
        assert lab.results(extended) == lab.results(whole[slot])


@pytest.mark.slow
@pytest.mark.parametrize("optimizer", ["adam", "sgd", "adagrad"])
def test_more_epochs_extend_a_run_on_either_engine(lab, engine, optimizer):
    flags = f"{NOISY} --optimizer {optimizer} --target_acc 0.1"
    lab.train("linear", f"{flags} --n_epochs 1 --engine builtin", "short")
    extended = lab.train("linear", f"{flags} --n_epochs 3 --engine {engine}", "short")
    assert extended.config()["options"]["n_epochs"] == 3
    assert lab.results(extended) == lab.results(lab.train("linear", f"{flags} --n_epochs 3"))


@pytest.mark.slow
def test_validation_changes_no_weight(lab):
    often, once = (
        lab.train("recurrent", f"{NOISY} --n_epochs 3 --validation_freq {f}") for f in (1, 0)
    )
    assert lab.results(often)["weights"] == lab.results(once)["weights"]
    assert once.lines() == often.lines()[-1:]


def test_a_finished_run_is_left_alone_and_changes_are_refused_by_name(lab, refused):
    folder = lab.train("linear", folder="done")
    before = snapshot(folder)
    lab.train("linear", folder="done")
    for flags in ["--lr 0.5", "--n_epochs 1", "--random_seed 2", "--threads 2", "--noise 0.1"]:
        assert flags.split()[0] in refused(lab.train, "linear", flags, "done")
    assert "games.reconstruction" in refused(lab.train, "symbolic", "", "done")
    assert snapshot(folder) == before


@pytest.mark.slow
def test_a_resumed_run_takes_its_seed_threads_and_kernel_from_its_folder(lab, refused):
    common = "--preset quick --train_fraction 0.9995 --updates_per_epoch 1 --batch_size 4"
    common += f" --no_cuda --out_dir {lab.root}/run"
    main, folder = lab.module("images").main, RunFolder(lab.root / "run")
    main(f"{common} --n_epochs 1 --threads 2 --kernel torch".split())
    first = folder.config()["execution"]
    assert "--kernel" in refused(main, f"{common} --n_epochs 2 --kernel fused".split())
    main(f"{common} --n_epochs 2".split())
    assert folder.config()["execution"] == first
    assert (first["threads"], first["kernel"], len(folder.lines())) == (2, "torch", 2)


@pytest.mark.slow
def test_a_changed_data_file_is_refused(lab, refused):
    world = lab.root / "world.txt"
    params = f"--dataset {world} --out_dir {lab.root}/run --n_epochs".split()
    world.write_text("0 0\n0 1\n1 0\n1 1\n")
    lab.module("linear").main([*params, "1"])
    world.write_text("0 1\n0 0\n1 0\n1 1\n")
    for n_epochs in "12":
        assert "--dataset" in refused(lab.module("linear").main, [*params, n_epochs])


@pytest.mark.slow
def test_a_run_whose_data_has_moved_goes_on_and_is_transmitted(lab, refused):
    (lab.root / "old").mkdir()
    (lab.root / "old/w.txt").write_text("0 0\n0 1\n1 0\n1 1\n")
    main, folder = lab.module("linear").main, RunFolder(lab.root / "run")
    main(f"--dataset {lab.root}/old/w.txt --out_dir {folder.path} --n_epochs 1".split())
    moved = (lab.root / "old").rename(lab.root / "new") / "w.txt"
    assert "--dataset" in refused(transmit.main, [str(folder.path)])
    transmit.main(f"{folder.path} --dataset {moved} --updates 20".split())
    assert len(folder.lines("transmission.jsonl")) == 3
    main(f"--dataset {moved} --out_dir {folder.path} --n_epochs 2".split())
    assert len(folder.lines()) == 2


@pytest.mark.slow
def test_an_interrupted_run_can_be_cut_short(lab, refused, monkeypatch):
    def interrupt(self, epoch):
        if epoch == 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Recorder, "on_epoch_begin", interrupt)
        lab.train("linear", "--n_epochs 100", "cut")
    assert "at least 3" in refused(lab.train, "linear", "--n_epochs 2", "cut")
    short = lab.train("linear", "--n_epochs 3", "cut")
    assert lab.results(short) == lab.results(lab.train("linear", "--n_epochs 3"))


def test_a_loaded_checkpoint_keeps_its_split_or_warns(lab, capsys):
    first = lab.train("linear", "--random_seed 5")
    flags = f"--n_epochs 3 --load_from_checkpoint {first.path}/checkpoint.pt"
    lab.module("linear").main(lab.params("linear", flags, "same")[2:])  # Without a seed.
    assert RunFolder(lab.root / "same").config()["options"]["random_seed"] == 5
    assert "warning" not in capsys.readouterr().err
    lab.train("linear", flags)
    assert "warning: the checkpoint was trained with --random_seed 5" in capsys.readouterr().err


def test_a_loaded_checkpoint_keeps_its_preset_unless_a_flag_names_one(lab):
    first = lab.train("symbolic", "--preset compositional")  # Its receiver has fewer layers.
    flags = f"--dataset symbolic --n_epochs 3 --load_from_checkpoint {first.path}/checkpoint.pt"
    for more, preset in (("", "compositional"), ("--preset paper", "paper")):
        params = f"{flags} {more} --out_dir {lab.root}/next".split()
        assert prepare(lab.module("symbolic").GAME, params).options.preset == preset


def test_runs_never_share_a_checkpoint_dir(lab, refused):
    flags = [f"--checkpoint_dir {lab.root}/kept --lr {lr}" for lr in (0.1, 0.2)]
    assert "--checkpoint_dir" in refused(lab.train_many, "linear", flags, "run")
    (lab.root / "kept").touch()
    assert "is a file" in refused(lab.train, "linear", flags[0])


def test_a_run_from_a_gpu_is_not_silently_moved_to_the_cpu(lab, refused):
    folder = lab.train("linear", folder="gpu")
    config = folder.config()
    config["execution"]["device"] = "cuda"
    (folder.path / "config.json").write_text(json.dumps(config))
    assert "device cuda (now cpu)" in refused(lab.train, "linear", "--n_epochs 3", "gpu")


def test_files_that_are_not_a_runs_are_never_overwritten(lab, refused):
    for name in ("metrics.jsonl", "config.json"):
        (lab.root / name[:3]).mkdir()
        (lab.root / name[:3] / name).write_text("{}")
        assert name in refused(lab.train, "linear", "", name[:3])
        assert (lab.root / name[:3] / name).read_text() == "{}"


@pytest.mark.slow
def test_eggs_checkpoint_flags(lab, refused, engine):
    flags = f"{NOISY} --n_epochs 4 --engine {engine}"
    whole = lab.train("linear", f"{flags} --checkpoint_dir {lab.root}/kept --checkpoint_freq 2")
    assert sorted(path.name for path in (lab.root / "kept").iterdir()) == [
        "2.tar",
        "4.tar",
        "final.tar",
    ]
    assert lab.weights(lab.root / "kept/final.tar") == lab.results(whole)["weights"]

    flags += f" --load_from_checkpoint {lab.root}/kept/2.tar"
    assert lab.train("linear", flags).lines() == whole.lines()[2:]
    assert "another network" in refused(lab.train, "linear", f"{flags} --hidden_size 8")
    assert "--optimizer" in refused(lab.train, "linear", f"{flags} --optimizer adagrad")
    assert "--n_epochs" in refused(lab.train, "linear", f"{flags} --n_epochs 2")


@pytest.mark.slow
def test_a_preemptable_job_finds_its_run_again(lab, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "77")
    for n_epochs in (1, 2):
        flags = f"--preemptable --checkpoint_dir {lab.root}/jobs --n_epochs {n_epochs}"
        lab.module("linear").main(lab.params("linear", flags)[:-2])
    assert lab.results(RunFolder(lab.root / "jobs/77")) == lab.results(lab.train("linear"))


def test_checkpoints_never_run_code(lab, refused):
    class Trap:
        def __reduce__(self):
            return Path.touch, (lab.root / "sprung",)

    torch.save({"format_version": 1, "epoch": Trap()}, lab.root / "trap.pt")
    (lab.root / "text.pt").write_text("not a checkpoint")
    for name in ("trap.pt", "text.pt", "absent.pt"):
        assert name in refused(lab.train, "linear", f"--load_from_checkpoint {lab.root}/{name}")
    assert not (lab.root / "sprung").exists()


@pytest.mark.slow
def test_a_newer_format_is_refused(lab, refused):
    folder = lab.train("linear", folder="new")
    (folder.path / "config.json").write_text(json.dumps(folder.config() | {"format_version": 99}))
    assert "upgrade" in refused(lab.train, "linear", "", "new")


@pytest.mark.slow
def test_a_run_keeps_the_defaults_it_began_with_but_not_a_dropped_flag(lab, refused, monkeypatch):
    lab.train("linear", "--noise 0.1", "old")
    expected = lab.results(lab.train("linear", "--noise 0.1 --n_epochs 3"))
    monkeypatch.setitem(ReconstructionOptions.PRESETS["quick"], "lr", 0.5)
    assert "--noise 0.1 (now 0.0)" in refused(lab.train, "linear", "--n_epochs 3", "old")
    assert lab.results(lab.train("linear", "--noise 0.1 --n_epochs 3", "old")) == expected
