"""Beams and their powers, for a transmitter that knows H; `stjscc.reference.precoding` explains."""

import torch
from torch import Tensor


def beams(H: Tensor) -> Tensor:
    """Return the unitary V, (..., Nt, Nt), strongest beam first. The SVD waits for the device."""
    V = torch.linalg.svd(H.to(torch.complex128), full_matrices=H.shape[-2] < H.shape[-1]).Vh.mH
    return (V * torch.exp(-1j * V[..., :1, :].angle())).to(H.dtype)


def water_filling(gains: Tensor) -> Tensor:
    """Return the powers, of mean 1 along the last axis, that give the greatest capacity."""
    return _pour(gains, torch.ones_like(gains, dtype=torch.float64))


def mmse_powers(gains: Tensor, importance: Tensor | None = None) -> Tensor:
    """Return the powers, of mean 1 along the last axis, that give the least weighted error."""
    weights = 1 if importance is None else importance
    return _pour(gains, (weights / torch.where(gains > 0, gains, 1).double()).sqrt())


def _pour(gains: Tensor, widths: Tensor) -> Tensor:
    """Return p = max(0, level · width - 1 / gain), at the level that spends all the power."""
    live = (gains > 0) & (widths > 0)
    floors, widths = live / torch.where(live, gains, 1).double(), live * widths
    # Beams fill in the order of their floors. Too few of them, or too many, give too high a level.
    order = torch.where(live, floors / widths, torch.inf).argsort(-1)
    spent = gains.shape[-1] + floors.gather(-1, order).cumsum(-1)
    level = (spent / widths.gather(-1, order).cumsum(-1)).amin(-1, keepdim=True)
    powers = (level * widths - floors).clamp(min=0)
    return torch.where(live.any(-1, keepdim=True), powers, 1).to(gains.dtype)
