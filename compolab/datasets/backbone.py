"""A pretrained vision model from timm, frozen: pictures in, a vector of features for each out."""

import re
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from compolab.datasets import BACKBONE_NAME
from compolab.datasets.pictures import fit
from compolab.errors import InputError
from compolab.files.records import path_digest

WEIGHTS_FILE = "model.safetensors"
PIXELS_PER_BATCH = 8 * 224**2
STRIDE = 32
"""Most backbones halve a picture five times, and need sides that allow it."""


class Backbone:
    """The model that timm lists as `name`, such as resnet18.a1_in1k, without its classifier.

    A stored run names its backbone, so a name must never select code to run or a file to unpickle.
    Only models in timm's own list are accepted, and only their safetensors file is read.
    """

    def __init__(
        self, name: str, side: int | None = None, device: torch.device | str = "cpu"
    ) -> None:
        weights = _download(name)
        import timm

        overlay = {"file": str(weights), "custom_load": False}
        with torch.random.fork_rng(devices=[]):  # Building a model uses random numbers.
            model = timm.create_model(
                name, pretrained=True, pretrained_cfg_overlay=overlay, num_classes=0
            )
        config = model.pretrained_cfg
        self.weights_digest = path_digest(weights)
        self._size_is_fixed = config.get("fixed_input_size", False)
        own_side = config["input_size"][-1]
        if self._size_is_fixed and side not in (None, own_side):
            raise InputError(
                f"--vision timm:{name} takes only {own_side} pixels: drop --vision_size"
            )
        self.side: int = side or own_side
        """Pictures are scaled to this longer side: by default, the one that it was trained on."""
        self.batch_size = max(1, PIXELS_PER_BATCH // self.side**2)
        self._mean = torch.tensor(config["mean"], device=device)
        self._std = torch.tensor(config["std"], device=device)
        self._model = model.eval().to(device, memory_format=torch.channels_last)

    def __call__(self, pictures: Iterable[Image.Image]) -> np.ndarray:
        """(N, features) float32. Pictures are padded, since a crop could cut off the object."""
        fitted = [fit(picture, self._frame(picture)) for picture in pictures]
        same_shapes = groupby(fitted, key=np.shape)
        return np.concatenate([self._features(np.stack([*group])) for _, group in same_shapes])

    def _frame(self, picture: Image.Image) -> tuple[int, int]:
        """The (width, height) that a picture is padded to."""
        if self._size_is_fixed:
            return self.side, self.side
        scaled = np.array(picture.size) * self.side / max(picture.size)
        width, height = np.minimum(STRIDE * np.ceil(scaled / STRIDE), self.side)
        return int(width), int(height)

    @torch.no_grad()
    def _features(self, pixels: np.ndarray) -> np.ndarray:
        inputs = (torch.from_numpy(pixels).to(self._mean.device) / 255 - self._mean) / self._std
        return self._model(inputs.permute(0, 3, 1, 2)).flatten(1).float().cpu().numpy()


def _download(name: str) -> Path:
    """The backbone's weights, in Hugging Face's cache."""
    flag = f"--vision timm:{name}"
    if not re.fullmatch(BACKBONE_NAME, name):
        raise InputError(f"{flag} must name one of timm's own models, such as resnet18.a1_in1k")
    try:
        import timm
        from huggingface_hub import hf_hub_download
    except (ImportError, RuntimeError) as error:  # torchvision fails beside the wrong torch.
        raise InputError(f"{flag} needs timm: pip install '.[timm]' ({error})") from None

    listed = timm.list_pretrained()
    if not {name, *(each for each in listed if each.startswith(f"{name}."))} & {*listed}:
        raise InputError(f"{flag} is not in timm.list_pretrained(); try resnet18.a1_in1k")
    repository = timm.get_pretrained_cfg(name).hf_hub_id
    if not repository:
        raise InputError(f"{flag} has no weights on Hugging Face: choose another model")
    try:
        return Path(hf_hub_download(repository, WEIGHTS_FILE))
    except Exception as error:  # The hub and its HTTP client share no narrower base.
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"{flag} can't get {WEIGHTS_FILE} from huggingface.co/{repository}: {cause}"
        ) from None
