"""How fast new receivers learn a trained sender's language (the pressure paper, 4.2.3)."""

from typing import Any

import torch
from torch import Tensor, nn

from compolab.engine import Callback, Interaction, make_trainer
from compolab.engine.streams import Streams, generator
from compolab.interactions import summarise
from games.shared.data import EVALUATION_BATCH, Batches
from games.shared.game import AttributeGame
from games.shared.run import Run


class Recital(nn.Module):
    """A frozen sender's messages, worked out once: rows (R, B) -> symbols (R, B, L, V)."""

    messages: Tensor

    def __init__(self, sender: nn.Module, batches: Batches, vocab_size: int) -> None:
        super().__init__()
        rows = torch.arange(len(batches.data.world), device=batches.streams.device)
        with torch.no_grad():
            parts = [sender(batches.inputs(part[None])) for part in rows.split(EVALUATION_BATCH)]
        self.register_buffer("messages", torch.cat([part[0].argmax(-1) for part in parts]))
        self.vocab_size = vocab_size

    def forward(self, rows: Tensor, aux_input: Any = None) -> Tensor:
        return nn.functional.one_hot(self.messages[rows], self.vocab_size).float()


class RowBatches(Batches):
    """The same objects and labels, with each object's row number as the sender's input."""

    def inputs(self, rows: Tensor) -> Tensor:
        return rows


class Curves(Callback):
    def __init__(self, n_receivers: int, target_acc: float) -> None:
        self.target_acc = target_acc
        self.reached: list[int | None] = [None] * n_receivers
        self.lines: list[dict[str, Any]] = []

    def on_validation_end(self, loss: float, logs: Interaction, epoch: int) -> None:
        updates = epoch * len(self.trainer.train_data)
        for receiver in range(len(self.reached)):
            scores = summarise(loss, logs, epoch, receiver)
            if self.reached[receiver] is None and scores["acc_attr"] >= self.target_acc:
                self.reached[receiver] = updates
            self.lines.append(
                {"receiver": receiver, "updates": updates}
                | {name: scores[name] for name in ("acc", "acc_attr")}
                | {"target_acc": self.target_acc, "updates_to_target": self.reached[receiver]}
            )


def mean_cross_entropy(cross_entropy: Tensor) -> Tensor:
    return cross_entropy.mean(-1)


def teach(
    run: Run, sender: nn.Module, n_receivers: int, updates: int, every: int, target_acc: float
) -> list[dict[str, Any]]:
    """Train new receivers, as one stack, on the run's own split. Returns their learning curves."""
    options, data, seed = run.options, run.data, run.options.random_seed
    assert seed is not None
    recital = Recital(
        sender, Batches(data, options, Streams([seed], run.device)), options.vocab_size
    )

    seeds = generator(seed, "new receivers").integers(2**31, size=n_receivers).tolist()
    streams = Streams(seeds, run.device)
    batches = RowBatches(data, options, streams, split_seeds=[seed] * n_receivers)
    new = run.definition.game(options, data.world.n_values, data.input_shape, streams, "torch")
    game = AttributeGame(recital, new.receiver, mean_cross_entropy).to(run.device)
    curves = Curves(n_receivers, target_acc)
    trainer = make_trainer(
        run.engine,
        game,
        run.definition.optimizer(options, game),
        batches.training(every),
        batches.evaluation(batches.test_rows),
        [streams, curves],
    )
    trainer.train(updates // every)
    return curves.lines
