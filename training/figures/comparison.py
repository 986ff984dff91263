"""One photo as it arrives by several schemes and at several SNRs."""

from matplotlib.figure import Figure
from torch import Tensor

from .curves import plain

_DETAIL = 192


def detail(pixels: Tensor) -> Tensor:
    """Return the middle of a picture. Shrinking the whole would hide the noise."""
    top, left = (max(0, side - _DETAIL) // 2 for side in pixels.shape[1:])
    return pixels[:, top : top + _DETAIL, left : left + _DETAIL].clone()


def side_by_side(
    sent: Tensor, rows: dict[str, dict[str, Tensor]], title: str, *, room_below: bool = False
) -> Figure:
    """Draw a row for each label: what was sent, and then each picture under its caption."""
    columns, heights = 1 + max(map(len, rows.values())), [2.5 * len(rows), *[3.0] * room_below]
    figure = Figure(figsize=(max(5, 2.3 * columns), 0.3 + sum(heights)), layout="constrained")
    figure.suptitle(plain(title), fontsize=10)
    figure.subfigures(len(heights), height_ratios=heights, squeeze=False)
    grid = figure.subfigs[0].subplots(len(rows), columns, squeeze=False)
    for row, (label, pictures) in zip(grid, rows.items(), strict=True):
        row[0].set_ylabel(plain(label), fontsize=10)
        for axes, (caption, pixels) in zip(row, ({"sent": sent} | pictures).items(), strict=True):
            axes.imshow(pixels.permute(1, 2, 0).numpy(), interpolation="nearest")
            axes.set(xticks=[], yticks=[])
            axes.set_xlabel(caption, fontsize=9)
    return figure


def add_allocation(figure: Figure, sent: Tensor, uses: Tensor, caption: str) -> None:
    """Fill the room below with a whole photo, and the channel uses that its pixels got."""
    axes, step = figure.subfigs[1].subplots(1, 2), 1 + max(sent.shape[1:]) // 1024
    axes[0].imshow(sent[:, ::step, ::step].permute(1, 2, 0).numpy(), aspect="equal")
    shown = axes[1].imshow(uses.numpy(), vmin=0, cmap="magma", interpolation="nearest")
    figure.subfigs[1].colorbar(shown, ax=axes[1], label="analogue uses per pixel", shrink=0.8)
    for each, text in zip(axes, ("the whole photo", caption), strict=True):
        each.set(xticks=[], yticks=[])
        each.set_xlabel(plain(text), fontsize=9)
