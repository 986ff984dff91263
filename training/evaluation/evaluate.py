"""Score a model through `transmit`, the explicit channel and `receive`."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from ... import fast
from ..channel import RAYLEIGH, Channel
from ..data.splits import Data, Images, select
from ..models.interface import as_model, check_signal, device_of, inference
from ..selection import choose, contests
from ..setting import AUTO, DEFAULT_SNRS, Coverage, Curves, Setting, Snrs, check_snr, snr_list
from . import draws as seeded
from .metrics import Scores, join, score, summarize, to_pixels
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
    seeded.check_draws(seed, draws)
    channel.check(setting)
    chosen = {snr: choose(model, setting, snr if assumed is None else assumed) for snr in snrs}
    images = select(data, split, limit)
    batches: dict[float, list[Scores]] = {snr: [] for snr in snrs}
    channel_uses = values = 0
    device = device_of(model)
    crops = 128 if device.type == "cpu" else 512  # enough to hide the cost of each call
    for indices, pixels in images.batches(batch_size, crops):
        pixels = pixels.to(device)
        for snr, scored in batches.items():
            trials = []
            for received, k in send(
                model, chosen[snr], channel, pixels, snr, indices, draws, seed, assumed
            ):
                scores = score(pixels, received, structural=structural)
                trials.append({name: column[:, None].cpu() for name, column in scores.items()})
                channel_uses, values = channel_uses + k * len(pixels), values + pixels.numel()
            scored.append(join(trials, dim=1))
        if progress:
            progress(indices.stop, len(images))

    trained_for = getattr(model, "trained_for", {})
    details: dict[str, object] = {} if assumed is None else {"assumed_snr_db": assumed}
    if setting.scheme == AUTO:
        details["schemes"] = [each.label for each in chosen.values()]
    return Result(
        points=[
            summarize(snr, join(scored), is_extrapolated(trained_for, chosen[snr], snr))
            for snr, scored in batches.items()
        ],
        method=str(getattr(model, "name", type(model).__name__)),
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
    curves, rivals = {}, contests(getattr(model, "trained_for", {}))
    for setting, snrs in rivals.items():
        curves[setting] = evaluate(
            model, setting, images, snrs, channel=channel, structural=False
        ).curve
        if progress:
            progress(len(curves) * len(images), len(rivals) * len(images))
    return curves


def send(
    module: nn.Module,
    setting: Setting,
    channel: Channel,
    pixels: Tensor,
    snr_db: float,
    indices: range,
    draws: int = 1,
    seed: int = 0,
    assumed_snr_db: float | None = None,
) -> Iterator[tuple[Tensor, int]]:
    """Yield, for each channel draw, 8-bit images as received and the channel uses that each took.

    `indices` are the images' places in their split, which select their channels and noise.
    """
    model, size = as_model(module), (pixels.shape[2], pixels.shape[3])
    told = snr_db if assumed_snr_db is None else assumed_snr_db
    # Models get one SNR per image, as in training.
    snrs = torch.full((len(pixels),), told, device=pixels.device)
    with inference(module):
        S = model.transmit(pixels / 255, setting, snrs)
    check_signal(S, setting, size)
    channels = seeded.channels(setting, channel, seed, indices, draws)
    path_gain = 10 ** ((snr_db - told) / 20)
    for draw, H in enumerate(channels.to(S).unbind(1)):
        noise = seeded.noise((setting.nr, S.shape[2]), seed, indices, draw).to(S)
        on_pilots = seeded.pilot_noise(H, channel, seed, indices, draw)
        with inference(module):
            Y, known = channel.as_known(
                fast.apply_channel(S, H, snr_db, noise), H, snr_db, on_pilots
            )
            received = model.receive(Y, known * path_gain, setting, snrs, size=size)
        if received.shape != pixels.shape:
            raise ValueError(
                f"receive must return {tuple(pixels.shape)}, not {tuple(received.shape)}."
            )
        yield to_pixels(received), S.shape[2] + (channel.pilots or 0)


def is_extrapolated(trained_for: Coverage, setting: Setting, snr_db: float) -> bool | None:
    """Say whether the antennas or the SNR lie outside a model's training; None if unknown."""
    if not trained_for:
        return None
    return not any(
        (known.problem, known.code.rate, known.nt, known.nr)
        == (setting.problem, setting.code.rate, setting.nt, setting.nr)
        and low <= snr_db <= high
        for known, (low, high) in trained_for.items()
    )
