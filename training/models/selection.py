"""The scheme `auto`: of those that weights serve, the one that does best on a channel."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn

from ... import fast
from ...reference.designs import schemes_for
from ..data import CROP
from ..link.channel import RAYLEIGH, Channel
from ..link.setting import AUTO, Coverage, Setting
from ..link.snr import SNR_LIMITS
from ..link.statistics import typical_channels
from .base import BuiltInModel
from .card import ModelCard, card_of, channel_of, latent_format, nearest
from .compact.model import CompactModel
from .photo.model import PhotoModel


def choose(
    model: nn.Module, setting: Setting, snr_db: float, channel: Channel = RAYLEIGH
) -> Setting:
    """Return a setting as it is or, for `auto`, with the model's best scheme on a channel.

    Each scheme's errors after equalising follow from the channel's statistics. Weights for every
    link forecast what they make of those. For others they are looked up on the validation curves.
    """
    if setting.scheme != AUTO:
        return setting
    card, rivals = card_of(model), rivals_on(model, setting, channel)
    has_curves = any((s.nt, s.ratio) == (setting.nt, setting.ratio) for s in card.validated)
    if isinstance(model, PhotoModel | CompactModel) and card.envelope and not has_curves:
        told = model.for_channel(channel)
        # Beams make an orthogonal design needless, and there are only so many of them.
        beamed = [s for s in rivals if s.name == "multiplexing" and s.code.m <= setting.nr]
        rivals = beamed if channel.csit and beamed else rivals
        return max(rivals, key=lambda each: told.merit(each, snr_db))
    if len(rivals) == 1:
        return rivals[0]
    return max(rivals, key=lambda each: _expected_psnr(card, each, snr_db, channel))


def supported(model: nn.Module, link: Setting) -> list[Setting]:
    """Return the settings on a link's antennas and ratio that weights serve, trained ones first."""
    card = card_of(model)
    if card.envelope and isinstance(model, BuiltInModel):
        served, refusals = [], []
        learned = [s for s in _possible(link, card.trained_for) if s.rate or s in card.trained_for]
        for each in dict.fromkeys([*learned, *_usual(link)]):
            try:
                model.check_setting(each)
                served.append(each)
            except ValueError as refusal:
                refusals.append(refusal)
        if not served:
            raise refusals[0]
        return served
    formats = set(map(latent_format, card.trained_for))
    if found := [s for s in _possible(link, card.trained_for) if latent_format(s) in formats]:
        return found
    raise ValueError(
        f"these weights have no scheme for nt={link.nt} at ratio {link.ratio}. "
        f"They cover: {'; '.join(map(str, card.trained_for)) or 'nothing'}."
    )


def rivals_on(model: nn.Module, link: Setting, channel: Channel) -> list[Setting]:
    """Return those, and the same on fewer streams where that may be better."""
    rivals = []
    if not link.streams and (channel.csit or link.nt > 2):
        for streams in range(1 if channel.csit else 2, link.nt):  # one antenna has no diversity
            with suppress(ValueError):
                rivals += supported(model, replace(link, streams=streams))
    try:
        rivals += supported(model, link)
    except ValueError:
        if not rivals:
            raise
    return rivals


def expand(setting: Setting) -> list[Setting]:
    """Return what to train for a setting: for `auto`, multiplexing and the orthogonal designs."""
    if setting.scheme != AUTO:
        return [setting]
    return [each for each in _usual(setting) if each.has_grid] or _usual(setting)


def contests(trained_for: Coverage) -> dict[Setting, list[float]]:
    """Return the settings that have rivals for their antennas and ratio, and SNRs to compare at."""
    links = {setting: (setting.nt, setting.nr, setting.ratio) for setting in trained_for}
    snrs = {}
    for setting, link in links.items():
        rivals = [trained_for[other] for other in links if links[other] == link]
        if len(rivals) > 1:
            low, high = np.min(rivals), np.max(rivals)
            grid = [low - 12, low - 5, *np.linspace(low, high, 5), high + 6]
            snrs[setting] = np.unique(np.clip(grid, *SNR_LIMITS)).tolist()
    return snrs


def _expected_psnr(card: ModelCard, setting: Setting, snr_db: float, channel: Channel) -> float:
    """Read a scheme's validation curve at the SNR that leaves the same errors as this link."""
    wanted = setting.name, setting.rate, latent_format(setting)
    alike = [s for s in card.validated if (s.name, s.rate, latent_format(s)) == wanted]
    if not alike:
        return -math.inf
    known = nearest(setting, alike)
    snrs, psnrs = zip(*sorted(card.validated[known].items()), strict=True)
    if (setting, channel) == (known, channel_of(card)):
        return float(np.interp(snr_db, snrs, psnrs))
    # Where streams outnumber the antennas that a network knows, it reads only the strongest beams.
    beams = 2 * known.nr * known.code.slots
    qualities = [_remembered_quality(known, channel_of(card), snr, beams) for snr in snrs]
    quality = _quality(setting, channel, snr_db, beams)
    return float(np.interp(quality, qualities, psnrs)) + min(0, quality - qualities[0])


def _quality(setting: Setting, channel: Channel, snr_db: float, beams: int) -> float:
    """Return the mean SNR in dB of equalised values, along at most so many real dimensions."""
    H = typical_channels(setting, channel, snr_db, setting.channel_uses((CROP, CROP)))
    errors = 2 * fast.error_covariance(setting.code, H.to(torch.complex128), snr_db)
    if setting.code.is_orthogonal:
        errors = errors[..., :1, :1]

    def mean_db(errors: Tensor) -> float:
        error = torch.linalg.eigvalsh(errors)[..., :beams].mean(-1)
        return float(10 * (1 / error - 1).clamp(min=1e-9).log10().mean())

    if H.ndim == 3:
        return mean_db(errors)
    # An image meets the mean of its blocks' errors. What that costs was measured to count twice
    # for a network that has only met one H.
    return 2 * mean_db(errors.mean(1)) - mean_db(errors)


_remembered_quality = lru_cache(1024)(_quality)  # for channels that read no file


def _usual(link: Setting) -> list[Setting]:
    return [s for s in _possible(link, []) if s.code.is_orthogonal or s.name == "multiplexing"]


def _possible(link: Setting, trained: Iterable[Setting]) -> list[Setting]:
    """Return the trained schemes and the built-in ones, where the link's Nt and ratio allow."""
    schemes = [(known.scheme, known.rate) for known in trained]
    found = []
    for scheme, rate in dict.fromkeys(
        [*schemes, *((name, None) for name in schemes_for(link.streams or link.nt))]
    ):
        with suppress(ValueError):
            found.append(replace(link, scheme=scheme, rate=rate))
    return found
