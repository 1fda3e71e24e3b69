"""Noisy channels for any EGG sender."""

from channels.base import Channel
from channels.chain import Chain
from channels.erasure import ErasureNoise
from channels.matrix import MatrixNoise
from channels.permutation import PermutationNoise
from channels.schedule import NoiseSchedule
from channels.sender import NoisySender

__all__ = [
    "Chain",
    "Channel",
    "ErasureNoise",
    "MatrixNoise",
    "NoiseSchedule",
    "NoisySender",
    "PermutationNoise",
]
