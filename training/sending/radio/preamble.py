"""The preamble: one symbol nine times, with signs. It gives a frame's start and frequency."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from . import ofdm
from .files import Recording
from .ofdm import PREFIX, SIZE, SUBCARRIERS, SYMBOL, USED, Samples, phasor, power

# Neighbours agree as often as they differ, so a DC offset or a tone does not look like it.
_SIGNS = np.array([1, 1, 1, 1, -1, -1, 1, -1, 1], np.float32)
VALUES = _SIGNS[:, None] * ofdm.random_qpsk("preamble", USED)
SYMBOLS = len(VALUES)

_BLOCK = 32  # samples: the search's step
_STEPS = SYMBOL // _BLOCK
_CHUNK = 2**17  # samples that are searched at a time
_ALIKE = 10.0  # of at most 88; noise gets there a few times in ten million samples
_SHIFTS = np.arange(-40, 41)  # of the frequency, in cycles per symbol: up to 36 subcarriers
_DISTINCT = 6.0  # the correlation's peak over its mean


class Lock(NamedTuple):
    """Where a preamble starts, its frequency offset, and whether the samples must be conjugated."""

    start: float
    frequency: float
    swapped: bool


def search(recording: Recording) -> Iterator[Lock]:
    """Yield each preamble in turn. Memory does not grow with the recording."""
    margin = SYMBOLS * SYMBOL
    for first in range(0, recording.length, _CHUNK):
        count = min(_CHUNK, -(-(recording.length - first) // _BLOCK) * _BLOCK)
        samples = recording.read(first - margin, first + count + 2 * margin)
        samples -= samples.mean(1, keepdims=True)
        for start, frequency in _repetitions(samples):
            if margin <= start < margin + count and (
                lock := _synchronise(samples, start, frequency)
            ):
                yield lock._replace(start=lock.start + first - margin)


def is_as_sent(recording: Recording) -> bool:
    """Say whether samples open with a preamble that has met no noise, so are no recording."""
    symbols = recording.read(0, SYMBOLS * SYMBOL).reshape(-1, SYMBOLS, SYMBOL) * _SIGNS[:, None]
    return bool(abs(symbols - symbols[:, :1]).max() < 1e-4 * abs(symbols).max())


def _repetitions(samples: Samples) -> Iterator[tuple[int, float]]:
    """Yield where symbols repeat with the right signs, and the frequency modulo 1 / SYMBOL."""
    blocks = samples.reshape(len(samples), -1, _BLOCK)
    products = np.vecdot(blocks[:, :-_STEPS], blocks[:, _STEPS:]).sum(0, np.complex128)
    signs = np.repeat(_SIGNS[1:] * _SIGNS[:-1], _STEPS)
    sums = np.correlate(products, signs)
    # Against the products' own scatter, so that neither the gain nor coloured noise matters.
    alike = abs(sums) ** 2 / (np.correlate(abs(products) ** 2, signs**2) + 1e-300)
    is_peak = (alike > _ALIKE) & (alike == maximum_filter1d(alike, 2 * len(signs)))
    for peak in np.flatnonzero(is_peak):
        yield int(peak) * _BLOCK, float(np.angle(sums[peak])) / (2 * np.pi * SYMBOL)


def _synchronise(samples: Samples, start: int, frequency: float) -> Lock | None:
    """Correlate with the known symbol at every whole shift, as recorded and conjugated."""
    heard = samples[:, start : start + SYMBOLS * SYMBOL]
    heard = heard * phasor(-frequency * np.arange(heard.shape[1])) / abs(heard).max()
    period = _SIGNS @ heard.reshape(len(heard), SYMBOLS, SYMBOL)
    spectra = fft.fft(np.stack([period, period.conj()]))
    shifted = spectra[..., (_SHIFTS[:, None] + np.arange(SYMBOL)) % SYMBOL]
    known = fft.fft(ofdm.modulate(VALUES[None, :1])[0])
    profiles = uniform_filter1d(power(fft.ifft(shifted * known.conj())).sum(1), 7, mode="wrap")
    swapped, shift, delay = map(int, np.unravel_index(profiles.argmax(), profiles.shape))
    if profiles.max() < _DISTINCT * profiles.mean():
        return None
    start += (delay + SYMBOL // 2) % SYMBOL - SYMBOL // 2
    frequency = (-frequency if swapped else frequency) + _SHIFTS[shift] / SYMBOL
    starts = start + SYMBOL * np.arange(SYMBOLS, dtype=float)
    grid = ofdm.demodulate(samples.conj() if swapped else samples, starts, frequency) / VALUES
    grid /= abs(grid).max()
    modes = grid @ ofdm.delay_modes()
    frequency += np.angle(np.vdot(modes[:, :-6], modes[:, 6:])) / (2 * np.pi * 6 * SYMBOL)
    return Lock(start + _middle_of_echoes(grid.sum(1)), float(frequency), bool(swapped))


def _middle_of_echoes(response: Samples) -> int:
    """Return the delay around which the prefix covers the most of an (Nr, USED) response."""
    bins = np.zeros((len(response), SIZE), np.complex64)
    bins[:, SUBCARRIERS] = response * np.hanning(USED)
    profile = power(fft.ifft(bins)).sum(0)
    profile = np.maximum(profile - 8 * np.median(profile), 0)
    distances = abs(np.arange(-2 * PREFIX, 2 * PREFIX + 1))
    harm = np.maximum(distances - (PREFIX // 2 - 4), 0) ** 2 + 1e-3 * distances**2
    near = profile[np.arange(-PREFIX, PREFIX + 1)]
    return int((sliding_window_view(harm, len(near)) @ near)[::-1].argmin()) - PREFIX
