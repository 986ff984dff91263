"""An orthogonal lapped transform of 16×16 blocks, which starts as the DCT and is learned."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.fft import dct
from torch import Tensor, nn

from ..patches import OPPONENT_COLOURS

BLOCK = 16
COEFFICIENTS = 3 * BLOCK**2
MEANS = slice(0, None, BLOCK**2)
"""The coefficients that are a block's three means."""

_HALF = BLOCK // 2
_TO_PLANES, _TO_RGB = OPPONENT_COLOURS.tolist(), OPPONENT_COLOURS.T.tolist()
_FREQUENCY = np.hypot(*np.indices((BLOCK, BLOCK)))
USUAL_SPREAD = np.outer([1, 0.22, 0.1], (0.7 + _FREQUENCY) ** -1.4).ravel()
"""Roughly, of each coefficient in a photo."""

IS_FINE = torch.tensor(np.tile(np.indices((BLOCK, BLOCK)).max(0).ravel() >= _HALF, 3))
"""Which coefficients a picture of half the size has no room for."""


class Basis(NamedTuple):
    """Two matrices, for rows and columns alike: one across the blocks' edges, one within blocks."""

    across: Tensor
    within: Tensor

    def analyse(self, planes: Tensor) -> Tensor:
        """Turn (B, 3, H, W) planes into (B, H / 16, W / 16, 768) coefficients."""
        with torch.autocast(planes.device.type, enabled=False):
            return as_blocks(_by_blocks(self.within, _lap(self.across, planes)))

    def synthesise(self, coefficients: Tensor) -> Tensor:
        """Undo `analyse`."""
        blocks = coefficients.unflatten(3, (3, BLOCK, BLOCK)).permute(0, 3, 1, 4, 2, 5)
        with torch.autocast(blocks.device.type, enabled=False):
            return _lap(self.across.T, _by_blocks(self.within.T, blocks.flatten(4).flatten(2, 3)))


class LappedTransform(nn.Module):
    """Rotations of the DCT's waves. None touches the constant, so a flat block is its means."""

    def __init__(self) -> None:
        super().__init__()
        cosines = dct(np.eye(BLOCK), axis=0, norm="ortho")
        self.cosines = nn.Buffer(torch.tensor(cosines).float(), persistent=False)
        self.angles = nn.Parameter(torch.zeros(2, BLOCK - 1, BLOCK - 1))

    def forward(self) -> Basis:
        with torch.autocast(self.angles.device.type, enabled=False):
            skew = nn.functional.pad(self.angles - self.angles.mT, (1, 0, 1, 0)) / 2
            eye = torch.eye(BLOCK, device=skew.device)
            across, within = (2 * torch.linalg.inv_ex(eye - skew)[0] - eye) @ self.cosines
            return Basis(self.cosines.T @ across, within)


def as_blocks(planes: Tensor) -> Tensor:
    """Turn (B, 3, H, W) into (B, H / 16, W / 16, 768)."""
    blocks = planes.unflatten(3, (-1, BLOCK)).unflatten(2, (-1, BLOCK))
    return blocks.permute(0, 2, 4, 1, 3, 5).flatten(3)


def to_planes(images: Tensor) -> Tensor:
    """Turn RGB in [0, 1] into brightness and two colour differences, centred on grey."""
    return _mix(_TO_PLANES, images - 0.5)


def to_images(planes: Tensor) -> Tensor:
    """Undo `to_planes`."""
    return _mix(_TO_RGB, planes) + 0.5


def _mix(matrix: list[list[float]], planes: Tensor) -> Tensor:
    a, b, c = planes.unbind(1)
    return torch.stack([x * a + y * b + z * c for x, y, z in matrix], 1)


def _along_rows(matrix: Tensor, planes: Tensor) -> Tensor:
    return (planes.unflatten(3, (-1, BLOCK)) @ matrix.T).flatten(3)


def _along_columns(matrix: Tensor, planes: Tensor) -> Tensor:
    return (matrix @ planes.unflatten(2, (-1, BLOCK))).flatten(2, 3)


def _by_blocks(matrix: Tensor, planes: Tensor) -> Tensor:
    return _along_columns(matrix, _along_rows(matrix, planes))


def _lap(matrix: Tensor, planes: Tensor) -> Tensor:
    for axis, along in ((3, _along_rows), (2, _along_columns)):
        if inner := planes.shape[axis] - BLOCK:
            first, middle, last = planes.split([_HALF, inner, _HALF], axis)
            planes = torch.cat([first, along(matrix, middle), last], axis)
    return planes
