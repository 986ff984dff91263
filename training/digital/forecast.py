"""How likely a payload is to arrive, without sending it: to choose a scheme by, never to score."""

import math
from fractions import Fraction
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from .mcs import MCS, Mcs, segment
from .qam import demap, map_bits

Reals = NDArray[np.float64]

_GRID_DB = np.arange(-40, 45, 0.25)
# From benchmarks/error_rates.py: the SNR below which a block of k bits fails is about normal.
_MEDIAN_DB, _MEDIAN_ERROR_DB = -0.45, 0.08  # from the threshold, at any k
_SPREAD_DB = 8.0, 0.9  # times √k: a constant, and a term in the bits per symbol
_GAP_DB = 1.0  # about how far the measured thresholds lie above their modulation's capacity


def effective_snr_db(snrs: Reals, bits_per_symbol: int) -> Reals:
    """Return the SNR on AWGN whose bits tell as much as those of symbols at (..., n) SNRs."""
    doubt = _doubt(bits_per_symbol)
    each = np.interp(10 * np.log10(np.maximum(snrs, 1e-30)), _GRID_DB, doubt)
    return np.interp(-each.mean(-1), -doubt, _GRID_DB)


def arrival_probability(mcs: Mcs, size: int, snr_db: Reals) -> Reals:
    """Return the chance that every code block of `size` bytes is decoded at an effective SNR."""
    blocks, code = segment(size, mcs)
    spread = (_SPREAD_DB[0] + _SPREAD_DB[1] * mcs.efficiency) / math.sqrt(code.k)
    margin = snr_db - mcs.threshold_db - _MEDIAN_DB
    return ndtr(margin / math.hypot(spread, _MEDIAN_ERROR_DB)) ** blocks


def mcs_for(bits_per_symbol: int, code_rate: Fraction) -> Mcs:
    """Return a scheme without repeats. One that `MCS` lacks gets an estimated threshold."""
    for mcs in MCS:
        if (mcs.bits_per_symbol, mcs.code_rate, mcs.repeats) == (bits_per_symbol, code_rate, 1):
            return mcs
    limit_db = np.interp(float(code_rate) - 1, -_doubt(bits_per_symbol), _GRID_DB)
    return Mcs(bits_per_symbol, code_rate, 1, float(limit_db) + _GAP_DB)


@cache
def _doubt(bits_per_symbol: int) -> Reals:
    """Return a demapped bit's entropy, given what was received, at each SNR of the grid."""
    half = bits_per_symbol // 2
    bits = np.indices((2,) * half, np.uint8).reshape(half, -1).repeat(2, 0)  # both axes alike
    nodes, weights = np.polynomial.hermite.hermgauss(24)
    precision = np.float32(10) ** (_GRID_DB.astype(np.float32) / 10)[:, None, None]
    received = map_bits(bits)[:, None] + nodes / np.sqrt(precision)
    precisions = np.broadcast_to(precision, received.shape).astype(np.float32).ravel()
    llr = demap(received.astype(np.complex64).ravel(), precisions, bits_per_symbol)[::2]
    toward_sent = llr.reshape(half, *received.shape) * (1 - 2.0 * bits[::2, None, :, None])
    doubt = np.logaddexp(0, -toward_sent).mean((0, 2)) @ weights / weights.sum() / math.log(2)
    return np.minimum.accumulate(doubt)
