"""Loops that Numba turns into vector code for this CPU. They know nothing of torch or of MIMO.

Noise comes from SplitMix64 (Steele, Lea and Flood, 2014), whose words depend on a counter alone,
so that a vector's lanes need not wait for one another. Box and Muller's transform turns each word
into two values. Its logarithm, sine and cosine are written as series, which Numba can vectorise.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np
from numpy import float32, uint64
from numpy.typing import NDArray

Floats = NDArray[float32]
Doubles = NDArray[np.float64]
Width = tuple[int, ...]
"""A number as a tuple's length. That is part of its type, so loops over it are unrolled."""

# Taylor series in the square of the argument, highest power first, as far as float32 can tell.
_TWICE_ATANH = tuple(float32(2 / n) for n in range(9, 0, -2))
_COS, _SIN = (
    tuple(float32((-1) ** (n // 2) * math.pi**n / math.factorial(n)) for n in range(top, -1, -2))
    for top in (12, 13)
)
_ROOT_HALF = int(float32(0.5**0.5).view(np.int32))
_ROWS = 512  # at a time, so that their noise stays in the first-level cache


def _kernel[F: Callable[..., Any]](function: F) -> F:
    compiled: Any = numba.njit(function, nogil=True, error_model="numpy", fastmath={"contract"})
    with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        compiled.enable_caching()
    return compiled


@_kernel
def _series(coefficients: tuple[float32, ...], x: float32) -> float32:
    total = coefficients[0]
    for n in range(1, len(coefficients)):
        total = total * x + coefficients[n]
    return total


@_kernel
def gaussian_pair(word: uint64) -> tuple[float32, float32]:
    """Turn 64 random bits into the two parts of a CN(0, 1) value, which reach 6.8 σ."""
    uniform = (float32(np.uint32(word >> uint64(32))) + float32(0.5)) * float32(2.0**-32)
    # uniform = mantissa · 2^exponent, with the mantissa within a factor √2 of 1.
    bits = np.float32(uniform).view(np.int32)
    exponent = np.int32(np.int32(bits - _ROOT_HALF) >> 23)
    mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
    s = (mantissa - float32(1)) / (mantissa + float32(1))
    log = float32(exponent) * float32(math.log(2)) + s * _series(_TWICE_ATANH, s * s)
    # The angle covers half of the circle, and the lowest bit says which.
    low = np.int32(word)
    radius = -np.sqrt(-log) if low & 1 else np.sqrt(-log)
    angle = float32(low) * float32(2.0**-32)  # in units of π
    return radius * _series(_COS, angle * angle), radius * angle * _series(_SIN, angle * angle)


@_kernel
def fill(out: Floats, counter: uint64) -> uint64:
    """Fill an even number of places with values of variance 1/2. Return the counter to go on."""
    for pair in range(len(out) // 2):
        counter += uint64(0x9E3779B97F4A7C15)
        word = (counter ^ (counter >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
        word = (word ^ (word >> uint64(27))) * uint64(0x94D049BB133111EB)
        out[2 * pair], out[2 * pair + 1] = gaussian_pair(word ^ (word >> uint64(31)))
    return counter


@_kernel
def _multiply(matrix: Floats, rows: Floats, out: Floats, a: Width, b: Width, add: bool) -> None:
    for row in range(len(out) // len(a)):
        for i in range(len(a)):
            total = out[row * len(a) + i] if add else float32(0)
            for j in range(len(b)):
                total += matrix[i * len(b) + j] * rows[row * len(b) + j]
            out[row * len(a) + i] = total


@_kernel
def mix(A: Doubles, x: Floats, B: Doubles, out: Floats, seed: uint64, a: Width, b: Width) -> None:
    """Write A x + B w for each row x of (images, rows · a) values, with w as `fill` draws it.

    A is (images, a · a) and B is (images, a · b), where b may be 0.
    """
    signal, colour = A.astype(float32), B.astype(float32)
    white = np.empty(_ROWS * len(b), float32)
    for image in range(len(x)):
        for start in range(0, x.shape[1], _ROWS * len(a)):
            rows = out[image, start : start + _ROWS * len(a)]
            _multiply(signal[image], x[image, start:], rows, a, a, False)
            if len(b):
                seed = fill(white[: len(rows) // len(a) * len(b)], seed)
                _multiply(colour[image], white, rows, a, b, True)
