"""The compact model's layers. Tokens are (B, rows, columns, width) throughout."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .patches import WINDOW, by_bands, is_cpu_inference

CONDITION = 32
"""The usual size of the vector that tells each block about the channel."""

HEAD = 32
"""The size of an attention head."""


class GridLinear(nn.Linear):
    """A linear layer on each token of the grid."""

    def forward(self, input: Tensor) -> Tensor:
        if not _is_plain_cpu_inference(input):
            return super().forward(input)
        # As a convolution it runs in oneDNN, whose float32 is twice as fast as MKL's on AMD.
        kernel = self.weight[..., None, None]
        return functional.conv2d(input.movedim(-1, 1), kernel, self.bias).movedim(1, -1)


class GridConv(nn.Conv2d):
    """A 3×3 convolution over the grid of tokens."""

    def __init__(self, a: int, b: int, **options: Any) -> None:
        super().__init__(a, b, 3, padding=1, **options)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.movedim(-1, 1)).movedim(1, -1)


class Block(nn.Module):
    """A gated MLP on each token, scaled and shifted by the channel. Subclasses mix the tokens."""

    def __init__(self, width: int, condition: int = CONDITION) -> None:
        super().__init__()
        self.modulation = zeroed(nn.Linear(condition, 2 * width))
        self.up = GridLinear(width, 3 * width, bias=False)
        self.down = zeroed(GridLinear(3 * width // 2, width, bias=False))

    def mlp(self, x: Tensor, condition: Tensor) -> Tensor:
        scale, shift = self.modulation(condition)[:, None, None].chunk(2, -1)
        gate, value = self.up(torch.addcmul(shift, _normalize(x), 1 + scale)).chunk(2, -1)
        return self.down(functional.silu(gate) * value)

    def matrices(self) -> list[Tensor]:
        """Return the weights that map tokens to tokens."""
        return [self.up.weight, self.down.weight]


class ConvolutionBlock(Block):
    """Shows each token its eight neighbours."""

    def __init__(self, width: int, condition: int = CONDITION) -> None:
        super().__init__(width, condition)
        self.neighbours = GridConv(width, width, groups=width, bias=False)
        self.to(memory_format=torch.channels_last)

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        return by_bands(lambda x, mixed: x + self.mlp(mixed, condition), x, self.neighbours(x))


class AttentionBlock(Block):
    """Lets each token attend to its window of 8×8. It needs no positions, so any size works."""

    def __init__(self, width: int, condition: int = CONDITION) -> None:
        super().__init__(width, condition)
        self.qkv = GridLinear(width, 3 * width, bias=False)
        self.out = zeroed(GridLinear(width, width, bias=False))

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        def band(x: Tensor) -> Tensor:
            x = x + self.out(_attend(self.qkv(_normalize(x))))
            return x + self.mlp(x, condition)

        return by_bands(band, x)

    def matrices(self) -> list[Tensor]:
        return [*super().matrices(), self.qkv.weight, self.out.weight]


def make_blocks(width: int, depth: int, condition: int = CONDITION) -> nn.ModuleList:
    """Return blocks that take turns at convolution and attention."""
    kinds = ConvolutionBlock, AttentionBlock
    return nn.ModuleList(kinds[i % 2](width, condition) for i in range(depth))


def reach(blocks: nn.ModuleList) -> int:
    """Return how many tokens beyond a set of whole windows can affect it, in whole windows."""
    return WINDOW * (len(blocks) // 2 + len(blocks) % 2)


def zeroed[L: nn.Module](layer: L) -> L:
    """Start a layer at zero, so that the branch that it ends starts with no effect."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def _is_plain_cpu_inference(x: Tensor) -> bool:
    return is_cpu_inference(x) and not torch.is_autocast_enabled("cpu")


def _normalize(x: Tensor) -> Tensor:
    return functional.rms_norm(x, x.shape[-1:], eps=1e-6)


def _attend(qkv: Tensor) -> Tensor:
    batch, rows, columns, _ = qkv.shape
    if rows % WINDOW or columns % WINDOW:  # the last windows are filled with the edge's tokens
        padding = (0, 0, 0, -columns % WINDOW, 0, -rows % WINDOW)
        qkv = functional.pad(qkv, padding, mode="replicate")
    down, across = qkv.shape[1] // WINDOW, qkv.shape[2] // WINDOW
    windows = qkv.view(batch, down, WINDOW, across, WINDOW, -1).transpose(2, 3)
    q, k, v = windows.reshape(batch * down * across, WINDOW**2, 3, -1, HEAD).permute(2, 0, 3, 1, 4)
    if q.is_cuda or _is_plain_cpu_inference(q):
        mixed = functional.scaled_dot_product_attention(q, k, v)
    else:  # on a CPU the fused one is slower in bfloat16, and far slower in the backward pass
        mixed = (q * HEAD**-0.5 @ k.mT).softmax(-1) @ v
    mixed = mixed.transpose(1, 2).reshape(batch, down, across, WINDOW, WINDOW, -1).transpose(2, 3)
    return mixed.flatten(3, 4).flatten(1, 2)[:, :rows, :columns]
