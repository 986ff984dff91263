"""Which curves a result holds, for a choice of axes."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ..evaluation.point import Point, ratio_text
from ..evaluation.result import Result

AXES = {"snr": "SNR (dB)", "ratio": "Bandwidth ratio ρ"}


class Series(NamedTuple):
    """One curve: its values and, where they are known, their standard errors."""

    label: str
    values: dict[float, float]
    errors: dict[float, float]
    is_published: bool


def pick_axis(results: Sequence[Result], x: str | None) -> str:
    """Return the given horizontal axis or, without one, the ratio if only that varies."""
    if x is None:
        ours = [result for result in results if "credit" not in result.details]
        has_snrs = any(len({point.snr_db for point in result.points}) > 1 for result in ours)
        return "ratio" if any(len(r.ratios) > 1 for r in ours) and not has_snrs else "snr"
    if x not in AXES:
        raise ValueError(f"x must be {' or '.join(AXES)}, not {x!r}.")
    return x


def find_score(results: Sequence[Result], y: str) -> str:
    """Return the column that a name such as `MS-SSIM` or `psnr` stands for in every result."""
    spelled = y.lower().replace("-", "_")
    names = [y, spelled, f"{spelled}_db", f"{spelled}_rate"]
    for result in results:
        known = dict.fromkeys(name for point in result.points for name in point.scores)
        if not (names := [name for name in names if name in known]):
            raise ValueError(f"{result.label} has no score {y}. It has: {', '.join(known)}.")
    return names[0]


def held_fixed(point: Point, x: str) -> str:
    """Put in words what the points of one curve have in common."""
    if x == "ratio":
        return f"{point.snr_db:g} dB"
    return f"ratio {ratio_text(point.ratio)}" if point.ratio else ""


def series_of(result: Result, x: str, y: str, label: str | None) -> list[Series]:
    """Return a curve for each ratio or, against ratio, for each SNR."""
    groups: dict[str, dict[float, tuple[float, float | None]]] = defaultdict(dict)
    for point in result.points:
        if (position := point.snr_db if x == "snr" else point.ratio) is None:
            raise ValueError(f"{result.label} does not give its ratio. Add a column named ratio.")
        if y in point.scores:
            groups[held_fixed(point, x)][position] = point.scores[y]
    is_published = "credit" in result.details
    name = label or (result.method if is_published else result.describe(with_ratio=False))
    says_where = len(groups) > 1 or (not label and result.data is not None)
    return [
        Series(
            f"{name} at {fixed}" if fixed and says_where else name,
            {position: value for position, (value, _) in scores.items()},
            {position: error for position, (_, error) in scores.items() if error},
            is_published,
        )
        for fixed, scores in groups.items()
    ]
