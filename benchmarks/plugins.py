"""What the channel costs by vocabulary, and the pressure by batch size, in CPU time on one thread.

python benchmarks/plugins.py
"""

import time
import timeit
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from channels import Channel, MatrixNoise
from losses.topographic import topographic_correlation, topographic_loss


def milliseconds(call: Callable[[], object]) -> float:
    number = max(1, int(0.05 / timeit.timeit(call, number=1)))
    best = min(timeit.repeat(call, timer=time.process_time, number=number, repeat=5))
    return 1000 * best / number


def channel_by_vocabulary() -> None:
    print("MatrixNoise on 256 messages of 30 ids")
    print(f"{'vocabulary':>12}{'ms':>10}{'÷ first':>10}{'ms as one-hots':>16}")
    first = None
    for size in (10, 100, 1000, 100_000):
        channel, ids = MatrixNoise(size, 0.1), torch.randint(size, (256, 30))
        cost = milliseconds(partial(channel, ids))
        first = first or cost
        expanded = partial(Channel.corrupt_ids, channel, ids)
        slow = f"{milliseconds(expanded):.2f}" if size <= 1000 else "-"
        print(f"{size:>12}{cost:>10.2f}{cost / first:>10.1f}{slow:>16}")


def loss_over_pairs(reference: Tensor, message: Tensor) -> Tensor:
    return 1 - topographic_correlation(reference, message.flatten(1))[0]


def pressure_by_batch() -> None:
    print("\ntopographic_loss with its gradient, for 64 hidden units and 5 symbols of 10")
    print(f"{'batch':>12}{'ms':>10}{'÷ first':>10}{'ms over pairs':>16}{'difference':>12}")
    first = None
    for size in (64, 128, 160, 640, 2560):
        reference = torch.randn(size, 64, requires_grad=True)
        message = (reference[:, :50] + torch.randn(size, 50)).view(size, 5, 10).softmax(-1)
        rows = reference, message.detach().requires_grad_()

        def update(loss: Callable[..., Tensor], rows: tuple[Tensor, ...] = rows) -> None:
            torch.autograd.grad(loss(*rows), rows)

        cost, slow = (milliseconds(partial(update, f)) for f in (topographic_loss, loss_over_pairs))
        first = first or cost
        gap = (topographic_loss(*rows) - loss_over_pairs(*rows)).abs().item()
        print(f"{size:>12}{cost:>10.2f}{cost / first:>10.1f}{slow:>16.2f}{gap:>12.0e}")


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    channel_by_vocabulary()
    pressure_by_batch()
