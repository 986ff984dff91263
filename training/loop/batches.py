"""What each step trains on. It depends on the seed and the step's number alone."""

import numpy as np
import torch
from torch import Tensor

from ..data import CROP
from ..data.splits import PHOTO_SHIFT
from ..link.setting import Setting

PHOTO_PERIOD = 7
"""With photos, the last of every so many steps trains on them."""


def derive_seed(*key: int) -> int:
    """Return a seed for torch that is unrelated to that of any other key."""
    return int(np.random.SeedSequence(key).generate_state(1, np.uint64)[0])


class Batches:
    """Each epoch goes through the images, which stay on the device, in a new order.

    The last, incomplete batch is left out, so that every step has the shape that was compiled.
    """

    def __init__(self, pixels: Tensor, size: int, seed: int, *, flips: bool) -> None:
        self.pixels, self.seed, self.flips = pixels, seed, flips
        self.size = min(size, len(pixels))
        self.per_epoch = len(pixels) // self.size
        self._epoch, self._order = -1, torch.empty(0)

    def __getitem__(self, step: int) -> Tensor:
        """Return the images of a step, in [0, 1]."""
        epoch, place = divmod(step, self.per_epoch)
        if epoch != self._epoch:
            order = np.random.default_rng((self.seed, epoch)).permutation(len(self.pixels))
            self._epoch, self._order = epoch, torch.from_numpy(order).to(self.pixels.device)
        batch = self.pixels[self._order[place * self.size : (place + 1) * self.size]]
        if self.flips:  # the order is random, so any half is a random half
            half = (self.size + step % 2) // 2
            batch[:half] = batch[:half].flip(3)
        return batch / 255


class TurnedBatches(Batches):
    """Photos are few, so they are also turned, and some have their red and blue exchanged."""

    def __getitem__(self, step: int) -> Tensor:
        turns, colours = np.random.default_rng((self.seed, step, 1)).integers(4, size=2)
        batch = super().__getitem__(step).rot90(int(turns), (2, 3))
        return batch if colours else batch.flip(1)


class PhotoBatches(TurnedBatches):
    """The same, shifted by up to a block, so that a detail meets every place in the transform."""

    def __getitem__(self, step: int) -> Tensor:
        top, left = np.random.default_rng((self.seed, step, 2)).integers(PHOTO_SHIFT + 1, size=2)
        side = self.pixels.shape[2] - PHOTO_SHIFT
        return super().__getitem__(step)[..., top : top + side, left : left + side]


def photo_batches(pixels: Tensor, beside: Batches, parts: int) -> Batches:
    """Return batches of large crops with about the pixels of `beside`'s, for `parts` processes."""
    size = parts * max(1, beside.size * CROP**2 // (pixels.shape[2] ** 2 * parts))
    pixels = pixels if len(pixels) >= size else pixels.repeat(size, 1, 1, 1)
    return TurnedBatches(pixels, size, beside.seed, flips=beside.flips)


def batch_for(
    step: int, cycle: list[Setting], batches: Batches, photos: Batches | None
) -> tuple[Setting, Tensor]:
    """Return a step's setting and images. Crops and photos each go through the cycle in turn."""
    count, source = step, batches
    if photos:
        rounds, place = divmod(step, PHOTO_PERIOD)
        count, source = (rounds, photos) if place == PHOTO_PERIOD - 1 else (step - rounds, batches)
    return cycle[count % len(cycle)], source[count]
