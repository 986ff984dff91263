"""Link adaptation: the scheme, modulation and code rate that suit a channel's mean SNR."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import cache, lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from ... import fast
from ...reference.designs import schemes_for
from ..data.splits import Images
from ..digital import MCS, Mcs, payload_size
from ..digital.forecast import Reals, arrival_probability, effective_snr_db, mcs_for
from ..digital.mcs import MODULATIONS
from ..evaluation.metrics import mean_squared_error, psnr
from ..evaluation.tally import concatenate
from ..link.channel import Channel
from ..link.setting import AUTO, Number, Setting, Size
from ..link.statistics import typical_channels
from .codecs import Codec
from .outage import Outage
from .tables import best_that_fits, tables

# Of a channel that changes within an image: the entries looked at in each draw, and in all.
_ENTRIES, _ALL_ENTRIES = 2**12, 2**20
_NEAR = torch.logspace(-0.025, 0.025, 7)  # budgets, which even out the steps between a few files


class Choice(NamedTuple):
    """What both ends agree on beforehand."""

    setting: Setting
    mcs: Mcs


class Adaptation:
    """Finds the choice with the best expected PSNR on validation images, outages included."""

    def __init__(self, codec: Codec, validation: Images, outage: Outage) -> None:
        self.table = concatenate([table for _, _, table in tables(codec, validation)])
        pixels = validation.pixels
        self.lost = {"mse": mean_squared_error(pixels, outage.shown(pixels.shape))}
        self.area = pixels[0, 0].numel()
        self._psnr = cache(self._measure_psnr)

    def best(
        self, choices: Sequence[Choice], snr_db: float, channel: Channel, size: Size
    ) -> Choice:
        """Return the best for images of (height, width) pixels."""
        forecasts = self.forecasts(choices, snr_db, channel, size)
        return max(forecasts, key=forecasts.__getitem__)

    def forecasts(
        self, choices: Sequence[Choice], snr_db: float, channel: Channel, size: Size
    ) -> dict[Choice, tuple[float, float]]:
        """Return each choice's expected PSNR and, to settle ties, the bytes expected to arrive."""
        failed, found = float(psnr(self.lost["mse"]).mean()), {}
        for setting, group in itertools.groupby(choices, lambda choice: choice.setting):
            snrs = symbol_snrs(setting, channel, snr_db, size)
            effective = {bits: effective_snr_db(snrs, bits) for bits in MODULATIONS}
            for choice in group:
                payload, mcs = room(choice, size), choice.mcs
                arrives = arrival_probability(mcs, payload, effective[mcs.bits_per_symbol]).mean()
                gain = self._psnr(8 * payload / math.prod(size)) - failed
                found[choice] = float(failed + arrives * gain), float(arrives * payload)
        return found

    def _measure_psnr(self, bits_per_pixel: float) -> float:
        bits = (bits_per_pixel * self.area * _NEAR).expand(len(self.lost["mse"]), -1)
        return float(psnr(best_that_fits(self.table, self.lost, bits)["mse"]).mean())


def symbols(setting: Setting, size: Size) -> int:
    """Return the symbols that the ratio grants an image, with nothing added for padding."""
    return int(setting.uses_granted(size) * setting.code.rate)


@lru_cache(4096)
def room(choice: Choice, size: Size) -> int:
    """Return the bytes that an image's file may take."""
    return payload_size(symbols(choice.setting, size), choice.mcs)


def symbol_snrs(setting: Setting, channel: Channel, snr_db: float, size: Size) -> Reals:
    """Return the SNRs of equalised symbols from all over typical transmissions, (draws, n)."""
    code, paths, k = setting.code, setting.nt * setting.nr, max(setting.uses_granted(size), 1)
    turns = min(setting.blocks(k), max(64, _ENTRIES // paths))
    count = min(max(_ALL_ENTRIES // (turns * paths), 64), 1000)
    H = typical_channels(setting, channel, snr_db, k, (count, turns))
    silence: Tensor = H.new_zeros(len(H), setting.nr, code.slots * math.prod(H.shape[1:-2]))
    errors = fast.equalize(code, silence, H, snr_db)[1].flatten(1).double()
    return (1 / errors.clamp(min=1e-12) - 1).numpy()


def schemes(setting: Setting, channel: Channel) -> Iterator[Setting]:
    """Yield a setting as it is or, for `auto`, every built-in scheme on any number of streams."""
    if setting.scheme != AUTO:
        yield setting
        return
    for streams in [setting.streams] if setting.streams else range(setting.nt, 0, -1):
        # Beams make any other code needless.
        for name in ["multiplexing"] if channel.csit else schemes_for(streams):
            yield replace(setting, scheme=name, streams=streams)


def allowed_mcs(modulation: str | None, code_rate: Number | None) -> list[Mcs]:
    """Return those with the modulation and the code rate, as far as either is given."""
    widths = list(MODULATIONS) if modulation is None else [_parse_modulation(modulation)]
    if code_rate is None:
        return [mcs for mcs in MCS if mcs.bits_per_symbol in widths]
    return [mcs_for(bits, _parse_rate(code_rate)) for bits in widths]


def _parse_modulation(given: str) -> int:
    def plain(name: str) -> list[str]:
        return sorted(re.findall(r"\d+|[a-z]+", name.lower()))

    for bits, name in MODULATIONS.items():
        if plain(str(given)) in (plain(name), plain(f"{2**bits}qam")):
            return bits
    raise ValueError(f"modulation must be one of {', '.join(MODULATIONS.values())}, not {given}.")


def _parse_rate(given: Number) -> Fraction:
    with suppress(ValueError, ArithmeticError):
        above, slash, below = str(given).partition("/")
        rate = Fraction(float(above) / float(below if slash else 1)).limit_denominator(1024)
        if Fraction(1, 5) <= rate <= Fraction(11, 12):
            return rate
    raise ValueError(f"the code rate must be from 1/5 to 11/12, such as 2/3 or 0.5, not {given}.")
