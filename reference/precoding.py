"""A transmitter that knows H.

With H = U Σ V†, sending V S in the place of S turns the channel into H V = U Σ. Its columns are
orthogonal, so each row of S has a *beam* to itself, with the power gain P σ². What is left to
choose is how the beams share the power.
"""

import numpy as np
import scipy  # which loads each of its packages only when it is used

from .symbols import ComplexArray, RealArray


def beams(H: ComplexArray) -> ComplexArray:
    """Return the unitary V, (Nt, Nt), strongest beam first. Each has phase 0 at the first antenna.

    >>> H = np.array([[3, 4j]])
    >>> abs(H @ beams(H)).round(6)
    array([[5., 0.]])
    """
    V = scipy.linalg.svd(H)[2].conj().T
    return np.asarray(V * np.exp(-1j * np.angle(V[0])))


def water_filling(gains: RealArray) -> RealArray:
    """Return the powers p, of mean 1, that make the capacity Σ log(1 + p · gain) greatest.

    >>> water_filling(np.array([1, 0.5, 0.1])).round(6)
    array([2., 1., 0.])
    """
    return _pour(gains, np.ones_like(gains))


def mmse_powers(gains: RealArray, importance: RealArray | None = None) -> RealArray:
    """Return the powers p, of mean 1, that make the error Σ importance / (1 + p · gain) least.

    Unlike water-filling, at a high SNR this gives the weaker beam more.

    >>> mmse_powers(np.array([400.0, 100.0])).round(2)
    array([0.67, 1.33])
    """
    weights = 1 if importance is None else importance
    return _pour(gains, np.sqrt(weights / np.where(gains > 0, gains, 1)))


def _pour(gains: RealArray, widths: RealArray) -> RealArray:
    """Return p = max(0, level · width - 1 / gain), at the level that spends all the power."""
    live = (gains > 0) & (widths > 0)
    if not live.any():
        return np.ones_like(gains)

    def powers(level: float) -> RealArray:
        return np.where(live, np.maximum(level * widths - 1 / np.where(live, gains, 1), 0), 0)

    enough = 2 * np.min((len(gains) + 1 / gains[live]) / widths[live])
    level = scipy.optimize.brentq(lambda level: powers(level).mean() - 1, 0, enough, xtol=1e-300)
    return powers(level)
