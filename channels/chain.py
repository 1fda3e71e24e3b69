"""Several channels as one."""

from torch import nn

from channels.base import Channel


class Chain(nn.Sequential):
    """Passes a message through each channel in turn. Each keeps its own `noise`."""

    def __init__(self, *channels: "Channel | Chain") -> None:
        super().__init__(*channels)
