"""A coarse copy that needs no digital part: what is shown when the bits are lost.

It is a linear code for the lowest waves of the block means. Which waves, and at what gain, depends
on the picture's size alone.
"""

import numpy as np
import torch
from scipy.fft import dctn, idctn
from torch import Tensor

from ...link.setting import Size
from ..card import Colour
from .streams import Heard, Streams
from .transform import BLOCK, to_planes

_FILLER = 8  # one value in so many takes up the energy that the picture leaves


class Thumbnail:
    """The code for a grid of blocks in some channel uses, around the usual `colour`."""

    def __init__(self, grid: Size, streams: Streams, uses: int, colour: Colour) -> None:
        self.centre = to_planes(torch.tensor(colour).view(1, 3, 1, 1))
        self.shape, self.streams, self.room = (3, *grid), streams, streams.capacity(uses)
        self.norm = BLOCK * np.sqrt(grid[0] * grid[1])
        plane, down, across = np.indices(self.shape).reshape(3, -1)
        frequency = (down * grid[1]) ** 2 + (across * grid[0]) ** 2  # squared, and an integer
        faintness = np.array([1, 6, 24])[plane]
        count = (self.room - self.room // _FILLER) // streams.width * streams.width
        self.sent = np.argsort(frequency * faintness, kind="stable")[:count]
        spread = 0.2 * faintness**-0.55 * (0.7 + np.sqrt(frequency / np.prod(grid))) ** -1.2
        self.spread = spread[self.sent]
        # A block's values share an amplitude. The usual picture takes half of the energy.
        power = np.maximum.reduceat(self.spread, np.arange(0, len(self.sent), streams.width))
        self.amplitude = np.sqrt(power * self.room / (2 * streams.width * power.sum()))

    def send(self, means: Tensor) -> Tensor:
        """Return the samples of (rows, columns, 3) block means, at exactly unit power."""
        planes = means.movedim(2, 0) - BLOCK * self.centre[0]
        waves = dctn(planes.numpy() / self.norm, axes=(1, 2), norm="ortho")
        amplitude = self.amplitude.repeat(self.streams.width)[: len(self.sent)]
        values = np.zeros(self.room)
        values[: len(self.sent)] = waves.ravel()[self.sent] / self.spread * amplitude
        filler = values[len(amplitude) + -len(amplitude) % self.streams.width :]
        left = max(0, self.room - np.sum(values**2))
        filler[:] = np.sqrt(left / max(1, len(filler))) * np.sign(
            np.sin(np.arange(len(filler)) ** 2 + 1)
        )
        values /= np.sqrt(max(1, np.mean(values**2)))
        return self.streams.send(torch.from_numpy(values).float())

    def receive(self, heard: Heard) -> Tensor:
        """Return the picture's planes, (1, 3, rows, columns), with one pixel for each block."""
        amplitude = torch.from_numpy(self.amplitude).float()[:, None]
        heard = heard.part(0, self.streams.uses(len(self.sent)))
        values = self.streams.estimate(heard, amplitude)[0][: len(self.sent)]
        waves = np.zeros(self.shape)
        waves.flat[self.sent] = values.numpy() * self.spread * self.norm / BLOCK
        return torch.tensor(idctn(waves, axes=(1, 2), norm="ortho")).float() + self.centre
