"""A receiver that has to estimate H, from N channel uses of known samples.

>>> from stjscc.reference import apply_channel
>>> H, X = np.array([[1, 2j]]), pilot_matrix(nt=2, uses=8)
>>> H_hat, error_var = estimate_channel(apply_channel(X, H, 60.0, np.zeros((1, 8))), X, 60.0)
>>> np.allclose(H_hat, H)
True
"""

import numpy as np
from scipy.linalg import dft

from .channel import antenna_power
from .symbols import ComplexArray


def pilot_matrix(nt: int, uses: int) -> ComplexArray:
    """Return X, (Nt, N): orthogonal rows at the data's power, so that X X† = N I."""
    if uses < nt:
        raise ValueError(f"telling {nt} antennas apart takes at least {nt} pilots, not {uses}.")
    return np.asarray(dft(uses)[:nt])


def estimate_channel(
    Y: ComplexArray,
    X: ComplexArray,
    snr_db: float,
    mean: ComplexArray | None = None,
    covariance: ComplexArray | None = None,
) -> tuple[ComplexArray, float]:
    """Return the LMMSE estimate of H from received pilots, and its entries' mean error variance.

    `mean`, (Nr, Nt), and the `covariance` of H's entries, row by row, are by default those of
    Rayleigh fading. Then Ĥ = √P Y X† / (1 + P N), with the error variance 1 / (1 + P N).
    """
    nr, nt = len(Y), len(X)
    h = np.zeros(nr * nt) if mean is None else mean.ravel()
    C = np.eye(nr * nt) if covariance is None else covariance
    # Read row by row, Y = √P H X + N is y = G h + n.
    G = np.sqrt(antenna_power(snr_db, nt)) * np.kron(np.eye(nr), X.T)
    error = np.linalg.solve(np.eye(nr * nt) + C @ G.conj().T @ G, C)
    h_hat = h + error @ G.conj().T @ (Y.ravel() - G @ h)
    return h_hat.reshape(nr, nt), float(error.diagonal().real.mean())


def absorb_error(
    Y: ComplexArray, H_hat: ComplexArray, error_var: float, snr_db: float
) -> tuple[ComplexArray, ComplexArray]:
    """Return the Y and H of a known channel with unit noise that stands in for an estimated one.

    What goes through the unknown part of H is uncorrelated with what goes through Ĥ, so to a
    linear receiver it is more noise, of variance P Nt `error_var`. Scaling both by the total
    lets `equalize`, or any receiver for a known H, account for it.

    >>> absorb_error(np.array([[4]]), np.array([[2]]), 0.3, 10.0)
    (array([[2.]]), array([[1.]]))
    """
    nt = H_hat.shape[-1]
    spread = np.sqrt(1 + antenna_power(snr_db, nt) * nt * error_var)
    return Y / spread, H_hat / spread
