"""Spreads as integers, from which both ends rank the coefficients in the same order.

A *level* is a spread in twelfths of an octave, as int8. Level 0 is the networks' cut.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

OCTAVE = 12
ALL_LEVELS = np.arange(-128, 128)

_AT_A_TIME = 2**22


def to_levels(log_spread: Tensor) -> Tensor:
    """Round base-2 logarithms."""
    return (log_spread * OCTAVE).round_().clamp_(-128, 127).to(torch.int8)


def spread_of(levels: Tensor) -> Tensor:
    """Undo that, in float32."""
    return (levels.float() / OCTAVE).exp2_()


def histogram(levels: Tensor) -> NDArray[np.int64]:
    """Count how often each of `ALL_LEVELS` occurs."""
    return torch.bincount(levels.view(torch.uint8).ravel(), minlength=256).roll(128).numpy()


def strongest(levels: Tensor, count: int) -> Tensor:
    """Return the places of the `count` highest levels in a vector, one stretch of it at a time.

    Within a stretch the highest come first, so that a code's block holds values of like spread.
    Of equal levels, the earlier ones count.
    """
    at_least = np.cumsum(histogram(levels)[::-1])
    rank = int(np.searchsorted(at_least, count))
    lowest, ties = 127 - rank, count - (int(at_least[rank - 1]) if rank else 0)
    places, filled = np.empty(count, np.int32), 0
    for start in range(0, len(levels), _AT_A_TIME):
        stretch = levels[start : start + _AT_A_TIME].numpy()
        tied = np.flatnonzero(stretch == lowest)[:ties]
        ties -= len(tied)
        higher = np.flatnonzero(stretch > lowest)
        higher = higher[np.argsort(~stretch[higher], kind="stable")]
        found = start + np.concatenate([higher, tied])
        places[filled : filled + len(found)] = found
        filled += len(found)
    return torch.from_numpy(places)
