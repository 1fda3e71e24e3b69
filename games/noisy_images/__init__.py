"""The image game of the noise paper."""

from games.noisy_images.options import NoisyImageOptions
from games.spec import entry_points

__getattr__ = entry_points(__name__, NoisyImageOptions)
