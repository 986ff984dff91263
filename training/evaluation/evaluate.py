"""Score a model through `transmit`, the explicit channel and `receive`."""

from functools import partial
from typing import Protocol, runtime_checkable

from torch import Tensor, nn

from ..data.splits import Data, Images, select
from ..link.channel import RAYLEIGH, Channel
from ..link.draws import SeededDraws
from ..link.model import as_model, device_of, for_size, inference
from ..link.setting import AUTO, Setting
from ..link.simulate import Link, Reception, simulate
from ..link.snr import DEFAULT_SNRS, Snrs, check_snr
from ..models.card import Curves, ModelCard, card_of
from ..models.selection import choose, contests
from .further import FurtherMetrics, Metrics
from .metrics import Scores, score, to_pixels
from .result import Progress, Result
from .tally import Place, Ratios, Tally, concatenate


@runtime_checkable
class PicksScheme(Protocol):
    """A model with its own answer to `auto`."""

    def scheme_for(self, setting: Setting, snr_db: float, channel: Channel) -> Setting:
        """Return the setting to send with."""


def evaluate(
    model: nn.Module,
    setting: Setting,
    data: Data | Images = "bundled",
    snr_db: Snrs = DEFAULT_SNRS,
    *,
    ratios: Ratios = None,
    channel: Channel = RAYLEIGH,
    metrics: Metrics = None,
    split: str = "test",
    limit: int | None = None,
    draws: int = 1,
    seed: int = 0,
    assumed_snr_db: float | None = None,
    batch_size: int | None = None,
    structural: bool = True,
    progress: Progress | None = None,
) -> Result:
    """Measure image quality against SNR and ratio, on the device that the model is on.

    Args:
        model: Any module with `transmit` and `receive`. It is held to the setting's bandwidth
            and power.
        setting: The scheme, antennas and ratio. `auto` takes the best scheme at each SNR.
        data: `"bundled"`, `"cifar10"`, `"kodak"`, a path or a tensor of images.
        snr_db: The channel's mean SNRs.
        ratios: Measure every SNR at each of these, in place of the setting's ratio.
        channel: The fading, and any pilots.
        metrics: Further scores: `["lpips"]`, or functions by name. `f(sent, received)` takes
            (B, 3, H, W) images in [0, 1], rounded to 8 bits, and gives one value for each.
        split: `test`, `validation` or `train`.
        limit: Score only the split's first images.
        draws: Channel draws for each image. The paper uses one; a few photos need more.
        seed: Of the channels and the noise.
        assumed_snr_db: Tell the model this SNR, whatever the channel's is. The difference goes
            into H, as path loss would, so the receiver still knows the channel that it has.
        batch_size: Images at a time. It changes speed and memory, not the result.
        structural: Whether to compute SSIM and MS-SSIM.
        progress: Called after each batch with the images done and their total.
    """
    as_model(model)
    tally, further = Tally(setting, ratios, snr_db), FurtherMetrics(metrics)
    assumed = None if assumed_snr_db is None else check_snr(assumed_snr_db)
    channel.check(setting)
    images = select(data, split, limit)
    links: dict[str, dict[Place, Link]] = {}  # by the name of the model that sends
    cards: dict[str, ModelCard] = {}
    device = device_of(model)
    crops = 128 if device.type == "cpu" else 512  # enough to hide the cost of each call
    with inference(model):
        for indices, pixels in images.batches(batch_size, crops):
            sender, pixels = for_size(model, pixels), pixels.to(device)
            if (name := card_of(sender).name) not in cards:
                cards[name] = card_of(sender)
                links[name] = {p: _link(sender, p, channel, assumed) for p in tally.places}
            realisations = SeededDraws(seed, indices, draws, device)
            for place, link in links[name].items():
                trials = []
                for reception in simulate(sender, link, pixels, realisations):
                    trials.append(_score(pixels, reception, further, structural=structural))
                tally.add(place, pixels, reception.uses, concatenate(trials, dim=1))
            if progress:
                progress(indices.stop, len(images))

    def is_extrapolated(place: Place) -> bool | None:
        marks = [
            card.is_extrapolated(links[name][place].setting, place.snr_db, channel.arguments())
            for name, card in cards.items()
        ]
        return any(marks) or marks[0]

    details: dict[str, object] = {} if assumed is None else {"assumed_snr_db": assumed}
    if setting.scheme == AUTO:
        picked = ([each[place].setting.label for each in links.values()] for place in tally.places)
        details["schemes"] = [" and ".join(dict.fromkeys(labels)) for labels in picked]
    if images.split in ("train", "all") and any(c.has_seen(images.data) for c in cards.values()):
        details["caution"] = "the weights were trained on these images"
    marks = {place: is_extrapolated(place) for place in tally.places}
    return tally.result(
        images, channel, marks, method=" and ".join(cards), draws=draws, seed=seed, details=details
    )


def compare_schemes(
    model: nn.Module, images: Images, channel: Channel = RAYLEIGH, progress: Progress | None = None
) -> Curves:
    """Measure the schemes that a model has for the same antennas and ratio, for `auto` to use."""
    curves, rivals = {}, contests(card_of(model).trained_for)
    for setting, snrs in rivals.items():
        curves[setting] = evaluate(
            model, setting, images, snrs, channel=channel, structural=False
        ).curve
        if progress:
            progress(len(curves) * len(images), len(rivals) * len(images))
    return curves


def _link(model: nn.Module, place: Place, channel: Channel, assumed: float | None) -> Link:
    told = place.snr_db if assumed is None else assumed
    pick = model.scheme_for if isinstance(model, PicksScheme) else partial(choose, model)
    return Link(pick(place.setting, told, channel), place.snr_db, channel, assumed)


def _score(
    pixels: Tensor, reception: Reception, further: FurtherMetrics, *, structural: bool
) -> Scores:
    received = to_pixels(reception.images)
    scores = score(pixels, received, structural=structural) | further(pixels, received)
    if reception.lost is not None:
        scores["outage"] = reception.lost.double()
    return {name: column[:, None].cpu() for name, column in scores.items()}
