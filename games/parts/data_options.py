"""The flags that choose a game's data: attributes or images. Needs no torch."""

import re
from dataclasses import dataclass
from typing import ClassVar

from compolab.datasets import BACKBONE_NAME
from compolab.errors import InputError
from games.flags import flag
from games.kinds import Kind, listed, whole
from games.options import SenderOptions

VISION = Kind(
    str,
    lambda text: bool(re.fullmatch(rf"learned|pretrained|timm:{BACKBONE_NAME}", text)),
    "learned, pretrained, or timm: and one of timm's own models, as in timm:resnet18.a1_in1k",
    "{learned,pretrained,timm:NAME}",
)


@dataclass(frozen=True, kw_only=True)
class GridOptions(SenderOptions):
    """Attribute worlds."""

    RESOLVED: ClassVar[tuple[str, ...]] = ("dataset",)
    N_VALUES: ClassVar[int] = 50

    dataset: str = flag("grid", str, "grid, or a file of objects", metavar="NAME")
    n_values: list[int] | None = flag(
        None, listed(whole(2)), "values per attribute: one count, or one each", metavar="N,..."
    )
    n_attributes: int | None = flag(None, whole(1, 1000), "the number of attributes (2)")
    features: list[str] | None = flag(
        None, listed(str), "the data's columns that are attributes", metavar="A,B"
    )
    frequency_column: str | None = flag(
        None, str, "a table's column of how often each object occurs, or none", metavar="NAME"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dataset != "grid" and (self.n_values or self.n_attributes):
            raise InputError("--n_values and --n_attributes need --dataset grid")
        if self.dataset == "grid" and (self.features or self.frequency_column):
            raise InputError("--features and --frequency_column need a file as --dataset")
        if self.n_attributes not in (None, len(self.grid)):
            raise InputError(
                f"--n_values lists {len(self.grid)} counts, but --n_attributes is "
                f"{self.n_attributes}: drop one of them"
            )

    @property
    def grid(self) -> list[int]:
        """The number of values of each attribute."""
        n_values = self.n_values or [self.N_VALUES]
        return n_values * (self.n_attributes or 2) if len(n_values) == 1 else n_values


@dataclass(frozen=True, kw_only=True)
class ImageOptions(SenderOptions):
    """Images."""

    RESOLVED: ClassVar[tuple[str, ...]] = ("dataset", "kernel")

    dataset: str = flag("rendered_shapes3d", str, "a set's name, or a path", metavar="NAME")
    features: list[str] | None = flag(
        None, listed(str), "the attributes that make up a meaning", metavar="object_hue,shape"
    )
    folder_pattern: str | None = flag(
        None,
        str,
        "read the attributes from folder names, with a named group for each",
        metavar="REGEX",
    )
    data_dir: str | None = flag(
        None, str, "where the files of shapes3d or obverter are", metavar="DIR", incidental=True
    )
    images_per_combination: int | None = flag(
        None, whole(1), "obverter: images for each colour and shape"
    )
    pixels: str = flag("unit", ("unit", "centred"), "pixels from 0 to 1, or from -2 to 2")
    tile: int | None = flag(None, whole(1), "shuffle each image's tiles of this side: 32, 16 or 8")
    scramble_features: bool = flag(
        False, bool, "relabel the meanings by a random bijection", split=True
    )
    test_images: str = flag(
        "unseen",
        ("unseen", "training"),
        "test on unseen images, or train and test on all",
        split=True,
    )
    vision: str = flag(
        "learned", VISION, "learned in the game, pretrained on the labels, or a frozen backbone"
    )
    vision_size: int | None = flag(
        None, whole(32, 2048), "the pictures' longer side for a backbone, by default its own"
    )
    vision_seed: int = flag(
        0, whole(0), "the seed of pretrained vision, and of its train/test split", split=True
    )
    vision_updates: int = flag(1500, whole(1), "the number of updates that pretrain vision")
    filters: int = flag(8, whole(1, 256), "the number of filters in each convolution")
    kernel: str = flag(
        "auto",
        ("auto", "fused", "torch"),
        "compute the convolutions with our fused C kernel, or torch",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        pretrained = self.vision == "pretrained"
        if self.vision != "learned" and self.tile:
            raise InputError("--tile shuffles an image each time it is shown: use --vision learned")
        if self.vision_size and not self.backbone:
            raise InputError("--vision_size needs --vision timm:NAME")
        if self.backbone and self.batch_size < 2:
            raise InputError("--batch_size must be at least 2 to standardise a backbone's features")
        if self.test_images == "training" and self.train_fraction != ImageOptions.train_fraction:
            raise InputError("--train_fraction needs --test_images unseen")
        for name in ("vision_seed", "vision_updates"):
            if not pretrained and getattr(self, name) != getattr(ImageOptions, name):
                raise InputError(f"--{name} needs --vision pretrained")

    @property
    def backbone(self) -> str | None:
        """The NAME of `--vision timm:NAME`."""
        return self.vision.removeprefix("timm:") if self.vision.startswith("timm:") else None

    def refuse_image_flags(self, *others: str) -> None:
        """Refuse the flags that would do nothing, since the data has no images."""
        for name in (
            "vision",
            "tile",
            "test_images",
            "folder_pattern",
            "data_dir",
            "images_per_combination",
            *others,
        ):
            if getattr(self, name) != getattr(ImageOptions, name):
                raise InputError(f"--{name} needs images, and --dataset {self.dataset} has none")
