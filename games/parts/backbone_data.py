"""Images that the agents see through a frozen backbone (`--vision timm:NAME`)."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from compolab.datasets.backbone import Backbone
from compolab.datasets.embeddings import Embeddings, embed
from compolab.datasets.images import ImageSet
from compolab.datasets.pictures import as_picture
from compolab.errors import InputError
from games.parts.data import Data
from games.parts.data_options import ImageOptions


@dataclass(frozen=True, eq=False, kw_only=True)
class BackboneData(Data):
    """Batches hold each image's features. The images themselves are kept for reports."""

    backbone: str
    embeddings: Embeddings

    @property
    def input_kind(self) -> str:
        return "float32"

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.embeddings.features.shape[1:]

    @property
    def shows_pixels(self) -> bool:
        return False

    @property
    def array(self) -> np.ndarray:
        return self.embeddings.features

    @property
    def pretrained(self) -> dict[str, str]:
        return {"recipe": self.backbone, "weights": self.embeddings.weights_digest}

    def digests(self, with_pixels: bool) -> dict[str, str]:
        pictures = {"pictures": self.embeddings.pictures_digest} if with_pixels else {}
        return super().digests(False) | pictures | {"vision": self.embeddings.weights_digest}


class StoredBackbone:
    """The backbone of a stored run: a path, Pillow image or uint8 array -> its features."""

    def __init__(self, options: ImageOptions, weights_digest: str) -> None:
        assert options.backbone is not None
        self._backbone = Backbone(options.backbone, options.vision_size)
        if self._backbone.weights_digest != weights_digest:
            raise InputError(f"{options.vision} has other weights now than when the run trained")

    def __call__(self, picture: Any) -> Tensor:
        return torch.from_numpy(self._backbone([as_picture(picture, self._backbone.side)])[0])


def backbone_data(images: ImageSet, options: ImageOptions) -> BackboneData:
    assert options.backbone is not None
    device = "cuda" if torch.cuda.is_available() and not options.no_cuda else "cpu"
    return BackboneData(
        replace(images.world, name=f"{images.world.name} ({options.vision})"),
        images,
        scrambled=options.scramble_features,
        trains_on_all=options.test_images == "training",
        backbone=options.backbone,
        embeddings=_shared_embeddings(images, options.backbone, options.vision_size, device),
    )


@lru_cache(maxsize=4)
def _shared_embeddings(
    images: ImageSet, backbone: str, side: int | None, device: str
) -> Embeddings:
    """The runs of a sweep share one copy, and only the first checks the cache."""
    return embed(images.originals, backbone, side=side, device=device)
