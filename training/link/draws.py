"""Where a transmission's random numbers come from. Values are independent and CN(0, 1)."""

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from ... import fast

_AT_A_TIME = 2**20  # values that are drawn in float64 before they are rounded
_MOST_KEPT = 2**24  # noise samples of one batch

Maker = Callable[[np.random.Generator, int], Tensor]
"""Makes random values of its own for so many images."""


class Draws(Protocol):
    """One realisation of the channel for each image of a batch."""

    def fading(self, nr: int, nt: int) -> Tensor:
        """Return (B, Nr, Nt) values, from which the fading makes H."""

    def fades(self, count: int, nr: int, nt: int) -> Tensor:
        """Return (B, count, Nr, Nt) values, for fading that changes within an image."""

    def made(self, key: Hashable, make: Maker) -> Tensor:
        """Return (B, ...) values that others draw. They may be kept under `key`."""

    def noise(self, nr: int, k: int) -> Tensor:
        """Return the (B, Nr, k) noise on the data."""

    def pilot_noise(self, nr: int, count: int) -> Tensor:
        """Return the (B, Nr, count) noise on the pilots."""


@dataclass(frozen=True)
class BatchDraws:
    """Fresh values for a training step's images, on the generator's device."""

    generator: torch.Generator
    batch: int

    def _fresh(self, *shape: int) -> Tensor:
        return fast.draw_noise((self.batch, *shape), self.generator, device=self.generator.device)

    def fading(self, nr: int, nt: int) -> Tensor:
        return self._fresh(nr, nt)

    def fades(self, count: int, nr: int, nt: int) -> Tensor:
        return self._fresh(count, nr, nt)

    def made(self, key: Hashable, make: Maker) -> Tensor:
        device = self.generator.device
        seed = torch.randint(2**62, (), generator=self.generator, device=device)
        return make(np.random.default_rng(int(seed)), self.batch).to(device)

    def noise(self, nr: int, k: int) -> Tensor:
        return self._fresh(nr, k)

    def pilot_noise(self, nr: int, count: int) -> Tensor:
        return self._fresh(nr, count)


class SeededDraws:
    """`count` realisations for the images at some `indices` of a split.

    They depend on the seed and an image's index alone, and not on the batch, the device, the SNR,
    the scheme or the method. Curves are therefore smooth, and their differences are not luck.
    """

    def __init__(
        self, seed: int, indices: range, count: int = 1, device: torch.device | None = None
    ) -> None:
        if seed < 0:
            raise ValueError(f"seed must not be negative, and is {seed}.")
        if not 1 <= count <= 10_000:
            raise ValueError(f"draws must be from 1 to 10,000, not {count}.")
        self.seed, self.indices, self.count, self.device = seed, indices, count, device
        self._kept: dict[object, Tensor] = {}

    def __iter__(self) -> Iterator[Draws]:
        return (_Numbered(self, number) for number in range(self.count))

    def fading(self, nr: int, nt: int) -> Tensor:
        """Return the values for all realisations at once, (B, count, Nr, Nt)."""
        return self.gaussian((0,), (self.count, nr, nt), always_keep=True)

    def gaussian(
        self, stream: tuple[int, ...], shape: tuple[int, ...], *, always_keep: bool = False
    ) -> Tensor:
        """Return each image's first values of a stream. They are kept for the next SNR if few."""
        if (stream, shape) in self._kept:
            return self._kept[stream, shape]
        parts = np.empty((len(self.indices), 2 * math.prod(shape)), np.float32)
        for generator, row in zip(self._generators(stream), parts, strict=True):
            for start in range(0, len(row), _AT_A_TIME):
                piece = row[start : start + _AT_A_TIME]
                piece[:] = generator.normal(scale=np.sqrt(1 / 2), size=len(piece))
        values = torch.from_numpy(parts.view(np.complex64)).unflatten(1, shape)
        return self._keep((stream, shape), values, always=always_keep)

    def made(self, stream: tuple[int, ...], key: Hashable, make: Maker) -> Tensor:
        """Return what `make` draws from each image's stream, which is kept in the same way."""
        if (stream, key) in self._kept:
            return self._kept[stream, key]
        values = torch.cat([make(generator, 1) for generator in self._generators(stream)])
        return self._keep((stream, key), values)

    def _generators(self, stream: tuple[int, ...]) -> Iterator[np.random.Generator]:
        return (np.random.default_rng((self.seed, index, *stream)) for index in self.indices)

    def _keep(self, key: Hashable, values: Tensor, *, always: bool = False) -> Tensor:
        values = values.to(self.device)
        if always or self.count * values.numel() <= _MOST_KEPT:
            self._kept[key] = values
        return values


@dataclass(frozen=True)
class _Numbered:
    source: SeededDraws
    number: int

    def fading(self, nr: int, nt: int) -> Tensor:
        return self.source.fading(nr, nt)[:, self.number]

    def fades(self, count: int, nr: int, nt: int) -> Tensor:
        return self.source.gaussian((1 + self.number, 2), (count, nr, nt))

    def made(self, key: Hashable, make: Maker) -> Tensor:
        return self.source.made((1 + self.number, 3), key, make)

    def noise(self, nr: int, k: int) -> Tensor:
        return self.source.gaussian((1 + self.number,), (nr, k))

    def pilot_noise(self, nr: int, count: int) -> Tensor:
        return self.source.gaussian((1 + self.number, 1), (nr, count))


@dataclass(frozen=True)
class FixedDraws:
    """The same `count` draws every time, from which to take a channel's statistics."""

    count: int

    def _fixed(self, stream: int, *shape: int) -> Tensor:
        return SeededDraws(0, range(1)).gaussian((0, stream), (self.count, *shape))[0]

    def fading(self, nr: int, nt: int) -> Tensor:
        return self._fixed(0, nr, nt)

    def fades(self, count: int, nr: int, nt: int) -> Tensor:
        return self._fixed(0, count, nr, nt)

    def made(self, key: Hashable, make: Maker) -> Tensor:
        return make(np.random.default_rng(0), self.count)

    def noise(self, nr: int, k: int) -> Tensor:
        return self._fixed(1, nr, k)

    def pilot_noise(self, nr: int, count: int) -> Tensor:
        return self._fixed(2, nr, count)
