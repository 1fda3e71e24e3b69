"""What a game must say for the shared code to train it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

import torch
from torch import nn

from compolab.engine.streams import Streams
from games.shared.adam import Adam
from games.shared.data import Data
from games.shared.game import AttributeGame
from games.shared.options import Options

OPTIMIZERS = {"adam": Adam, "sgd": torch.optim.SGD, "adagrad": torch.optim.Adagrad}

GameOptions = TypeVar("GameOptions", bound=Options)


class Definition(ABC, Generic[GameOptions]):
    name: str
    options: type[GameOptions]

    @abstractmethod
    def data(self, options: GameOptions) -> Data: ...

    @abstractmethod
    def game(
        self,
        options: GameOptions,
        n_values: Sequence[int],
        input_shape: Sequence[int],
        streams: Streams,
        kernel: str,
    ) -> AttributeGame:
        """The agents and their objective, without noise or pressure."""

    @abstractmethod
    def weight_decay(self, options: GameOptions) -> float: ...

    @abstractmethod
    def stack_size(self, data: Data) -> int:
        """The number of runs past which a stack gets no cheaper on a CPU."""

    def kernel(
        self, options: GameOptions, input_shape: Sequence[int], device: torch.device
    ) -> tuple[str, str | None]:
        """The convolution kernel, and why it isn't the fused one, if the user should know."""
        return "torch", None

    def optimizer(self, options: GameOptions, model: nn.Module) -> Any:
        """All three work on each weight alone, so the runs of a stack stay apart."""
        kind = OPTIMIZERS[options.optimizer]
        return kind(model.parameters(), options.lr, weight_decay=self.weight_decay(options))
