"""From each batch's scores, at every ratio and SNR of a sweep, to a `Result`."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..data.splits import Images
from ..link.channel import Channel
from ..link.setting import Number, Setting
from ..link.snr import Snrs, snr_list
from .metrics import Scores, psnr
from .point import COLUMNS, Point, stderr_name
from .result import Result

Ratios = Number | Iterable[Number] | None
"""Ratios to measure at, in place of the setting's own."""


class Place(NamedTuple):
    """Where a point is measured."""

    setting: Setting
    snr_db: float


def at_ratios(setting: Setting, ratios: Ratios) -> list[Setting]:
    """Return the setting at each ratio, without repeats."""
    if ratios is None:
        return [setting]
    given: Iterable[Any] = [ratios] if isinstance(ratios, Number | int) else ratios
    if not (settings := [replace(setting, ratio=ratio) for ratio in given]):
        raise ValueError("give at least one ratio.")
    return list(dict.fromkeys(settings))


class Tally:
    """Gathers the scores of every place: each ratio at each SNR."""

    def __init__(self, setting: Setting, ratios: Ratios, snr_db: Snrs) -> None:
        self.settings, self.snrs = at_ratios(setting, ratios), snr_list(snr_db)
        self.places = [Place(*each) for each in itertools.product(self.settings, self.snrs)]
        self._batches: dict[Place, list[Scores]] = {place: [] for place in self.places}
        self._spent = {place: np.zeros(2, np.int64) for place in self.places}

    def add(self, place: Place, pixels: Tensor, uses: int, scores: Scores) -> None:
        """Take the (images, draws) scores of a batch in which each image took so many uses."""
        self._batches[place].append(scores)
        self._spent[place] += (uses * len(pixels), pixels.numel())

    def result(
        self,
        images: Images,
        channel: Channel,
        extrapolated: Mapping[Place, bool | None] | None = None,
        **fields: Any,
    ) -> Result:
        """Return the points, with the `fields` of a `Result` that say how they were measured."""
        points = [
            replace(
                summarize(place.snr_db, concatenate(self._batches[place])),
                ratio=float(place.setting.ratio),
                true_ratio=float(np.divide(*self._spent[place])),
                extrapolated=(extrapolated or {}).get(place),
            )
            for place in self.places
        ]
        overall = float(np.divide(*np.sum([*self._spent.values()], 0)))
        return Result(
            points,
            setting=self.settings[0],
            channel=channel.record(),
            data=images.data,
            split=images.split,
            images=len(images),
            true_ratio=overall if len(self.settings) == 1 else None,
            **fields,
        )


def concatenate(batches: list[Scores], dim: int = 0) -> Scores:
    """Concatenate scores, keeping the metrics that every batch has."""
    shared = [name for name in batches[0] if all(name in batch for batch in batches)]
    return {name: torch.cat([batch[name] for batch in batches], dim) for name in shared}


def summarize(snr_db: float, scores: Scores) -> Point:
    """Average (images, draws) scores into a point of a curve."""
    scores = scores | {"psnr_db": psnr(scores["mse"])}
    means: dict[str, Any] = {}
    for name in filter("mse".__ne__, scores):
        column, by_image = "outage_rate" if name == "outage" else name, scores[name].mean(1)
        means[column] = float(by_image.mean())
        # The draws of one image are not independent samples of the data; the images are.
        if len(by_image) > 1:
            means[stderr_name(column)] = float(by_image.std()) / len(by_image) ** 0.5
    return Point(
        snr_db=snr_db,
        psnr_of_mean_mse_db=float(psnr(scores["mse"].mean())),
        psnr_p5_db=float(np.percentile(scores["psnr_db"].numpy(), 5)),
        metrics={name: mean for name, mean in means.items() if name not in COLUMNS},
        per_image={name: values.numpy() for name, values in scores.items()},
        **{name: mean for name, mean in means.items() if name in COLUMNS},
    )
