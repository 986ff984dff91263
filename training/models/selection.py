"""The scheme `auto`: of those that weights support, the best one on validation images."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ...reference.designs import schemes_for
from ..link.setting import AUTO, Coverage, Setting
from ..link.snr import SNR_LIMITS
from .card import card_of, latent_format, nearest

if TYPE_CHECKING:
    from torch import nn


def choose(model: "nn.Module", setting: Setting, snr_db: float) -> Setting:
    """Return a setting as it is or, for `auto`, with the model's best scheme at a mean SNR.

    Schemes are compared on the validation curves for the nearest antennas. Beyond the ends of
    those curves, the ends decide.
    """
    if setting.scheme != AUTO:
        return setting
    card = card_of(model)

    def merit(candidate: Setting) -> float:
        wanted = candidate.label, latent_format(candidate)
        alike = [s for s in card.validated if (s.label, latent_format(s)) == wanted]
        if not alike:
            return -math.inf
        curve = card.validated[nearest(candidate, alike)]
        return float(np.interp(snr_db, [*curve], [*curve.values()]))

    return max(supported(card.trained_for, setting), key=merit)


def supported(trained_for: Coverage, link: Setting) -> list[Setting]:
    """Return the settings on a link's antennas and ratio that weights serve, trained ones first."""
    formats = set(map(latent_format, trained_for))
    if found := [each for each in _possible(link, trained_for) if latent_format(each) in formats]:
        return found
    raise ValueError(
        f"these weights have no scheme for nt={link.nt} at ratio {link.ratio}. "
        f"They cover: {'; '.join(map(str, trained_for)) or 'nothing'}."
    )


def expand(setting: Setting) -> list[Setting]:
    """Return what to train for a setting: for `auto`, multiplexing and the orthogonal designs."""
    if setting.scheme != AUTO:
        return [setting]
    found = [s for s in _possible(setting, []) if s.code.is_orthogonal or s.name == "multiplexing"]
    return [each for each in found if each.has_grid] or found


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


def _possible(link: Setting, trained: Iterable[Setting]) -> list[Setting]:
    """Return the trained schemes and the built-in ones, where the link's Nt and ratio allow."""
    schemes = [(known.scheme, known.rate) for known in trained]
    found = []
    for scheme, rate in dict.fromkeys([*schemes, *((name, None) for name in schemes_for(link.nt))]):
        with suppress(ValueError):
            found.append(replace(link, scheme=scheme, rate=rate))
    return found
