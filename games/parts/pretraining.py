"""Vision that is trained once as a classifier and then frozen (Kuciński et al. 2020)."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from compolab.datasets.cache import cached, write_array
from compolab.datasets.images import ImageSet
from compolab.datasets.splits import Split, row_ids
from compolab.errors import InputError
from compolab.files.records import digest
from compolab.stacked.layers import Dense
from compolab.stacked.streams import generator
from games.options import Options
from games.parts import checkpoints
from games.parts.data import EVALUATION_BATCH, Data
from games.parts.data_options import ImageOptions
from games.parts.vision import WIDTH, FrozenVision, encoder, frozen_weights

VERSION = 2
"""Increase this after any change to the pretraining, so that old caches are not used."""
BATCH_SIZE, LEARNING_RATE = 64, 1e-3
MAX_CLASSES = 10_000
PRETRAINING_OPTIONS = (
    "vision_seed",
    "vision_updates",
    "filters",
    "pixels",
    "train_fraction",
    "test_images",
    "holdout",
)
"""The pretrained weights depend on these options, the images and their labels."""
HOLDOUT_OPTIONS = ("holdout_attributes", "holdout_combinations", "holdout_value")
"""They also depend on these, which enter the digest only if set, since older runs lack them."""


@dataclass(frozen=True, eq=False, kw_only=True)
class PretrainedData(Data):
    """Images whose features are computed once, when they are first needed.

    All runs take their split from `vision_seed`, so no run is tested on an image that vision was
    trained on.
    """

    images: ImageSet
    options: ImageOptions
    stored: Mapping[str, Tensor] | None = None
    """A checkpoint's vision weights. If given, they are used and nothing is pretrained."""
    _by_weights: dict[str, Data] = field(default_factory=dict, init=False, repr=False)

    def meanings(self, seed: int) -> np.ndarray:
        # The shared split holds out combinations of labels, so all runs need the same labels.
        return super().meanings(self.options.vision_seed if self.options.holds_out else seed)

    def split(self, options: Options, seed: int) -> Split:
        return self._split

    def splits_evenly(self, options: Options) -> bool:
        return True

    @property
    def shows_pixels(self) -> bool:
        return False

    def connect(self, game: nn.Module) -> None:
        for layer in game.modules():
            if isinstance(layer, FrozenVision):
                layer.use(self.vision_weights)

    def seen_by(self, model: Mapping[str, Tensor]) -> Data:
        """The features that a checkpoint's agents were trained on.

        They may differ from the cached ones, because another CPU pretrains to other weights.
        """
        stored, here = frozen_weights(model), self.vision_weights
        fits = {k: x.shape for k, x in stored.items()} == {k: x.shape for k, x in here.items()}
        if not fits or (key := _digest(stored)) == _digest(here):
            return self
        if key not in self._by_weights:
            print("Using the checkpoint's pretrained vision, not the cached one", file=sys.stderr)
            self._by_weights[key] = replace(self, stored=stored)
        return self._by_weights[key]

    @cached_property
    def pretrained(self) -> dict[str, str]:
        recipe = digest(repr(self._recipe).encode())
        return {"recipe": recipe, "weights": _digest(self.vision_weights)}

    @cached_property
    def array(self) -> np.ndarray:
        source = self.images.checksum, self.options.pixels, _digest(self.vision_weights)
        return np.load(cached("vision_features", source, VERSION, self._encode) / "features.npy")

    @property
    def vision_weights(self) -> Mapping[str, Tensor]:
        return self.stored or self._classifier[0].state_dict()

    @cached_property
    def vision_acc(self) -> float:
        """The share of test images that the pretrained classifier gets right."""
        return self._accuracy(torch.from_numpy(self.array))

    @cached_property
    def _split(self) -> Split:
        return super().split(self.options, self.options.vision_seed)

    @property
    def _recipe(self) -> tuple[object, ...]:
        settings = [getattr(self.options, name) for name in PRETRAINING_OPTIONS]
        held_out = {name: getattr(self.options, name) for name in HOLDOUT_OPTIONS}
        settings += [(name, value) for name, value in held_out.items() if value is not None]
        scrambling_changes_split = self.scrambled and self.options.holds_out
        return self.input_shape, settings, scrambling_changes_split

    @cached_property
    def _classes(self) -> Tensor:
        return torch.from_numpy(row_ids(self.world.meanings))

    @cached_property
    def _classifier(self) -> nn.Sequential:
        source = self.images.checksum, *self._recipe
        weights = cached("vision_classifier", source, VERSION, self._pretrain) / "weights.pt"
        classifier, _ = self._untrained()
        classifier.load_state_dict(torch.load(weights, weights_only=True))
        return classifier

    def _untrained(self) -> tuple[nn.Sequential, np.random.Generator]:
        """An encoder with a linear head, and the generator that drew their weights."""
        rng = generator(self.options.vision_seed, "pretraining")
        vision = encoder([rng], self.options, self.input_shape, torch.device("cpu"))
        head = Dense([rng], WIDTH, self.n_meanings, glorot=True)
        return nn.Sequential(vision, head), rng

    def _pretrain(self, folder: Path) -> None:
        print(f"Pretraining vision on {self.images.world.name}, once", file=sys.stderr)
        classifier, rng = self._untrained()
        optimizer = torch.optim.Adam(classifier.parameters(), LEARNING_RATE, fused=True)
        for _ in range(self.options.vision_updates):
            batch = torch.from_numpy(rng.choice(self._split.train, BATCH_SIZE))
            logits = classifier(self.images.images(batch[None]))[0]
            optimizer.zero_grad()
            nn.functional.cross_entropy(logits, self._classes[batch]).backward()
            optimizer.step()
        checkpoints.save(folder / "weights.pt", classifier.state_dict())

    @torch.no_grad()
    def _encode(self, folder: Path) -> None:
        vision = self._untrained()[0][0]
        vision.load_state_dict(self.vision_weights)
        # One array is filled in place. A list of small tensors would fragment a GB of memory.
        features = torch.empty(len(self.world), WIDTH)
        for part in torch.arange(len(self.world)).split(EVALUATION_BATCH):
            features[part] = vision(self.images.images(part[None]))[0]
        write_array(folder / "features.npy", features.numpy())
        if not self.stored:
            share = f"{self._accuracy(features):.1%} of the {self.options.test_images} images"
            print(f"The pretrained vision classifies {share} correctly", file=sys.stderr)

    def _accuracy(self, features: Tensor) -> float:
        head, test = self._classifier[1], self._split.test
        guesses = head(features[None, test])[0].argmax(-1)
        return float((guesses == self._classes[test]).double().mean())


def _digest(weights: Mapping[str, Tensor]) -> str:
    return digest(*(weights[name].numpy().tobytes() for name in sorted(weights)))


def pretrained_data(images: ImageSet, options: ImageOptions) -> PretrainedData:
    """Runs with the same vision get the same object, so the features are in memory only once."""
    names = PRETRAINING_OPTIONS + HOLDOUT_OPTIONS
    settings = tuple((name, getattr(options, name)) for name in names)
    return _shared_data(images, options.scramble_features, settings)


@lru_cache(maxsize=4)
def _shared_data(
    images: ImageSet, scrambled: bool, settings: tuple[tuple[str, object], ...]
) -> PretrainedData:
    if (n_classes := row_ids(images.world.meanings).max() + 1) > MAX_CLASSES:
        raise InputError(
            f"--vision pretrained classifies up to {MAX_CLASSES:,} meanings, and this data has "
            f"{n_classes:,}: name fewer --features, or use --vision learned"
        )
    world = replace(images.world, name=f"{images.world.name} (pretrained vision)")
    options = ImageOptions(vision="pretrained", **dict(settings))  # type: ignore[arg-type]
    on_all = options.test_images == "training"
    return PretrainedData(
        world, images=images, scrambled=scrambled, trains_on_all=on_all, options=options
    )
