"""Gaussian noise, which is most of a link's work on a CPU.

torch's CPU generator is a serial Mersenne twister. For large float32 draws it only seeds
`_kernels`, which is far faster. Everything else is plain torch, and never imports Numba.
"""

import math
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from ._real import is_concrete, transform

_WORTH_A_KERNEL = 16_384  # bytes
_WIDEST = 8  # values in a row; longer rows fill a vector, so torch multiplies them faster


def draw_halves(
    shape: Sequence[int],
    generator: torch.Generator | None,
    dtype: torch.dtype,
    device: torch.device | str | None,
) -> Tensor:
    """Draw an even number of real Gaussian values of variance 1/2: the parts of CN(0, 1) values."""
    values = torch.empty(shape, dtype=dtype, device=device)
    if not suits_kernels(values):
        return torch.normal(
            0, math.sqrt(1 / 2), shape, generator=generator, dtype=dtype, device=device
        )
    _kernels().fill(values.numpy().ravel(), _draw_seed(generator))
    return values


def mix_with_noise(A: Tensor, z: Tensor, B: Tensor, generator: torch.Generator | None) -> Tensor:
    """Replace each row x of a reals in (..., l) symbols by A x + B w, with w from `draw_halves`.

    A is (..., a, a) and B is (..., a, b). Their batch shape must broadcast to that of z.
    """
    a, b = B.shape[-2:]
    if (
        suits_kernels(z)
        and a <= _WIDEST
        and all(unpack_dual(operand).tangent is None for operand in (A, z, B))
    ):
        return _mix(A, z, B, _draw_seed(generator))
    x = _rows(z, a)
    white = draw_halves((*x.shape[:-1], b), generator, x.dtype, x.device)
    if a == 1:
        return _symbols(white.mul_(B.to(x.dtype)).addcmul_(x, A.to(x.dtype)))
    return _symbols(transform(B, white) + transform(A, x))


def _mix(A: Tensor, z: Tensor, B: Tensor | None, seed: np.uint64) -> Tensor:
    """Do that in one pass over z. Without B there is no noise."""
    if torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in (A, z, B)):
        return _Mix.apply(A, z, B, seed)
    batch, out = z.shape[:-1], np.empty(z.shape, np.complex64)
    count = batch.numel()

    def by_image(matrix: Tensor) -> Any:
        if matrix.shape[:-2] != batch:
            matrix = matrix.expand(*batch, -1, -1)
        return matrix.numpy(force=True).ravel().reshape(count, -1)

    x, x_hat = (v.ravel().view(np.float32).reshape(count, -1) for v in (z.numpy(force=True), out))
    colour, b = (np.empty((count, 0)), 0) if B is None else (by_image(B), B.shape[-1])
    _kernels().mix(by_image(A), x, colour, x_hat, seed, (0,) * A.shape[-1], (0,) * b)
    return torch.from_numpy(out)


class _Mix(torch.autograd.Function):
    """The gradients of `_mix`. The noise is never stored: its seed brings it back."""

    @staticmethod
    def forward(ctx: Any, A: Tensor, z: Tensor, B: Tensor | None, seed: np.uint64) -> Tensor:
        ctx.save_for_backward(A, z if ctx.needs_input_grad[0] else None, B)
        ctx.seed = seed
        return _mix(A, z, B, seed)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (A, z, B), (needs_A, needs_z, needs_B, _) = ctx.saved_tensors, ctx.needs_input_grad
        a, for_A, for_z, for_B = A.shape[-1], None, None, None
        if needs_z and suits_kernels(grad):
            for_z = _mix(A.mT, grad, None, ctx.seed)
        elif needs_z:
            for_z = _symbols(transform(A.mT, _rows(grad, a)))
        if needs_A:
            for_A = transform(_rows(z, a).mT, _rows(grad, a).mT)
        if needs_B:
            rows = _rows(grad, a)
            white = np.empty((*rows.shape[:-1], B.shape[-1]), np.float32)
            _kernels().fill(white.ravel(), ctx.seed)
            for_B = transform(torch.from_numpy(white).mT, rows.mT)
        return for_A, for_z, for_B, None


def _rows(z: Tensor, a: int) -> Tensor:
    # Not `to_reals`: the batched backward pass of `jacobian(vectorize=True)` cannot flatten.
    return torch.view_as_real(z.resolve_conj()).reshape(*z.shape[:-1], 2 * z.shape[-1] // a, a)


def _symbols(rows: Tensor) -> Tensor:
    return torch.view_as_complex(rows.reshape(*rows.shape[:-2], math.prod(rows.shape[-2:]) // 2, 2))


def suits_kernels(tensor: Tensor) -> bool:
    """Say whether a tensor is ordinary float32 on a CPU, and large enough to repay a call."""
    return (
        is_concrete(tensor)
        and tensor.is_cpu
        and tensor.dtype in (torch.float32, torch.complex64)
        and tensor.nbytes >= _WORTH_A_KERNEL
    )


def _draw_seed(generator: torch.Generator | None) -> np.uint64:
    return np.uint64(torch.randint(2**63 - 1, (), generator=generator, device="cpu").item())


@cache
def _kernels() -> Any:
    return import_module("._kernels", __package__)
