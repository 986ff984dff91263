"""The Rayleigh block-fading channel, with unit noise variance."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ._gaussian import draw_halves
from ._real import (
    cholesky,
    identity,
    is_per_block,
    real_dtype,
    real_matrix,
    transform,
    transform_in_turn,
)
from .symbols import to_reals, view_symbols

SNR = float | Tensor
"""The mean SNR at one receive antenna in dB: a number, or one value per batch entry."""


def antenna_power(snr_db: SNR, nt: int, *, device: torch.device | None = None) -> Tensor:
    """Return P = SNR / Nt, the power of one transmit antenna, in float64."""
    snr = torch.as_tensor(snr_db, dtype=torch.float64)
    return torch.exp(snr.to(device, non_blocking=snr.is_cpu) * (math.log(10) / 10)) / nt


def amplitude(snr_db: SNR, H: Tensor, *signals: Tensor) -> Tensor | float:
    """Return √P, shaped to scale the matrices of the batch that H and `signals` make up."""
    if isinstance(snr_db, int | float):
        return (10 ** (snr_db / 10) / H.shape[-1]) ** 0.5
    P = antenna_power(snr_db, H.shape[-1], device=H.device)
    batch_axes = max([matrix.ndim for matrix in (H, *signals)]) - 2
    if P.ndim > batch_axes:  # (B, 1) against (B,) would pair every SNR with every image
        raise ValueError(
            f"snr_db must be a number or one value per batch entry, not {tuple(P.shape)} "
            f"for H of shape {tuple(H.shape)}"
        )
    return P.sqrt()[..., None, None]


def block_amplitude(snr_db: SNR, H: Tensor, signal: Tensor) -> Tensor | float:
    """Return `amplitude` for an H that may have a G axis, along which the SNR is the same."""
    if not is_per_block(H, signal):
        return amplitude(snr_db, H, signal)
    root_power = amplitude(snr_db, H[..., 0, :, :], signal)
    return root_power[..., None] if isinstance(root_power, Tensor) else root_power


def draw_noise(
    shape: Sequence[int],
    generator: torch.Generator | None = None,
    *,
    dtype: torch.dtype = torch.complex64,
    device: torch.device | str | None = None,
) -> Tensor:
    """Draw independent CN(0, 1) values: real and imaginary parts have variance 1/2 each."""
    return torch.view_as_complex(draw_halves((*shape, 2), generator, real_dtype(dtype), device))


def draw_channel(
    nr: int,
    nt: int,
    generator: torch.Generator | None = None,
    *,
    batch: Sequence[int] = (),
    dtype: torch.dtype = torch.complex64,
    device: torch.device | str | None = None,
) -> Tensor:
    """Draw H, (*batch, Nr, Nt), with independent CN(0, 1) entries: one matrix for each image."""
    return draw_noise((*batch, nr, nt), generator, dtype=dtype, device=device)


def apply_channel(S: Tensor, H: Tensor, snr_db: SNR, noise: Tensor, slots: int = 1) -> Tensor:
    """Return Y = √P H S + N, (1). The noise has unit variance and Y's shape, (..., Nr, k).

    If H is (..., G, Nr, Nt), block j meets H[j mod G]: give the code's `slots`, a block's length.
    """
    if H.ndim < 2:
        raise ValueError(f"H must be (..., Nr, Nt), not {tuple(H.shape)}")
    if S.ndim < 2 or S.shape[-2] != H.shape[-1]:
        raise ValueError(f"S must be (..., {H.shape[-1]}, k) to match H, not {tuple(S.shape)}")
    if is_per_block(H, noise):
        signal = _in_turn(S, H, slots, amplitude(snr_db, H[..., 0, :, :], S))
    else:
        signal = transform(amplitude(snr_db, H, S) * real_matrix(H), to_reals(S.mT))
    shape = (*signal.shape[:-2], H.shape[-2], S.shape[-1])
    if noise.shape != shape:  # broadcasting would give several antennas or images the same noise
        raise ValueError(f"noise must have Y's shape {shape}, not {tuple(noise.shape)}")
    return view_symbols(signal + to_reals(noise.mT)).mT


def capacity(H: Tensor, snr_db: SNR) -> Tensor:
    """Return log₂ det(I + P H†H) in bits per channel use, (19), of shape (...)."""
    gain = real_matrix(H) * amplitude(snr_db, H)
    # The real form squares the determinant, and the Cholesky factor takes its root again.
    factor = cholesky(identity(gain) + gain.mT @ gain)
    return factor.diagonal(dim1=-2, dim2=-1).log2().sum(-1).to(H.real.dtype)


def _in_turn(S: Tensor, H: Tensor, slots: int, root_power: Tensor | float) -> Tensor:
    """Return √P H S for G matrices as (..., k, 2 Nr) reals. S is rearranged, as H is the larger."""
    uses = to_reals(S.mT)
    uses = uses * (root_power.to(uses.dtype) if isinstance(root_power, Tensor) else root_power)
    re, im = uses.unflatten(-1, (-1, 2)).unbind(-1)
    # A row of H's parts times the first of these is a sample's real part, and so on.
    pairs = torch.stack([torch.stack([re, -im], -1), torch.stack([im, re], -1)], -3)
    parts = transform_in_turn(to_reals(H), pairs.flatten(-2).flatten(-3, -2), 2 * slots)
    return parts.unflatten(-2, (-1, 2)).mT.flatten(-2)
