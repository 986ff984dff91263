"""The separation bound: the best image file that fits the capacity of each channel draw.

It is optimistic. The transmitter is told each draw's capacity, and its channel code reaches
that capacity without error in a few hundred channel uses.
"""

from dataclasses import replace

import torch
from torch import Tensor

from ..data.splits import Data, Images, load_prior, select
from ..evaluation.further import FurtherMetrics, Metrics
from ..evaluation.metrics import Scores, score
from ..evaluation.result import Progress, Result
from ..evaluation.tally import Place, Ratios, Tally
from ..formats.versioned import versions
from ..link.capacity import capacities
from ..link.channel import RAYLEIGH, Channel
from ..link.draws import SeededDraws
from ..link.setting import AUTO, Setting
from ..link.snr import DEFAULT_SNRS, Snrs
from .codecs import Codec, get_codec, round_trip
from .outage import Outage
from .tables import best_level, best_that_fits, tables


def separation_bound(
    setting: Setting,
    data: Data | Images = "bundled",
    snr_db: Snrs = DEFAULT_SNRS,
    *,
    ratios: Ratios = None,
    channel: Channel = RAYLEIGH,
    metrics: Metrics = None,
    codec: str = "hevc",
    split: str = "test",
    limit: int | None = None,
    draws: int = 100,
    seed: int = 0,
    train_data: Data | Images | None = None,
    progress: Progress | None = None,
) -> Result:
    """Measure a codec, "hevc", "avif" or "jpeg", at k·C(H) bits, on the channels that models meet.

    Of the setting, only the antennas, the ratio and a block's length count. With `csit` the
    capacity is that of water-filling. When no file fits, the receiver shows the mean colour of
    `train_data`: by default the data's training split or, if it has none apart from the scored
    images, the bundled photos. The other arguments are those of `stjscc.evaluate`.
    """
    coder, further = get_codec(codec), FurtherMetrics(metrics)
    tally = Tally(setting, ratios, snr_db)
    if channel.pilots:
        raise ValueError(
            "the separation bound is for a receiver that knows H, and takes no pilots."
        )
    channel.check(setting)
    images = select(data, split, limit)
    outage = Outage(load_prior(images, train_data))

    for indices, pixels, table in tables(coder, images):
        realisations = SeededDraws(seed, indices, draws)
        uses = {each: int(each.ratio * pixels[0].numel()) for each in tally.settings}
        budgets = {
            Place(each, snr): bits
            for each, k in uses.items()
            for snr, bits in _budgets(each, k, channel, tally.snrs, realisations).items()
        }
        shown = outage.shown(pixels.shape)
        lost = score(pixels, shown) | further(pixels, shown)
        if further.functions:
            used = best_level(table, torch.cat(list(budgets.values()), 1))
            table |= _further_columns(coder, pixels, used, further)
        for place, bits in budgets.items():
            tally.add(place, pixels, uses[place.setting], best_that_fits(table, lost, bits))
        if progress:
            progress(indices.stop, len(images))

    return tally.result(
        images,
        channel,
        method=f"{coder.name} at capacity",
        draws=draws,
        seed=seed,
        details={"codec": coder.description, "outage_rule": str(outage)},
        versions=versions() | coder.versions(),
    )


def _budgets(
    setting: Setting, k: int, channel: Channel, snrs: list[float], draws: SeededDraws
) -> dict[float, Tensor]:
    """Return, for each SNR, the bits that k uses of each draw can carry: (images, draws)."""
    coded = replace(setting, scheme="multiplexing") if setting.scheme == AUTO else setting
    fades = (channel.distribution.draw(draw, coded, k) for draw in draws)
    by_draw = [capacities(H, k, coded.code.slots, snrs, csit=channel.csit) for H in fades]
    return {snr: k * torch.stack(each, 1) for snr, *each in zip(snrs, *by_draw, strict=True)}


def _further_columns(codec: Codec, pixels: Tensor, used: Tensor, further: FurtherMetrics) -> Scores:
    """Extend a table by scores that it does not keep, at the (images, n) levels that are used."""
    shape = len(pixels), len(codec.levels)
    columns = {name: torch.zeros(shape, dtype=torch.float64) for name in further.functions}
    for column, level in enumerate(codec.levels):
        if (rows := (used == column).any(1)).any():
            copies = round_trip(codec, pixels[rows], level)[1]
            for name, values in further(pixels[rows], copies).items():
                columns[name][rows, column] = values
    return columns
