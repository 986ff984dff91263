"""One photo as it arrives by several schemes and at several SNRs."""

from matplotlib.figure import Figure
from torch import Tensor

from .curves import plain

_DETAIL = 192


def detail(pixels: Tensor) -> Tensor:
    """Return the middle of a picture. Shrinking the whole would hide the noise."""
    top, left = (max(0, side - _DETAIL) // 2 for side in pixels.shape[1:])
    return pixels[:, top : top + _DETAIL, left : left + _DETAIL].clone()


def side_by_side(sent: Tensor, rows: dict[str, dict[str, Tensor]], title: str) -> Figure:
    """Draw a row for each label: what was sent, and then each picture under its caption."""
    columns = 1 + max(map(len, rows.values()))
    figure = Figure(figsize=(max(5, 2.3 * columns), 0.3 + 2.5 * len(rows)), layout="constrained")
    figure.suptitle(plain(title), fontsize=10)
    grid = figure.subplots(len(rows), columns, squeeze=False)
    for row, (label, pictures) in zip(grid, rows.items(), strict=True):
        row[0].set_ylabel(plain(label), fontsize=10)
        for axes, (caption, pixels) in zip(row, ({"sent": sent} | pictures).items(), strict=True):
            axes.imshow(pixels.permute(1, 2, 0).numpy(), interpolation="nearest")
            axes.set(xticks=[], yticks=[])
            axes.set_xlabel(caption, fontsize=9)
    return figure
