"""Send one photo through a drawn channel. Memory stays a small multiple of the photo's."""

from dataclasses import dataclass
from functools import cache

from torch import Tensor, nn

from ..data.pictures import Picture, as_pixels
from ..evaluation.metrics import mean_squared_error, psnr, to_pixels
from ..link.capacity import capacities
from ..link.channel import RAYLEIGH, Channel
from ..link.draws import SeededDraws
from ..link.model import device_of, for_size, inference
from ..link.setting import AUTO, Setting
from ..link.simulate import Link, simulate
from ..link.snr import check_snr
from ..models.card import card_of
from ..models.selection import choose
from ..models.weights import load

_shipped = cache(load)  # loading takes a quarter of the time of a photo


@dataclass(frozen=True)
class Delivery:
    """What arrived.

    Attributes:
        pixels: The received picture, 8-bit and (3, H, W).
        psnr_db: Against the picture that was sent.
        true_ratio: Channel uses spent, padding and pilots included, per value of that picture.
        capacity: Of the channel that was drawn, in bits per use; with `csit`, by water-filling.
        setting: What it was sent by: for `auto`, the scheme that was picked.
        method: The name of the model that sent it.
        lost: Whether the digital part was lost, so that only a coarse picture arrived.
    """

    pixels: Tensor
    psnr_db: float
    true_ratio: float
    capacity: float
    setting: Setting
    method: str
    lost: bool


def send(
    image: Picture,
    setting: Setting = Setting(AUTO),  # noqa: B008
    snr_db: float = 13.0,
    *,
    channel: Channel = RAYLEIGH,
    model: nn.Module | None = None,
    seed: int = 0,
) -> Delivery:
    """Send one picture of any size over one channel draw.

    Args:
        image: An image file, a Pillow image, a NumPy array, or a (3, H, W) tensor.
        setting: The scheme, antennas and ratio. By default the model's best for 2×2 at 1/8.
        snr_db: The channel's mean SNR.
        channel: The fading, and any pilots.
        model: By default the shipped one that suits the picture's size.
        seed: Of the channel and the noise. With the same antennas, it gives the same channel.
    """
    snr_db = check_snr(snr_db)
    model = _shipped() if model is None else model
    pixels, device = as_pixels(image)[None], device_of(model)
    draws = SeededDraws(seed, range(1), device=device)
    with inference(model):
        model = for_size(model, pixels)
        link = Link(choose(model, setting, snr_db, channel), snr_db, channel)
        (reception,) = simulate(model, link, pixels.to(device), draws)
    received = to_pixels(reception.images).cpu()
    k = link.setting.channel_uses((pixels.shape[2], pixels.shape[3]))
    (capacity,) = capacities(reception.H, k, link.setting.code.slots, [snr_db], csit=channel.csit)
    return Delivery(
        pixels=received[0],
        psnr_db=float(psnr(mean_squared_error(pixels, received))),
        true_ratio=reception.uses / pixels.numel(),
        capacity=float(capacity),
        setting=link.setting,
        method=card_of(model).name,
        lost=reception.lost is not None and bool(reception.lost),
    )
