"""Training batches, cut from images that stay on the device."""

import numpy as np
import torch
from torch import Tensor


def derive_seed(*key: int) -> int:
    """Return a seed for torch that is unrelated to that of any other key."""
    return int(np.random.SeedSequence(key).generate_state(1, np.uint64)[0])


class Batches:
    """Each epoch goes through the images in a new order, which depends on the seed alone.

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
