"""The channels and noise that an image meets in evaluation.

They depend on the seed and the image's index alone, and not on the batch, the device, the SNR,
the scheme or the method. Curves are therefore smooth, and their differences are not luck.
"""

import numpy as np
import torch
from torch import Tensor

from ... import reference
from ..setting import Setting


def channels(setting: Setting, seed: int, indices: range, draws: int) -> Tensor:
    """Return the first `draws` channels of each image, (images, draws, Nr, Nt)."""
    shape = (draws, setting.nr, setting.nt)
    return _draw(shape, [(seed, index, 0) for index in indices])


def noise(shape: tuple[int, ...], seed: int, indices: range, draw: int) -> Tensor:
    """Return each image's noise on its `draw`-th channel, (images, *shape)."""
    return _draw(shape, [(seed, index, 1 + draw) for index in indices])


def check_draws(seed: int, draws: int) -> None:
    """Refuse a seed or a number of draws that cannot be used."""
    if seed < 0:
        raise ValueError(f"seed must not be negative, and is {seed}.")
    if not 1 <= draws <= 10_000:
        raise ValueError(f"draws must be from 1 to 10,000, not {draws}.")


def _draw(shape: tuple[int, ...], keys: list[tuple[int, int, int]]) -> Tensor:
    values = [reference.draw_noise(shape, np.random.default_rng(key)) for key in keys]
    return torch.from_numpy(np.stack(values, dtype=np.complex64))
