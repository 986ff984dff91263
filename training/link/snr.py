"""Mean SNRs as users give them, in dB."""

from collections.abc import Iterable

import numpy as np

SNR_LIMITS = (-50.0, 100.0)
DEFAULT_SNRS = (9.0, 11.0, 13.0, 15.0, 17.0)  # those of Fig. 3
DEFAULT_SNR_RANGE = (min(DEFAULT_SNRS), max(DEFAULT_SNRS))

Snrs = float | Iterable[float]


def check_snr(snr_db: float) -> float:
    """Return an SNR as a float, or refuse it."""
    low, high = SNR_LIMITS
    if isinstance(snr_db, str) or not low <= snr_db <= high:
        raise ValueError(f"an SNR must lie between {low:g} and {high:g} dB, not {snr_db}.")
    return float(snr_db)


def snr_list(snr_db: Snrs) -> list[float]:
    """Return one SNR or several as a list without repeats, or refuse them."""
    given = np.ravel(snr_db if np.isscalar(snr_db) else list(snr_db))
    if not given.size:
        raise ValueError("give at least one SNR.")
    return list(dict.fromkeys(map(check_snr, given)))


def snr_range(snr_db: Snrs) -> tuple[float, float]:
    """Return one SNR or two as a range, or refuse them."""
    snrs = snr_list(snr_db)
    if len(snrs) > 2:
        raise ValueError(f"training takes one SNR or a range of two, not {len(snrs)}.")
    if snrs[0] > snrs[-1]:
        raise ValueError(f"the SNR range must go from low to high, not {snrs[0]:g} {snrs[1]:g}.")
    return snrs[0], snrs[-1]
