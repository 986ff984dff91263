"""Side information: a few integers a block, from which both ends predict its coefficients.

This is the hyperprior of learned compression (Ballé et al., 2018), with the means and the causal
context of Minnen et al. (2018). Its first three integers are the block's means.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..blocks import CONDITION, ConvolutionBlock, GridLinear, zeroed
from .exact import ExactBlock, ExactLinear
from .operating_point import CONDITIONS, OperatingPoint
from .transform import COEFFICIENTS, MEANS, USUAL_SPREAD

SIDE = 24
"""Integers for each block."""

REACH = 4
"""How many blocks away an input can affect either network."""

PREDICTED = 96
"""The coefficients of a block whose means are predicted."""

_WIDTH, _DEPTH = 128, 3
_LOW = np.argsort(-USUAL_SPREAD.round(9), kind="stable")[:PREDICTED]


class Describer(nn.Module):
    """From coefficients to side information, before rounding."""

    def __init__(self) -> None:
        super().__init__()
        self.low = nn.Buffer(torch.tensor(_LOW), persistent=False)
        self.is_wave = nn.Buffer(torch.ones(COEFFICIENTS), persistent=False)
        self.is_wave[MEANS] = 0
        self.condition = conditioner()
        self.first = GridLinear(COEFFICIENTS + PREDICTED, _WIDTH)
        self.blocks = nn.ModuleList(ConvolutionBlock(_WIDTH) for _ in range(_DEPTH))
        self.last = nn.Linear(_WIDTH, SIDE)
        self.log_gain = nn.Parameter(torch.zeros(CONDITIONS + 1, SIDE))

    def steps(self, point: OperatingPoint) -> Tensor:
        """Return the quantiser's step for each of the side information's values."""
        conditions = functional.pad(point.conditions(), (0, 1), value=1)
        steps = (-3 * (conditions[..., None] * self.log_gain).sum(-2)).exp()
        return torch.cat([steps[..., :3] * 6 * point.log_price.exp2(), steps[..., 3:]], -1)

    def forward(self, coefficients: Tensor, point: OperatingPoint) -> Tensor:
        waves, steps = coefficients * self.is_wave, self.steps(point)
        features = torch.cat([(2 * waves.square()).log1p(), waves[..., self.low].asinh()], -1)
        tokens, condition = self.first(features), self.condition(point.conditions().flatten(1))
        for block in self.blocks:
            tokens = block(tokens, condition)
        means, rest = self.last(tokens).float().split([3, SIDE - 3], -1)
        means = coefficients[..., MEANS] / steps[..., :3] + 0.1 * means
        return torch.cat([means, rest / steps[..., 3:]], -1)


class Predictor(nn.Module):
    """From side information to each coefficient's spread, and the mean of the strongest."""

    def __init__(self) -> None:
        super().__init__()
        self.low = nn.Buffer(torch.tensor(_LOW), persistent=False)
        self.gain = nn.Buffer(4 * torch.tensor(USUAL_SPREAD[_LOW]).float().sqrt(), persistent=False)
        self.first = ExactLinear(9 * SIDE + CONDITIONS, _WIDTH)
        self.blocks = nn.Sequential(*(ExactBlock(_WIDTH) for _ in range(_DEPTH)))
        self.last = zeroed(ExactLinear(_WIDTH, COEFFICIENTS + PREDICTED))
        with torch.no_grad():
            self.last.bias[:COEFFICIENTS] = torch.tensor(np.log(8 * USUAL_SPREAD))
            self.last.bias[:COEFFICIENTS][MEANS] = 0

    def forward(self, side: Tensor, conditions: Tensor) -> tuple[Tensor, Tensor]:
        """Return log₂ of the spreads, and what `means` takes. In float64 both are exact."""
        around = neighbourhoods(side)
        features = _squash(around - _only_means(side)[..., None, :]).flatten(3)
        told = conditions.expand(*side.shape[:3], -1)
        out = self.last(self.blocks(self.first(torch.cat([features, told], -1)))).to(side.dtype)
        return (1.5 * out[..., :COEFFICIENTS]).clamp(-8, 10), out[..., COEFFICIENTS:]

    def means(self, low: Tensor, side: Tensor, steps: Tensor) -> Tensor:
        """Return the mean of every coefficient."""
        low = low * self.gain
        means = low.new_zeros(*low.shape[:3], COEFFICIENTS).index_copy(3, self.low, low)
        means[..., MEANS] += side[..., :3] * steps[..., :3]
        return means


class Context(nn.Module):
    """The law of a block's side information, given that of four blocks that are decoded before."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            ExactLinear(4 * SIDE + CONDITIONS, _WIDTH), nn.ReLU(),
            ExactLinear(_WIDTH, _WIDTH), nn.ReLU(),
            zeroed(ExactLinear(_WIDTH, 2 * SIDE)),
        )  # fmt: skip

    def forward(self, earlier: Tensor, conditions: Tensor) -> tuple[Tensor, Tensor]:
        """Return a Laplace law's mean and log₂ scale for (B, N, 4, 24) of `causal_neighbours`."""
        base = _only_means(earlier[:, :, 0] + earlier[:, :, 1]) / 2
        told = conditions[:, 0].expand(*base.shape[:2], -1)
        features = torch.cat([_squash(earlier - base[:, :, None]).flatten(2), told], -1)
        mean, log_scale = self.layers(features).to(earlier.dtype).chunk(2, -1)
        return base + mean, (1.5 * (log_scale + _only_means(torch.ones_like(base)))).clamp(-5, 9)


def causal_neighbours(rows: int, columns: int, device: torch.device | None = None) -> Tensor:
    """Return for each block the places of those above, left, above left and above right.

    Another stands in for one that is off the grid. The first block gets the place past the last.
    """
    place = torch.arange(rows * columns, device=device)
    is_top, column = place < columns, place % columns
    above = torch.where(is_top, (place - 1) % (rows * columns + 1), place - columns)
    left = torch.where(column == 0, above, place - 1)
    corners = above - (~is_top & (column > 0)).long(), above + (~is_top & (column < columns - 1))
    return torch.stack([above, left, *corners], 1)


def neighbourhoods(grid: Tensor) -> Tensor:
    """Return the 3×3 neighbourhoods of a (B, rows, columns, C) grid, (B, rows, columns, 9, C)."""
    rows, columns = grid.shape[1:3]
    grid = torch.cat([grid[:, :1], grid, grid[:, -1:]], 1)
    grid = torch.cat([grid[:, :, :1], grid, grid[:, :, -1:]], 2)
    return torch.stack([grid[:, n // 3 :, n % 3 :][:, :rows, :columns] for n in range(9)], 3)


def conditioner() -> nn.Module:
    """Return layers that turn an operating point's conditions into what steers a network."""
    first, second = nn.Linear(CONDITIONS, CONDITION), nn.Linear(CONDITION, CONDITION)
    return nn.Sequential(first, nn.SiLU(), second, nn.SiLU())


def _only_means(side: Tensor) -> Tensor:
    return functional.pad(side[..., :3], (0, SIDE - 3))


def _squash(x: Tensor) -> Tensor:
    return x / (2 + x.abs() * 0.25)
