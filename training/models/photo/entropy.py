"""Range coding of the side information, and of the strongest coefficients' quantiser indices."""

from collections.abc import Iterable, Iterator

import constriction
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...link.setting import Size
from .hyperprior import SIDE, Context, causal_neighbours
from .levels import ALL_LEVELS, OCTAVE, to_levels

LARGEST = 4095
"""Of the integers that can be coded."""

_AT_A_TIME = 2048  # blocks

# constriction evaluates the law in software, the same everywhere. Rounding to float32 takes out
# the last bit of exp2, in which libraries differ.
_LAW = constriction.stream.model.QuantizedLaplace(-LARGEST, LARGEST)
_SCALES = np.exp2(ALL_LEVELS / OCTAVE).astype(np.float32).astype(np.float64)


def encode(
    context: Context, side: Tensor, conditions: Tensor, indices: Tensor, scale_levels: Tensor
) -> bytes:
    """Code (1, rows, columns, 24) side information, and then indices of zero mean."""
    coder = constriction.stream.queue.RangeEncoder()
    known = functional.pad(side.flatten(0, 2).double(), (0, 0, 0, 1))
    grid = side.shape[1], side.shape[2]
    batches = torch.cat(_wavefronts(grid)).split(_AT_A_TIME)  # the context is exact in any batch
    for places, law in _laws(context, known, grid, conditions, batches):
        coder.encode(known[places].int().ravel().numpy(), _LAW, *law)
    coder.encode(indices.int().numpy(), _LAW, *_law(torch.zeros(len(indices)), scale_levels))
    return coder.get_compressed().astype("<u4").tobytes()


class Decoder:
    """Undoes `encode` in two steps, since the indices' scales follow from the side information."""

    def __init__(self, payload: bytes) -> None:
        words = np.frombuffer(payload, "<u4").astype(np.uint32)
        self._coder = constriction.stream.queue.RangeDecoder(words)

    def side(self, context: Context, grid: Size, conditions: Tensor) -> Tensor:
        """Return the side information."""
        known = torch.zeros(grid[0] * grid[1] + 1, SIDE, dtype=torch.float64)
        for places, law in _laws(context, known, grid, conditions, _wavefronts(grid)):
            known[places] = torch.from_numpy(self._coder.decode(_LAW, *law)).view(-1, SIDE).double()
        return known[:-1].view(1, *grid, SIDE).float()

    def indices(self, scale_levels: Tensor) -> Tensor:
        """Return the indices."""
        law = _law(torch.zeros(len(scale_levels)), scale_levels)
        return torch.from_numpy(self._coder.decode(_LAW, *law))


def _wavefronts(grid: Size) -> tuple[Tensor, ...]:
    """Return the places of slanted lines of blocks, whose neighbours all lie on earlier lines."""
    row, column = np.indices(grid).reshape(2, -1)
    line = 2 * row + column
    order = torch.from_numpy(np.argsort(line, kind="stable"))
    return order.split([count for count in np.bincount(line).tolist() if count])


def _laws(
    context: Context, known: Tensor, grid: Size, conditions: Tensor, batches: Iterable[Tensor]
) -> Iterator[tuple[Tensor, tuple[np.ndarray, np.ndarray]]]:
    """Yield each batch of places with its law, given what is `known` by then."""
    neighbours = causal_neighbours(*grid)
    for places in batches:
        mean, log_scale = context(known[neighbours[places]][None], conditions.double())
        yield places, _law(mean, to_levels(log_scale))


def _law(mean: Tensor, scale_levels: Tensor) -> tuple[np.ndarray, np.ndarray]:
    return mean.double().ravel().numpy(), _SCALES[scale_levels.ravel().numpy().astype(int) + 128]
