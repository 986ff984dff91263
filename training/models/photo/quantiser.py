"""The strongest coefficients go as integers, and what rounding leaves goes as analogue values."""

import math

from torch import Tensor

from .entropy import LARGEST
from .levels import OCTAVE
from .operating_point import LAPLACE_SCALE

_STEP_PER_SPREAD = math.sqrt(12)
_SCALE_LEVELS = round(OCTAVE * math.log2(LAPLACE_SCALE / _STEP_PER_SPREAD))


class Quantiser:
    """Takes the coefficients that lie an octave above the level `rest`, and lowers them to it.

    Attributes:
        scales: The levels of the Laplace laws that their indices are coded with.
    """

    def __init__(self, levels: Tensor, rest: int) -> None:
        levels = levels.view(-1)
        self._places = (levels > min(rest + OCTAVE, 127)).nonzero()[:, 0]
        self._step = _STEP_PER_SPREAD * 2 ** (rest / OCTAVE)
        self.scales = (levels[self._places].int() - rest + _SCALE_LEVELS).clamp(max=127)
        levels[self._places] = rest

    def split(self, residuals: Tensor) -> Tensor:
        """Return the indices, and take what they stand for out of the residuals."""
        indices = (residuals.view(-1)[self._places] / self._step).round().clamp(-LARGEST, LARGEST)
        self.restore(residuals, -indices)
        return indices

    def restore(self, residuals: Tensor, indices: Tensor) -> None:
        """Add it again."""
        residuals.view(-1)[self._places] += indices * self._step
