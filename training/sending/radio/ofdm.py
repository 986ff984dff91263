"""OFDM symbols. Times are in samples, frequencies in cycles per sample, and phases in turns."""

import hashlib
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray
from scipy import fft

Samples = NDArray[np.complex64]
Reals = NDArray[np.floating]
Mask = NDArray[np.bool_]

SIZE, PREFIX = 320, 32
SYMBOL = SIZE + PREFIX
SUBCARRIERS = np.r_[-120:0, 1:121]
USED = len(SUBCARRIERS)

_SPAN = PREFIX + 8  # the delays that a channel may have, with room for the skirts of its echoes
_FAINTEST_MODE = 1e-5


def modulate(grid: Samples) -> Samples:
    """Turn (antennas, symbols, USED) values into (antennas, samples)."""
    bins = np.zeros((*grid.shape[:-1], SIZE), np.complex64)
    bins[..., SUBCARRIERS] = grid
    waves = fft.ifft(bins, norm="ortho", overwrite_x=True)
    return np.concatenate([waves[..., -PREFIX:], waves], -1).reshape(len(grid), -1)


def demodulate(
    samples: Samples, starts: Reals, frequency: float, sites: NDArray[np.intp] | None = None
) -> Samples:
    """Return the (antennas, symbols, USED) values of symbols that arrive at a frequency offset.

    A start is where the prefix begins on a path in the middle of the echoes, and need not be whole.
    Paths up to half a prefix earlier or later cause no interference. `sites`, (symbols, P), picks
    some of each symbol's values.
    """
    first = (np.rint(starts).astype(int) + PREFIX // 2).clip(0, samples.shape[1] - SIZE)
    windows = sliding_window_view(samples, SIZE, 1)[:, first]
    windows *= phasor(-frequency * np.arange(SIZE))
    bins = fft.fft(windows, norm="ortho", overwrite_x=True)
    if sites is None:
        picked = SUBCARRIERS
        grid = np.concatenate([bins[..., -USED // 2 :], bins[..., 1 : USED // 2 + 1]], -1)
    else:
        picked = SUBCARRIERS[sites]
        grid = bins[:, np.arange(len(sites))[:, None], picked]
    early, turned = np.array([starts + PREFIX - first, frequency * first % 1], np.float32)
    grid *= phasor(early[:, None] * (picked / SIZE).astype(np.float32) - turned[:, None])
    return grid


@cache
def delay_modes() -> NDArray[np.float32]:
    """Return orthonormal columns, (USED, modes), that span every channel within the prefix.

    They are Slepian's sequences: the eigenvectors of the covariance of evenly spread delays.
    """
    covariance = np.sinc(np.subtract.outer(SUBCARRIERS, SUBCARRIERS) * _SPAN / SIZE)
    powers, modes = np.linalg.eigh(covariance)
    return modes[:, powers > _FAINTEST_MODE * powers[-1]].astype(np.float32)


def smooth(responses: Samples) -> Samples:
    """Keep that part of (..., USED) values which a channel can have."""
    return responses @ delay_modes() @ delay_modes().T


def phasor(turns: ArrayLike) -> Samples:
    """Return exp(2πi turns). In single precision, cos and sin are far faster than exp."""
    angle = np.multiply(turns, 2 * np.pi, dtype=np.float32)
    values = np.empty(angle.shape, np.complex64)
    values.real, values.imag = np.cos(angle), np.sin(angle)
    return values


def power(values: NDArray[np.inexact]) -> NDArray[np.float32]:
    """Return |values|²."""
    return np.square(np.abs(values))


def random_bytes(name: str, count: int) -> bytes:
    """Return bytes that depend on a name alone, on any machine and with any NumPy."""
    return hashlib.shake_128(f"stjscc {name}".encode()).digest(count)


def random_qpsk(name: str, *shape: int) -> Samples:
    """Return such values from 1, i, -1 and -i."""
    picks = np.frombuffer(random_bytes(name, int(np.prod(shape))), np.uint8) & 3
    return np.array([1, 1j, -1, -1j], np.complex64).take(picks).reshape(shape)
