"""The Rayleigh block-fading channel. The noise variance σ² is 1 throughout."""

import numpy as np
from scipy.linalg import svdvals

from .symbols import ComplexArray


def antenna_power(snr_db: float, nt: int) -> float:
    """Return P, the power of one transmit antenna, at a mean SNR of Nt P / σ².

    Each receive antenna hears all Nt transmitters, so Nt multiplies. The paper's (2) prints it
    as a divisor, though its curves follow this definition. At Nt = 2 the two are 6 dB apart.

    >>> antenna_power(10.0, nt=2)
    5.0
    """
    return float(10 ** (snr_db / 10) / nt)


def draw_noise(shape: tuple[int, ...], generator: np.random.Generator) -> ComplexArray:
    """Draw independent CN(0, 1) values: real and imaginary parts have variance 1/2 each."""
    parts = generator.normal(scale=np.sqrt(1 / 2), size=(*shape, 2))
    return np.asarray(parts[..., 0] + 1j * parts[..., 1])


def draw_channel(nr: int, nt: int, generator: np.random.Generator) -> ComplexArray:
    """Draw H, (Nr, Nt), with independent CN(0, 1) entries. One draw lasts for a whole image."""
    return draw_noise((nr, nt), generator)


def apply_channel(
    S: ComplexArray, H: ComplexArray, snr_db: float, noise: ComplexArray, slots: int = 1
) -> ComplexArray:
    """Return what the antennas receive, Y = √P H S + N, (1).

    S is (Nt, k) and H is (Nr, Nt). The noise has unit variance and Y's shape, (Nr, k).
    If H is (G, Nr, Nt), block j meets H[j mod G], where a block is `slots` channel uses.

    >>> apply_channel(np.array([[1, 1j]]), np.array([[2]]), 20.0, noise=np.array([[1, 1]]))
    array([[21. +0.j,  1.+20.j]])
    """
    if H.ndim == 3:
        signal = np.column_stack([H[t // slots % len(H)] @ s for t, s in enumerate(S.T)])
    else:
        signal = H @ S
    if noise.shape != signal.shape:
        raise ValueError(f"noise must have Y's shape {signal.shape}, not {noise.shape}")
    return np.asarray(np.sqrt(antenna_power(snr_db, len(S))) * signal + noise)


def capacity(H: ComplexArray, snr_db: float) -> float:
    """Return log₂ det(I + P H†H) in bits per channel use, (19).

    The channel is a set of parallel pipes, one for each singular value of H, and the
    determinant sums their capacities. (The paper prints I₂; the identity has size Nt.)

    >>> round(capacity(np.eye(2), 10 * np.log10(6)), 6)  # P = 3: two pipes of log₂ 4 bits
    4.0
    """
    P = antenna_power(snr_db, H.shape[1])
    return float(np.sum(np.log2(1 + P * svdvals(H) ** 2)))
