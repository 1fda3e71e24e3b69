"""Noisy channels for any EGG sender."""

from channels.base import Channel, build_channel
from channels.burst import BurstNoise
from channels.chain import Chain
from channels.deletion import DeletionNoise
from channels.erasure import ErasureNoise
from channels.insertion import InsertionNoise
from channels.matrix import MatrixNoise
from channels.permutation import PermutationNoise
from channels.schedule import NoiseSchedule
from channels.sender import NoisySender

CHANNELS: dict[str, type[Channel]] = {
    "matrix": MatrixNoise,
    "permutation": PermutationNoise,
    "erasure": ErasureNoise,
    "deletion": DeletionNoise,
    "insertion": InsertionNoise,
    "burst": BurstNoise,
}
"""The names that `--channel` takes."""

__all__ = [
    "CHANNELS",
    "BurstNoise",
    "Chain",
    "Channel",
    "DeletionNoise",
    "ErasureNoise",
    "InsertionNoise",
    "MatrixNoise",
    "NoiseSchedule",
    "NoisySender",
    "PermutationNoise",
    "build_channel",
]
