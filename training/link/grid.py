"""Latents that give every 4×4 patch the same number of values, as most DeepJSCC networks do."""

import itertools
import math
from fractions import Fraction

from ...reference import Code
from ..data import CROP

PATCH = 4

Size = tuple[int, int]


def ratio_step(code: Code) -> Fraction:
    """Return the least ratio at which patches get whole values, and a 32×32 image whole blocks."""
    return _fewest((CROP // PATCH) ** 2, code) / _values_per_ratio(code)


def values_per_patch(code: Code, ratio: Fraction) -> int:
    """Return the real values that a patch gets, or refuse a ratio that is not on the grid."""
    step = ratio_step(code)
    if ratio % step:
        nearest = [str(n * step) for n in (ratio // step, ratio // step + 1) if n]
        shown = ratio if ratio.denominator < 1000 and ratio.numerator < 10 else f"{float(ratio):g}"
        raise ValueError(
            f"ratio {shown} is out of reach for {code.name} on a grid of {PATCH}×{PATCH} patches, "
            f"whose ratios are multiples of {step}. Nearest: {' and '.join(nearest)}."
        )
    return int(_values_per_ratio(code) * ratio)


def covering(size: Size, code: Code, values: int) -> Size:
    """Return the smallest grid that covers an image and fills whole blocks."""
    multiple = _fewest(values, code)
    rows, columns = (range(n, n + multiple) for n in (-(-side // PATCH) for side in size))
    grids = itertools.product(rows, columns)
    return min((grid for grid in grids if math.prod(grid) % multiple == 0), key=math.prod)


def _values_per_ratio(code: Code) -> Fraction:
    return 2 * code.rate * 3 * PATCH**2


def _fewest(values: int, code: Code) -> int:
    """Return how many groups of `values` real numbers it takes to fill whole blocks."""
    return 2 * code.m // math.gcd(2 * code.m, values)
