"""The covariance of the errors that equalising leaves in a latent."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ....fast._real import identity


class Covariance(NamedTuple):
    """A matrix for each patch, which is block-diagonal once the values are put in an order.

    Attributes:
        blocks: (B, rows, columns, groups, size, size). A smaller grid than the latent's repeats.
        order: Which value comes to each place, (B, length).
    """

    blocks: Tensor
    order: Tensor

    def times(self, latent: Tensor) -> Tensor:
        """Multiply a (B, rows, columns, length) latent."""
        return take(times(self.blocks, take(latent, self.order)), self.order.argsort())

    def diagonal(self) -> Tensor:
        """Return each value's variance, on the grid of `blocks`."""
        return self._by_value(self.blocks.diagonal(dim1=4, dim2=5))

    def with_prior(self, equalised: Tensor, precision: Tensor) -> tuple[Tensor, Tensor]:
        """Equalise again, for values of these (B, length) precisions D in place of 1.

        The MMSE estimate becomes A ẑ with A = (I - U + U D)⁻¹. It comes with the diagonal of
        A U D: each error's variance, as a share of its value's.
        """
        groups, size = self.blocks.shape[3:5]
        precision = fit(precision.gather(1, self.order), groups * size)
        precision = precision.view(-1, 1, 1, groups, 1, size)
        unit = identity(self.blocks)
        again = torch.linalg.inv_ex(unit + self.blocks * (precision - 1)).inverse
        missed = (again * self.blocks).sum(5) * precision[..., 0, :]  # since U is symmetric
        return self._replace(blocks=again).times(equalised), self._by_value(missed)

    def _by_value(self, grouped: Tensor) -> Tensor:
        """Put (B, rows, columns, groups, size) numbers back in the latent's order."""
        return take(fit(grouped.flatten(3), self.order.shape[1]), self.order.argsort())


def times(blocks: Tensor, values: Tensor) -> Tensor:
    """Multiply each group of a grid's values by its matrix, from a grid of those that repeats."""
    rows, columns, groups, size = blocks.shape[1:5]
    grouped = fit(values, groups * size).unflatten(3, (groups, size))
    grouped = grouped.unflatten(2, (-1, columns)).unflatten(1, (-1, rows))
    with torch.autocast(values.device.type, enabled=False):
        product = torch.einsum("brcgij,bRrCcgj->bRrCcgi", blocks.to(values.dtype), grouped)
    return fit(product.reshape(*values.shape[:3], -1), values.shape[3])


def repeated(pattern: Tensor, grid: Tensor) -> Tensor:
    """Tile a small grid, such as that of the variances, until it has the patches of a whole one."""
    return pattern.repeat(1, *(grid.shape[axis] // pattern.shape[axis] for axis in (1, 2)), 1)


def take(grid: Tensor, order: Tensor) -> Tensor:
    """Put the values of each image's patches in that image's order."""
    return grid.gather(3, order[:, None, None].expand(grid.shape))


def fit(values: Tensor, length: int) -> Tensor:
    """Cut the last axis to a length, or pad it with zeros."""
    return functional.pad(values, (0, length - values.shape[-1]))
