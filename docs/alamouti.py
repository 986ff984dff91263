"""Draw alamouti.png from the numbers on the page alamouti.md."""

import doctest
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.patches import Circle

page = Path(__file__).with_suffix(".md")
values = {}
for example in doctest.DocTestParser().get_examples(page.read_text("utf-8").split("## Against")[0]):
    exec(example.source, values)

BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "0.3"
PANELS = [
    ("Sent", "z", values["z"], (BLUE, ORANGE)),
    ("Received: both symbols in each slot", "y", values["Y"][0], (GREY, GREY)),
    ("Estimated (discs: rms error)", r"\hat z", values["z_hat"], (BLUE, ORANGE)),
]
figure = Figure(figsize=(9.6, 3.5), layout="constrained")
for axes, (title, letter, points, colours) in zip(figure.subplots(1, 3), PANELS, strict=True):
    for n, (point, colour) in enumerate(zip(points, colours, strict=True), start=1):
        tip = (point.real, point.imag)
        axes.annotate("", tip, (0, 0), arrowprops={"arrowstyle": "-|>", "color": colour, "lw": 1.6})
        side = (12 if point.real > 0 else -12, -10)
        label = {"color": colour, "size": 13, "ha": "center", "textcoords": "offset points"}
        axes.annotate(f"${letter}_{n}$", tip, side, **label)
    reach = 3 if letter == "y" else 1.4
    axes.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal", xlabel="Re", ylabel="Im")
    axes.set_title(title, size=10)
    axes.axhline(0, color="0.85", zorder=0)
    axes.axvline(0, color="0.85", zorder=0)
for z, variance, colour in zip(values["z"], values["error_var"], (BLUE, ORANGE), strict=True):
    axes.add_patch(Circle((z.real, z.imag), variance**0.5, color=colour, alpha=0.12, lw=0))
    axes.plot(z.real, z.imag, "o", color=colour, markersize=4)
figure.savefig(page.with_suffix(".png"), dpi=110)
