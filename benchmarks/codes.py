"""Space-time codes for two antennas at an equal budget, and PSNR against their rate.

    python benchmarks/codes.py DATA OUT

Each is trained from scratch, since fine-tuning would favour the codes that the shipped model has
heads for. Scores are on validation images. Finished runs in OUT are reused.
"""

import sys
from pathlib import Path

from matplotlib.figure import Figure

import stjscc
from stjscc import Result, Setting
from stjscc.training.figures import curves

STEPS, BATCH_SIZE, WIDTH, IMAGES, SNRS = 1000, 32, 96, 1000, (9, 13, 17)
RATES = {2: ("3/2", "1", "2"), 1: ("1", "3/2", "2"), 4: ("1", "3/2", "2")}
FIXED = {"alamouti": "s", "multiplexing": "^", "golden": "D"}


def measure(setting, data, out):
    folder = out / setting.slug
    if not (folder / "result.json").exists():
        options = {"steps": STEPS, "batch_size": BATCH_SIZE, "width": WIDTH, "compile": True}
        model = stjscc.train("compact-1", setting, data, out=folder, resume=True, **options).model
        result = stjscc.evaluate(
            model, setting, data, SNRS, split="validation", limit=IMAGES, structural=False
        )
        result.save(folder / "result.json")
    curve = Result.load(folder / "result.json").curve
    print(f"{setting!s:32}", *(f"{db:.2f}" for db in curve.values()), flush=True)
    return curve


def draw(scores):
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    for axes, nr in zip(figure.subplots(1, len(RATES)), sorted(RATES), strict=True):
        for snr, colour in zip(SNRS, curves.COLOURS, strict=False):
            here = {setting: curve[snr] for setting, curve in scores.items() if setting.nr == nr}
            learned = {float(s.rate): db for s, db in here.items() if s.rate}
            curves.draw(axes, learned, color=colour, marker="o", label=f"learned, {snr} dB")
            for setting in (s for s in here if s.name in FIXED):
                style = {"marker": FIXED[setting.name], "markersize": 7, "fillstyle": "none"}
                curves.draw(axes, {float(setting.code.rate): here[setting]}, color=colour, **style)
        axes.set(title=f"2×{nr}", xticks=[1, 1.5, 2])
        curves.label_axes(axes, x="Rate (symbols per channel use)", y="Mean PSNR (dB)" * (nr == 1))
    for name, marker in FIXED.items():
        axes.plot([], [], marker, color="0.3", fillstyle="none", label=name)
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False
    )
    return figure


if __name__ == "__main__":
    data, out = sys.argv[1], Path(sys.argv[2])
    settings = []
    for nr, rates in RATES.items():
        settings += [Setting(name, nr=nr) for name in FIXED if name != "golden" or nr == 2]
        settings += [Setting("learned", nr=nr, rate=rate) for rate in rates]
    curves.save(draw({each: measure(each, data, out) for each in settings}), out / "rates.png")
