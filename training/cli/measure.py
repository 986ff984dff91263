"""`stjscc evaluate`, `stjscc baseline` and `stjscc plot`."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ..evaluation.result import Result
from ..link.setting import AUTO
from ..link.snr import DEFAULT_SNRS
from . import terminal
from .importing import is_reference, look_up
from .options import (
    ChannelOptions,
    OwnClass,
    ScoreOptions,
    Snrs,
    SweepOptions,
    Switch,
    Words,
    open_model,
    trained_range,
)
from .outputs import FIGURE, check_outputs

# Each baseline's default scheme, and the options that it has no use for.
_METHODS = {
    "separation": ("multiplexing", ("modulation", "code_rate", "assumed_snr_db")),
    "digital": (AUTO, ()),
    "linear": (None, ("codec", "modulation", "code_rate")),
}


def evaluate(
    *,
    weights: Path | None = None,
    model: OwnClass = None,
    setting: SweepOptions = SweepOptions(),
    channel: ChannelOptions = ChannelOptions(),
    snr: Snrs = None,
    assumed_snr: float | None = None,
    draws: int = 1,
    device: str | None = None,
    scored: ScoreOptions = ScoreOptions(),
) -> None:
    """Measure a trained model's image quality against SNR and ratio.

    Whatever the setting leaves out is taken from the weights.

    Args:
        weights: A run folder, a weights file, shipped:compact, shipped:any-link or shipped:photo.
            [default: the shipped model that suits each picture]
        snr: The channel's SNRs in dB. [default: five across the range trained for]
        assumed_snr: Tell the networks this SNR, whatever the channel's is.
        draws: Channel draws for each image.
        device: cpu, cuda or cuda:N. [default: cuda if there is one]
    """
    from ..evaluation.evaluate import evaluate as run_evaluation
    from ..models.card import card_of

    first = channel.antennas(setting.first)
    network = open_model(weights, device, model, first)
    link = first.resolve(*card_of(network).trained_for)
    with terminal.Bar() as bar:
        result = run_evaluation(
            network,
            link,
            scored.data,
            snr or np.linspace(*trained_range(network, link), 5),
            ratios=setting.ratio or None,
            channel=channel.resolve(),
            draws=draws,
            assumed_snr_db=assumed_snr,
            progress=bar.counting("Evaluating"),
            **_selection(scored),
        )
    source = str(weights or ("none" if model else "shipped"))
    _report(replace(result, details={"weights": source} | result.details), scored)


def baseline(
    *,
    method: Literal["separation", "digital", "linear"] = "separation",
    setting: SweepOptions = SweepOptions(),
    channel: ChannelOptions = ChannelOptions(),
    snr: Snrs = None,
    codec: Literal["hevc", "avif", "jpeg"] | None = None,
    modulation: str | None = None,
    code_rate: str | None = None,
    assumed_snr: float | None = None,
    draws: int | None = None,
    train_data: str | None = None,
    scored: ScoreOptions = ScoreOptions(),
) -> None:
    """Measure what a code without learning achieves on the same channels.

    The digital scheme's default --scheme is auto, which it chooses with the modulation.

    Args:
        method: A codec at the channel's capacity, which is a bound; a codec with 5G LDPC and QAM;
            or a linear transform code.
        snr: The channel's SNRs in dB. [default: 9 11 13 15 17]
        codec: For separation and digital. [default: hevc]
        modulation: For digital: qpsk, 16qam, 64qam, 256qam or 1024qam. [default: the best]
        code_rate: For digital, from 1/5 to 11/12. [default: the best]
        assumed_snr: Code for this SNR, whatever the channel's is. For digital, it draws the cliff.
        draws: Channel draws for each image. [default: 100 for separation, or else 1]
        train_data: What the outage colour, the modulation and rate, or the transform are fitted
            on. [default: the data if it has a split apart from the scored one, or else bundled]
    """
    typed: dict[str, object] = {"codec": codec, "modulation": modulation, "code_rate": code_rate}
    typed |= {"assumed_snr_db": assumed_snr, "draws": draws}
    options = {name: value for name, value in typed.items() if value is not None}
    scheme, refused = _METHODS[method]
    if strays := [name for name in options if name in refused]:
        flag = strays[0].removesuffix("_db").replace("_", "-")
        raise ValueError(f"--{flag} does not go with --method {method}.")
    first = channel.antennas(setting.first)
    link = replace(first, scheme=first.scheme or scheme).resolve()

    from ..baselines.digital import digital_baseline
    from ..baselines.linear import linear_baseline
    from ..baselines.separation import separation_bound

    measures: dict[str, Callable[..., Result]] = {
        "separation": separation_bound, "digital": digital_baseline, "linear": linear_baseline
    }  # fmt: skip
    with terminal.Bar() as bar:
        result = measures[method](
            link,
            scored.data,
            snr or DEFAULT_SNRS,
            ratios=setting.ratio or None,
            channel=channel.resolve(),
            train_data=train_data,
            progress=bar.counting("Measuring"),
            **options,
            **_selection(scored),
        )
    _report(result, scored)


def plot(
    results: list[Path],
    /,
    *,
    out: Path = Path("curves.png"),
    x: Literal["snr", "ratio"] | None = None,
    y: str = "psnr_db",
    snr: Snrs = None,
    ratio: Words = None,
    label: Words = None,
    published: Words = None,
    error_bars: Switch = None,
) -> None:
    """Draw result files on one pair of axes.

    Args:
        results: JSON or CSV files from evaluate, baseline or reproduce, or your own like them.
        out: The picture: .png, .pdf or .svg.
        x: What runs along the bottom. [default: ratio if only that varies, or else snr]
        y: Any score in the files, such as ssim, ms_ssim, ms_ssim_db, lpips or outage_rate.
        snr: Draw only the points at these SNRs.
        ratio: Draw only the points at these ratios.
        label: One label for each file. [default: its method and setting]
        published: Add the published Kodak or CIFAR-10 curves for the same channel: all of them,
            or those named, such as bpg-ldpc witt.
        error_bars: Draw one standard error each way. [default: where it is known]
    """
    if label and len(label) != len(results):
        raise ValueError(f"give one label for each of the {len(results)} files, not {len(label)}.")
    check_outputs([(out, FIGURE)], results)
    if not label:  # a file that is named twice, as patterns do, is drawn once
        results = list({path.resolve(): path for path in results}.values())
    loaded = [Result.load(path).at(snr_db=snr or (), ratios=ratio or ()) for path in results]

    from ..figures import curves
    from ..reproduce import literature

    if len({(result.label, *result.ratios) for result in loaded}) < len(loaded):
        named = zip(loaded, results, strict=True)
        loaded = [replace(result, method=f"{result.method} ({path})") for result, path in named]
    if published is not None:
        loaded += literature.published(loaded, published, x=x)
    curves.save(curves.plot(loaded, label, x=x, y=y, error_bars=error_bars is not False), out)
    terminal.out.print(str(out))


def _selection(scored: ScoreOptions) -> dict[str, Any]:
    metrics: dict[str, object] = {}
    for name in scored.metric or []:
        if is_reference(name):
            metrics[name.rpartition(":")[2]] = look_up(name)
        else:
            metrics[name.lower().replace("-", "_")] = name
    return {"split": scored.split, "limit": scored.limit, "seed": scored.seed, "metrics": metrics}


def _report(result: Result, scored: ScoreOptions) -> None:
    terminal.print_result(result)
    if scored.json:
        result.save(scored.json)
    if scored.csv:
        result.save_csv(scored.csv)
