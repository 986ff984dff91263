"""The two ends of a transmission that leaves the process, and what they agree on."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ... import fast
from ..data.pictures import MAX_PIXELS
from ..evaluation.metrics import to_pixels
from ..link.model import device_of, inference
from ..link.records import ChannelRecord, SettingRecord
from ..link.setting import Size
from ..link.simulate import Link, receive, transmit
from ..link.snr import SNR_LIMITS, check_snr
from ..models.card import shareable
from ..models.weights import fingerprint
from .excerpt import agreed_channel, excerpt_of


class Agreement(msgspec.Struct):
    """What both ends know beforehand. `weights` starts the fingerprint of the model that sends."""

    setting: SettingRecord
    snr_db: float
    size: Size
    weights: str
    uses: int | None = None
    channel: ChannelRecord = {}

    def __post_init__(self) -> None:
        check_snr(self.snr_db)
        if self.size[0] * self.size[1] > MAX_PIXELS:
            raise ValueError(f"{self.size} is past the limit of {MAX_PIXELS:,} pixels")

    @property
    def k(self) -> int:
        """The channel uses of S."""
        return int(min(self.uses or math.inf, self.setting.setting.channel_uses(self.size)))

    def link(self, excerpt: NDArray[Any] | None = None) -> Link:
        """Return the link, with the draws that stand for any file of channels."""
        return Link(self.setting.setting, self.snr_db, agreed_channel(self.channel, excerpt))

    def sender(self, models: Iterable[nn.Module]) -> nn.Module:
        """Return the model that transmitted."""
        for model in models:
            if fingerprint(model).startswith(self.weights):
                return model
        raise ValueError("other weights transmitted this photo. Name them with --weights.")


def encode(model: nn.Module, link: Link, pixels: Tensor) -> tuple[Tensor, Agreement]:
    """Return a picture's antenna samples S, (Nt, k), and what the receiver must know."""
    channel = shareable(link.channel.arguments())
    # Just as the receiver will have it.
    link = replace(link, channel=agreed_channel(channel, excerpt_of(link.channel)))
    with inference(model):
        S = transmit(model, link, pixels[None].to(device_of(model)))[0].cpu().contiguous()
    return S, Agreement(
        SettingRecord.of(link.setting), float(link.snr_db), (pixels.shape[1], pixels.shape[2]),
        fingerprint(model), S.shape[1], channel,
    )  # fmt: skip


def to_unit_noise(
    Y: NDArray[Any], H: NDArray[Any], noise_var: float, snr_db: float
) -> tuple[Tensor, Tensor]:
    """Rescale a recording to the library's Y = √P H S + N, as a batch of one."""
    H = H.astype(np.complex128)
    # A recording without noise counts as one at the highest SNR that is supported.
    variance = max(noise_var, np.mean(abs(H) ** 2) * 10 ** (-SNR_LIMITS[1] / 10))
    if not variance:
        raise ValueError("H and noise_var are both zero, so the recording has no scale.")
    H /= np.sqrt(variance * float(fast.antenna_power(snr_db, H.shape[-1])))
    scaled = np.multiply(Y, 1 / np.sqrt(variance), out=np.empty(Y.shape, np.complex64))
    return torch.from_numpy(scaled)[None], torch.from_numpy(H.astype(np.complex64))[None]


def decode(model: nn.Module, link: Link, Y: Tensor, H: Tensor, size: Size) -> tuple[Tensor, bool]:
    """Return the 8-bit picture in those, and whether its digital part was lost."""
    device = device_of(model)
    with inference(model):
        images, lost = receive(model, link, Y.to(device), H.to(device), size)
    return to_pixels(images)[0].cpu(), lost is not None and bool(lost)
