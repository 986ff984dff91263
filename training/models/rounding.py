"""Weights in a third of the bytes: hidden matrices in 8 bits, and the rest in 16."""

import torch
from torch import Tensor, nn

from ..link.model import hidden_matrices

_SCALE = ".row_scale"


def rounded(model: nn.Module) -> dict[str, Tensor]:
    """Return a model's state, with each row of its `hidden_matrices()` as integers and a scale."""
    hidden = {id(matrix) for matrix in hidden_matrices(model)}
    tensors = {}
    for name, tensor in model.state_dict(keep_vars=True).items():
        values = tensor.detach()
        if id(tensor) in hidden:
            scale = values.abs().amax(1, keepdim=True).clamp(min=1e-12) / 127
            tensors[name], tensors[name + _SCALE] = (values / scale).round().to(torch.int8), scale
        else:
            tensors[name] = values.half() if values.dtype == torch.float32 else values
    return tensors


def restored(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Multiply out the rows that `rounded` stored as integers."""
    return {
        name: tensor * tensors[name + _SCALE] if name + _SCALE in tensors else tensor
        for name, tensor in tensors.items()
        if not name.endswith(_SCALE)
    }
