"""The channels and noise that an image meets in evaluation.

They depend on the seed and the image's index alone, and not on the batch, the device, the SNR,
the scheme or the method. Curves are therefore smooth, and their differences are not luck.
"""

import numpy as np
import torch
from torch import Tensor

from ... import reference
from ..channel import Channel
from ..setting import Setting


def channels(setting: Setting, channel: Channel, seed: int, indices: range, draws: int) -> Tensor:
    """Return the first `draws` channels of each image, (images, draws, Nr, Nt)."""
    shape = (draws, setting.nr, setting.nt)
    channel.check(setting)
    return channel.fade(_draw(shape, [(seed, index, 0) for index in indices]))


def noise(shape: tuple[int, ...], seed: int, indices: range, draw: int) -> Tensor:
    """Return each image's noise on its `draw`-th channel, (images, *shape)."""
    return _draw(shape, [(seed, index, 1 + draw) for index in indices])


def pilot_noise(H: Tensor, channel: Channel, seed: int, indices: range, draw: int) -> Tensor | None:
    """Return the noise on each image's pilots, if it has any, on the device of its H."""
    if not channel.pilots:
        return None
    return _draw((H.shape[-2], channel.pilots), [(seed, i, 1 + draw, 1) for i in indices]).to(H)


def check_draws(seed: int, draws: int) -> None:
    """Refuse a seed or a number of draws that cannot be used."""
    if seed < 0:
        raise ValueError(f"seed must not be negative, and is {seed}.")
    if not 1 <= draws <= 10_000:
        raise ValueError(f"draws must be from 1 to 10,000, not {draws}.")


def _draw(shape: tuple[int, ...], keys: list[tuple[int, ...]]) -> Tensor:
    values = [reference.draw_noise(shape, np.random.default_rng(key)) for key in keys]
    return torch.from_numpy(np.stack(values, dtype=np.complex64))
