"""Several channels as one."""

from torch import Tensor, nn

from channels.base import Channel


class Chain(nn.Sequential):
    """Passes a message through each channel in turn. Each keeps its own `noise`."""

    def __init__(self, *channels: "Channel | Chain") -> None:
        super().__init__(*channels)

    def transmit(self, message: Tensor) -> Tensor:
        for channel in self:
            message = channel.transmit(message)  # type: ignore[operator]
        return message
