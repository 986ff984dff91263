"""What both ends of a link agree on beforehand: scheme, antennas and bandwidth."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, cached_property

from ...reference import LEARNED, SCHEMES, Code, get_code, starting_code
from ...reference.designs import schemes_for
from . import grid
from .grid import Size as Size

AUTO = "auto"
"""Stands for the scheme that trained weights do best with, on the same antennas and ratio."""

MAX_NT, MAX_NR, MAX_RATIO = 16, 256, 2

_NAMES = (*SCHEMES, LEARNED, AUTO)

Number = str | float | Fraction


@dataclass(frozen=True, init=False)
class Setting:
    """A space-time scheme, the antennas at each end, and the bandwidth ratio ρ.

    Args:
        scheme: A name from `reference.SCHEMES`, "learned", "auto", or your own `reference.Code`.
        nt: Transmit antennas. By default the scheme's fewest, and two where any will do.
        nr: Receive antennas.
        ratio: Channel uses per pixel value, k / (3 H W): "1/8", 0.125 or a `Fraction`.
        rate: Symbols per channel use of a "learned" code, such as "3/2".
        streams: How many of the Nt inputs the scheme uses, at the full total power. They are the
            first antennas or, if the transmitter knows H, the strongest beams. None is all.

    >>> setting = Setting("ostbc-3/4", nt=3, nr=1, ratio="1/8")
    >>> setting.channel_uses((32, 32)), setting.latent_length((32, 32))
    (384, 288)
    """

    scheme: str | Code
    nt: int
    nr: int
    ratio: Fraction
    rate: Fraction | None
    streams: int | None

    def __init__(
        self,
        scheme: str | Code = "alamouti",
        nt: int | None = None,
        nr: int = 2,
        ratio: Number = "1/8",
        rate: Number | None = None,
        streams: int | None = None,
    ) -> None:
        for name, count, limit in (
            ("nt", nt, MAX_NT),
            ("nr", nr, MAX_NR),
            ("streams", streams, MAX_NT),
        ):
            if count is not None and count not in range(1, limit + 1):
                raise ValueError(f"{name} must be a whole number from 1 to {limit}, not {count!r}.")
        if isinstance(scheme, Code):
            nt, scheme = nt or scheme.nt, _check_own(scheme, streams or nt)
        elif (scheme := scheme.strip().lower()) not in _NAMES:
            raise ValueError(f"unknown scheme {scheme!r}. Choose from: {', '.join(_NAMES)}.")
        elif nt is None:
            nt = max(get_code(scheme).nt if scheme in SCHEMES else 2, streams or 0)
        streams = _check_streams(scheme, int(streams), nt) if streams and streams != nt else None
        if (rate is None) == (scheme == LEARNED):
            raise ValueError(f"the scheme {LEARNED} takes a rate, such as 3/2, and no other does.")
        rate = None if rate is None else _parse_fraction("rate", rate, "3/2 or 1.5", MAX_NT)
        ratio = _parse_fraction("ratio", ratio, "1/8 or 0.125", MAX_RATIO)
        vars(self).update(scheme=scheme, nt=int(nt), nr=int(nr), ratio=ratio, rate=rate)
        vars(self).update(streams=streams)
        if scheme != AUTO:
            _ = self.code  # which refuses antennas and rates that the scheme lacks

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
        used = self.streams or self.nt
        code = self.scheme if isinstance(self.scheme, Code) else get_code(self.scheme, used)
        return _widened(code, self.nt) if self.streams else code

    def uses_granted(self, size: Size) -> int:
        """Return ρ · 3 H W for an image of (height, width) pixels, rounded down to whole blocks."""
        return self.ratio * 3 * math.prod(_check_size(size)) // self.code.slots * self.code.slots

    def channel_uses(self, size: Size) -> int:
        """Return the most that k may be: where the ratio allows a `grid`, with its padding."""
        if not self.has_grid:
            return self.uses_granted(size)
        return int(math.prod(self.grid(size)) * self.values_per_patch // 2 / self.code.rate)

    def blocks(self, k: int) -> int:
        """Return the blocks that k channel uses reach into, and at least one."""
        return max(-(-k // self.code.slots), 1)

    def latent_length(self, size: Size) -> int:
        """Return l, the complex symbols that those channel uses carry."""
        return int(self.channel_uses(size) * self.code.rate)

    @cached_property
    def has_grid(self) -> bool:
        """Whether the ratio can be met by giving every 4×4 patch the same number of values."""
        return not self.ratio % grid.ratio_step(self.code)

    @cached_property
    def values_per_patch(self) -> int:
        """That number of real values. Other ratios are refused, with the nearest that would do."""
        return grid.values_per_patch(self.code, self.ratio)

    def grid(self, size: Size) -> Size:
        """Return the smallest grid of such patches that covers an image and fills whole blocks."""
        return grid.covering(_check_size(size), self.code, self.values_per_patch)

    @property
    def label(self) -> str:
        """The scheme's name, with the rate of a learned one, or streams that are fewer than Nt."""
        if self.streams:
            return f"{self.name}-{self.streams}-stream{'s' * (self.streams > 1)}"
        return self.name if self.rate is None else f"{self.name}-{self.rate}"

    @property
    def slug(self) -> str:
        """A name for files, such as `alamouti-2x2-1_8`."""
        text = f"{self.label}-{self.nt}x{self.nr}-{self.ratio}"
        return "".join(c if c.isalnum() or c == "-" else "_" for c in text)

    def __str__(self) -> str:
        return f"{self.label} {self.nt}×{self.nr} at ratio {self.ratio}"


Coverage = dict[Setting, tuple[float, float]]
"""Settings, each with a range of SNRs in dB: what a model is trained for."""


_widened = cache(Code.widened)  # one object for each code, since `fast` keeps tables by identity


def _check_streams(scheme: str | Code, streams: int, nt: int) -> int:
    if streams > nt:
        raise ValueError(f"{streams} streams need at least {streams} antennas, and nt is {nt}.")
    if scheme == LEARNED:
        raise ValueError(f"a {LEARNED} code uses all {nt} antennas. Give it a lower rate instead.")
    if isinstance(scheme, str) and scheme in SCHEMES and scheme not in schemes_for(streams):
        raise ValueError(
            f"{scheme} cannot have streams={streams}. "
            f"Schemes that can: {', '.join(schemes_for(streams))}."
        )
    return streams


def _check_size(size: Size) -> Size:
    if len(size) != 2 or min(size) < 1:
        raise ValueError(f"size must be (height, width) in pixels, not {tuple(size)}.")
    return size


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
