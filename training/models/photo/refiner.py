"""The network that corrects coefficients: once before they are sent, and once after they arrive.

It looks at the picture that the coefficients make, in patches of 4×4 pixels. Each correction is
scaled by its coefficient's expected error, so it fades out where the channel does well alone.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..blocks import ConvolutionBlock, GridLinear, zeroed
from ..patches import as_patches
from .hyperprior import conditioner, neighbourhoods
from .operating_point import OperatingPoint
from .transform import COEFFICIENTS, Basis

_PATCH_VALUES, _FEATURES, _ERROR_FEATURES = 48, 64, 32


class Refiner(nn.Module):
    """Convolution blocks of the compact model's kind."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.condition = conditioner()
        self.first = GridLinear(_FEATURES, width, bias=False)
        self.from_errors = nn.Sequential(
            GridLinear(COEFFICIENTS, _ERROR_FEATURES), GridLinear(_ERROR_FEATURES, 16 * width)
        )
        self.blocks = nn.ModuleList(ConvolutionBlock(width) for _ in range(depth))
        self.last = zeroed(GridLinear(width, _PATCH_VALUES, bias=False))

    def forward(
        self, coefficients: Tensor, errors: Tensor, point: OperatingPoint, basis: Basis
    ) -> Tensor:
        """Return better coefficients, given the spread of each one's error."""
        features = _features(basis.synthesise(coefficients), point.log_cut.exp2())
        of_patches = self.from_errors(errors.clamp(max=4)).unflatten(3, (4, 4, -1)).transpose(2, 3)
        tokens = self.first(features) + of_patches.flatten(3, 4).flatten(1, 2)
        condition = self.condition(point.conditions().flatten(1))
        for block in self.blocks:
            tokens = block(tokens, condition)
        patches = self.last(tokens).float().unflatten(3, (3, 4, 4)).permute(0, 3, 1, 4, 2, 5)
        return coefficients + errors * basis.analyse(patches.flatten(4).flatten(2, 3))


def _features(planes: Tensor, cut: Tensor) -> Tensor:
    """Describe each patch by its detail, the steps to its neighbours, and its colour."""
    patches = as_patches(planes).flatten(4)
    mean = patches.mean(-1)
    detail = (patches - mean[..., None]).flatten(3)
    steps = (neighbourhoods(mean)[..., 1::2, :] - mean[..., None, :]).flatten(3)
    compressed = (2 * x * (1 + x.square().mean(-1, keepdim=True)) ** -0.25 for x in (detail, steps))
    return torch.cat([*compressed, functional.pad(2 * cut * mean, (0, 1), value=1)], -1)
