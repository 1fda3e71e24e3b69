"""A small training loop that calls games and callbacks as EGG's does."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import torch
from torch import Tensor, nn


@dataclass
class Interaction:
    """What happened in a batch, a row per example. Loggers print the mean of each `aux` entry."""

    sender_input: Tensor | None
    receiver_input: Tensor | None
    labels: Tensor | None
    aux_input: dict[str, Tensor] | None
    message: Tensor | None
    receiver_output: Tensor | None
    message_length: Tensor | None
    aux: dict[str, Tensor]

    @staticmethod
    def empty() -> "Interaction":
        return Interaction(None, None, None, {}, None, None, None, {})


class Callback:
    """Hooks, in the order in which they run. Epochs count from 1."""

    def on_train_begin(self, trainer_instance: Any) -> None:
        self.trainer = trainer_instance

    def on_epoch_begin(self, epoch: int) -> None: ...

    def on_batch_end(
        self, logs: Interaction, loss: Tensor, batch_id: int, is_training: bool = True
    ) -> None: ...

    def on_epoch_end(self, loss: float, logs: Interaction, epoch: int) -> None: ...

    def on_validation_begin(self, epoch: int) -> None: ...

    def on_validation_end(self, loss: float, logs: Interaction, epoch: int) -> None: ...

    def on_early_stopping(
        self,
        train_loss: float,
        train_logs: Interaction,
        epoch: int,
        test_loss: float | None = None,
        test_logs: Interaction | None = None,
    ) -> None: ...

    def on_train_end(self) -> None: ...


@dataclass
class Trainer:
    """The game and its batches must already be on one device."""

    game: nn.Module
    optimizer: Any
    train_data: Iterable[Sequence[Any]]
    validation_data: Iterable[Sequence[Any]]
    callbacks: list[Callback]
    validation_freq: int = 1
    optimizer_scheduler: Any = None
    start_epoch: int = 0
    should_stop: bool = False

    def train(self, n_epochs: int) -> None:
        """Train until `n_epochs` epochs are done in all."""
        self._notify("on_train_begin", self)
        for epoch in range(self.start_epoch + 1, n_epochs + 1):
            self._notify("on_epoch_begin", epoch)
            trained = self._play(self.train_data, training=True)
            if self.optimizer_scheduler:
                self.optimizer_scheduler.step()
            self._notify("on_epoch_end", *trained, epoch)

            validated: tuple[Any, Any] = (None, None)
            if self.validation_freq > 0 and epoch % self.validation_freq == 0:
                self._notify("on_validation_begin", epoch)
                validated = self._play(self.validation_data, training=False)
                self._notify("on_validation_end", *validated, epoch)

            if self.should_stop:
                self._notify("on_early_stopping", *trained, epoch, *validated)
                break
        self._notify("on_train_end")

    def _play(self, data: Iterable[Sequence[Any]], training: bool) -> tuple[float, Interaction]:
        """One pass over `data`: the mean loss, and all its interactions as one."""
        self.game.train(training)
        losses, interactions = [], []
        with torch.set_grad_enabled(training):
            for batch_id, batch in enumerate(data):
                loss, interaction = self.game(*batch)
                if training:
                    loss.backward()
                    self.optimizer.step()
                    self.optimizer.zero_grad()
                self._notify("on_batch_end", interaction, loss, batch_id, is_training=training)
                losses.append(loss.detach())
                interactions.append(interaction)
        joined = {
            field.name: _join([getattr(each, field.name) for each in interactions])
            for field in fields(Interaction)
        }
        return torch.stack(losses).mean().item(), Interaction(**joined)

    def _notify(self, hook: str, *args: Any, **kwargs: Any) -> None:
        for callback in self.callbacks:
            getattr(callback, hook)(*args, **kwargs)


def _join(parts: list[Any]) -> Any:
    if parts[0] is None:
        return None
    if isinstance(parts[0], dict):
        return {key: _join([part[key] for part in parts]) for key in parts[0]}
    return torch.cat(parts).cpu()
