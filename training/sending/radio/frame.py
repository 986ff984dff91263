"""A whole frame: its parts, what it costs, and the samples that a radio sends."""

import math

import numpy as np

from ...link.simulate import Link
from ..agreement import Agreement
from . import ofdm
from .body import MOST_ANTENNAS, Body
from .header import Header
from .marker import marker, marker_symbols
from .ofdm import SIZE, SYMBOL, USED, Samples, power

LEVEL_DB = -12.0
"""The mean power, where a magnitude of 1 is 0 dB."""

_PEAK_DB = 8.95  # over the mean before clipping, which is within 9 dB of the mean after it


def check_link(link: Link) -> None:
    """Refuse a link that no frame can carry."""
    if link.setting.nt > MOST_ANTENNAS:
        raise ValueError(
            f"a frame has pilots for up to {MOST_ANTENNAS} transmit antennas, not "
            f"{link.setting.nt}. Take fewer, or write a .npz."
        )
    if link.channel.matrices:
        raise ValueError(
            "a frame's header has no room for a file of channels. Describe the channel by the "
            "other options, or write a .npz."
        )


class Frame:
    """The frame for an agreement.

    Attributes:
        marker: The OFDM symbols at each end.
        symbols: Those of the whole frame.
    """

    def __init__(self, agreed: Agreement) -> None:
        setting = agreed.setting.setting
        self.agreed, self.body = agreed, Body(setting.nt, agreed.k, setting.code.slots)
        self.marker = marker_symbols(Header(agreed, closing=False))
        self.symbols = self.body.symbols + 2 * self.marker

    @property
    def uses(self) -> int:
        """The channel uses that it takes: everything but the guard bands."""
        return self.symbols * USED * SYMBOL // SIZE

    @property
    def true_ratio(self) -> float:
        """Those, per value of the picture."""
        return self.uses / (3 * math.prod(self.agreed.size))

    def samples(self, S: Samples) -> Samples:
        """Return what each antenna sends, (Nt, symbols · SYMBOL)."""
        opening, closing = (marker(Header(self.agreed, end), len(S)) for end in (False, True))
        samples = ofdm.modulate(np.concatenate([opening, self.body.fill(S), closing], 1))
        powers = power(samples).mean(1)
        mean = powers[powers > powers.max() / 2].min()  # with fewer streams, some antennas idle
        samples /= np.maximum(abs(samples) / np.sqrt(mean * 10 ** (_PEAK_DB / 10)), 1)
        samples *= np.sqrt(10 ** (LEVEL_DB / 10) / mean)
        return samples
