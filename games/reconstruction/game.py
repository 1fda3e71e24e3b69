"""The reconstruction game's data and objective."""

from collections.abc import Sequence
from pathlib import Path

from torch import Tensor

from compolab.datasets.attributes import grid_world, read_world
from compolab.engine.streams import Streams
from compolab.errors import InputError
from games.reconstruction.agents import Listener, Sender
from games.reconstruction.options import ReconstructionOptions
from games.shared.data import Data
from games.shared.definition import Definition
from games.shared.game import AttributeGame


def reconstruction_loss(cross_entropy: Tensor) -> Tensor:
    """The cross-entropy averaged over attributes: (R, B, A) -> (R, B)."""
    return cross_entropy.mean(-1)


class ReconstructionGame(Definition[ReconstructionOptions]):
    name = "games.reconstruction"
    options = ReconstructionOptions

    def data(self, options: ReconstructionOptions) -> Data:
        if options.dataset == "grid":
            return Data(grid_world(options.grid))
        if not Path(options.dataset).is_file():
            raise InputError(f"--dataset {options.dataset} is neither grid nor a file")
        return Data(read_world(Path(options.dataset)))

    def game(
        self,
        options: ReconstructionOptions,
        n_values: Sequence[int],
        input_shape: Sequence[int],
        streams: Streams,
        kernel: str,
    ) -> AttributeGame:
        sender = Sender(options, input_shape[0], streams)
        listener = Listener(options, n_values, streams)
        return AttributeGame(sender, listener, reconstruction_loss, options.kl)

    def weight_decay(self, options: ReconstructionOptions) -> float:
        return options.weight_decay

    def stack_size(self, data: Data) -> int:
        return 16
