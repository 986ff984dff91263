"""Channels that are not independent Rayleigh. Each is made from a draw of one that is.

Every entry keeps a mean power of 1, so the SNR keeps its meaning. For both effects, correlate
first: it is the scattered paths that are correlated.
"""

import numpy as np
from scipy.linalg import cholesky, toeplitz

from .symbols import ComplexArray


def correlate(H: ComplexArray, correlation: float) -> ComplexArray:
    """Correlate antennas i and j of either end by `correlation` ** |i - j|, from 0 to below 1.

    This is the Kronecker model, L_r H L_tᵀ, where L Lᵀ is each end's correlation matrix. Antennas
    that fade together give less diversity, and separate streams less well.

    >>> correlate(np.array([[1, 0]]), 0.6)
    array([[1. , 0.6]])
    """
    if not 0 <= correlation < 1:
        raise ValueError(f"correlation must be from 0 to below 1, not {correlation}.")
    receive, transmit = (
        cholesky(toeplitz(correlation ** np.arange(n)), lower=True) for n in H.shape
    )
    return np.asarray(receive @ H @ transmit.T)


def add_line_of_sight(H: ComplexArray, k_db: float) -> ComplexArray:
    """Return Rician fading, in which a steady path has K times the power of the scattered ones.

    The arrays face each other from afar, so that path reaches all antennas in phase. It has rank
    1: it protects from fades, and does nothing to separate streams.

    >>> add_line_of_sight(np.array([[1j]]), 0.0).round(3)
    array([[0.707+0.707j]])
    """
    K = 10 ** (k_db / 10)
    return np.asarray((np.sqrt(K) + H) / np.sqrt(K + 1))
