"""Pressures on a language, for any EGG game."""

from losses.kl import kl_to_uniform
from losses.pressure import TopographicPressure
from losses.topographic import topographic_loss

__all__ = ["TopographicPressure", "kl_to_uniform", "topographic_loss"]
