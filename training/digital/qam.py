"""Square QAM of unit mean power, with 5G's Gray labels.

Bits are (bits per symbol, symbols). Even rows choose the real part and odd rows the imaginary.
"""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from .ldpc import Bits, Floats

Symbols = NDArray[np.complex64]


def _amplitudes(bits: Bits) -> Floats:
    level = np.zeros(bits.shape[1], np.float32)
    for place, row in enumerate(bits[::-1]):
        level = (1 - 2 * row.astype(np.float32)) * (2**place - level)
    return level / np.float32(math.sqrt(2 * (4 ** len(bits) - 1) / 3))


@cache
def _axis(width: int) -> tuple[Floats, Floats]:
    """One axis's levels as a column, and their labels (width, levels)."""
    labels = np.indices((2,) * width, np.uint8).reshape(width, -1)
    return _amplitudes(labels)[:, None], labels.astype(np.float32)


def map_bits(bits: Bits) -> Symbols:
    return (_amplitudes(bits[::2]) + 1j * _amplitudes(bits[1::2])).astype(np.complex64)


def demap(received: Symbols, precision: Floats, bits_per_symbol: int) -> Floats:
    """Each bit's log P(0) / P(1), summed over all levels, for noise CN(0, 1 / precision)."""
    parts = np.stack([received.real, received.imag])
    if bits_per_symbol == 2:
        return parts * precision * np.float32(math.sqrt(8))
    levels, labels = _axis(bits_per_symbol // 2)
    cost = np.square(parts[:, None] - levels) * precision
    likelihood = np.exp(np.maximum(cost.min(1, keepdims=True) - cost, -60))
    llr = np.log((1 - labels) @ likelihood / (labels @ likelihood))
    return llr.swapaxes(0, 1).reshape(bits_per_symbol, -1)
