"""The scheme `auto`: of those that weights support, the best one on validation images."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..reference.designs import schemes_for
from .setting import AUTO, SNR_LIMITS, Coverage, Curves, Setting


def choose(model: object, setting: Setting, snr_db: float) -> Setting:
    """Return a setting as it is or, for `auto`, with the model's best scheme at a mean SNR.

    Schemes are compared on the validation curves for the nearest antennas. Beyond the ends of
    those curves, the ends decide.
    """
    if setting.scheme != AUTO:
        return setting
    curves: Curves = getattr(model, "validated", {})

    def merit(candidate: Setting) -> tuple[float, ...]:
        def nearness(known: Setting) -> tuple[float, float]:
            return -abs(known.nt - setting.nt), -abs(math.log(known.nr / setting.nr))

        alike = [s for s in curves if (s.label, s.problem) == (candidate.label, candidate.problem)]
        if not alike:
            return (-math.inf,)
        known = max(alike, key=nearness)
        return *nearness(known), np.interp(snr_db, [*curves[known]], [*curves[known].values()])

    return max(supported(getattr(model, "trained_for", {}), setting), key=merit)


def supported(trained_for: Coverage, link: Setting) -> list[Setting]:
    """Return the settings on a link's antennas and ratio that weights serve, trained ones first."""
    trained = sorted(trained_for, key=lambda known: abs(math.log(known.nr / link.nr)))
    problems = {known.problem for known in trained}
    if found := [each for each in _possible(link, trained) if each.problem in problems]:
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
    return found or [replace(setting, scheme="multiplexing")]  # which says what is wrong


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
