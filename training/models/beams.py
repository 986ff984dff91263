"""Where the transmitter knows H, the strongest values go on the strongest beams."""

from torch import Tensor

from ..link.channel import Channel
from ..link.setting import Setting


def beams(setting: Setting, channel: Channel) -> int:
    """Return over how many separate beams of unlike strength the values are spread, or 1."""
    return setting.code.m if channel.csit and setting.name == "multiplexing" else 1


def deal(values: Tensor, beams: int) -> Tensor:
    """Order the last axis for multiplexing, so that its first values all meet the first beam."""
    if beams == 1:
        return values
    return values.unflatten(-1, (beams, -1, 2)).transpose(-3, -2).flatten(-3)
