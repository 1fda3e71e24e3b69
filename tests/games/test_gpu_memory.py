"""Sizing from free memory, on a pretend GPU: the CPU, with its allocations counted."""

from itertools import accumulate

import pytest
import torch

from games.runner import gpu_memory, run, stack_size

MB = 2**20
SMALL_IMAGES = "--kernel torch --batch_size 16 --updates_per_epoch 2 --n_epochs 1"


class PretendGpu:
    free = 80_000 * MB

    def reset_peak_memory_stats(self, device=None):
        self.profile = torch.profiler.profile(profile_memory=True)
        self.profile.start()

    def max_memory_allocated(self, device=None):
        self.profile.stop()
        events = sorted(self.profile.events(), key=lambda event: event.time_range.start)
        return max(accumulate(event.self_cpu_memory_usage for event in events))

    def memory_allocated(self, device):
        return 0

    def mem_get_info(self, device):
        return self.free, 2 * self.free

    def peak_of(self, work):
        self.reset_peak_memory_stats()
        work()
        return self.max_memory_allocated()


@pytest.fixture
def gpu(monkeypatch):
    gpu = PretendGpu()
    for name in (
        "reset_peak_memory_stats",
        "max_memory_allocated",
        "memory_allocated",
        "mem_get_info",
    ):
        monkeypatch.setattr(torch.cuda, name, getattr(gpu, name))
    monkeypatch.setattr(gpu_memory, "is_gpu", lambda device: True)
    monkeypatch.setattr(stack_size, "_MEASURED", {})
    monkeypatch.setattr(run.Run, "stack_size", run.GPU_STACK_SIZE)
    return gpu


def planned_size(lab, setting, flags="", **where):
    return lab.module(setting).plan(lab.params(setting, flags), **where).size


def seeds(n):
    return [{"random_seed": seed} for seed in range(n)]


@pytest.mark.parametrize(
    ("setting", "flags", "free"),
    [("images", SMALL_IMAGES, 200 * MB), ("linear", "--hidden_size 256 --ct 0.1", 120 * MB)],
)
def test_a_planned_stack_fits_and_uses_a_fair_share(lab, gpu, setting, flags, free):
    gpu.free = free
    size = planned_size(lab, setting, flags)
    flags += " --updates_per_epoch 2 --validation_freq 0 --n_epochs 2"
    peak = gpu.peak_of(lambda: lab.stack(setting, flags, seeds(size)).trainer().train(1))
    assert 1 < size < 100
    assert free / 8 < peak < free * 0.6


def test_every_seed_gets_one_size_although_free_memory_varies(lab, gpu):
    assert planned_size(lab, "symbolic") == 100
    gpu.free = 1
    assert planned_size(lab, "symbolic", "--random_seed 7") == 100
    assert planned_size(lab, "symbolic", "--batch_size 32") == 1


def test_a_run_for_a_cluster_is_not_sized_by_this_machine(lab, gpu):
    gpu.free = 1
    assert planned_size(lab, "symbolic", elsewhere=True) == 100


def test_evaluation_shrinks_to_fit_and_says_so(lab, gpu, capsys):
    gpu.free = 60 * MB
    stack = lab.stack("images", SMALL_IMAGES, seeds(2))
    trainer = stack.trainer()
    trainer.train(1)
    size, batches = stack.batches.evaluation_size, stack.batches
    assert 16 < size < 256
    assert f"evaluating {size} objects at a time" in capsys.readouterr().err
    rows = [batch.aux_input["rows"] for batch in batches.test()]
    assert torch.equal(torch.cat(rows, dim=1), batches.test_rows)
    with torch.no_grad():
        peak = gpu.peak_of(lambda: stack.game.eval()(*next(iter(batches.test()))))
    assert gpu.free / 8 < peak < gpu.free * 0.6


@pytest.mark.parametrize("setting", ["linear", "referential"])
def test_measuring_changes_no_result(lab, gpu, setting, engine, monkeypatch):
    flags = f"--noise 0.1 --ct 0.1 --eval_messages sample --engine {engine}"
    planned_size(lab, setting, flags)
    measured = lab.results(lab.train(setting, flags))
    monkeypatch.setattr(gpu_memory, "is_gpu", lambda device: False)
    assert measured == lab.results(lab.train(setting, flags))
