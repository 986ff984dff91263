"""Score a model through `transmit`, the explicit channel and `receive`."""

from torch import Tensor, nn

from ..data.splits import Data, Images, select
from ..link.channel import RAYLEIGH, Channel
from ..link.draws import SeededDraws
from ..link.model import as_model, device_of, for_size, inference
from ..link.setting import AUTO, Setting
from ..link.simulate import Link, Reception, simulate
from ..link.snr import DEFAULT_SNRS, Snrs, check_snr, snr_list
from ..models.card import Curves, ModelCard, card_of
from ..models.selection import choose, contests
from .metrics import Scores, concatenate, score, summarize, to_pixels
from .result import Progress, Result


def evaluate(
    model: nn.Module,
    setting: Setting,
    data: Data | Images = "bundled",
    snr_db: Snrs = DEFAULT_SNRS,
    *,
    channel: Channel = RAYLEIGH,
    split: str = "test",
    limit: int | None = None,
    draws: int = 1,
    seed: int = 0,
    assumed_snr_db: float | None = None,
    batch_size: int | None = None,
    structural: bool = True,
    progress: Progress | None = None,
) -> Result:
    """Measure image quality against SNR, on the device that the model is on.

    Args:
        model: Any module with `transmit` and `receive`. It is held to the setting's bandwidth
            and power.
        setting: The scheme, antennas and ratio. `auto` takes the best scheme at each SNR.
        data: `"bundled"`, `"cifar10"`, a path or a tensor of images.
        snr_db: The channel's mean SNRs.
        channel: The fading, and any pilots.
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
    snrs = snr_list(snr_db)
    assumed = None if assumed_snr_db is None else check_snr(assumed_snr_db)
    channel.check(setting)
    images = select(data, split, limit)
    batches: dict[float, list[Scores]] = {snr: [] for snr in snrs}
    links: dict[str, dict[float, Link]] = {}  # by the name of the model that sends
    cards: dict[str, ModelCard] = {}
    channel_uses = values = 0
    device = device_of(model)
    crops = 128 if device.type == "cpu" else 512  # enough to hide the cost of each call
    with inference(model):
        for indices, pixels in images.batches(batch_size, crops):
            sender, pixels = for_size(model, pixels), pixels.to(device)
            if (name := card_of(sender).name) not in cards:
                cards[name] = card_of(sender)
                links[name] = {s: _link(sender, setting, s, channel, assumed) for s in snrs}
            realisations = SeededDraws(seed, indices, draws, device)
            for snr, link in links[name].items():
                trials = []
                for reception in simulate(sender, link, pixels, realisations):
                    trials.append(_score(pixels, reception, structural=structural))
                    channel_uses += reception.uses * len(pixels)
                    values += pixels.numel()
                batches[snr].append(concatenate(trials, dim=1))
            if progress:
                progress(indices.stop, len(images))

    def is_extrapolated(snr: float) -> bool | None:
        arguments = channel.arguments()
        marks = [c.is_extrapolated(links[n][snr].setting, snr, arguments) for n, c in cards.items()]
        return any(marks) or marks[0]

    details: dict[str, object] = {} if assumed is None else {"assumed_snr_db": assumed}
    if setting.scheme == AUTO:
        picked = (dict.fromkeys(each[snr].setting.label for each in links.values()) for snr in snrs)
        details["schemes"] = [" and ".join(labels) for labels in picked]
    if images.split in ("train", "all") and any(c.has_seen(images.data) for c in cards.values()):
        details["caution"] = "the weights were trained on these images"
    return Result(
        points=[summarize(snr, concatenate(batches[snr]), is_extrapolated(snr)) for snr in snrs],
        method=" and ".join(cards),
        setting=setting,
        channel=channel.record(),
        data=images.data,
        split=images.split,
        images=len(images),
        draws=draws,
        seed=seed,
        true_ratio=channel_uses / values,
        details=details,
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


def _link(
    model: nn.Module, setting: Setting, snr_db: float, channel: Channel, assumed: float | None
) -> Link:
    told = snr_db if assumed is None else assumed
    return Link(choose(model, setting, told, channel), snr_db, channel, assumed)


def _score(pixels: Tensor, reception: Reception, *, structural: bool) -> Scores:
    scores = score(pixels, to_pixels(reception.images), structural=structural)
    if reception.lost is not None:
        scores["outage"] = reception.lost.double()
    return {name: column[:, None].cpu() for name, column in scores.items()}
