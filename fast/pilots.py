"""Estimating H from pilots; `stjscc.reference.pilots` explains how."""

import math

import torch
from torch import Tensor

from ._real import identity, is_per_block, real_matrix, transform
from .channel import SNR, amplitude
from .symbols import to_reals, view_symbols


def pilot_matrix(
    nt: int,
    uses: int,
    *,
    dtype: torch.dtype = torch.complex64,
    device: torch.device | str | None = None,
) -> Tensor:
    """Return X, (Nt, N): orthogonal rows at the data's power, so that X X† = N I."""
    if uses < nt:
        raise ValueError(f"telling {nt} antennas apart takes at least {nt} pilots, not {uses}.")
    times = torch.arange(uses, dtype=torch.float64, device=device)
    angle = times[:nt, None] * times * (-2 * math.pi / uses)
    return torch.complex(angle.cos(), angle.sin()).to(dtype)


def estimate_channel(
    Y: Tensor, X: Tensor, snr_db: SNR, mean: Tensor | None = None, covariance: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Return the LMMSE estimate of H, (..., Nr, Nt), and its entries' mean error variance.

    Y, (..., Nr, N), is what arrived of `pilot_matrix`'s X. `mean`, (Nr, Nt), and the `covariance`
    of H's entries, row by row, are by default those of Rayleigh fading.
    """
    if X.ndim != 2 or Y.ndim < 2 or Y.shape[-1] != X.shape[1]:
        raise ValueError(
            f"X must be (Nt, N) and Y (..., Nr, N), not {tuple(X.shape)} and {tuple(Y.shape)}"
        )
    root_power = amplitude(snr_db, X.mT, Y)
    # The rows of X are orthogonal, so correlating with them leaves P N H in white noise.
    matched = transform(real_matrix(X.conj()), to_reals(Y).double()) * root_power
    precision = matched.new_full((*matched.shape[:-2], 1, 1), X.shape[1]) * root_power**2
    prior = 0 if mean is None else to_reals(mean).double()
    surprise = matched - precision * prior
    if covariance is None:
        error = 1 / (1 + precision)
        step = error * surprise
    else:
        C = real_matrix(covariance)
        error = torch.linalg.solve_ex(
            identity(C) + precision * C, C.expand(*precision.shape[:-2], -1, -1)
        )[0]
        step = transform(error, surprise.flatten(-2)[..., None, :]).view_as(surprise)
    real = Y.real.dtype
    return view_symbols((prior + step).to(real)), error.diagonal(dim1=-2, dim2=-1).mean(-1).to(real)


def absorb_error(Y: Tensor, H_hat: Tensor, error_var: Tensor, snr_db: SNR) -> tuple[Tensor, Tensor]:
    """Return the Y and H of a known channel with unit noise that stands in for an estimated one."""
    per_block = is_per_block(H_hat, Y)
    root_power = amplitude(snr_db, H_hat[..., 0, :, :] if per_block else H_hat, Y)
    leaked = root_power**2 * H_hat.shape[-1] * error_var[..., None, None]
    scale = (1 + leaked).rsqrt().to(Y.real.dtype)
    known = to_reals(H_hat) * (scale[..., None] if per_block else scale)
    return view_symbols(to_reals(Y) * scale), view_symbols(known)
