"""What both ends of a link agree on beforehand: scheme, antennas and bandwidth."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from ..reference import LEARNED, SCHEMES, Code, get_code, starting_code

PATCH = 4
"""The networks work on a grid of patches of this many pixels a side."""

CROP = 32
"""The side of a training image. Ratios are met exactly at this size."""

AUTO = "auto"
"""Stands for the scheme that trained weights do best with, on the same antennas and ratio."""

MAX_NT, MAX_NR, MAX_RATIO = 16, 256, 2
SNR_LIMITS = (-50.0, 100.0)
DEFAULT_SNRS = (9.0, 11.0, 13.0, 15.0, 17.0)  # those of Fig. 3
DEFAULT_SNR_RANGE = (min(DEFAULT_SNRS), max(DEFAULT_SNRS))

_NAMES = (*SCHEMES, LEARNED, AUTO)

Number = str | float | Fraction
Size = tuple[int, int]
Snrs = float | Iterable[float]


@dataclass(frozen=True, init=False)
class Setting:
    """A space-time scheme, the antennas at each end, and the bandwidth ratio ρ.

    Args:
        scheme: A name from `reference.SCHEMES`, "learned", "auto", or your own `reference.Code`.
        nt: Transmit antennas. By default the scheme's fewest, and two where any will do.
        nr: Receive antennas.
        ratio: Channel uses per pixel value, k / (3 H W): "1/8", 0.125 or a `Fraction`.
        rate: Symbols per channel use of a "learned" code, such as "3/2".

    >>> setting = Setting("ostbc-3/4", nt=3, nr=1, ratio="1/8")
    >>> setting.channel_uses((32, 32)), setting.latent_length((32, 32))
    (384, 288)
    """

    scheme: str | Code
    nt: int
    nr: int
    ratio: Fraction
    rate: Fraction | None

    def __init__(
        self,
        scheme: str | Code = "alamouti",
        nt: int | None = None,
        nr: int = 2,
        ratio: Number = "1/8",
        rate: Number | None = None,
    ) -> None:
        for name, count, limit in (("nt", nt, MAX_NT), ("nr", nr, MAX_NR)):
            if count is not None and count not in range(1, limit + 1):
                raise ValueError(f"{name} must be a whole number from 1 to {limit}, not {count!r}.")
        if isinstance(scheme, Code):
            nt, scheme = scheme.nt, _check_own(scheme, nt)
        elif (scheme := scheme.strip().lower()) not in _NAMES:
            raise ValueError(f"unknown scheme {scheme!r}. Choose from: {', '.join(_NAMES)}.")
        elif nt is None:
            nt = get_code(scheme).nt if scheme in SCHEMES else 2
        if (rate is None) == (scheme == LEARNED):
            raise ValueError(f"the scheme {LEARNED} takes a rate, such as 3/2, and no other does.")
        rate = None if rate is None else _parse_fraction("rate", rate, "3/2 or 1.5", MAX_NT)
        ratio = _parse_fraction("ratio", ratio, "1/8 or 0.125", MAX_RATIO)
        vars(self).update(scheme=scheme, nt=int(nt), nr=int(nr), ratio=ratio, rate=rate)
        if scheme != AUTO:
            _check_ratio(ratio, self.code)

    @property
    def name(self) -> str:
        """The scheme's name."""
        return self.scheme if isinstance(self.scheme, str) else self.scheme.name

    @property
    def code(self) -> Code:
        """The space-time code. For `learned`, it is the one that training starts from."""
        if self.scheme == AUTO:
            raise ValueError(f"{AUTO} picks among a trained model's schemes. Here, name one.")
        if self.rate is not None:
            return starting_code(self.nt, self.rate)
        return self.scheme if isinstance(self.scheme, Code) else get_code(self.scheme, self.nt)

    @cached_property
    def values_per_patch(self) -> int:
        """The real latent values that each 4×4 patch gets."""
        return int(_values_per_ratio(self.code) * self.ratio)

    @property
    def problem(self) -> tuple[Code | None, int]:
        """What a network has to learn. Settings with equal problems can share weights.

        After combining, every orthogonal design is one scalar fading channel, whatever Nr is.
        """
        return None if self.code.is_orthogonal else self.code, self.values_per_patch

    @property
    def task(self) -> object:
        """The problem with its Nr, which sets how deep the fades are and how streams come apart."""
        return self.problem, self.nr

    def grid(self, size: Size) -> Size:
        """Return the smallest grid of patches that covers an image and fills whole blocks."""
        if len(size) != 2 or min(size) < 1:
            raise ValueError(f"size must be (height, width) in pixels, not {tuple(size)}.")
        multiple = _fewest(self.values_per_patch, self.code)
        rows, columns = (range(n, n + multiple) for n in (-(-side // PATCH) for side in size))
        grids = itertools.product(rows, columns)
        return min((grid for grid in grids if math.prod(grid) % multiple == 0), key=math.prod)

    def latent_length(self, size: Size) -> int:
        """Return l, the complex symbols that describe an image of (height, width) pixels."""
        return math.prod(self.grid(size)) * self.values_per_patch // 2

    def channel_uses(self, size: Size) -> int:
        """Return k, the channel uses that such an image takes, its padding included."""
        return int(self.latent_length(size) / self.code.rate)

    @property
    def label(self) -> str:
        """The scheme's name, with the rate of a learned one."""
        return self.name if self.rate is None else f"{self.name}-{self.rate}"

    @property
    def slug(self) -> str:
        """A name for files, such as `alamouti-2x2-1_8`."""
        text = f"{self.label}-{self.nt}x{self.nr}-{self.ratio}"
        return "".join(c if c.isalnum() or c == "-" else "_" for c in text)

    def __str__(self) -> str:
        return f"{self.label} {self.nt}×{self.nr} at ratio {self.ratio}"

    def to_json(self) -> dict[str, Any]:
        """Return the setting as stored in files. A code of the user's own is spelled out."""
        stored: dict[str, Any] = {"scheme": self.name, "nt": self.nt, "nr": self.nr}
        stored["ratio"] = str(self.ratio)
        if self.rate is not None:
            stored["rate"] = str(self.rate)
        if isinstance(self.scheme, Code):
            blocks = np.stack([self.scheme.A, self.scheme.B])
            stored["code"] = {"real": blocks.real.tolist(), "imag": blocks.imag.tolist()}
        return stored

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Setting":
        """Undo `to_json`."""
        scheme = stored["scheme"]
        if "code" in stored:
            A, B = np.array(stored["code"]["real"]) + 1j * np.array(stored["code"]["imag"])
            scheme = Code(scheme, A, B)
        return cls(scheme, stored["nt"], stored["nr"], stored["ratio"], stored.get("rate"))


Coverage = dict[Setting, tuple[float, float]]
"""Settings, each with a range of SNRs in dB: what a model is trained for."""


def coverage_to_json(coverage: Coverage) -> list[dict[str, Any]]:
    """Return a coverage as stored in files."""
    return [setting.to_json() | {"snr_db": list(snrs)} for setting, snrs in coverage.items()]


def coverage_from_json(stored: list[dict[str, Any]]) -> Coverage:
    """Undo `coverage_to_json`."""
    return {Setting.from_json(entry): snr_range(entry["snr_db"]) for entry in stored}


Curves = dict[Setting, dict[float, float]]
"""Settings, each with its mean PSNR by SNR."""


def curves_to_json(curves: Curves) -> list[dict[str, Any]]:
    """Return curves as stored in files."""
    return [s.to_json() | {"snr_db": [*c], "psnr_db": [*c.values()]} for s, c in curves.items()]


def curves_from_json(stored: list[dict[str, Any]]) -> Curves:
    """Undo `curves_to_json`."""
    return {Setting.from_json(e): dict(zip(e["snr_db"], e["psnr_db"], strict=True)) for e in stored}


def check_snr(snr_db: float) -> float:
    """Return an SNR as a float, or refuse it."""
    low, high = SNR_LIMITS
    if isinstance(snr_db, str) or not low <= snr_db <= high:
        raise ValueError(f"an SNR must lie between {low:g} and {high:g} dB, not {snr_db}.")
    return float(snr_db)


def snr_list(snr_db: Snrs) -> list[float]:
    """Return one SNR or several as a list without repeats, or refuse them."""
    given = np.ravel(snr_db if np.isscalar(snr_db) else list(snr_db))
    if not given.size:
        raise ValueError("give at least one SNR.")
    return list(dict.fromkeys(map(check_snr, given)))


def snr_range(snr_db: Snrs) -> tuple[float, float]:
    """Return one SNR or two as a range, or refuse them."""
    snrs = snr_list(snr_db)
    if len(snrs) > 2:
        raise ValueError(f"training takes one SNR or a range of two, not {len(snrs)}.")
    if snrs[0] > snrs[-1]:
        raise ValueError(f"the SNR range must go from low to high, not {snrs[0]:g} {snrs[1]:g}.")
    return snrs[0], snrs[-1]


def _values_per_ratio(code: Code) -> Fraction:
    return 2 * code.rate * 3 * PATCH**2


def _fewest(values: int, code: Code) -> int:
    """Return how many groups of `values` real numbers it takes to fill whole blocks."""
    return 2 * code.m // math.gcd(2 * code.m, values)


def _check_own(code: Code, nt: int | None) -> str | Code:
    """Return a code as a `Setting` holds it: by its name if it is built in."""
    if nt not in (None, code.nt):
        raise ValueError(f"{code.name} needs nt={code.nt}, not {nt}.")
    if code.name not in _NAMES:
        return code
    if code.name not in SCHEMES or code != get_code(code.name, code.nt):
        raise ValueError(f"a code of your own needs its own name, and {code.name} is taken.")
    return code.name


def _parse_fraction(name: str, given: Number, examples: str, most: int) -> Fraction:
    try:
        # By way of a float, since Fraction("1e999999999") would compute for minutes.
        numerator, slash, denominator = str(given).partition("/")
        value = Fraction(float(numerator) / float(denominator if slash else 1))
    except (ValueError, ArithmeticError):
        raise ValueError(f"{name} must look like {examples}, not {given!r}.") from None
    if not 0 < value <= most:
        raise ValueError(f"{name} must be above 0 and at most {most}, not {given}.")
    return value.limit_denominator(10**6) or value


def _check_ratio(ratio: Fraction, code: Code) -> None:
    step = _fewest((CROP // PATCH) ** 2, code) / _values_per_ratio(code)
    if ratio % step:
        nearest = [str(n * step) for n in (ratio // step, ratio // step + 1) if n]
        shown = ratio if ratio.denominator < 1000 and ratio.numerator < 10 else f"{float(ratio):g}"
        raise ValueError(
            f"ratio {shown} is out of reach for {code.name}, whose ratios are multiples of {step}. "
            f"Nearest: {' and '.join(nearest)}."
        )
