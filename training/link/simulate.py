"""Every experiment: transmit, check, precode, fade, add noise, estimate H, receive."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ... import fast
from ...fast.channel import SNR
from .channel import RAYLEIGH, Channel
from .draws import BatchDraws, Draws
from .model import HasDigitalPart, as_model, for_channel, stream_importance
from .precoding import scale_columns
from .realisation import Realisation, realise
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
        H: The channel that each of them met, on the transmitter's beams if it has any.
        uses: The channel uses that each took, pilots included.
        lost: Whether each one's digital part was lost; None for a model without one.
    """

    images: Tensor
    H: Tensor
    uses: int
    lost: Tensor | None


def simulate(
    model: nn.Module,
    link: Link,
    images: Tensor,
    draws: Iterable[Draws | Realisation] | torch.Generator,
    *,
    check: bool = True,
) -> Iterator[Reception]:
    """Transmit images once, and yield what is received over each of the draws.

    Args:
        model: Any module with `transmit` and `receive`.
        link: The setting, the SNR and the channel.
        images: (B, 3, H, W), 8-bit or in [0, 1].
        draws: The random numbers of each realisation, or what `realise` has made of them.
            A generator, on the images' device, gives one fresh realisation.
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
    k, snr_db = S.shape[2], link.snr_db
    uses = k + channel.receiver.overhead(setting, k)
    importance = stream_importance(for_channel(model, channel), setting) if channel.csit else None
    draws = [BatchDraws(draws, len(images))] if isinstance(draws, torch.Generator) else [*draws]
    for number, draw in enumerate(draws, 1):
        met = draw if isinstance(draw, Realisation) else realise(channel, setting, snr_db, k, draw)
        H, known = met.H.to(S), met.known.to(S)
        amplitudes = channel.transmitter.amplitudes(S, known, setting, snr_db, importance)
        if amplitudes is not None:
            H, known = scale_columns(H, amplitudes), scale_columns(known, amplitudes)
        Y = _propagate(S, H, snr_db, met.noise[..., :k].to(S), setting.code.slots)
        Y, known = channel.receiver.observe(Y, known, met.error_var.to(S.device), snr_db)
        if link.assumed_snr_db is not None:
            loss = 10 ** ((snr_db - link.assumed_snr_db) / 20)
            known = (
                scale_columns(known, loss[:, None]) if isinstance(loss, Tensor) else known * loss
            )
        H = met.H
        del met  # its noise is as large as Y, and so is S
        if number == len(draws):
            del S
        received, lost = receive(model, link, Y, known, size)
        yield Reception(received, H, uses, lost)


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


def _propagate(S: Tensor, H: Tensor, snr_db: SNR, noise: Tensor, slots: int) -> Tensor:
    if H.ndim == 5:  # each use has its own
        H, slots = H.flatten(1, 2), 1
    if noise[0].numel() <= _AT_A_TIME:
        return fast.apply_channel(S, H, snr_db, noise, slots)
    period = H.shape[1] * slots if H.ndim == 4 else 1
    Y, step = torch.empty_like(noise), max(_AT_A_TIME // noise.shape[1] // period, 1) * period
    for start in range(0, S.shape[2], step):
        uses = slice(start, start + step)
        Y[..., uses] = fast.apply_channel(S[..., uses], H, snr_db, noise[..., uses], slots)
    return Y
