"""The analogue part: the strongest coefficients, each at the power that its spread deserves.

The least error at a fixed energy has the power σ / θ - 1 over the noise's (Lee and Petersen, 1976).
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..beams import deal
from .levels import ALL_LEVELS, OCTAVE, spread_of, strongest, to_levels
from .streams import Heard, Streams

_AT_A_TIME = 2**18  # blocks


@dataclass(frozen=True)
class PowerLaw:
    """Power = slope · σ - noise, as the header has them: in 256ths and in quarters of an octave.

    On beams, σ counts as `tilt` levels larger on the weakest than on the strongest.
    """

    slope: int
    noise: int
    tilt: int

    @classmethod
    def spending(cls, energy: float, energies: np.ndarray, sinr: float, tilt: int) -> "PowerLaw":
        """Return the law by which values, with `energies` at each level, take at most `energy`."""
        noise = round(-4 * math.log2(sinr))
        weights = energies[::-1] + 1e-12
        spread = np.exp2(ALL_LEVELS[::-1] / OCTAVE)
        slopes = (energy + 2 ** (noise / 4) * weights.cumsum()) / (weights * spread).cumsum()
        return cls(math.floor(256 * math.log2(slopes.min())), noise, tilt)

    def amplitude(self, levels: Tensor) -> Tensor:
        """Return the factor on values of unit variance."""
        power = spread_of(levels) * 2 ** (self.slope / 256) - 2 ** (self.noise / 4)
        return power.clamp_(min=0).sqrt_()


class Analogue:
    """The values that fit into some channel uses, given the level of every coefficient."""

    def __init__(self, levels: Tensor, streams: Streams, uses: int) -> None:
        self.levels, self.streams = levels.view(-1), streams
        self.count = min(streams.capacity(uses), levels.numel() // streams.width * streams.width)

    def pick(self, residuals: Tensor, tilt: int) -> tuple[Tensor, Tensor]:
        """Return the values at unit variance, and the levels that set their power."""
        places, levels = self._layout(tilt)
        values = residuals.view(-1).index_select(0, places)
        for some, there in zip(values.split(_AT_A_TIME), places.split(_AT_A_TIME), strict=True):
            some /= spread_of(self.levels[there])
        return values, levels

    def send(
        self, values: Tensor, levels: Tensor, energy: float, sinr: float, tilt: int
    ) -> tuple[Tensor, PowerLaw]:
        """Return samples that take `energy`, counted in uses at unit power, and their power law."""
        alike = values.view(*levels.shape, -1)
        bins, squares = levels.ravel().short() + 128, alike.square().sum(2).ravel()
        per_use = self.streams.width / self.streams.code.slots
        law = PowerLaw.spending(energy * per_use, np.bincount(bins, squares, 256), sinr, tilt)
        return self.streams.send(alike.mul_(law.amplitude(levels)[..., None]).ravel()), law

    def receive(self, heard: Heard, law: PowerLaw) -> Tensor:
        """Return every coefficient's estimate, and lower its level to that of its error."""
        places, levels = self._layout(law.tilt)
        width, slots = self.streams.width, self.streams.code.slots
        estimates = torch.zeros(len(self.levels))
        for start in range(0, len(levels), _AT_A_TIME):
            amplitude = law.amplitude(levels[start : start + _AT_A_TIME])
            part = heard.part(start * slots, len(amplitude) * slots)
            values, variances = self.streams.estimate(part, amplitude)
            some = places[start * width :][: len(values)]
            spread = spread_of(self.levels[some])
            estimates[some] = values * spread
            self.levels[some] = to_levels((variances.sqrt_() * spread).log2_())
        return estimates

    def _layout(self, tilt: int) -> tuple[Tensor, Tensor]:
        """Return the values' places, and the levels that set their power: (blocks, 1 or width)."""
        places, beams = strongest(self.levels, self.count), self.streams.beams
        levels = self.levels.index_select(0, places)
        if beams == 1:
            return places, levels.view(-1, self.streams.width).amax(1, keepdim=True)
        places = deal(places[levels.argsort(descending=True, stable=True)], beams)
        offsets = (torch.arange(2 * beams) // 2 * tilt // (beams - 1) - tilt // 4).short()
        tilted = self.levels[places].view(-1, 2 * beams) + offsets
        return places, tilted.clamp_(-128, 127).to(torch.int8)
