"""Complex symbols as pairs of real numbers, and their power."""

import torch
from torch import Tensor


def check_complex(z: Tensor) -> None:
    """Refuse real values in the place of symbols."""
    if not z.is_complex():
        raise ValueError(f"expected a complex tensor, not {z.dtype}; to_symbols pairs real values")


def to_reals(z: Tensor) -> Tensor:
    """Write (..., l) symbols as (..., 2l) real numbers: Re z1, Im z1, Re z2, and so on."""
    check_complex(z)
    return torch.view_as_real(z.resolve_conj()).flatten(-2)


def to_symbols(x: Tensor) -> Tensor:
    """Pair (..., 2l) real numbers into (..., l) symbols. Half precision becomes complex64."""
    if x.is_complex() or x.shape[-1] % 2:
        raise ValueError(f"x must be an even number of real values, not {x.shape[-1]} of {x.dtype}")
    # Not a view of a clone: torch.compile drops the clone, then reuses x's memory in backward.
    parts = x.to(torch.promote_types(x.dtype, torch.float32)).unflatten(-1, (-1, 2))
    return torch.complex(*parts.unbind(-1))


def view_symbols(x: Tensor) -> Tensor:
    """`to_symbols` without the copy, for a float32 or float64 tensor that was just computed."""
    return torch.view_as_complex(x.unflatten(-1, (-1, 2)).contiguous())


def normalize_power(z: Tensor) -> Tensor:
    """Scale each (..., l) latent by itself to ‖z‖² = l, (3). Zeros stay zeros."""
    x = to_reals(z)
    # In float64 the sum neither overflows nor drifts, even over a photo's millions of values.
    rms = torch.linalg.vector_norm(x, dim=-1, keepdim=True, dtype=torch.float64)
    rms = rms / z.shape[-1] ** 0.5
    return view_symbols(x / torch.where(rms > 0, rms, 1).to(x.dtype))
