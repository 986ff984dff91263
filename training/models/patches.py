"""Between pixels and the grid of patches that the networks work on."""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np
import torch
from scipy.fft import dct
from torch import Tensor, nn

from ...fast._real import transform
from ..data import CROP
from ..link.grid import PATCH, Size

COEFFICIENTS = 3 * PATCH**2

OPPONENT_COLOURS = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])

WINDOW = CROP // PATCH
"""Patches a side of an attention window: a token looks as far as it can in a training image."""

Window = tuple[slice, slice]

_TILE = 192  # patches a side: 768 pixels
_CACHED = 2048  # patches whose features fit a CPU's cache


class PatchTransform(nn.Module):
    """A DCT of each patch in opponent colours, with the strongest coefficients first.

    Each is divided by the root of its usual spread. That is the power allocation of the best
    linear code, and it lets a network learn the faint coefficients about as fast as the strong.
    """

    def __init__(self) -> None:
        super().__init__()
        cosines, u = dct(np.eye(PATCH), axis=0, norm="ortho"), np.arange(PATCH)
        # A rough fit to CIFAR-10's training images, whose pixels have a spread of 1/4.
        spread = np.outer([6, 1.5, 0.8], 1 / (1 + 3 * np.hypot(u[:, None], u) ** 1.4)).ravel()
        order = np.argsort(-spread.round(9), kind="stable")
        basis = np.kron(OPPONENT_COLOURS, np.kron(cosines, cosines))[order]
        gain = 4 / np.sqrt(spread[order, None] * spread.mean())
        self.analysis = nn.Buffer(torch.tensor(basis * gain).float(), persistent=False)
        self.synthesis = nn.Buffer(torch.tensor((basis / gain).T).float(), persistent=False)

    def analyse(self, patches: Tensor) -> Tensor:
        """Turn (B, rows, columns, 3, 4, 4) pixels into (B, rows, columns, 48) coefficients."""
        return transform(self.analysis, patches.flatten(3) - 0.5)

    def synthesise(self, coefficients: Tensor) -> Tensor:
        """Undo `analyse`."""
        return (transform(self.synthesis, coefficients) + 0.5).unflatten(3, (3, PATCH, PATCH))


def as_patches(images: Tensor) -> Tensor:
    """View (B, 3, H, W) images as (B, rows, columns, 3, 4, 4)."""
    return images.unflatten(3, (-1, PATCH)).unflatten(2, (-1, PATCH)).permute(0, 2, 4, 1, 3, 5)


def blank_images(like: Tensor, grid: Size) -> Tensor:
    """Return room for as many images as `like` has entries, to be filled through `as_patches`."""
    return like.new_empty(len(like), 3, grid[0] * PATCH, grid[1] * PATCH)


def by_bands(layer: Callable[..., Tensor], *grids: Tensor) -> Tensor:
    """Apply a layer that keeps within rows of windows to a few at a time, which stay in cache.

    The result has the shape of the first grid.
    """
    count, rows, columns = grids[0].shape[:3]
    band = WINDOW * max(1, _CACHED // max(1, count * WINDOW * columns))
    if not is_cpu_inference(grids[0]) or rows <= band:
        return layer(*grids)
    return torch.cat(
        [layer(*some) for some in zip(*(g.split(band, 1) for g in grids), strict=True)], 1
    )


def in_turn(items: Tensor, grid: Size, count: int) -> Tensor:
    """Go round and round (B, n, ...) items, and give each patch the next `count`.

    If all patches get the same, the grid that is returned has only one.
    """
    rows, columns = grid if count % items.shape[1] else (1, 1)
    places = torch.arange(rows * columns * count, device=items.device) % items.shape[1]
    return items[:, places.view(rows, columns, count)]


def fill_by_tiles(
    out: Tensor,
    network: Callable[..., Tensor],
    per_image: list[Tensor],
    grids: list[Tensor],
    reach: int,
) -> None:
    """Write `network(*per_image, *grids)` into `out` a tile at a time, which bounds the memory.

    Grids and `out` are (B, rows, columns, ...). Each tile is given `reach` more patches on every
    side. The result is exact if the network looks no further than that.
    """
    count, rows, columns = out.shape[:3]
    step = max(1, _CACHED // (rows * columns)) if is_cpu_inference(out) else count
    for first in range(0, count, step):
        some = slice(first, first + step)
        for tile, around, inside in tiles((rows, columns), _TILE, reach):
            result = network(*(t[some] for t in per_image), *(g[some, *around] for g in grids))
            out[some, *tile] = result[:, *inside]


def tiles(grid: Size, side: int, reach: int) -> Iterator[tuple[Window, Window, Window]]:
    """Yield each tile of a grid, it with `reach` more on every side, and its place in that."""

    def spans(length: int) -> Iterator[tuple[slice, slice, slice]]:
        for start in range(0, length, side):
            first, around = min(start, reach), slice(max(0, start - reach), start + side + reach)
            yield slice(start, start + side), around, slice(first, first + side)

    for rows, columns in product(*map(spans, grid)):
        yield (rows[0], columns[0]), (rows[1], columns[1]), (rows[2], columns[2])


def is_cpu_inference(grid: Tensor) -> bool:
    """Say whether a tensor is on the CPU, with no gradients being recorded."""
    return grid.is_cpu and not torch.is_grad_enabled()
