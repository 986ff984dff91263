"""Encoding and decoding of quasi-cyclic LDPC codes, in loops that vectorise along the lifting size.

A word is (columns, z). Row r of the base graph owns the edges from starts[r] to starts[r + 1],
and edge e joins the row's check i to bit (i + shifts[e]) mod z of column columns[e].
"""

import numpy as np
from numpy import float32

from stjscc.fast._kernels import _kernel

from .ldpc import Bits, Floats, Indices

CERTAIN = float32(30)  # the largest log-likelihood ratio that a check takes in
_NEUTRAL = float32(2 * CERTAIN)  # leaves every such ratio as it is under `_box_plus`
_REACH = float32(2.5)  # log(1 + exp(-x)) is near (_REACH - x)² / (4 _REACH) up to here, then 0
_CORE = 4  # rows, whose parity bits depend on one another


@_kernel
def _add_rotated(total: Bits, bits: Bits, shift: int) -> None:
    split = len(bits) - shift
    ahead, rest = bits[shift:], total[split:]
    for i in range(split):
        total[i] ^= ahead[i]
    for i in range(shift):
        rest[i] ^= bits[i]


@_kernel
def encode(word: Bits, starts: Indices, columns: Indices, shifts: Indices) -> None:
    """Fill in the parity columns, which must start as zeros."""
    rows, z = len(starts) - 1, word.shape[1]
    first = len(word) - rows
    # In the sum of the core's rows all parity cancels, but for one shift of the first column.
    total, shift = np.zeros(z, np.uint8), 0
    for edge in range(starts[_CORE]):
        _add_rotated(total, word[columns[edge]], shifts[edge])
        if columns[edge] == first:
            shift ^= shifts[edge]
    _add_rotated(word[first], total, (z - shift) % z)
    # Each row but the core's last ends in a new column, unshifted.
    for row in range(rows):
        last = starts[row + 1] - 1
        if row != _CORE - 1:
            for edge in range(starts[row], last):
                _add_rotated(word[columns[last]], word[columns[edge]], shifts[edge])


@_kernel
def _is_codeword(word: Bits, starts: Indices, columns: Indices, shifts: Indices) -> bool:
    syndrome = np.zeros(word.shape[1], np.uint8)
    for row in range(len(starts) - 1):
        for edge in range(starts[row], starts[row + 1]):
            _add_rotated(syndrome, word[columns[edge]], shifts[edge])
        if syndrome.any():
            return False
    return True


@_kernel
def _box_plus(a: float32, b: float32) -> float32:
    """The ratio of two bits' sum: the min-sum rule, and an offset that depends on the inputs."""
    plus, minus = abs(a + b), abs(a - b)
    near_plus, near_minus = max(_REACH - plus, float32(0)), max(_REACH - minus, float32(0))
    offset = (near_plus - near_minus) * (near_plus + near_minus) * float32(0.25 / _REACH)
    return (plus - minus) * float32(0.5) + offset


@_kernel
def _limit(x: float32) -> float32:
    return min(max(x, -CERTAIN), CERTAIN)


@_kernel
def _rotate(out: Floats, values: Floats, shift: int) -> None:
    split = len(values) - shift
    ahead, rest = values[shift:], out[split:]
    for i in range(split):
        out[i] = ahead[i]
    for i in range(shift):
        rest[i] = values[i]


@_kernel
def decode(belief: Floats, starts: Indices, columns: Indices, shifts: Indices, most: int) -> bool:
    """Update log-likelihood ratios row by row, `most` times at most. Did they reach a codeword?"""
    z = belief.shape[1]
    messages = np.zeros((len(columns), z), float32)
    incoming = np.empty((np.diff(starts).max(), z), float32)
    others = np.empty(z, float32)
    for _ in range(most):
        for row in range(len(starts) - 1):
            # Going forward, each message gathers the edges before it; going back, those after.
            others[:] = _NEUTRAL
            for edge in range(starts[row], starts[row + 1]):
                bit, message = incoming[edge - starts[row]], messages[edge]
                _rotate(bit, belief[columns[edge]], shifts[edge])
                for i in range(z):
                    bit[i] -= message[i]
                    message[i] = others[i]
                    others[i] = _box_plus(others[i], _limit(bit[i]))
            others[:] = _NEUTRAL
            for edge in range(starts[row + 1] - 1, starts[row] - 1, -1):
                bit, message = incoming[edge - starts[row]], messages[edge]
                for i in range(z):
                    message[i] = _box_plus(message[i], others[i])
                    others[i] = _box_plus(others[i], _limit(bit[i]))
                    bit[i] += message[i]
                _rotate(belief[columns[edge]], bit, z - shifts[edge])
        if _is_codeword((belief < 0).view(np.uint8), starts, columns, shifts):
            return True
    return False
