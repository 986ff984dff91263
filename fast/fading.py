"""Correlated and Rician fading, from draws of independent Rayleigh fading."""

import torch
from torch import Tensor

from ._real import transform
from .symbols import to_reals, view_symbols


def correlate(H: Tensor, correlation: float) -> Tensor:
    """Correlate antennas i and j of either end by `correlation` ** |i - j|, from 0 to below 1."""
    if not 0 <= correlation < 1:
        raise ValueError(f"correlation must be from 0 to below 1, not {correlation}.")
    parts, (nr, nt) = to_reals(H), H.shape[-2:]
    antennas = torch.arange(max(nr, nt), dtype=torch.float64, device=H.device)
    # The Cholesky factor in closed form: each antenna is the one before it, plus something new.
    factor = (correlation ** (antennas[:, None] - antennas).abs()).tril()
    factor[:, 1:] *= (1 - correlation**2) ** 0.5
    at_receiver = factor[:nr, :nr].to(parts.dtype)
    at_transmitter = torch.kron(factor[:nt, :nt].contiguous(), torch.eye(2, device=H.device))
    return view_symbols(transform(transform(at_transmitter, parts).mT, at_receiver))


def add_line_of_sight(H: Tensor, k_db: float) -> Tensor:
    """Add a steady path, in phase at all antennas, with K times the scattered paths' power."""
    K = 10 ** (k_db / 10)
    real, imaginary = (to_reals(H) / (K + 1) ** 0.5).unflatten(-1, (-1, 2)).unbind(-1)
    return torch.complex(real + (K / (K + 1)) ** 0.5, imaginary)
