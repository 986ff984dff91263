"""The scores at one SNR and ratio."""

import math
from contextlib import suppress
from dataclasses import dataclass, field, fields
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

FLOOR = 1e-10
"""Of a mean squared error and of 1 - MS-SSIM: an exact copy scores 100 dB, not infinity."""

_STDERR = "_stderr"


@dataclass(frozen=True)
class Point:
    """What does not apply, or is not known, is None. Standard errors are over the images.

    Attributes:
        snr_db: The channel's mean SNR.
        psnr_db: The mean over images of each image's PSNR, as the paper reports it.
        psnr_stderr: That mean's standard error; None for a single image.
        psnr_of_mean_mse_db: The other common average, which weighs deep fades more.
        psnr_p5_db: The PSNR that 5% of the transmissions fall below.
        ssim: Mean SSIM.
        ms_ssim: Mean MS-SSIM.
        outage_rate: The share of transmissions whose bits were lost, or had no file that fitted.
        extrapolated: Whether the SNR, the antennas or the channel lie outside the model's training.
        ratio: The nominal ρ, as a decimal.
        true_ratio: Channel uses, padding and pilots included, per value of the original images.
        ms_ssim_db: -10 log₁₀(1 - mean MS-SSIM).
        metrics: The mean of each further metric, and its standard error under `NAME_stderr`.
        per_image: `psnr_db`, `mse` and the other scores, each (images, draws). Not saved.
    """

    snr_db: float
    psnr_db: float
    psnr_stderr: float | None = None
    psnr_of_mean_mse_db: float | None = None
    psnr_p5_db: float | None = None
    ssim: float | None = None
    ms_ssim: float | None = None
    outage_rate: float | None = None
    extrapolated: bool | None = None
    ratio: float | None = None
    true_ratio: float | None = None
    ms_ssim_db: float | None = None
    ssim_stderr: float | None = None
    ms_ssim_stderr: float | None = None
    ms_ssim_db_stderr: float | None = None
    outage_rate_stderr: float | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    per_image: dict[str, NDArray[np.float64]] = field(
        default_factory=dict, repr=False, compare=False
    )

    def __post_init__(self) -> None:
        for name, value in self.to_json().items():
            if value is not None and not math.isfinite(value):
                raise ValueError(f"{name} must be a finite number, not {value!r}")
            if name.endswith(_STDERR) and (value or 0) < 0:
                raise ValueError(f"{name} must not be negative, and is {value!r}")
        if self.ratio is not None and self.ratio <= 0:
            raise ValueError(f"ratio must be above 0, not {self.ratio!r}")
        if self.ms_ssim is not None and self.ms_ssim_db is None:
            rest, error = max(1 - self.ms_ssim, FLOOR), self.ms_ssim_stderr
            vars(self)["ms_ssim_db"] = -10 * math.log10(rest)
            vars(self)["ms_ssim_db_stderr"] = error and 10 / math.log(10) * error / rest

    @property
    def scores(self) -> dict[str, tuple[float, float | None]]:
        """Each score that the point has, with its standard error."""
        row = self.to_json()
        return {
            name: (value, row.get(stderr_name(name)))
            for name, value in row.items()
            if not (value is None or name in _NOT_SCORES or name.endswith(_STDERR))
        }

    def to_json(self) -> dict[str, Any]:
        """Return the point as stored in files, where the further metrics stand beside the rest."""
        return {name: getattr(self, name) for name in COLUMNS} | self.metrics


COLUMNS = [each.name for each in fields(Point) if each.name not in ("metrics", "per_image")]
_NOT_SCORES = ("snr_db", "ratio", "true_ratio", "extrapolated")


def stderr_name(score: str) -> str:
    """Return the column with a score's standard error."""
    return ("psnr" if score == "psnr_db" else score) + _STDERR


def is_free(name: object) -> bool:
    """Say whether a further column may be called so. No spreadsheet takes it for a formula."""
    return isinstance(name, str) and name[:1].isalpha() and name not in COLUMNS


def from_json(stored: object) -> object:
    """Arrange a stored point as `Point`'s fields. Any other column of numbers is a metric."""
    if not isinstance(stored, dict):
        return stored
    known: dict[str, Any] = {name: stored[name] for name in COLUMNS if name in stored}
    with suppress(ValueError, ArithmeticError):  # validation then names the value
        above, below = str(known.get("ratio")).split("/")
        known["ratio"] = float(above) / float(below)
    metrics = {}
    for name in filter(is_free, stored):
        with suppress(ValueError):
            if math.isfinite(value := float(str(stored[name]))):
                metrics[name] = value
    return known | {"metrics": metrics}


def ratio_text(ratio: float) -> str:
    """Write a ratio as the fraction that it is, also after a spreadsheet has rounded it.

    >>> ratio_text(0.0208), ratio_text(5 / 24), ratio_text(0.0011)
    ('1/48', '5/24', '0.0011')
    """
    fraction = Fraction(ratio).limit_denominator(200)
    return str(fraction) if math.isclose(fraction, ratio, rel_tol=2e-3) else f"{ratio:.4g}"
