"""A preamble and a header, which can be read without knowing how many antennas sent them."""

from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from ...digital import MCS, demodulate, modulate, symbol_count
from . import ofdm, preamble
from .files import Recording
from .header import PAGE_BYTES, Header, from_pages, to_pages
from .ofdm import SYMBOL, USED, Samples, phasor, power
from .preamble import Lock

(_MCS,) = (mcs for mcs in MCS if mcs.code_rate == Fraction(1, 5) and mcs.repeats == 2)
_PAGE_SYMBOLS = symbol_count(PAGE_BYTES, _MCS) // USED
_DRIFT = 0.3  # the share of its power by which H may change unseen before a page ends


def marker(header: Header, nt: int) -> Samples:
    """Return the (Nt, symbols, USED) values.

    All antennas send the same, each with its own cyclic delay. Over the band those are orthogonal,
    so the paths cannot cancel.
    """
    values = np.concatenate([preamble.VALUES, *map(_values_of, to_pages(header))])
    return phasor(np.outer(np.arange(nt) - (nt - 1) / 2, ofdm.SUBCARRIERS) / USED)[:, None] * values


def marker_symbols(header: Header) -> int:
    """Return its length in OFDM symbols."""
    return preamble.SYMBOLS + _PAGE_SYMBOLS * len(to_pages(header))


def read_header(recording: Recording, lock: Lock) -> Header | None:
    """Return the header after a preamble, or None if a CRC fails."""
    return from_pages(_pages(recording, lock), recording.name)


def _values_of(page: bytes) -> Samples:
    return modulate(page, _MCS).reshape(_PAGE_SYMBOLS, USED)


def _pages(recording: Recording, lock: Lock) -> Iterator[bytes]:
    """Yield pages until one is lost. Each is the pilot of the next, as the preamble is at first."""
    known, start = preamble.VALUES, round(lock.start)
    while True:
        symbols = len(known) + _PAGE_SYMBOLS
        samples = recording.read(start, start + symbols * SYMBOL)
        samples -= samples.mean(1, keepdims=True)
        samples /= abs(samples).max() or 1
        starts = SYMBOL * np.arange(symbols, dtype=float)
        grid = ofdm.demodulate(samples.conj() if lock.swapped else samples, starts, lock.frequency)
        heard, Y = np.split(grid, [len(known)], 1)
        H = ofdm.smooth(heard * known.conj()).mean(1, keepdims=True)
        noise = (power(heard - H * known) + _DRIFT * power(H)).mean((1, 2), keepdims=True) + 1e-9
        snr = (power(H) / noise).sum(0) + 1e-9
        combined = (Y * H.conj() / noise).sum(0) / snr
        page = demodulate(combined.ravel(), np.tile(1 / snr[0], len(combined)), PAGE_BYTES, _MCS)
        if page is None:
            return
        yield page
        known, start = _values_of(page), start + len(known) * SYMBOL
