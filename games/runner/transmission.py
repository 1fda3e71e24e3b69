"""How fast new receivers learn a trained sender's language (the pressure paper, 4.2.3)."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from channels import MatrixNoise, NoisySender
from compolab.engine import Callback, Interaction, make_trainer
from compolab.engine.interactions import summarise
from compolab.engine.messages import ids_of
from compolab.engine.wrapper import Wrapper
from compolab.stacked.streams import Streams, generator
from games.parts.replay import output_like
from games.parts.tasks import NameAttributes
from games.runner.batches import Batches, OrderedBatches
from games.runner.run import Run
from games.runner.scores import ScoredGame
from games.runner.seeding import Seeding


class StoredMessages(Wrapper):
    """Takes a sender's place, and looks each object's message up in `ids` (N, ...)."""

    own_attributes = ("ids", "example", "n_symbols")

    def __init__(self, sender: nn.Module, ids: Tensor, example: Any, vocab_size: int) -> None:
        super().__init__(sender.requires_grad_(False))
        self.ids, self.example, self.n_symbols = ids, example, vocab_size

    def forward(self, sender_input: Any, aux_input: dict[str, Tensor]) -> Any:
        return output_like(self.example, self.ids[aux_input["rows"]], self.n_symbols)


class Curves(Callback):
    """Keeps a line for each validation of each of `receivers`, which train as one stack."""

    def __init__(self, run: Run, receivers: range, target_acc: float) -> None:
        self.run, self.target_acc = run, target_acc
        self.reached: dict[int, int | None] = dict.fromkeys(receivers)
        self.lines: list[dict[str, Any]] = []

    def on_validation_end(self, loss: float, logs: Interaction, epoch: int) -> None:
        logs.aux |= self.trainer.game.means.take()
        updates = epoch * len(self.trainer.train_data)
        for slot, receiver in enumerate(self.reached):
            scores = summarise(loss, logs, epoch, slot)
            if self.reached[receiver] is None and self.run.progress(scores) >= self.target_acc:
                self.reached[receiver] = updates
            self.lines.append(
                {"receiver": receiver, "updates": updates}
                | {name: scores[name] for name in self.run.accuracies if name in scores}
                | {"target_acc": self.target_acc, "updates_to_target": self.reached[receiver]}
            )


def teach(
    run: Run, sender: nn.Module, n_receivers: int, updates: int, every: int, target_acc: float
) -> list[dict[str, Any]]:
    """Train new receivers on the run's own split, and return their learning curves."""
    options, seed = run.options, run.options.random_seed
    assert seed is not None
    ids, example = _messages(run, sender)
    seeds = generator(seed, "new receivers").integers(2**31, size=n_receivers).tolist()
    together = n_receivers if run.structure.stacks else 1
    lines = []
    for first in range(0, n_receivers, together):
        receivers = range(first, first + together)
        game, setup = run.builder.build([run.member | {"random_seed": seeds[i]} for i in receivers])
        run.data.connect(game)
        stored = StoredMessages(game.sender, ids, example, options.vocab_size)
        game.sender = NoisySender(stored, MatrixNoise(options.vocab_size, 0.0), when="after")
        game = ScoredGame(game, run.structure.run_axis).to(run.device)
        batches = Batches(run, setup.task, setup.streams, split_seeds=[seed] * together)
        curves = Curves(run, receivers, target_acc)
        with Seeding(setup.streams) as draws:
            make_trainer(
                run.engine,
                game,
                run.builder.optimizer(game, setup),
                batches.training(every),
                batches.test(),
                [draws, game.means, curves],
            ).train(updates // every)
        lines += curves.lines
    return sorted(lines, key=lambda line: (line["updates"], line["receiver"]))


@torch.no_grad()
def _messages(run: Run, sender: nn.Module) -> tuple[Tensor, Any]:
    """The sender's likeliest ids for every object, (N, ...), and one output of its as it came."""
    batches = Batches(run, NameAttributes(), Streams([run.options.random_seed or 0], run.device))
    parts = []
    for batch in OrderedBatches(batches, [np.arange(len(run.data.world))], batches.all_objects, ""):
        output = sender(batch.sender_input, batch.aux_input)
        parts.append(ids_of(output)[0] if run.structure.run_axis else ids_of(output))
    return torch.cat(parts), output
