"""The three numbers by which the networks know the link, whatever its antennas, ratio and SNR.

A coefficient of spread σ can be dropped, at the error σ². Or it takes one real dimension of the
channel, where the best share of the power leaves the error σ θ for a *water level* θ. At the best
trade, a dimension is worth (cut - θ)², and those above the *cut* are sent. A bit has a *price*.

The rest of this package counts spreads in cuts, and errors and prices in squared cuts.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

CONDITIONS = 3

_CENTRE, _LOWEST, _HIGHEST = (-5, -3, 0), (-9, -8, -2), (-0.5, 0, 7.5)


class OperatingPoint(NamedTuple):
    """Base-2 logarithms, each (B, 1, 1, 1). The cut is on the scale of pixels in [0, 1]."""

    log_cut: Tensor
    log_water: Tensor
    log_price: Tensor

    def conditions(self) -> Tensor:
        """Return the (B, 1, 1, 3) input of the networks, held to the range of their training."""
        bounded = zip(self, _CENTRE, _LOWEST, _HIGHEST, strict=True)
        return torch.cat([(v.clamp(low, high) - mid) * 0.75 for v, mid, low, high in bounded], -1)


def quantisation_spread(water: Tensor, price: Tensor) -> Tensor:
    """Return the error to which the strongest coefficients are first sent in bits.

    One more bit costs its price, and halves the spread of what is then sent as an analogue value.
    That pays for coefficients of more than twice this spread.
    """
    return (price / (2 * math.log(2) * water)).clamp(min=1.1)


def laplace_bits(offset: Tensor, scale: Tensor) -> Tensor:
    """Return the length in bits of an integer that lies `offset` from a Laplace law's mean."""
    far = offset.abs()
    near = far.clamp(max=0.5)
    outside = (far - 0.5) / scale + math.log(2) - (-torch.expm1(-1 / scale)).log()
    inside = -(torch.expm1((near - 0.5) / scale) + torch.expm1(-(near + 0.5) / scale)) / 2
    return torch.where(far > 0.5, outside, -inside.log()) / math.log(2)


LAPLACE_SCALE = 0.75
"""Of a quantised coefficient's law, over its spread."""
