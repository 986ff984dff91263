"""How a picture spends a link's uses and energy: where to cut, and how to protect the bits.

Only the transmitter plans. All that the receiver needs of the plan is in the header.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...digital import MCS, required_snr_db
from ...link.channel import Channel
from ...link.setting import Setting
from ...link.statistics import typical_channels
from .levels import ALL_LEVELS, OCTAVE
from .operating_point import quantisation_spread
from .streams import Streams, by_use

_WATERS = np.exp2(np.arange(-9, 0, 1 / 8))
_BOOSTS_DB = (-6, 9)  # of the bits' power over the mean
_FLOOR_DB = -4.5  # after combining; bits that survive still deeper fades take too much of the link
_CHEAP_DB = 2.0  # down to here, they can be protected beyond need at little cost
_CODE_MARGIN_DB = 0.3  # beyond the SNR at which one code block in 1,000 fails


@dataclass(frozen=True)
class Outlook:
    """What the channel's statistics promise, at unit power.

    Attributes:
        sinr: The analogue values' typical SNR after equalising.
        values_per_use: How many of them a channel use holds.
        reliable_db: The SNR after combining down to which the bits shall arrive.
        symbols_per_use: The rate of the code that carries the bits.
        tilt: The `PowerLaw`'s, which evens out beams of unlike strength.
    """

    sinr: float
    values_per_use: float
    reliable_db: float
    symbols_per_use: float
    tilt: int

    @classmethod
    def of(cls, setting: Setting, channel: Channel, snr_db: float, k: int) -> "Outlook":
        """Work it out from a sample of the channel."""
        H = by_use(typical_channels(setting, channel, snr_db, k), setting)
        analogue, protected = (
            Streams.analogue(setting, channel),
            Streams.protected(setting, channel),
        )
        gains, tilt = analogue.gains(H, snr_db), 0
        if analogue.beams > 1:  # the strongest values, which matter most, meet the best beams
            of_beams = _typical(gains[..., ::2].flatten(0, 1)).clamp(min=1e-6)
            shares = torch.arange(1, analogue.beams + 1) ** -1.3
            sinr = float((shares / shares.sum() / of_beams.sqrt()).sum() ** -2)
            tilt = min(round(OCTAVE / 2 * math.log2(of_beams[0] / of_beams[-1])), 4 * OCTAVE)
        else:
            sinr = max(float(_typical(1 / (1 / (1 + gains)).mean((1, 2)) - 1)), 1e-6)
        # A code block spans all the fades of a transmission, and gathers their information.
        combined = 1 / (1 / (1 + protected.gains(H, snr_db))).mean(2) - 1
        combined_db = 10 * _typical(combined.T).clamp(min=1e-6).log10()
        faded, median = np.percentile(combined_db, [1, 50])
        # Bits survive 99 fades in 100, unless that is too dear. Where it is cheap they also
        # survive a mean SNR far below the agreed one, which a fading link makes likely.
        reliable = max(faded, min(_FLOOR_DB, median - 8))
        reliable = min(reliable, max(_CHEAP_DB, median - min(13, 2.3 * (median - faded))))
        per_use = analogue.width / analogue.code.slots
        return cls(sinr, per_use, reliable - _CODE_MARGIN_DB, float(protected.code.rate), tilt)


@dataclass(frozen=True)
class Plan:
    """The outcome for spreads that are counted in some unit.

    Attributes:
        cut: In that unit.
        water, price: In cuts, and squared cuts.
        mcs: The bits' modulation and coding scheme, as an index.
        boost_db: Their power.
        error: The sum of the squared errors to expect, in the unit squared.
    """

    cut: float
    water: float
    price: float
    mcs: int
    boost_db: float
    error: float


def plan(
    counts: NDArray[np.float64],
    side_bits: float,
    uses: float,
    energy: float,
    outlook: Outlook,
    side_price: float | None = None,
) -> Plan | None:
    """Try every cut and water level, and return the best that fits, if any does.

    Args:
        counts: How many coefficients have each of `ALL_LEVELS`.
        side_bits: The side information's length.
        uses, energy: What the bits and the analogue values have between them.
        outlook: Of the link.
        side_price: If the side information will be made anew for the plan, the price that it has
            now. Its length then follows the cut and the price.
    """
    mcs, boost_db, uses_per_bit, price = _cheapest_bits(outlook, side_bits)
    spread = np.exp2(ALL_LEVELS / OCTAVE)
    cut, water = spread[:, None], spread[:, None] * _WATERS
    rest = cut * quantisation_spread(torch.tensor(_WATERS), torch.tensor(price)).numpy()

    def above(threshold: NDArray[np.float64], values: NDArray[np.float64]) -> NDArray[np.float64]:
        sums = np.append((counts * values)[::-1].cumsum()[::-1], 0)
        return sums[np.searchsorted(spread, threshold, "right")]

    sent, strong = above(cut, spread**0), above(2 * rest, spread**0)
    spreads = above(cut, spread) - above(2 * rest, spread) + strong * rest
    bits = above(2 * rest, np.log2(spread)) + strong * (0.35 - np.log2(rest))
    bits += side_bits * (1 if side_price is None else (cut * price / side_price) ** -0.5)
    fits = bits * uses_per_bit + sent / outlook.values_per_use <= uses
    analogue_energy = (spreads / water - sent) / (outlook.sinr * outlook.values_per_use)
    fits &= bits * uses_per_bit * 10 ** (boost_db / 10) + analogue_energy <= energy
    if not fits.any():
        return None
    error = np.where(fits, spreads * water + counts @ spread**2 - above(cut, spread**2), np.inf)
    i, j = np.unravel_index(error.argmin(), error.shape)
    return Plan(spread[i], _WATERS[j], price[j], int(mcs[j]), boost_db[j], error[i, j])


def _typical(snrs: Tensor) -> Tensor:
    """Return the steady SNR that carries as much as those along the first axis."""
    return snrs.log1p().mean(0).expm1()


def _cheapest_bits(outlook: Outlook, bits: float) -> tuple[np.ndarray, ...]:
    """Return for each water level the MCS, its power, and the uses and price of one bit."""
    size = max(1, math.ceil(bits / 8))
    needed_db = np.array([required_snr_db(mcs, size) - outlook.reliable_db for mcs in MCS])
    boost_db = np.ceil(4 * needed_db).clip(*4 * np.array(_BOOSTS_DB)) / 4
    uses = 1 / np.array([mcs.efficiency * outlook.symbols_per_use for mcs in MCS])
    water = _WATERS[:, None]
    worth = (1 - water) ** 2 + water**2 * outlook.sinr * 10 ** (boost_db / 10)
    price = worth * outlook.values_per_use * uses
    best = np.where(needed_db <= _BOOSTS_DB[1], price, np.inf).argmin(1)
    return best, boost_db[best], uses[best], price[np.arange(len(best)), best]
