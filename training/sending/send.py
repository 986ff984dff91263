"""Send one photo through a drawn channel. Memory stays a small multiple of the photo's."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from ... import fast
from ..channel import RAYLEIGH, Channel
from ..data.pictures import read_photo
from ..evaluation import draws
from ..evaluation.metrics import mean_squared_error, psnr, to_pixels
from ..models.interface import as_model, check_images, device_of, inference
from ..models.weights import load
from ..selection import choose
from ..setting import AUTO, Setting, Size, check_snr
from ..storage import StrPath

_USES_AT_A_TIME = 2**18


@dataclass(frozen=True)
class Delivery:
    """What arrived.

    Attributes:
        pixels: The received picture, 8-bit and (3, H, W).
        psnr_db: Against the picture that was sent.
        true_ratio: Channel uses spent, padding and pilots included, per value of that picture.
        capacity: Of the channel that was drawn, in bits per use.
        setting: What it was sent by: for `auto`, the scheme that was picked.
    """

    pixels: Tensor
    psnr_db: float
    true_ratio: float
    capacity: float
    setting: Setting


def send(
    image: StrPath | Tensor,
    setting: Setting = Setting(AUTO),  # noqa: B008
    snr_db: float = 13.0,
    *,
    channel: Channel = RAYLEIGH,
    model: nn.Module | None = None,
    seed: int = 0,
) -> Delivery:
    """Send one picture of any size over one channel draw.

    Args:
        image: An image file, or a (3, H, W) tensor: 8-bit, or float in [0, 1].
        setting: The scheme, antennas and ratio. By default the model's best for 2×2 at 1/8.
        snr_db: The channel's mean SNR.
        channel: The fading, and any pilots.
        model: By default the shipped one.
        seed: Of the channel and the noise. With the same antennas, it gives the same channel.
    """
    snr_db = check_snr(snr_db)
    draws.check_draws(seed, 1)
    model = load() if model is None else model
    setting = choose(model, setting, snr_db)
    H = draws.channels(setting, channel, seed, range(1), 1)[0, 0]
    pixels = _as_pixels(image)
    S = transmit(model, pixels, setting, snr_db)
    H = H.to(S)
    Y = S.new_empty(setting.nr, S.shape[1])
    for piece, start in enumerate(range(0, S.shape[1], _USES_AT_A_TIME)):
        uses = slice(start, start + _USES_AT_A_TIME)
        noise = draws.noise(Y[:, uses].shape, seed, range(1), piece)[0].to(S)
        Y[:, uses] = fast.apply_channel(S[:, uses], H, snr_db, noise)
    del S
    on_pilots = draws.pilot_noise(H, channel, seed, range(1), 0)
    Y, known = channel.as_known(Y, H, snr_db, None if on_pilots is None else on_pilots[0])
    received = receive(model, Y, known, setting, snr_db, (pixels.shape[1], pixels.shape[2]))
    return Delivery(
        pixels=received,
        psnr_db=float(psnr(mean_squared_error(pixels[None], received[None]))),
        true_ratio=(Y.shape[1] + (channel.pilots or 0)) / pixels.numel(),
        capacity=float(fast.capacity(H, snr_db)),
        setting=setting,
    )


def transmit(model: nn.Module, pixels: Tensor, setting: Setting, snr_db: float) -> Tensor:
    """Turn one 8-bit picture into antenna samples, (Nt, k)."""
    snrs = torch.full((1,), snr_db, device=device_of(model))
    with inference(model):
        return as_model(model).transmit(pixels[None].to(snrs).div_(255), setting, snrs)[0]


def receive(
    model: nn.Module, Y: Tensor, H: Tensor, setting: Setting, snr_db: float, size: Size
) -> Tensor:
    """Rebuild one 8-bit picture from Y = √P H S + N, where the noise has unit variance."""
    snrs = torch.full((1,), snr_db, device=device_of(model))
    Y, H = Y[None].to(snrs.device), H[None].to(snrs.device)
    with inference(model):
        return to_pixels(as_model(model).receive(Y, H, setting, snrs, size=size))[0].cpu()


def _as_pixels(image: StrPath | Tensor) -> Tensor:
    if not isinstance(image, Tensor):
        return read_photo(Path(image).expanduser())
    if image.ndim != 3 or len(image) != 3 or not image.numel():
        raise ValueError(f"the image must be of shape (3, H, W), not {tuple(image.shape)}.")
    if image.dtype == torch.uint8:
        return image.cpu()
    check_images(image[None])
    return to_pixels(image.detach()[None])[0].cpu()
