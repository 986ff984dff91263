"""The practical digital scheme: an image codec, 5G's LDPC codes and QAM."""

from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from ...reference import LEARNED
from ..data.splits import Data, Images, load_prior, select
from ..data.validation import load_validation
from ..evaluation.evaluate import evaluate
from ..evaluation.further import FurtherMetrics, Metrics
from ..evaluation.result import Progress, Result
from ..evaluation.tally import Ratios, Tally
from ..link.channel import RAYLEIGH, Channel
from ..link.draws import SeededDraws
from ..link.setting import Number, Setting
from ..link.snr import DEFAULT_SNRS, Snrs, check_snr
from .adaptation import Adaptation, Choice, allowed_mcs, schemes
from .codecs import get_codec
from .outage import Outage
from .tables import tables
from .transceiver import Transceiver


def digital_baseline(
    setting: Setting,
    data: Data | Images = "bundled",
    snr_db: Snrs = DEFAULT_SNRS,
    *,
    ratios: Ratios = None,
    channel: Channel = RAYLEIGH,
    metrics: Metrics = None,
    codec: str = "hevc",
    modulation: str | None = None,
    code_rate: Number | None = None,
    assumed_snr_db: float | None = None,
    train_data: Data | Images | None = None,
    split: str = "test",
    limit: int | None = None,
    draws: int = 1,
    seed: int = 0,
    progress: Progress | None = None,
) -> Result:
    """Send each image's file through the link, bit by bit, and score what is decoded.

    Args:
        setting: The scheme, antennas and ratio. `auto` chooses the scheme with the modulation.
        codec: "hevc", "avif" or "jpeg".
        modulation: "qpsk", or "16qam" up to "1024qam". By default the best for each mean SNR.
        code_rate: From 1/5 to 11/12. By default the best for each mean SNR.
        assumed_snr_db: Choose for this SNR, whatever the channel's is, which draws the cliff.
        train_data: Whose validation images the choice is made on, and whose mean colour stands
            in for a lost image. By default the data or, if it has no split apart from the scored
            images, the bundled photos.

    The other arguments are those of `stjscc.evaluate`.
    """
    if setting.scheme == LEARNED:
        raise ValueError(f"{LEARNED} belongs to trained weights. Name a fixed scheme, or auto.")
    coder, allowed = get_codec(codec), allowed_mcs(modulation, code_rate)
    sweep = Tally(setting, ratios, snr_db)
    places = sweep.places
    if assumed_snr_db is not None:
        places = [place._replace(snr_db=check_snr(assumed_snr_db)) for place in places]
    # Whatever is wrong with these is found before minutes go into the codec's tables.
    channel.check(setting)
    SeededDraws(seed, range(0), draws)
    functions = FurtherMetrics(metrics).functions
    images = select(data, split, limit)
    outage = Outage(load_prior(images, train_data))
    details: dict[str, Any] = {"codec": coder.description, "outage_rule": str(outage)}

    open_choices = {
        place: [Choice(each, mcs) for each in schemes(place.setting, channel) for mcs in allowed]
        for place in places
    }
    chosen = {place: choices[0] for place, choices in open_choices.items()}
    if len(open_choices[places[0]]) > 1:
        validation, (_, height, width) = load_validation(images, train_data), images.items[0].shape
        adaptation = Adaptation(coder, validation, outage)
        for place, choices in open_choices.items():
            chosen[place] = adaptation.best(choices, place.snr_db, channel, (height, width))
        details["chosen_on"] = f"{validation.data} ({validation.split})"
    agreed = {_key(*place): choice for place, choice in chosen.items()}

    for indices, _, _ in tables(coder, images):
        if progress:
            progress(indices.stop, len(images))
    name = f"{coder.name} + 5G LDPC" + f", {allowed[0]}" * (len(allowed) == 1)
    result = evaluate(
        Transceiver(name, coder, outage, lambda *place: agreed[_key(*place)]),
        setting, images, sweep.snrs, ratios=[each.ratio for each in sweep.settings],
        channel=channel, draws=draws, seed=seed, assumed_snr_db=assumed_snr_db, metrics=functions,
        progress=progress,
    )  # fmt: skip
    details["modulation_and_rate"] = [str(chosen[place].mcs) for place in places]
    return replace(
        result, details=result.details | details, versions=result.versions | coder.versions()
    )


def _key(setting: Setting, snr_db: float) -> tuple[Fraction, float]:
    """A model is told its SNR in float32, and its scheme once that is chosen."""
    return setting.ratio, float(np.float32(snr_db))
