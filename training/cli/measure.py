"""`stjscc evaluate`, `stjscc baseline` and `stjscc plot`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from cyclopts import Parameter

from ..evaluation.result import Result
from ..link.snr import DEFAULT_SNRS
from . import terminal
from .options import (
    ChannelOptions,
    ScoreOptions,
    SettingOptions,
    Snrs,
    open_model,
    trained_range,
)
from .outputs import FIGURE, check_outputs


def evaluate(
    *,
    weights: Path | None = None,
    setting: SettingOptions = SettingOptions(),
    channel: ChannelOptions = ChannelOptions(),
    snr: Snrs = None,
    assumed_snr: float | None = None,
    draws: int = 1,
    device: str | None = None,
    scored: ScoreOptions = ScoreOptions(),
) -> None:
    """Measure a trained model's image quality against SNR.

    Whatever the setting leaves out is taken from the weights.

    Args:
        weights: A run folder, a weights file, shipped:compact or shipped:photo. [default: the
            shipped model that suits each picture]
        snr: The channel's SNRs in dB. [default: five across the range trained for]
        assumed_snr: Tell the networks this SNR, whatever the channel's is.
        draws: Channel draws for each image.
        device: cpu, cuda or cuda:N. [default: cuda if there is one]
    """
    from ..evaluation.evaluate import evaluate as run_evaluation

    model = open_model(weights, device)
    link = channel.antennas(setting).resolve(*model.trained_for)
    with terminal.Bar() as bar:
        result = run_evaluation(
            model,
            link,
            scored.data,
            snr or np.linspace(*trained_range(model, link), 5),
            channel=channel.resolve(),
            draws=draws,
            assumed_snr_db=assumed_snr,
            progress=bar.counting("Evaluating"),
            **_selection(scored),
        )
    _report(
        replace(result, details={"weights": str(weights or "shipped")} | result.details), scored
    )


def baseline(
    *,
    method: Literal["separation", "linear"] = "separation",
    setting: SettingOptions = SettingOptions(),
    channel: ChannelOptions = ChannelOptions(),
    snr: Snrs = None,
    draws: int | None = None,
    train_data: str | None = None,
    scored: ScoreOptions = ScoreOptions(),
) -> None:
    """Measure what a code without learning achieves on the same channels.

    Args:
        method: HEVC intra coding at the channel's capacity, or a linear transform code.
        snr: The channel's SNRs in dB. [default: 9 11 13 15 17]
        draws: Channel draws for each image. [default: 100 for separation, 1 for linear]
        train_data: What the outage colour or the transform is fitted on. [default: the data's
            training split, or the bundled photos if the data has no test split]
    """
    if method == "separation" and setting.scheme is None:
        setting = replace(setting, scheme="multiplexing")  # which any number of antennas can do
    link = channel.antennas(setting).resolve()

    from ..baselines.linear import linear_baseline
    from ..baselines.separation import separation_bound

    measure = separation_bound if method == "separation" else linear_baseline
    options = _selection(scored)
    if draws is not None:
        options["draws"] = draws
    with terminal.Bar() as bar:
        result = measure(
            link,
            scored.data,
            snr or DEFAULT_SNRS,
            channel=channel.resolve(),
            train_data=train_data,
            progress=bar.counting("Measuring"),
            **options,
        )
    _report(result, scored)


def plot(
    results: list[Path],
    /,
    *,
    out: Path = Path("curves.png"),
    label: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
) -> None:
    """Draw result files on one pair of axes.

    Args:
        results: JSON or CSV files from evaluate, baseline or reproduce, or your own like them.
        out: The picture: .png, .pdf or .svg.
        label: One label for each file. [default: its method and setting]
    """
    if label and len(label) != len(results):
        raise ValueError(f"give one label for each of the {len(results)} files, not {len(label)}.")
    check_outputs([(out, FIGURE)], results)
    if not label:  # a file that is named twice, as patterns do, is drawn once
        results = list({path.resolve(): path for path in results}.values())
    loaded = [Result.load(path) for path in results]

    from ..figures import curves

    labels = label or [result.label for result in loaded]
    if not label and len(set(labels)) < len(labels):
        labels = [f"{text} ({path})" for text, path in zip(labels, results, strict=True)]
    curves.save(curves.overlay(loaded, labels), out)
    terminal.out.print(str(out))


def _selection(scored: ScoreOptions) -> dict[str, Any]:
    return {"split": scored.split, "limit": scored.limit, "seed": scored.seed}


def _report(result: Result, scored: ScoreOptions) -> None:
    terminal.print_result(result)
    if scored.json:
        result.save(scored.json)
    if scored.csv:
        result.save_csv(scored.csv)
