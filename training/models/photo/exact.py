"""Layers that give the same bits on every machine, when their input is float64.

Both ends must find the same spreads and the same tables, or all that follows is noise. So these
layers round their inputs and weights to a fixed grid. Every product and sum then fits float64
exactly, in any order. In other precisions, as in training, they are the ordinary layers.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..blocks import GridConv, zeroed


def _value(x: Tensor) -> Tensor:
    return (x * 2**8).round_().clamp_(-(2**20), 2**20) * 2**-8


def _weight(w: Tensor) -> Tensor:
    return (w.cpu().double() * 2**12).round_().clamp_(-(2**18), 2**18) * 2**-12


class ExactLinear(nn.Linear):
    """A linear layer of up to 2¹⁴ inputs."""

    def forward(self, input: Tensor) -> Tensor:
        if input.dtype != torch.float64:
            return super().forward(input)
        return functional.linear(_value(input), _weight(self.weight), _weight(self.bias))


class ExactBlock(nn.Module):
    """Shows each token its eight neighbours, and adds what an MLP makes of that."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.neighbours = GridConv(width, width, groups=width, bias=False)
        self.up, self.down = ExactLinear(width, 3 * width), zeroed(ExactLinear(3 * width, width))

    def forward(self, x: Tensor) -> Tensor:
        if x.dtype != torch.float64:
            mixed = self.neighbours(x)
        else:
            padded, taps = functional.pad(_value(x), (0, 0, 1, 1, 1, 1)), self.neighbours.weight
            mixed, (rows, columns) = torch.zeros_like(x), x.shape[1:3]
            for n, tap in enumerate(_weight(taps).flatten(1).T.contiguous()):
                mixed.addcmul_(padded[:, n // 3 :, n % 3 :][:, :rows, :columns], tap)
        return x + self.down(self.up(x + mixed).relu())

    def matrices(self) -> list[Tensor]:
        """Return the weights that map tokens to tokens."""
        return [self.up.weight, self.down.weight]
