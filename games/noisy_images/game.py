"""The image game's data and objective (Kuciński et al. 2021, appendix C.1)."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from compolab.datasets.catalog import open_images, symbolic_world
from compolab.engine.streams import Streams
from compolab.errors import InputError
from compolab.kernels import choose_kernel, n_features
from games.noisy_images.agents import Receiver, Sender
from games.noisy_images.options import ImageOptions
from games.shared.data import Data
from games.shared.definition import Definition
from games.shared.game import AttributeGame


@dataclass
class Objective:
    """Cross-entropy summed over features + l2 ‖weights‖²."""

    l2: float
    agents: tuple[nn.Module, ...]

    def __call__(self, cross_entropy: Tensor) -> Tensor:
        """(R, B, A) -> (R, B)."""
        loss = cross_entropy.sum(-1)
        if self.agents[0].training:
            return loss  # The optimiser's weight decay adds the L2 term's gradient, for far less.
        weights = [values for agent in self.agents for values in agent.parameters()]
        squared_norm = sum(values.flatten(1).square().sum(1, keepdim=True) for values in weights)
        return loss + self.l2 * squared_norm


class ImageGame(Definition[ImageOptions]):
    name = "games.noisy_images"
    options = ImageOptions

    def data(self, options: ImageOptions) -> Data:
        if options.dataset == "symbolic":
            for name in ("tile", "data_dir", "images_per_combination"):
                if getattr(options, name):
                    raise InputError(f"--{name} needs images, and --dataset symbolic has none")
            if options.train_fraction != ImageOptions.train_fraction:
                raise InputError(
                    "--train_fraction splits images: symbolic input has only --holdout"
                )
            world = symbolic_world(options.features)
            return Data(world, scrambled=options.scramble_features, trains_on_all=True)
        data_dir = None if options.data_dir is None else Path(options.data_dir)
        images = open_images(
            options.dataset, options.features, data_dir, options.images_per_combination
        )
        n_features(images.image_shape, options.filters)  # Refuses images that are too small.
        height, width, _ = images.image_shape
        if options.tile and (height % options.tile or width % options.tile):
            raise InputError(
                f"--tile {options.tile} must divide the images' {height}×{width} pixels"
            )
        return Data(images.world, images, options.tile, options.scramble_features)

    def game(
        self,
        options: ImageOptions,
        n_values: Sequence[int],
        input_shape: Sequence[int],
        streams: Streams,
        kernel: str,
    ) -> AttributeGame:
        agents = Sender(options, input_shape, streams, kernel), Receiver(options, n_values, streams)
        return AttributeGame(*agents, Objective(options.l2, agents), options.kl)

    def weight_decay(self, options: ImageOptions) -> float:
        return 2 * options.l2  # The gradient of l2 w² is 2 l2 w.

    def stack_size(self, data: Data) -> int:
        return 64 if data.images is None else 8

    def kernel(
        self, options: ImageOptions, input_shape: Sequence[int], device: torch.device
    ) -> tuple[str, str | None]:
        if options.dataset == "symbolic":
            return "torch", None
        kernel, reason = choose_kernel(options.kernel, input_shape, options.filters, device)
        return kernel, reason if device.type == "cpu" else None
