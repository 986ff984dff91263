"""The real arithmetic under every function here.

Tensors are complex at the interface only. The codes are linear over the reals alone, and
compilers generate no kernels for complex numbers.
"""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.weak import WeakIdKeyDictionary

from .learned import AnyCode, LearnedCode
from .symbols import check_complex, to_reals

_TABLES = WeakIdKeyDictionary()


def is_concrete(tensor: Tensor) -> bool:
    """Say whether a tensor is an ordinary one, and no compiler or transform is following it."""
    return (
        not torch.compiler.is_compiling()
        and type(tensor) is Tensor
        and not torch._C._are_functorch_transforms_active()
        and not torch._C._functorch.is_legacy_batchedtensor(tensor)
        and not torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]
    )


def table(code: AnyCode, like: Tensor) -> Tensor:
    """Return `code.table` with the device and dtype of a real tensor. Do not write to it."""
    if not isinstance(code, LearnedCode) and is_concrete(like):
        kept, key = _TABLES.setdefault(code, {}), (like.dtype, like.device)
        if key not in kept:  # once, since a CUDA graph cannot record a copy from the host
            with torch.inference_mode(False):
                kept[key] = torch.tensor(code.table, dtype=like.dtype, device=like.device)
        return kept[key]
    return torch.as_tensor(code.table, dtype=like.dtype).to(
        like.device, non_blocking=not like.is_cpu
    )


def real_dtype(dtype: torch.dtype) -> torch.dtype:
    """Return the precision of a complex dtype's parts, which is float32 at the least."""
    return torch.float64 if dtype == torch.complex128 else torch.float32


def real_matrix(H: Tensor) -> Tensor:
    """Return the (..., 2 Nr, 2 Nt) float64 matrix that acts on `to_reals(s)` as H acts on s."""
    if H.ndim < 2:
        raise ValueError(f"H must be (..., Nr, Nt), not {tuple(H.shape)}")
    re, im = to_reals(H).double().unflatten(-1, (-1, 2)).unbind(-1)
    rows = [torch.stack([re, -im], -1).flatten(-2), torch.stack([im, re], -1).flatten(-2)]
    return torch.stack(rows, -2).flatten(-3, -2)


def check_symbols(code: AnyCode, z: Tensor) -> None:
    """Refuse anything but (..., l) symbols that make whole blocks."""
    check_complex(z)
    if z.ndim < 1 or z.shape[-1] % code.m:
        raise ValueError(
            f"z must be (..., l) with l a multiple of {code.m} for {code.name}, "
            f"not {tuple(z.shape)}"
        )


def transform(matrix: Tensor, rows: Tensor) -> Tensor:
    """Multiply each of (..., n, b) rows by a (..., a, b) matrix, in the rows' precision."""
    with _own_precision(rows):
        return rows @ matrix.to(rows.dtype).mT


def is_per_block(H: Tensor, signal: Tensor) -> bool:
    """Say whether H has a G axis, which is one more than Y has."""
    if H.ndim == signal.ndim + 1 > 2 and not H.shape[-3]:
        raise ValueError(f"H must be (..., G, Nr, Nt) with G at least 1, not {tuple(H.shape)}")
    return H.ndim == signal.ndim + 1


def transform_in_turn(matrices: Tensor, rows: Tensor, run: int = 1) -> Tensor:
    """`transform` by (..., G, a, b) matrices, which take turns at `run` rows each."""
    count = rows.shape[-2]
    matrices = matrices[..., : max(-(-count // run), 1), :, :]
    turns = matrices.shape[-3]
    if spare := -count % (turns * run):
        rows = functional.pad(rows, (0, 0, 0, spare))
    dealt = rows.unflatten(-2, (-1, turns, run)).transpose(-3, -4).flatten(-3, -2)
    gathered = transform(matrices, dealt).unflatten(-2, (-1, run)).transpose(-3, -4)
    return gathered.flatten(-4, -2)[..., :count, :]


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
