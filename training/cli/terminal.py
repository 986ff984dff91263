"""What the terminal shows: results on stdout, and progress and notes on stderr."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn
from rich.table import Table

from ..evaluation.point import ratio_text
from ..evaluation.result import Result

if TYPE_CHECKING:
    from ..loop.trainer import Status

# Of the processes that torchrun starts, the first speaks for all.
_QUIET = "TORCHELASTIC_RUN_ID" in os.environ and os.environ.get("RANK") != "0"
_console = partial(Console, markup=False, highlight=False, emoji=False, quiet=_QUIET)
out, notes = _console(soft_wrap=True), _console(soft_wrap=True, stderr=True)

_COLUMNS = {
    "snr_db": ("SNR (dB)", "g"),
    "psnr_db": ("mean PSNR", ".2f"),
    "psnr_stderr": ("± s.e.", ".2f"),
    "psnr_of_mean_mse_db": ("of mean MSE", ".2f"),
    "psnr_p5_db": ("5th pct.", ".2f"),
    "ssim": ("SSIM", ".4f"),
    "ms_ssim": ("MS-SSIM", ".4f"),
    "ms_ssim_db": ("in dB", ".2f"),
    "outage_rate": ("outage", ".2%"),
}


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        notes.print(record.getMessage())


@contextmanager
def logging_to_terminal() -> Iterator[None]:
    """Show the library's notes, above any progress bar."""
    logger, handler = logging.getLogger("stjscc"), _Notes()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


class Bar:
    """A progress bar for one task after another. In a log file, it is a line every 30 seconds."""

    def __init__(self) -> None:
        self._bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=None),
            TaskProgressColumn(),
            TextColumn("{task.fields[detail]}", markup=False),
            console=notes,
            transient=True,
            refresh_per_second=2,
            disable=not notes.is_terminal,
        )
        self._task = self._bar.add_task("Starting", total=None, detail="")
        self._last_line = time.monotonic()

    def __enter__(self) -> "Bar":
        self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if notes.is_terminal:
            self._bar.stop()

    def counting(self, name: str) -> Callable[[int, int], None]:
        """Return a callback for work that goes through images."""
        began = time.monotonic()

        def update(done: int, total: int) -> None:
            nonlocal began
            left = (time.monotonic() - began) * (total / done - 1)
            self._show(name, done / total, f"{done}/{total} images", left)
            if done == total:  # another pass may follow
                began = time.monotonic()

        return update

    def training(self, name: str) -> Callable[["Status"], None]:
        """Return a callback for `stjscc.train`."""

        def update(status: "Status") -> None:
            best = "" if status.best_psnr_db is None else f" (val. {status.best_psnr_db:.2f})"
            detail = f"{status.train_psnr_db:.2f} dB{best}, {status.images_per_second:.0f} images/s"
            self._show(name, status.done, detail, status.seconds_left)

        return update

    def _show(self, name: str, done: float, detail: str, seconds_left: float) -> None:
        detail = f"{detail}, {timedelta(seconds=round(seconds_left))} left"
        self._bar.update(self._task, description=name, total=1, completed=done, detail=detail)
        if not notes.is_terminal and time.monotonic() - self._last_line > 30:
            notes.print(f"{name} {done:.0%} {detail}")
            self._last_line = time.monotonic()


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print right-aligned columns, whole even if the terminal is narrow."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for title in header:
        table.add_column(title, justify="right")
    for row in rows:
        table.add_row(*row)
    _console(width=200).print(table)


def print_fields(*fields: tuple[str, str]) -> None:
    """Print named values, one to a line."""
    for name, value in fields:
        out.print(f"{name + ':':<12}{value}")


def print_result(result: Result) -> None:
    """Print a curve, under a line that says what was measured."""
    draws = "one channel draw" if result.draws == 1 else f"{result.draws} channel draws"
    out.print(f"{result.label}: {result.scope}, {draws} each")
    columns = _columns(result)
    print_table(list(columns), list(zip(*columns.values(), strict=True)))
    if outside := [point for point in result.points if point.extrapolated]:
        places = [
            f"{p.snr_db:g} dB" + (f" at {ratio_text(p.ratio or 0)}" if "ratio" in columns else "")
            for p in outside
        ]
        out.print(f"Extrapolated, as the model was not trained for it: {', '.join(places)}")
    true_ratios = {point.ratio: point.true_ratio for point in result.points if point.true_ratio}
    if any(nominal != true for nominal, true in true_ratios.items()):
        listed = ", ".join(f"{ratio:.4f}" for ratio in true_ratios.values())
        out.print(f"True ratio, with any padding and pilots: {listed}")
    for name, value in result.details.items():
        if not isinstance(value, list):
            out.print(f"{name.replace('_', ' ').capitalize()}: {value}")


def _columns(result: Result) -> dict[str, list[str]]:
    """Return the cells under each title: the scores that all points have, and their details."""
    rows, columns = [point.to_json() for point in result.points], {}
    if len(result.ratios) > 1:
        columns["ratio"] = [ratio_text(row["ratio"]) for row in rows]
    further = {name: (name, ".4g") for name in result.points[0].scores if name not in _COLUMNS}
    for name, (title, form) in (_COLUMNS | further).items():
        if all(row[name] is not None for row in rows):
            columns[title] = [format(row[name], form) for row in rows]
    lists = {name: value for name, value in result.details.items() if isinstance(value, list)}
    return columns | {name.replace("_", " "): cells for name, cells in lists.items()}
