"""The real arithmetic under every function here.

Tensors are complex at the interface only. The codes are linear over the reals alone, and
compilers generate no kernels for complex numbers.
"""

import math
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor

from .learned import AnyCode
from .symbols import to_reals

_VECTOR = 16  # float32 values in an AVX-512 register


def table(code: AnyCode, like: Tensor) -> Tensor:
    """Return `code.table` with the device and dtype of a real tensor."""
    return torch.as_tensor(code.table, dtype=like.dtype).to(
        like.device, non_blocking=not like.is_cpu
    )


def real_matrix(H: Tensor) -> Tensor:
    """Return the (..., 2 Nr, 2 Nt) float64 matrix that acts on `to_reals(s)` as H acts on s."""
    if H.ndim < 2:
        raise ValueError(f"H must be (..., Nr, Nt), not {tuple(H.shape)}")
    re, im = to_reals(H).double().unflatten(-1, (-1, 2)).unbind(-1)
    rows = [torch.stack([re, -im], -1).flatten(-2), torch.stack([im, re], -1).flatten(-2)]
    return torch.stack(rows, -2).flatten(-3, -2)


def symbol_blocks(code: AnyCode, z: Tensor) -> Tensor:
    """Cut (..., l) symbols into (..., blocks, 2m) real numbers."""
    if z.ndim < 1 or z.shape[-1] % code.m:
        raise ValueError(
            f"z must be (..., l) with l a multiple of {code.m} for {code.name}, "
            f"not {tuple(z.shape)}"
        )
    return to_reals(z).unflatten(-1, (-1, 2 * code.m))


def transform(matrix: Tensor, rows: Tensor) -> Tensor:
    """Multiply each of (..., n, b) rows by a (..., a, b) matrix, in the rows' precision."""
    with _own_precision(rows):
        return rows @ matrix.to(rows.dtype).mT


def mix(A: Tensor, x: Tensor, B: Tensor, y: Tensor) -> Tensor:
    """Return `transform(A, x) + transform(B, y)`, where x and y have the result's batch shape."""
    *batch, n, width = x.shape
    # Short rows leave most of a CPU's vectors empty. Several side by side, against block-diagonal
    # matrices, take more arithmetic and less time.
    abreast = math.gcd(n, _VECTOR // math.gcd(width, _VECTOR)) if x.is_cpu and width < 8 else 1
    places = torch.eye(abreast, dtype=x.dtype, device=x.device)[:, None, :, None]

    def operands(matrix: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        count, length = math.prod(batch), abreast * rows.shape[-1]
        matrix = matrix.mT.to(x.dtype).expand(*batch, -1, -1).contiguous()
        blocks = (places * matrix[..., None, :, None, :]).view(count, length, abreast * width)
        return rows.reshape(count, n // abreast, length), blocks

    with _own_precision(x):
        return torch.bmm(*operands(B, y)).baddbmm_(*operands(A, x)).view(x.shape)


def identity(like: Tensor) -> Tensor:
    """Return the identity with as many columns as `like`."""
    return torch.eye(like.shape[-1], dtype=like.dtype, device=like.device)


def cholesky(matrix: Tensor) -> Tensor:
    """Factor a positive definite matrix, without the check that would wait for the device."""
    return torch.linalg.cholesky_ex(matrix).L


def _own_precision(like: Tensor) -> AbstractContextManager[object]:
    if like.is_meta or not torch.is_autocast_enabled(like.device.type):
        return nullcontext()
    return torch.autocast(like.device.type, enabled=False)
