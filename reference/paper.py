"""The paper's receivers as it writes them, one for each scheme, with σ² = 1.

Nothing here reads a `Code`, so these functions also check the tables and `receiver`
independently. Two printed equations lose a factor √P; the docstrings say where.
"""

import numpy as np

from .channel import antenna_power
from .symbols import ComplexArray


def alamouti_mmse(Y: ComplexArray, H: ComplexArray, snr_db: float) -> ComplexArray:
    """Estimate z1 and z2 from one Alamouti block Y, (Nr, 2), by (7) and (8).

    In m1 the terms in z2 cancel, and in m2 those in z1. At P = 1, without noise:

    >>> H = np.array([[1, 1j]])
    >>> Y = H @ np.array([[3, 6j], [6j, 3]])  # the block of z = (3, 6j)
    >>> alamouti_mmse(Y, H, 10 * np.log10(2)).round(6)  # shrunk by ‖H‖² / (‖H‖² + 1)
    array([2.+0.j, 0.+4.j])
    """
    P = antenna_power(snr_db, nt=2)
    (h1, h2), (y1, y2) = H.T, Y.T
    m1 = np.sqrt(P) * (np.vdot(h1, y1) + np.vdot(y2, h2))  # vdot(a, b) is a†b
    m2 = np.sqrt(P) * (np.vdot(h2, y1) - np.vdot(y2, h1))
    return np.asarray(np.array([m1, m2]) / (P * np.linalg.norm(H) ** 2 + 1))


def rate_one_half_channel(H: ComplexArray) -> ComplexArray:
    """Return the complex H_eff of the rate-1/2 design, (14), of shape (4, 8 Nr).

    With the last four slots conjugated, a block is linear in z: y_eff = √P H_eff† z + n_eff.
    The rate-3/4 design has no such form, because it mixes z and z* within a slot.

    >>> H_eff = rate_one_half_channel(np.array([[1, 2j, 3]]))
    >>> np.allclose(H_eff @ H_eff.conj().T, 2 * (1 + 4 + 9) * np.eye(4))
    True
    """
    h1, h2, h3 = H.T
    o = np.zeros_like(h1)
    half = np.block(
        [
            [h1, h2, h3, o],
            [h2, -h1, o, h3],
            [h3, o, -h1, -h2],
            [o, -h3, h2, -h1],
        ]
    )
    return np.hstack([half.conj(), half])


def rate_one_half_mmse(Y: ComplexArray, H: ComplexArray, snr_db: float) -> ComplexArray:
    """Estimate z1 to z4 from one block Y, (Nr, 8), by (15) and (16).

    As printed, (16) lacks the factor √P, and its error would grow with the power.
    """
    P = antenna_power(snr_db, nt=3)
    y_eff = np.concatenate([*Y.T[:4], *Y.T[4:].conj()])
    m_hat = rate_one_half_channel(H) @ y_eff
    return np.asarray(np.sqrt(P) * m_hat / (2 * P * np.linalg.norm(H) ** 2 + 1))


def multiplexing_mmse(Y: ComplexArray, H: ComplexArray, snr_db: float) -> ComplexArray:
    """Estimate Z, (Nt, k), from Y, (Nr, k), by (17).

    As printed, (17) lacks the division by √P, and estimates √P Z.
    """
    nr, nt = H.shape
    P = antenna_power(snr_db, nt)
    covariance = H @ H.conj().T + np.eye(nr) / P
    return np.asarray(H.conj().T @ np.linalg.solve(covariance, Y) / np.sqrt(P))
