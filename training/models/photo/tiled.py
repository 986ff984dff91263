"""The networks on a whole picture, a tile at a time. The picture stays on the CPU."""

import math
from collections import deque
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from ...link.model import device_of
from ...link.setting import Size
from ..patches import Window, tiles
from .entropy import LARGEST
from .frame import Header
from .hyperprior import PREDICTED, REACH, SIDE
from .levels import spread_of, to_levels
from .networks import Networks
from .scaling import blocks_of
from .transform import BLOCK, COEFFICIENTS, as_blocks, to_images, to_planes

_TILE = 48  # blocks a side
_REFINER_REACH = 2  # blocks; what lies further has no visible effect


class Tiled:
    """Grids of blocks are (1, rows, columns, ...) throughout."""

    def __init__(self, networks: Networks, size: Size) -> None:
        self.networks, self.device, self.basis = networks, device_of(networks), networks.transform()
        self.size, self.grid = size, blocks_of(size)

    def analyse(self, image: Tensor) -> Tensor:
        """Return a (1, 3, H, W) image's coefficients."""

        def tile(around: Window) -> Tensor:
            part = image[:, :, *_in_pixels(around)].to(self.device, torch.float32)
            padding = (0, -part.shape[3] % BLOCK, 0, -part.shape[2] % BLOCK)
            return self.basis.analyse(to_planes(functional.pad(part, padding, mode="replicate")))

        return self._fill(torch.empty(1, *self.grid, COEFFICIENTS), tile, 1)

    def describe(self, coefficients: Tensor, header: Header) -> Tensor:
        """Return the side information."""
        point = header.point(self.device)

        def tile(around: Window) -> Tensor:
            in_cuts = coefficients[:, *around].to(self.device) / point.log_cut.exp2()
            return self.networks.describer(in_cuts, point).round().clamp(-LARGEST, LARGEST)

        return self._fill(torch.empty(1, *self.grid, SIDE), tile, REACH)

    def predict(self, side: Tensor, header: Header) -> tuple[Tensor, Callable[[Window], Tensor]]:
        """Return the exact levels, and a function for a window's means, in cuts."""
        predictor, point = self.networks.predictor, header.point(self.device)
        levels = torch.empty(1, *self.grid, COEFFICIENTS, dtype=torch.int8)
        low = torch.empty(1, *self.grid, PREDICTED)
        for tile, around, inside in tiles(self.grid, _TILE, REACH):
            log_spread, some = predictor(
                side[:, *around].double(), point.conditions().cpu().double()
            )
            levels[:, *tile], low[:, *tile] = to_levels(log_spread[:, *inside]), some[:, *inside]
        steps = self.networks.describer.steps(point)

        def means(window: Window) -> Tensor:
            some, its_side = (grid[:, *window].to(self.device) for grid in (low, side))
            return predictor.means(some, its_side, steps)

        return levels, means

    def residuals(
        self,
        coefficients: Tensor,
        means: Callable[[Window], Tensor],
        errors: Callable[[Window], Tensor],
        header: Header,
    ) -> Tensor:
        """Overwrite the coefficients with what is left to send, in cuts, and return that."""
        point = header.point(self.device)

        def tile(around: Window) -> Tensor:
            in_cuts = coefficients[:, *around].to(self.device) / point.log_cut.exp2()
            expected = errors(around).to(self.device)
            return self.networks.encoder(in_cuts, expected, point, self.basis) - means(around)

        return self._fill(coefficients, tile, _REFINER_REACH)

    def synthesise(
        self, residuals: Tensor, means: Callable[[Window], Tensor], levels: Tensor, header: Header
    ) -> Tensor:
        """Return the image for estimates of those, whose errors have these levels.

        It takes over their memory: a row of blocks has as many coefficients as its pixels' values.
        """
        point = header.point(self.device)

        def tile(around: Window) -> Tensor:
            estimate = residuals[:, *around].to(self.device) + means(around)
            errors = spread_of(levels[:, *around].to(self.device))
            refined = self.networks.decoder(estimate, errors, point, self.basis)
            return as_blocks(to_images(self.basis.synthesise(refined * point.log_cut.exp2())))

        for row in self._fill(residuals, tile, _REFINER_REACH)[0]:
            row.view(-1).copy_(row.view(-1, 3, BLOCK, BLOCK).permute(2, 0, 3, 1).flatten())
        image = residuals.view(1, BLOCK * self.grid[0], -1, 3).permute(0, 3, 1, 2)
        return image[..., : self.size[0], : self.size[1]]

    def _fill(self, out: Tensor, network: Callable[[Window], Tensor], reach: int) -> Tensor:
        """Write each tile once its neighbours are done, so that the network may read `out`."""
        waiting: deque[tuple[Window, Tensor]] = deque()
        for tile, around, inside in tiles(self.grid, _TILE, reach):
            waiting.append((tile, network(around)[:, *inside]))
            if len(waiting) > math.ceil(self.grid[1] / _TILE) + 1:
                tile, result = waiting.popleft()
                out[:, *tile] = result
        for tile, result in waiting:
            out[:, *tile] = result
        return out


def _in_pixels(window: Window) -> Window:
    rows, columns = (slice(BLOCK * side.start, BLOCK * side.stop) for side in window)
    return rows, columns
