"""The sender's two convolutional layers, fused in C or written in torch."""

from compolab.kernels.features import choose_kernel, conv_features, n_features

__all__ = ["choose_kernel", "conv_features", "n_features"]
