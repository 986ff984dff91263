"""The analogue part: the strongest coefficients, each at the power that its spread deserves.

The least error at a fixed energy has the power σ / θ - 1 over the noise's (Lee and Petersen, 1976).
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .levels import ALL_LEVELS, OCTAVE, spread_of, strongest
from .streams import Streams

_AT_A_TIME = 2**18  # blocks


@dataclass(frozen=True)
class PowerLaw:
    """Power = slope · σ - noise, as the header has them: in 256ths and in quarters of an octave."""

    slope: int
    noise: int

    @classmethod
    def spending(cls, energy: float, energies: np.ndarray, sinr: float) -> "PowerLaw":
        """Return the law by which values, with `energies` at each level, take at most `energy`."""
        noise = round(-4 * math.log2(sinr))
        weights = energies[::-1] + 1e-12
        spread = np.exp2(ALL_LEVELS[::-1] / OCTAVE)
        slopes = (energy + 2 ** (noise / 4) * weights.cumsum()) / (weights * spread).cumsum()
        return cls(math.floor(256 * math.log2(slopes.min())), noise)

    def amplitude(self, levels: Tensor) -> Tensor:
        """Return the factor on values of unit variance."""
        power = spread_of(levels) * 2 ** (self.slope / 256) - 2 ** (self.noise / 4)
        return power.clamp_(min=0).sqrt_()


class Analogue:
    """The values that fit into some channel uses, given the level of every coefficient."""

    def __init__(self, levels: Tensor, streams: Streams, uses: int) -> None:
        self.levels, self.streams = levels.ravel(), streams
        self.count = min(streams.capacity(uses), levels.numel() // streams.width * streams.width)

    def send(self, residuals: Tensor, energy: float, sinr: float) -> tuple[Tensor, PowerLaw]:
        """Return samples that take `energy`, counted in uses at unit power, and their power law."""
        places, residuals = list(strongest(self.levels, self.count)), residuals.ravel()
        values = torch.cat([residuals[p] / spread_of(self.levels[p]) for p in places])
        blocks, levels = values.view(-1, self.streams.width), self._of_blocks(places)
        del places
        energies = np.bincount(levels[:, 0].short() + 128, blocks.square().sum(1), minlength=256)
        per_use = self.streams.width / self.streams.code.slots
        law = PowerLaw.spending(energy * per_use, energies, sinr)
        return self.streams.send(blocks.mul_(law.amplitude(levels)).ravel()), law

    def receive(self, Y: Tensor, H: Tensor, snr_db: float, law: PowerLaw) -> tuple[Tensor, Tensor]:
        """Return every coefficient's estimate, and its error's spread in half precision."""
        places, slots = list(strongest(self.levels, self.count)), self.streams.code.slots
        amplitude, place = law.amplitude(self._of_blocks(places)), torch.cat(places)
        del places
        estimates = torch.zeros(len(self.levels))
        errors = (self.levels.half() / OCTAVE).exp2_()
        for start in range(0, len(amplitude), _AT_A_TIME):
            stop = min(start + _AT_A_TIME, len(amplitude))
            heard = Y[:, start * slots : stop * slots]
            values, variances = self.streams.estimate(heard, H, snr_db, amplitude[start:stop])
            some = place[start * self.streams.width : stop * self.streams.width]
            spread = spread_of(self.levels[some])
            estimates[some], errors[some] = values * spread, (variances.sqrt_() * spread).half()
        return estimates, errors

    def _of_blocks(self, places: list[Tensor]) -> Tensor:
        levels = torch.cat([self.levels[some] for some in places])
        return levels.view(-1, self.streams.width).amax(1, keepdim=True)
