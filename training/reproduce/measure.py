"""Train and score the paper's 12 settings."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from torch import nn

from .. import hardware
from ..baselines.codecs import get_codec
from ..baselines.digital import digital_baseline
from ..baselines.linear import LinearCode
from ..baselines.separation import separation_bound
from ..data.splits import Data, Images, load_prior
from ..evaluation.evaluate import evaluate
from ..evaluation.result import Progress, Result
from ..link.setting import AUTO, Setting
from ..loop.own import ModelClass, load_own
from ..loop.train import train
from ..loop.trainer import Status
from ..models import weights
from ..models.card import card_of
from .published import learned_curves, panels

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Measured:
    """Our curves by setting. The bound and the digital scheme stand under a panel's `link`."""

    learned: dict[Setting, Result]
    linear: dict[Setting, Result]
    separation: dict[Setting, Result]
    digital: dict[Setting, Result]


def train_settings(
    folder: Path,
    data: Data,
    *,
    model: str | ModelClass,
    job: int | None,
    minutes: float | None,
    steps: int | None,
    progress: Callable[[str], Callable[[Status], None]],
    **options: Any,
) -> None:
    """Train the 12 settings, or only the `job`-th, going on from whatever `folder` holds.

    The compact model learns them all in one run, where each gains from the others' steps. The
    others, and a single job, get a run per setting. `minutes` is for all 12 together, and
    `steps` for each.
    """
    ranges = {setting: (min(curve), max(curve)) for setting, curve in learned_curves().items()}
    runs = [(setting.slug, {setting: snrs}) for setting, snrs in ranges.items()]
    if job is not None:
        if job not in range(len(runs)):
            raise ValueError(f"job must be from 0 to {len(runs) - 1}, not {job}.")
        runs = [runs[job]]
    elif model == "compact" and not any((folder / name).exists() for name, _ in runs):
        runs = [("shared", ranges)]
    for name, coverage in runs:
        train(
            model,
            coverage,
            data,
            minutes=minutes and minutes * len(coverage) / len(ranges),
            steps=steps and steps * len(coverage),
            out=folder / name,
            resume=True,
            progress=progress(name),
            **options,
        )


def find_models(path: Path | None, own: ModelClass | None = None) -> dict[Setting, nn.Module]:
    """Match the paper's settings to weights trained for them: a file, a run or a folder of runs."""
    files = [weights.locate(path)]
    if path and not files[0].exists():
        files = sorted(path.glob(f"*/{weights.FILE_NAME}"))
    found: dict[Setting, tuple[Path, nn.Module]] = {}
    for file in files:
        model = load_own(own, file) if own else weights.load(file)
        for setting in card_of(model).trained_for.keys() & learned_curves().keys():
            if setting in found:
                raise ValueError(f"both {found[setting][0]} and {file} are trained for {setting}.")
            found[setting] = file, model
    if not found:
        raise FileNotFoundError(f"{path} has no weights trained for any of the paper's settings.")
    return {setting: model for setting, (_, model) in found.items()}


def measure(
    models: dict[Setting, nn.Module],
    images: Images,
    *,
    seed: int,
    baselines: bool,
    device: str | None,
    progress: Callable[[str], Progress],
) -> Measured:
    """Score the models and the baselines at the paper's SNRs, all on the same channels."""
    where = hardware.pick_device(device)
    measured = Measured({}, {}, {}, {})
    for setting, curve in learned_curves().items():
        if setting in models:
            measured.learned[setting] = evaluate(
                models[setting].to(where), setting, images, curve, seed=seed,
                progress=progress(str(setting)),
            )  # fmt: skip
    if not baselines:
        return measured
    prior = load_prior(images, None)
    linear = LinearCode(prior).to(where)
    for setting, curve in learned_curves().items():
        measured.linear[setting] = linear.evaluate(
            setting, images, curve, seed=seed, progress=progress(f"linear, {setting}")
        )
    try:
        get_codec("hevc")
    except ModuleNotFoundError as error:
        logger.warning("Leaving out two baselines: %s", error)
        return measured
    for panel in panels():
        link = panel.link
        name = f"{link.nt}×{link.nr} at ratio {link.ratio}"
        measured.separation[link] = separation_bound(
            link, images, panel.snrs, seed=seed, train_data=prior,
            progress=progress(f"HEVC at capacity, {name}"),
        )  # fmt: skip
        measured.digital[link] = digital_baseline(
            replace(link, scheme=AUTO), images, panel.snrs, seed=seed,
            progress=progress(f"HEVC with LDPC, {name}"),
        )  # fmt: skip
    return measured
