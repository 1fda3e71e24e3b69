"""Pressures on a language, for any EGG game."""

from compolab.engine.imitation import imitation_loss
from losses.extra import ExtraLosses, Loss
from losses.kl import kl_to_uniform, uniform_symbols
from losses.length import short_messages
from losses.pressure import TopographicPressure, topographic_pressure
from losses.step import Step
from losses.topographic import topographic_loss

LOSSES: dict[str, Loss] = {
    "topographic_pressure": topographic_pressure,
    "short_messages": short_messages,
    "uniform_symbols": uniform_symbols,
}
"""The names that `--loss` takes."""

__all__ = [
    "LOSSES",
    "ExtraLosses",
    "Step",
    "TopographicPressure",
    "imitation_loss",
    "kl_to_uniform",
    "topographic_loss",
]
