"""How the choice between diversity and multiplexing moves when the channel brings diversity.

    python benchmarks/diversity.py DATA docs/diversity.png

It scores the shipped compact model on validation images, with two antennas at each end.
"""

import sys
from pathlib import Path

from matplotlib.figure import Figure

import stjscc
from stjscc import Channel, Setting
from stjscc.training.data.splits import select
from stjscc.training.figures import curves

IMAGES, SNRS = 512, range(5, 24, 3)
CHANNELS = {
    "one H for the image": Channel(),
    "TDL-C, 300 ns": Channel(fading="tdl-c", delay_spread_ns=300),
    "an H for each block": Channel(fading="fast"),
}

if __name__ == "__main__":
    model, images = stjscc.load("shipped:compact"), select(sys.argv[1], "validation", IMAGES)
    figure = Figure(figsize=(7.2, 3.2), layout="constrained")
    mean, worst = figure.subplots(1, 2, sharex=True)
    for (name, channel), colour in zip(CHANNELS.items(), curves.COLOURS, strict=False):
        multiplexing, alamouti = (
            stjscc.evaluate(model, Setting(scheme), images, SNRS, channel=channel, structural=False)
            for scheme in ("multiplexing", "alamouti")
        )
        for axes, score in (mean, "psnr_db"), (worst, "psnr_p5_db"):
            pairs = zip(multiplexing.points, alamouti.points, strict=True)
            lead = {a.snr_db: getattr(a, score) - getattr(b, score) for a, b in pairs}
            curves.draw(axes, lead, color=colour, marker="o", label=name)
            print(name, score, *(f"{db:+.2f}" for db in lead.values()))
    for axes, title in (mean, "Mean PSNR"), (worst, "5th percentile"):
        axes.axhline(0, color="0.3", linewidth=0.8)
        axes.set_title(title)
        curves.label_axes(axes, x="SNR (dB)", y="Multiplexing's lead (dB)" * (axes is mean))
    figure.legend(
        *mean.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
    )
    curves.save(figure, Path(sys.argv[2]))
