"""Text, charts and flat shapes, drawn at random. Photos alone would never show a model these."""

import string

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

_LETTERS = list(
    4 * string.ascii_lowercase + string.ascii_uppercase + string.digits + 25 * " " + ".,:/-()"
)


def draw_graphics(count: int, side: int, seed: int = 0, fewest_shapes: int = 1) -> Tensor:
    """Return 8-bit (count, 3, side, side) pictures, the same ones for the same seed."""
    rng = np.random.default_rng(seed)
    pictures = np.array([_draw(side, fewest_shapes, rng) for _ in range(count)], np.uint8)
    return torch.from_numpy(pictures.reshape(count, side, side, 3)).permute(0, 3, 1, 2)


def _draw(side: int, fewest_shapes: int, rng: np.random.Generator) -> Image.Image:
    def colour() -> tuple[int, ...]:
        grey, saturated = (
            [rng.choice([0, 30, 128, 235, 255, 255])] * 3,
            255 * rng.integers(2, size=3),
        )
        return tuple(map(int, (grey, grey, saturated, rng.integers(256, size=3))[rng.integers(4)]))

    scale = int(rng.integers(1, 3))  # drawing larger, and shrinking, smooths the edges
    size = side * scale
    image = Image.new("RGB", (size, size), colour())
    pen = ImageDraw.Draw(image)
    for _ in range(rng.integers(fewest_shapes, 7)):
        (left, right), (top, bottom) = np.sort(
            rng.integers(-size // 4, size * 5 // 4, (2, 2))
        ).tolist()
        box, ink, width = (left, top, right, bottom), colour(), int(rng.integers(1, 3 * scale))
        match rng.integers(7):
            case 0 | 1:
                pen.rounded_rectangle(box, int(rng.choice([0, 0, 8])), colour(), ink, width)
            case 2:
                pen.ellipse(box, colour(), ink, width)
            case 3:
                xs = np.linspace(0, size, rng.integers(2, 12))
                ys = top + np.cumsum(rng.normal(0, size / 8, len(xs)))
                pen.line(list(zip(xs.tolist(), ys.tolist(), strict=True)), ink, width)
            case _:
                font = ImageFont.load_default(scale * int(9 * 2 ** rng.exponential(0.6) % 60 + 1))
                lines = ("".join(rng.choice(_LETTERS, 30)) for _ in range(rng.integers(1, 8)))
                pen.multiline_text((left, top), "\n".join(lines), ink, font)
    return image.reduce(scale)
