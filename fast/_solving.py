"""The MMSE receiver by `_small_systems`, for large float32 work on a CPU.

The kernels have no gradients in H, the SNR or the code. Whatever needs one takes plain torch.
"""

from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from ._gaussian import suits_kernels
from ._real import is_concrete
from .learned import AnyCode, LearnedCode

_FEWEST = 8  # systems; fewer leave most of a vector's lanes idle


def serves(
    code: AnyCode, signal: Tensor, H: Tensor, root_power: Tensor | float, *constants: Tensor
) -> bool:
    """Say whether the kernels can take a (..., n) signal. The rest must need no gradient."""
    if isinstance(code, LearnedCode) or not suits_kernels(signal) or _is_dual(signal):
        return False
    return (
        H.dtype == torch.complex64
        and H.shape[: signal.ndim - 1] == signal.shape[:-1]
        and H.shape[:-2].numel() >= _FEWEST
        and _broadcasts(root_power, H)
        and all(
            _is_constant(each) for each in (H, root_power, *constants) if isinstance(each, Tensor)
        )
    )


def filters(code: AnyCode, H: Tensor, root_power: Tensor | float) -> tuple[Tensor, Tensor, Tensor]:
    """Return the part of x that is kept, the MMSE filter and the error variances, for each H."""
    batch, a, b = H.shape[:-2], 2 * code.m, 2 * H.shape[-2] * code.slots
    count = batch.numel()
    outputs = np.empty((count, a, a)), np.empty((count, a, b)), np.empty((count, code.m), "f4")
    _kernels().filters(*_systems(code, H, root_power), *outputs)
    kept, W, variances = (torch.from_numpy(o.reshape(*batch, *o.shape[1:])) for o in outputs)
    return kept, W, variances


def estimate(
    code: AnyCode, H: Tensor, root_power: Tensor | float, y: Tensor, z: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Equalise (..., blocks, 2 Nr Nu) real samples, after adding what arrives of any z.

    H is (..., G, Nr, Nt), and all three have the same batch shape.
    """
    *batch, blocks, b = y.shape
    heard = y.contiguous().numpy(force=True).reshape(-1, blocks, b)
    out = np.empty((len(heard), blocks, 2 * code.m), np.float32)
    x = out[:0] if z is None else _floats(z).reshape(out.shape)
    variances = np.empty((H.shape[:-2].numel(), code.m), np.float32)
    _kernels().estimate(*_systems(code, H, root_power), x, heard, out, variances)
    z_hat = out.view(np.complex64).reshape(*batch, -1)
    return torch.from_numpy(z_hat), torch.from_numpy(variances.reshape(*batch, -1, code.m))


def _systems(code: AnyCode, H: Tensor, root_power: Tensor | float) -> tuple[Any, Any, Any]:
    scale = np.empty((*H.shape[:-2], 1, 1))
    scale[:] = root_power.numpy(force=True) if isinstance(root_power, Tensor) else root_power
    entries = _floats(H).reshape(scale.size, -1)
    return entries, np.array(code.table), scale.ravel()


def _floats(values: Tensor) -> Any:
    return values.numpy(force=True).ravel().view(np.float32)


def _broadcasts(root_power: Tensor | float, H: Tensor) -> bool:
    """Say whether the SNRs add nothing to H's batch."""
    return (
        not isinstance(root_power, Tensor)
        or torch.broadcast_shapes(root_power.shape, H.shape) == H.shape
    )


def _is_dual(tensor: Tensor) -> bool:
    return unpack_dual(tensor).tangent is not None


def _is_constant(tensor: Tensor) -> bool:
    needs_grad = tensor.requires_grad and torch.is_grad_enabled()
    return is_concrete(tensor) and tensor.is_cpu and not needs_grad and not _is_dual(tensor)


@cache
def _kernels() -> Any:
    return import_module("._small_systems", __package__)
