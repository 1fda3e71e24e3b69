"""Pressures on a language, for any EGG game."""

from compolab.engine.imitation import imitation_loss
from losses.kl import kl_to_uniform
from losses.pressure import TopographicPressure
from losses.topographic import topographic_loss

__all__ = ["TopographicPressure", "imitation_loss", "kl_to_uniform", "topographic_loss"]
