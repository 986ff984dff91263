"""A user's `torch.utils.data.Dataset`, read so that its random augmentations repeat."""

import random
from collections.abc import Iterator, Sequence, Sized
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, overload

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset, IterableDataset

from .pictures import as_pixels


@dataclass(frozen=True)
class DatasetImages(Sequence[Tensor]):
    """Its items as 8-bit (3, H, W) images. Of a tuple the first counts, and of a dict "image"."""

    dataset: Dataset[Any]
    indices: range

    @classmethod
    def of(cls, dataset: Dataset[Any]) -> "DatasetImages":
        """Take all its items, or refuse a dataset that cannot be read again in the same order."""
        if isinstance(dataset, IterableDataset) or not isinstance(dataset, Sized):
            raise ValueError("a dataset needs __len__ and __getitem__, so that a run can resume.")
        if not len(dataset):
            raise ValueError(f"the {type(dataset).__name__} is empty.")
        return cls(dataset, range(len(dataset)))

    def read(self, index: int, *key: int) -> Tensor:
        """Return an image. Whatever the dataset draws follows from its index and the `key`."""
        with _seeded(self.indices[index], *key):
            item = self.dataset[self.indices[index]]
        if isinstance(item, dict):
            item = item.get("image", item)
        item = item[0] if isinstance(item, tuple | list) else item
        try:
            return as_pixels(item)
        except (TypeError, ValueError) as error:
            raise ValueError(f"item {self.indices[index]} of the dataset: {error}") from None

    def __len__(self) -> int:
        return len(self.indices)

    @overload
    def __getitem__(self, index: int) -> Tensor: ...
    @overload
    def __getitem__(self, index: slice) -> "DatasetImages": ...
    def __getitem__(self, index: int | slice) -> "Tensor | DatasetImages":
        if isinstance(index, slice):
            return replace(self, indices=self.indices[index])
        return self.read(index)


def stack(images: Sequence[Tensor]) -> Tensor:
    """Join a dataset's images into a batch."""
    if len(shapes := {tuple(image.shape[1:]) for image in images}) > 1:
        raise ValueError(
            f"to train on a dataset, crop its images to one size: it has {min(shapes)} and "
            f"{max(shapes)}."
        )
    return torch.stack(list(images))


@contextmanager
def _seeded(*key: int) -> Iterator[None]:
    """Seed the generators that transforms use, and then leave them as they were."""
    seed = int(np.random.SeedSequence(key).generate_state(1)[0])
    states = random.getstate(), np.random.get_state(), torch.get_rng_state()  # noqa: NPY002
    for seed_with in (random.seed, np.random.seed, torch.default_generator.manual_seed):
        seed_with(seed)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002
        torch.set_rng_state(states[2])
