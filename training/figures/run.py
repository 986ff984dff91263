"""The pictures in a run folder."""

from matplotlib.figure import Figure
from torch import Tensor

from ..evaluation.metrics import psnr, score
from .curves import COLOURS, label_axes, plain


def learning_curve(checks: list[dict[str, float]]) -> Figure:
    """Draw PSNR against training steps."""
    figure = Figure(figsize=(6.4, 4.2), layout="constrained")
    axes = figure.subplots()
    series = {
        "train_psnr_db": "training, over the SNR range and since the last point",
        "validation_psnr_db": "validation, at the middle of the SNR range",
    }
    steps = [check["step"] for check in checks]
    for (key, label), colour in zip(series.items(), COLOURS, strict=False):
        axes.plot(steps, [check[key] for check in checks], ".-", color=colour, label=label)
    label_axes(axes, "Step", "Mean PSNR (dB)")
    axes.legend(loc="lower right", frameon=False)
    return figure


def reconstructions(sent: Tensor, received: dict[float, Tensor], title: str) -> Figure:
    """Draw 8-bit images above what arrives at each SNR, with each one's PSNR."""
    rows = {"sent": sent} | {f"SNR {snr:g} dB": images for snr, images in received.items()}
    figure = Figure(figsize=(max(4, 1.15 * len(sent)), 0.3 + 1.3 * len(rows)), layout="constrained")
    figure.suptitle(f"Validation images, {plain(title)}", fontsize=10)
    grid = figure.subplots(len(rows), len(sent), squeeze=False)
    for row, (name, images) in zip(grid, rows.items(), strict=True):
        row[0].set_ylabel(name, fontsize=9)
        psnrs = psnr(score(sent, images, structural=False)["mse"])
        for axes, image, psnr_db in zip(row, images, psnrs, strict=True):
            axes.imshow(image.permute(1, 2, 0).numpy(), interpolation="nearest")
            axes.set(xticks=[], yticks=[])
            if images is not sent:
                axes.set_xlabel(f"{psnr_db:.1f} dB", fontsize=8, labelpad=2)
    return figure
