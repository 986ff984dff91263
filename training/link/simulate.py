"""Every experiment: transmit, check, precode, fade, add noise, estimate H, receive."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ... import fast
from ...fast.channel import SNR
from .channel import RAYLEIGH, Channel
from .draws import Draws
from .model import HasDigitalPart, as_model, for_channel
from .setting import Setting, Size

_MOST_SAMPLES, _MOST_PER_PIXEL = 2**26, 6  # an image may have what either allows
_AT_A_TIME = 2**21  # received samples of an image, so that a photo's are not copied whole


@dataclass(frozen=True)
class Link:
    """All that is fixed about a transmission.

    Attributes:
        setting: The scheme, antennas and ratio.
        snr_db: The channel's mean SNR: a number, or one value for each image.
        channel: The fading, and what each end knows of it.
        assumed_snr_db: What the model is told instead. The difference goes into H, as path loss
            would, so the receiver still knows the channel that it has.
    """

    setting: Setting
    snr_db: SNR
    channel: Channel = RAYLEIGH
    assumed_snr_db: float | None = None

    def told(self, batch: Tensor) -> Tensor:
        """Return the SNR that the model is told, for each entry of a batch."""
        told = self.snr_db if self.assumed_snr_db is None else self.assumed_snr_db
        if isinstance(told, Tensor):
            return told
        return torch.full((len(batch),), float(told), device=batch.device)


@dataclass(frozen=True)
class Reception:
    """What came of one realisation of the channel.

    Attributes:
        images: As received, (B, 3, H, W).
        H: The channel that each of them met.
        uses: The channel uses that each took, pilots included.
        lost: Whether each one's digital part was lost; None for a model without one.
    """

    images: Tensor
    H: Tensor
    uses: int
    lost: Tensor | None


def simulate(
    model: nn.Module, link: Link, images: Tensor, draws: Iterable[Draws], *, check: bool = True
) -> Iterator[Reception]:
    """Transmit images once, and yield what is received over each of the draws.

    Args:
        model: Any module with `transmit` and `receive`.
        link: The setting, the SNR and the channel.
        images: (B, 3, H, W), 8-bit or in [0, 1].
        draws: The realisations of fading and noise.
        check: Whether to hold the model to its power and bandwidth, which waits for the device.
    """
    setting, channel, size = link.setting, link.channel, (images.shape[2], images.shape[3])
    channel.check(setting)
    samples = setting.nr * setting.channel_uses(size)
    if samples > (most := max(_MOST_SAMPLES, _MOST_PER_PIXEL * size[0] * size[1])):
        raise ValueError(
            f"{setting} gives {size[1]}×{size[0]} pixels {samples:,} received samples, past the "
            f"limit of {most:,}. Take fewer receive antennas, or a lower ratio."
        )
    S = transmit(model, link, images, check=check)
    overhead = channel.receiver.overhead(setting, S.shape[2])
    for draw in draws:
        H = channel.distribution(draw.fading(setting.nr, setting.nt)).to(S)
        precoded = channel.transmitter.precode(S, H, link.snr_db)
        Y = _propagate(S, precoded, link.snr_db, draw.noise(setting.nr, S.shape[2]).to(S))
        Y, known = channel.receiver.observe(Y, precoded, link.snr_db, overhead, draw)
        if link.assumed_snr_db is not None:
            loss = 10 ** ((link.snr_db - link.assumed_snr_db) / 20)
            known = known * (loss[:, None, None] if isinstance(loss, Tensor) else loss)
        received, lost = receive(model, link, Y, known, size)
        yield Reception(received, H, S.shape[2] + overhead, lost)


def transmit(model: nn.Module, link: Link, images: Tensor, *, check: bool = True) -> Tensor:
    """Return S, or refuse one that takes more bandwidth or power than the setting grants."""
    setting, size = link.setting, (images.shape[2], images.shape[3])
    images = images.float().div_(255) if images.dtype == torch.uint8 else images
    S = as_model(for_channel(model, link.channel)).transmit(images, setting, link.told(images))
    if not check:
        return S
    nt, k = setting.nt, setting.channel_uses(size)
    if S.ndim != 3 or not S.is_complex() or S.shape[1] != nt or S.shape[2] > k:
        raise ValueError(
            f"transmit must return complex (B, {nt}, k) samples with k at most {k} for "
            f"{setting}, not {S.dtype} {tuple(S.shape)}."
        )
    power = float(S.detach().abs().square_().mean((1, 2)).max())
    if power > 1.001:
        raise ValueError(
            f"transmit sent an image with {power:.3g} times the allowed power, ‖S‖² = Nt k. "
            "Use fast.normalize_power before fast.encode."
        )
    return S


def receive(
    model: nn.Module, link: Link, Y: Tensor, H: Tensor, size: Size
) -> tuple[Tensor, Tensor | None]:
    """Rebuild images from Y = √P H S + N with unit noise, and say whose bits were lost."""
    model, lost = for_channel(model, link.channel), None
    if isinstance(model, HasDigitalPart):
        images, lost = model.receive_with_losses(Y, H, link.setting, link.told(Y), size)
    else:
        images = as_model(model).receive(Y, H, link.setting, link.told(Y), size=size)
    if images.shape != (shape := (len(Y), 3, *size)):
        raise ValueError(f"receive must return {shape}, not {tuple(images.shape)}.")
    return images, lost


def _propagate(S: Tensor, H: Tensor, snr_db: SNR, noise: Tensor) -> Tensor:
    if noise[0].numel() <= _AT_A_TIME:
        return fast.apply_channel(S, H, snr_db, noise)
    Y, step = torch.empty_like(noise), _AT_A_TIME // noise.shape[1]
    for start in range(0, S.shape[2], step):
        uses = slice(start, start + step)
        Y[..., uses] = fast.apply_channel(S[..., uses], H, snr_db, noise[..., uses])
    return Y
