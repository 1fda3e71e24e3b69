"""Noisy channels for any EGG sender."""

from channels.base import Channel
from channels.chain import Chain
from channels.erasure import ErasureNoise
from channels.matrix import MatrixNoise
from channels.permutation import PermutationNoise
from channels.schedule import NoiseSchedule
from channels.sender import NoisySender

CHANNELS: dict[str, type[Channel]] = {
    "matrix": MatrixNoise,
    "permutation": PermutationNoise,
    "erasure": ErasureNoise,
}
"""The names that `--channel` takes. Each is built as `kind(vocab_size, noise, draws=...)`."""

__all__ = [
    "CHANNELS",
    "Chain",
    "Channel",
    "ErasureNoise",
    "MatrixNoise",
    "NoiseSchedule",
    "NoisySender",
    "PermutationNoise",
]
