"""What each step trains on. It depends on the seed and the step's number alone."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ..data import CROP
from ..data.datasets import DatasetImages, stack
from ..data.splits import PHOTO_SHIFT, Data, load_dataset, load_split
from ..link.setting import Setting

PHOTO_PERIOD = 7
"""With photos, the last of every so many steps trains on them."""


def derive_seed(*key: int) -> int:
    """Return a seed for torch that is unrelated to that of any other key."""
    return int(np.random.SeedSequence(key).generate_state(1, np.uint64)[0])


@lru_cache(1)
def _shuffled(count: int, seed: int, epoch: int) -> Tensor:
    return torch.from_numpy(np.random.default_rng((seed, epoch)).permutation(count))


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
            order = _shuffled(len(self.pixels), self.seed, epoch)
            self._epoch, self._order = epoch, order.to(self.pixels.device)
        batch = self.pixels[self._order[place * self.size : (place + 1) * self.size]]
        if self.flips:  # the order is random, so any half is a random half
            half = (self.size + step % 2) // 2
            batch[:half] = batch[:half].flip(3)
        return batch / 255


@dataclass(frozen=True)
class _Steps(Dataset[Tensor]):
    """Each step's 8-bit images, for whichever process reads them."""

    images: DatasetImages
    size: int
    seed: int

    def __getitem__(self, step: int) -> Tensor:
        epoch, place = divmod(step, len(self.images) // self.size)
        order = _shuffled(len(self.images), self.seed, epoch)[place * self.size :][: self.size]
        return stack([self.images.read(index, 1 + epoch, self.seed) for index in order.tolist()])


class DatasetBatches(Batches):
    """A user's dataset in the same order, with its own augmentation and none of ours.

    `pixels` is a sample of it, on the device. So many `workers` read ahead.
    """

    def __init__(
        self, images: DatasetImages, pixels: Tensor, size: int, seed: int, workers: int
    ) -> None:
        super().__init__(pixels, size, seed, flips=False)
        self.size, self.workers = min(size, len(images)), workers
        self.per_epoch = len(images) // self.size
        self._steps, self._next = _Steps(images, self.size, seed), -1
        self._ahead: Iterator[Tensor] = iter(())

    def __getitem__(self, step: int) -> Tensor:
        if step != self._next:
            loader = DataLoader(
                self._steps, None, sampler=itertools.count(step), num_workers=self.workers,
                generator=torch.Generator(),  # so that starting draws nothing from torch's own
            )  # fmt: skip
            self._ahead = iter(loader)
        self._next = step + 1
        return next(self._ahead).to(self.pixels.device) / 255


def loader(
    data: Data = "bundled",
    batch_size: int = 64,
    *,
    seed: int = 0,
    device: str | torch.device = "cpu",
    workers: int = 0,
) -> Batches:
    """Return the batches that `stjscc.train` would take of the data's training split.

    Each is (B, 3, H, W) in [0, 1]. Iterate without end, or index by step to resume;
    `per_epoch` counts an epoch's steps. `workers` read a `Dataset` ahead.
    """
    if batch_size < 1:
        raise ValueError(f"batch size must be above 0, not {batch_size}.")
    if not isinstance(data, Dataset):
        return Batches(load_split(data, "train").pixels.to(device), batch_size, seed, flips=True)
    loaded = load_dataset(data, None)
    assert loaded.dataset is not None
    return DatasetBatches(loaded.dataset, loaded.train.to(device), batch_size, seed, workers)


class TurnedBatches(Batches):
    """For many epochs: images are also turned, and some have their red and blue exchanged."""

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
