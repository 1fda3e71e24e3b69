"""Damaged files, replaced images and runs that memory can't hold."""

import numpy as np
import pytest
import torch


def zero_a_tensor(content, checkpoint):
    weights = max(torch.load(checkpoint, weights_only=True)["model"].values(), key=torch.numel)
    part = weights.numpy().tobytes()[:64]
    assert part in content
    return content.replace(part, bytes(64))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "damaged"),
    [
        ("checkpoint.pt", zero_a_tensor),
        ("checkpoint.pt", lambda content, _: content[:1000]),
        ("metrics.jsonl", lambda content, _: content[: content.index(b"\n") + 1]),
        ("language.csv", lambda content, _: content[:-20]),
        ("status.json", lambda *_: b""),
    ],
)
def test_a_damaged_run_ends_with_the_numbers_of_a_whole_one(lab, capsys, name, damaged):
    path = lab.train("symbolic", folder="hurt").path / name
    path.write_bytes(damaged(path.read_bytes(), path))
    capsys.readouterr()
    mended = lab.train("symbolic", "--n_epochs 3", "hurt")
    assert f"{path} is damaged" in capsys.readouterr().err
    assert lab.results(mended) == lab.results(lab.train("symbolic", "--n_epochs 3"))


@pytest.mark.slow
def test_other_pixels_under_the_same_labels_are_refused(lab, capsys):
    def save(seed):
        images = np.random.default_rng(seed).integers(256, size=(36, 16, 16, 3), dtype=np.uint8)
        np.savez(file, images=images, labels=np.indices((3, 3)).reshape(2, -1).T.repeat(4, 0))

    file = lab.root / "mine.npz"
    flags = f"--dataset {file} --train_fraction 0.5 --updates_per_epoch 1"
    save(0)
    lab.train("images", flags, "run")
    save(1)
    with pytest.raises(SystemExit):
        lab.train("images", f"{flags} --n_epochs 3", "run")
    assert f"error: --dataset {file} changed" in capsys.readouterr().err
    assert len(lab.train("images", f"{flags} --n_epochs 3 --accept_changes", "run").lines()) == 3


@pytest.mark.slow
@pytest.mark.skipif("sys.platform != 'linux'", reason="the limit is set on Linux")
def test_a_run_too_large_for_memory_gets_one_line_and_frees_its_folder(lab, capsys, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setattr("games.runner.memory._free_bytes", lambda: 200 * 2**20)
        lab.train("symbolic", "--batch_size 16384 --vocab_size 1000 --max_len 20", "run")
    assert stop.value.code == 2
    assert capsys.readouterr().err.splitlines()[-1].startswith("error: this run doesn't fit")
    assert lab.train("symbolic", folder="run").status()["state"] == "finished"


def test_fp16_needs_no_gpu_on_the_machine_that_only_submits(egg, lab):
    game = lab.module("symbolic").GAME
    params = [word for word in lab.params("symbolic", "--fp16") if word != "--no_cuda"]
    assert game.plan(params, elsewhere=True).options["fp16"]
    with pytest.raises(ValueError, match="--fp16 needs a GPU"):
        game.plan([*params, "--no_cuda"], elsewhere=True)
