"""Combining and MMSE equalisation for every code.

A block is y = √P H_eff x + n in real numbers; `stjscc.reference.receiver` explains why. The
small system of each image is formed and solved in float64, since in float32 a rank-1 H is
already 3% off at 60 dB. Only the finished filter meets Y, in Y's precision.
"""

import torch
from torch import Tensor

from . import _solving
from ._real import identity, is_per_block, real_dtype, table, transform, transform_in_turn
from .channel import SNR, amplitude, block_amplitude
from .learned import AnyCode
from .symbols import to_reals, view_symbols


def effective_channel(code: AnyCode, H: Tensor) -> Tensor:
    """Return the real H_eff, (..., 2 Nr Nu, 2m): the general form of (14)."""
    return precise_effective_channel(code, H).to(H.real.dtype)


def combine(code: AnyCode, Y: Tensor, H: Tensor) -> Tensor:
    """Apply the matched filter H_effᵀ to each block of Y, (15). The result is (..., l)."""
    matched = precise_effective_channel(code, H).mT
    return _filter(matched, to_blocks(code, Y, H), is_per_block(H, Y))


def error_covariance(code: AnyCode, H: Tensor, snr_db: SNR) -> Tensor:
    """Return the covariance of a block's MMSE error, (I + P H_effᵀ H_eff)⁻¹ / 2.

    It is real and (..., 2m, 2m), in the order of `to_reals`, for uncorrelated unit-power symbols.
    """
    gain = precise_effective_channel(code, H) * amplitude(snr_db, H)
    return (unresolved_share(code, gain) / 2).to(H.real.dtype)


def equalize(code: AnyCode, Y: Tensor, H: Tensor, snr_db: SNR) -> tuple[Tensor, Tensor]:
    """Return the linear MMSE estimate of z, (..., l), and its error variance, (..., m).

    This is (8), (16) or (17), according to the code. There is one variance for each symbol of
    a block, and all blocks of an image share it; with an H for each block it is (..., G, m).
    The estimate is biased toward zero.
    """
    check_channel(code, H)
    root_power, per_block = block_amplitude(snr_db, H, Y), is_per_block(H, Y)
    y = to_blocks(code, Y, H)
    if per_block and _solving.serves(code, y.flatten(-2), H, root_power, y):
        return _solving.estimate(code, H, root_power, y)
    gain = precise_effective_channel(code, H) * root_power
    share = unresolved_share(code, gain)
    z_hat = _filter(mmse_filter(gain, share), y, per_block)
    return z_hat, error_variance(code, share, z_hat, per_block)


def precise_effective_channel(code: AnyCode, H: Tensor) -> Tensor:
    """Return H_eff in float64."""
    check_channel(code, H)
    entries = to_reals(H).double()
    rows = 2 * H.shape[-2] * code.slots
    return (entries @ table(code, entries)).view(*H.shape[:-2], rows, 2 * code.m)


def unresolved_share(code: AnyCode, gain: Tensor) -> Tensor:
    """Return (I + gainᵀ gain)⁻¹, the part of x that stays unknown, for gain = √P H_eff."""
    eye = identity(gain)
    if code.is_orthogonal:
        return eye / (1 + gain[..., :1].square().sum(-2, keepdim=True))
    return torch.linalg.inv_ex(eye + gain.mT @ gain).inverse


def mmse_filter(gain: Tensor, share: Tensor) -> Tensor:
    """Return share · gainᵀ, which turns y into x̂."""
    # Each column of an inverse is an accurate solution, but the columns' errors are unrelated.
    # Using them one by one, and not adding them up, is what holds at 80 dB on a singular H.
    return (gain @ share).mT


def error_variance(code: AnyCode, share: Tensor, z_hat: Tensor, per_block: bool) -> Tensor:
    """Return each symbol's error variance, with the batch shape and precision of `z_hat`."""
    if code.is_orthogonal:
        variance = share[..., 0, :1]
    else:
        variance = share.diagonal(dim1=-2, dim2=-1).unflatten(-1, (-1, 2)).sum(-1) * 0.5
    turns = variance.shape[-2:-1] if per_block else ()
    return variance.to(real_dtype(z_hat.dtype)).expand(*z_hat.shape[:-1], *turns, code.m)


def check_channel(code: AnyCode, H: Tensor) -> None:
    """Refuse an H that does not have the code's transmit antennas."""
    if H.ndim < 2 or H.shape[-1] != code.nt:
        raise ValueError(f"H must be (..., Nr, {code.nt}) for {code.name}, not {tuple(H.shape)}")


def to_blocks(code: AnyCode, Y: Tensor, H: Tensor) -> Tensor:
    """Undo (4): return y for each block of Y, (..., blocks, 2 Nr Nu)."""
    nr = H.shape[-2]
    if Y.ndim < 2 or Y.shape[-2] != nr or Y.shape[-1] % code.slots:
        raise ValueError(
            f"Y must be (..., {nr}, k) with k a multiple of {code.slots}, not {tuple(Y.shape)}"
        )
    return to_reals(Y.unflatten(-1, (-1, code.slots)).transpose(-2, -3)).flatten(-2)


def _filter(matrix: Tensor, y: Tensor, per_block: bool) -> Tensor:
    """Apply a (..., 2m, 2 Nr Nu) matrix to each block, or G of them in turn. Return the symbols."""
    return view_symbols((transform_in_turn if per_block else transform)(matrix, y).flatten(-2))
