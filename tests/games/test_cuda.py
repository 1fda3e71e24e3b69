from dataclasses import replace

import pytest
import torch

from games.runner.stack import Stack

SETTINGS = [
    ("images", "--tile 32 --kernel torch"),
    ("symbolic", "--channel permutation --topo_reference meaning"),
    ("linear", ""),
    ("recurrent", ""),
]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def stack_on(device, lab, setting, flags):
    run = lab.run(setting, f"{flags} --noise 0.1 --ct 0.1 --updates_per_epoch 5")
    run = replace(run, device=torch.device(device))
    return Stack(run, [run.member | {"random_seed": seed} for seed in range(3)])


def update(stack, batch):
    loss, logs = stack.game(*batch)
    loss.backward()
    stack.optimizer.step()
    stack.optimizer.zero_grad()
    return loss, logs


@pytest.mark.slow
@pytest.mark.parametrize(("setting", "flags"), SETTINGS)
def test_an_update_never_reads_a_value_on_the_host(lab, setting, flags):
    """Tensors on the meta device have no values, so whatever would wait for a GPU raises."""
    stack = stack_on("cpu", lab, setting, flags)
    *tensors, aux_input = next(iter(stack.batches.training(1)))
    batch = [None if part is None else part.to("meta") for part in tensors]
    batch.append({name: part.to("meta") for name, part in aux_input.items()})
    stack.streams.uniform = lambda name, shape, *_, **__: torch.empty(shape, device="meta")
    loss, _ = stack.game.to("meta")(*batch)
    loss.backward()
    assert all(weight.grad.is_meta for weight in stack.game.parameters())


@needs_gpu
@pytest.mark.parametrize(("setting", "flags"), SETTINGS)
def test_a_gpu_computes_the_cpus_loss_without_synchronising(lab, setting, flags):
    on_cpu, on_gpu = (stack_on(device, lab, setting, flags) for device in ("cpu", "cuda"))
    batches = iter(on_gpu.batches.training(30))
    expected, _ = update(on_cpu, next(iter(on_cpu.batches.training(30))))
    assert update(on_gpu, next(batches))[0].item() == pytest.approx(expected.item(), rel=1e-2)
    torch.cuda.set_sync_debug_mode("error")
    try:
        for batch in batches:
            update(on_gpu, batch)
    finally:
        torch.cuda.set_sync_debug_mode("default")


@needs_gpu
@pytest.mark.parametrize("setting", ["images", "linear"])
def test_a_run_trains_and_resumes_on_a_gpu(lab, setting, engine):
    for n_epochs in (1, 2):
        params = lab.params(setting, f"--n_epochs {n_epochs} --engine {engine}", "gpu")
        lab.module(setting).main([param for param in params if param != "--no_cuda"])
    assert (lab.root / "gpu/metrics.jsonl").read_text().count("\n") == 2
    assert '"device": "cuda"' in (lab.root / "gpu/config.json").read_text()
