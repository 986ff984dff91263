"""One receiver for every code.

Write a block's symbols as 2m real numbers x, and its received samples as 2 Nr Nu real numbers
y. Code and channel are both linear in x, so together they are one real matrix, and (5) becomes

    y = √P H_eff x + n

where x and n have variance 1/2 per entry. What remains is textbook linear estimation.

Over OFDM or fast fading, H is (G, Nr, Nt) and block j meets H[j mod G]. Nothing else changes:
each block is such a system of its own.
"""

from itertools import cycle

import numpy as np
from scipy.linalg import svd

from .channel import antenna_power
from .codes import Code
from .symbols import ComplexArray, RealArray, to_reals, to_symbols


def effective_channel(code: Code, H: ComplexArray) -> RealArray:
    """Return the real H_eff, (2 Nr Nu, 2m): the general form of (14).

    A column is what arrives when one entry of x is 1 and the others are 0. For an orthogonal
    design the columns are orthogonal whatever H is, and each has the squared length ‖H‖² / R.

    >>> from stjscc.reference import get_code
    >>> H_eff = effective_channel(get_code("alamouti", nt=2), np.array([[1, 2j]]))
    >>> np.allclose(H_eff.T @ H_eff, 5 * np.eye(4))
    True
    """
    if H.ndim == 3:
        return np.array([effective_channel(code, H_g) for H_g in H])
    if H.ndim != 2 or H.shape[1] != code.nt:
        raise ValueError(f"H must be (Nr, {code.nt}) for {code.name}, not {H.shape}")
    columns = []
    for A_i, B_i in zip(code.A, code.B, strict=True):
        columns += [to_reals((H @ A_i).ravel()), to_reals((H @ B_i).ravel())]
    return np.column_stack(columns)


def combine(code: Code, Y: ComplexArray, H: ComplexArray) -> ComplexArray:
    """Apply the matched filter H_effᵀ to each block, (15). Y is (Nr, k); the result is (l,).

    For an orthogonal design this alone separates the symbols: each output is √P ‖H‖² / R times
    one symbol, plus noise. With multiplexing, the other antennas' symbols still interfere.

    >>> from stjscc.reference import encode, get_code
    >>> code, H = get_code("alamouti", nt=2), np.array([[1, 2j]])
    >>> combine(code, H @ encode(code, np.array([1, 2 + 3j])), H)
    array([ 5. +0.j, 10.+15.j])
    """
    return _filter(code, effective_channel(code, H).mT, Y, H)


def error_covariance(code: Code, H: ComplexArray, snr_db: float) -> RealArray:
    """Return the covariance of x̂ - x, E = (I + P H_effᵀ H_eff)⁻¹ / 2, of shape (2m, 2m).

    With no signal it is I / 2, the covariance of x itself. It assumes that the symbols are
    uncorrelated and of unit power.

    >>> from stjscc.reference import get_code
    >>> error_covariance(get_code("multiplexing", nt=1), np.array([[0.3]]), 20.0).diagonal()
    array([0.05, 0.05])
    """
    if H.ndim == 3:
        return np.array([error_covariance(code, H_g, snr_db) for H_g in H])
    # Along a right singular vector, with gain s, the share 1 / (1 + s²) of x stays unknown.
    _, s, Vt = svd(np.sqrt(antenna_power(snr_db, code.nt)) * effective_channel(code, H))
    s = np.pad(s, (0, 2 * code.m - len(s)))  # with too few antennas, some directions never arrive
    return np.asarray(Vt.T @ np.diag(1 / (1 + s**2)) @ Vt / 2)


def equalize(
    code: Code, Y: ComplexArray, H: ComplexArray, snr_db: float
) -> tuple[ComplexArray, RealArray]:
    """Return the linear MMSE estimate of z, (l,), and the error variance per symbol of a block.

        x̂ = (I + P H_effᵀ H_eff)⁻¹ √P H_effᵀ y

    This is (8), (16) or (17), according to the code. For an orthogonal design the inverse is a
    number, and the estimate is a scaled `combine`. It leans toward zero where the channel is
    weak: that bias is what makes its mean squared error the least. The variances are (m,), or
    (G, m) for G matrices.

    >>> from stjscc.reference import get_code
    >>> equalize(get_code("multiplexing", nt=1), np.array([[3 + 6j]]), np.array([[0.3]]), 20.0)
    (array([0.9+1.8j]), array([0.1]))
    """
    # The same filter from singular values, which stays accurate however ill-conditioned H is.
    gain = np.sqrt(antenna_power(snr_db, code.nt)) * effective_channel(code, H)
    U, s, Vt = np.linalg.svd(gain, full_matrices=False)
    W = Vt.mT * (s / (1 + s**2))[..., None, :] @ U.mT
    variances = error_covariance(code, H, snr_db).diagonal(axis1=-2, axis2=-1)
    return _filter(code, W, Y, H), variances[..., 0::2] + variances[..., 1::2]


def _filter(code: Code, W: RealArray, Y: ComplexArray, H: ComplexArray) -> ComplexArray:
    """Undo (4), and return W y for each block of Y. Several W take turns."""
    nr = H.shape[-2]
    if Y.ndim != 2 or len(Y) != nr or Y.shape[1] % code.slots:
        raise ValueError(f"Y must be ({nr}, k) with k a multiple of {code.slots}, not {Y.shape}")
    blocks = np.hsplit(Y, Y.shape[1] // code.slots)
    turns = zip(cycle(W if W.ndim == 3 else [W]), blocks)
    return np.concatenate([to_symbols(W_j @ to_reals(block.ravel())) for W_j, block in turns])
