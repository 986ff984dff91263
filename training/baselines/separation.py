"""The separation bound: the best image file that fits the capacity of each channel draw.

It is optimistic. The transmitter is told each draw's capacity, and its channel code reaches
that capacity without error in a few hundred channel uses.
"""

from dataclasses import replace

import torch
from torch import Tensor

from ..data.splits import Data, Images, load_prior, mean_colour, select
from ..evaluation.metrics import Scores, concatenate, score, summarize
from ..evaluation.result import Progress, Result
from ..formats.versioned import versions
from ..link.capacity import capacities
from ..link.channel import RAYLEIGH, Channel
from ..link.draws import SeededDraws
from ..link.setting import AUTO, Setting
from ..link.snr import DEFAULT_SNRS, Snrs, snr_list
from . import hevc
from .tables import tables


def separation_bound(
    setting: Setting,
    data: Data | Images = "bundled",
    snr_db: Snrs = DEFAULT_SNRS,
    *,
    channel: Channel = RAYLEIGH,
    split: str = "test",
    limit: int | None = None,
    draws: int = 100,
    seed: int = 0,
    train_data: Data | Images | None = None,
    progress: Progress | None = None,
) -> Result:
    """Measure HEVC intra coding at k·C(H) bits per image, on the channels that models meet.

    Of the setting, only the antennas, the ratio and a block's length count. With `csit` the
    capacity is that of water-filling. When no file fits, the receiver shows the mean colour of
    `train_data`: by default the data's training split or, if it has no test split of its own,
    the bundled photos. The other arguments are those of `stjscc.evaluate`.
    """
    av = hevc.pyav()
    snrs = snr_list(snr_db)
    if channel.pilots:
        raise ValueError(
            "the separation bound is for a receiver that knows H, and takes no pilots."
        )
    channel.check(setting)
    images = select(data, split, limit)
    prior = load_prior(images, train_data)
    colour = (255 * torch.tensor(mean_colour(prior.pixels))).round().to(torch.uint8)

    coded = replace(setting, scheme="multiplexing") if setting.scheme == AUTO else setting
    batches: dict[float, list[Scores]] = {snr: [] for snr in snrs}
    channel_uses = values = 0
    for indices, pixels, table in tables(images):
        k = int(setting.ratio * pixels[0].numel())
        channel_uses, values = channel_uses + k * len(pixels), values + pixels.numel()
        outage = score(pixels, colour[:, None, None].expand_as(pixels))
        by_draw = [
            capacities(
                channel.distribution.draw(draw, coded, k),
                k,
                coded.code.slots,
                snrs,
                csit=channel.csit,
            )
            for draw in SeededDraws(seed, indices, draws)
        ]
        for scored, *capacity in zip(batches.values(), *by_draw, strict=True):
            scored.append(best_that_fits(table, outage, k * torch.stack(capacity, 1)))
        if progress:
            progress(indices.stop, len(images))

    return Result(
        points=[summarize(snr, concatenate(scored)) for snr, scored in batches.items()],
        method="HEVC intra at capacity",
        setting=setting,
        channel=channel.record(),
        data=images.data,
        split=images.split,
        images=len(images),
        draws=draws,
        seed=seed,
        true_ratio=channel_uses / values,
        details={
            "codec": f"x265 {hevc.PRESET}, YCbCr 4:4:4, {hevc.HEADER_BYTES} bytes of header",
            "outage_rule": f"RGB {colour.tolist()}, the mean colour of {prior.data} (train)",
        },
        versions=versions() | {"av": av.__version__},
    )


def best_that_fits(table: Scores, outage: Scores, bits: Tensor) -> Scores:
    """Score each image's least distorted file within (images, draws) `bits`, or else its outage."""
    fits = 8 * table["bytes"][:, None] <= bits[..., None]
    choice = torch.where(fits, table["mse"][:, None], torch.inf).argmin(-1)
    sent = fits.any(-1)
    scores = {n: torch.where(sent, table[n].gather(1, choice), outage[n][:, None]) for n in outage}
    return scores | {"outage": (~sent).double()}
