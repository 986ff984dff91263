"""Sinusoids of a patch's strongest coefficients, which take most of a linear code's power.

Sent as phases instead, they cost little power and arrive more precisely, as in frequency
modulation. A network would take long to find such a code, so both ends are given its parts.
"""

import math

import torch
from torch import Tensor, nn

from ....fast._real import transform
from ..blocks import GridLinear, zeroed
from ..patches import by_bands

STRONG = 3
"""How many of a patch's first coefficients the waves depend on."""


class Waves(nn.Module):
    """A bank of sinusoids with learned frequencies, in full precision also under autocast."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.frequencies = nn.Parameter(torch.empty(count, STRONG).uniform_(-1.2, 1.2))
        self.phases = nn.Parameter(torch.empty(count).uniform_(-math.pi, math.pi))

    def forward(self, coefficients: Tensor, stretch: Tensor | float = 1.0) -> Tensor:
        """Return the waves, with their frequencies multiplied by `stretch`."""
        turned = transform(self.frequencies, coefficients[..., :STRONG])
        return (stretch * turned + self.phases).sin()


class Demodulator(nn.Module):
    """Multiplies what arrived by the waves of the decoder's guess, as a phase detector does.

    The product tells how far off the guess is.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.up = GridLinear(width, width)
        self.down = zeroed(GridLinear(width, width, bias=False))

    def forward(
        self, x: Tensor, guess: Tensor, waves: Waves, stretch: Tensor | float = 1.0
    ) -> Tensor:
        def band(x: Tensor, guess: Tensor) -> Tensor:
            return x + self.down(waves(guess, stretch) * self.up(x))

        return by_bands(band, x, guess)
