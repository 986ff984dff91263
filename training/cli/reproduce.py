"""`stjscc reproduce`."""

from itertools import groupby
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from . import terminal
from .importing import is_reference, look_up
from .outputs import check_folder

if TYPE_CHECKING:
    from ..reproduce.report import Margin


def reproduce(
    *,
    data: str,
    out: Path,
    weights: Path | None = None,
    train: bool = False,
    model: str | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    width: int | None = None,
    job: int | None = None,
    limit: int | None = None,
    seed: int = 0,
    baselines: Annotated[bool, Parameter(negative="--no-baselines")] = True,
    device: str | None = None,
) -> None:
    """Draw the paper's Figs. 3 and 4 from measured curves, and compare all 60 points.

    Args:
        data: cifar10, or its path. Other data works, but the published points are CIFAR-10's.
        out: The folder for figures, tables and results, and for the runs under runs/.
        weights: A run, or a folder of runs, to evaluate. [default: the runs under --out, or
            else the shipped model]
        train: First train the 12 settings. The same command again picks up where it stopped.
        model: The model to train, compact or paper, or your own as package.module:Class, which
            may also go with --weights. [default: compact]
        minutes: The training budget for all 12 together. [default: 120, and none for paper]
        steps: The training budget of each setting, in updates.
        width: Of the model to train.
        job: Train only this setting, 0 to 11, and draw nothing: for a cluster's job array.
        limit: Score only the first so many test images.
        seed: Of training and of the channels.
        baselines: Also measure the separation bound, the digital scheme and the linear code.
        device: cpu, cuda or cuda:N. [default: cuda if there is one]
    """
    own = look_up(model) if model and is_reference(model) else None
    if not own and model not in (None, "compact", "paper"):
        raise ValueError(f"--model must be compact, paper or package.module:Class, not {model}.")
    training = (None if own else model, minutes, steps, width, job)
    if not train and any(option is not None for option in training):
        raise ValueError("--model, --minutes, --steps, --width and --job need --train.")
    if train and weights:
        raise ValueError("give --train or --weights, not both.")

    check_folder(out, out)

    from ..data.splits import select
    from ..reproduce.findings import why_not_comparable
    from ..reproduce.measure import find_models, measure, train_settings
    from ..reproduce.report import write_report

    images, runs = select(data, "test", limit), out / "runs"
    with terminal.Bar() as bar:
        if train:
            train_settings(
                runs, data, job=job, minutes=minutes, steps=steps, progress=bar.training,
                model=own or model or "compact", width=width, seed=seed, device=device,
            )  # fmt: skip
        if job is not None:
            return
        source = weights or (runs if runs.exists() else None)
        terminal.out.print(f"Weights: {source or 'shipped'}")
        models = find_models(source, own)
        measured = measure(
            models, images, seed=seed, baselines=baselines, device=device, progress=bar.counting
        )
    margins, findings = write_report(measured, out, why_not_comparable(images))

    scope = next(iter(measured.learned.values())).scope
    terminal.out.print(f"Margin over the paper in dB, on {scope}:")
    _print_margins(margins)
    if reason := why_not_comparable(images):
        terminal.out.print(f"These margins say nothing of the paper's findings: {reason}.")
    for finding in [] if reason else findings:
        verdict = {True: "holds", False: "does not hold", None: "not measured"}[finding.holds]
        terminal.out.print(f"{finding.claim}: {verdict}\n    {finding.evidence}")
    terminal.out.print(f"\nIn {out}: figure-3 and figure-4 (.png, .pdf), margins.csv, results/")


def _print_margins(margins: list["Margin"]) -> None:
    rows = []
    for (scheme, nt, nr, ratio), group in groupby(
        margins, lambda m: (m.scheme, m.nt, m.nr, m.ratio)
    ):
        cells = [
            f"{m.snr_db:g}: " + ("-" if m.margin_db is None else f"{m.margin_db:+.2f}")
            for m in group
        ]
        rows.append([scheme, f"{nt}×{nr}", f"{ratio:.3f}", *cells])
    terminal.print_table(["scheme", "link", "ratio", *["SNR: dB"] * 5], rows)
    known = [margin.margin_db for margin in margins if margin.margin_db is not None]
    above = sum(margin > 0 for margin in known)
    terminal.out.print(f"Above at {above} of {len(known)} points; mean {fmean(known):+.2f} dB.\n")
