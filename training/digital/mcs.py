"""Modulation and coding schemes: what each costs in symbols, and the SNR that it needs."""

import math
from dataclasses import dataclass
from fractions import Fraction
from numbers import Integral

from .ldpc import Ldpc, longest_block

CRC_BYTES = 4
MODULATIONS = {2: "QPSK", 4: "16-QAM", 6: "64-QAM", 8: "256-QAM", 10: "1024-QAM"}
"""By their bits per symbol."""


@dataclass(frozen=True)
class Mcs:
    """QAM and an LDPC code, with each symbol's bits sent `repeats` times.

    On AWGN, from an Es/N0 of `threshold_db` up, the longest code block fails about once in 1,000
    or less.
    """

    bits_per_symbol: int
    code_rate: Fraction
    repeats: int
    threshold_db: float

    def __post_init__(self) -> None:
        if self.bits_per_symbol not in MODULATIONS:
            raise ValueError(f"bits_per_symbol must be 2, 4, 6, 8 or 10: {self.bits_per_symbol!r}")
        rate = self.code_rate
        if not isinstance(rate, Fraction) or not Fraction(1, 5) <= rate <= Fraction(11, 12):
            raise ValueError(f"code_rate must be a Fraction from 1/5 to 11/12: {rate!r}")
        if not isinstance(self.repeats, int) or self.repeats < 1:
            raise ValueError(f"repeats must be a whole number, 1 or more: {self.repeats!r}")

    @property
    def efficiency(self) -> float:
        """Payload bits per complex symbol, before the CRC and rounding."""
        return float(self.bits_per_symbol * self.code_rate / self.repeats)

    def __str__(self) -> str:
        repeats = f" ×{self.repeats}" * (self.repeats > 1)
        return f"{MODULATIONS[self.bits_per_symbol]} {self.code_rate}{repeats}"


# Bits per symbol, then code rate, then the threshold in dB from benchmarks/thresholds.py.
_MEASURED = {
    2: {"1/5": -3.9, "2/9": -3.4, "1/4": -2.7, "2/7": -2.0, "1/3": -1.4, "3/8": -0.6,
        "5/12": -0.1, "11/24": 0.5, "1/2": 1.1, "5/9": 1.7, "3/5": 2.3, "2/3": 3.1},
    4: {"3/8": 4.2, "5/12": 5.0, "11/24": 5.7, "1/2": 6.3, "13/24": 7.0, "7/12": 7.5, "5/8": 8.2,
        "2/3": 8.9, "17/24": 9.6},
    6: {"1/2": 10.4, "13/24": 11.4, "7/12": 12.2, "5/8": 12.9, "2/3": 13.7, "3/4": 15.5,
        "5/6": 17.1},
    8: {"2/3": 18.3, "3/4": 20.2, "5/6": 22.5},
    10: {"3/4": 25.2, "5/6": 27.6},
}  # fmt: skip
_REPEATED_QPSK = {"1/5": (128, 96, 64, 48, 32, 24, 16, 12, 8, 6, 4, 3, 2), "1/4": (2,), "1/3": (2,)}
_MARGIN_DB = (12.8, 1.0)  # the weights of `margin_terms`, fitted by the same script

MCS: tuple[Mcs, ...] = (
    *(
        Mcs(2, Fraction(rate), repeats, _MEASURED[2][rate] - 10 * math.log10(repeats))
        for rate, counts in _REPEATED_QPSK.items()
        for repeats in counts
    ),
    *(
        Mcs(bits, Fraction(rate), 1, threshold)
        for bits, thresholds in _MEASURED.items()
        for rate, threshold in thresholds.items()
    ),
)
"""In order of rising efficiency and threshold. Indices are transmitted: the order is a format."""


def segment(size: int, mcs: Mcs) -> tuple[int, Ldpc]:
    """Cut `size` bytes and their CRC into equal blocks. Return their count and their code."""
    if not isinstance(size, Integral) or size < 0:
        raise ValueError(f"size must be a whole number of bytes, 0 or more: {size!r}")
    bits = 8 * (int(size) + CRC_BYTES)
    blocks = -(-bits // longest_block(mcs.code_rate))
    code = Ldpc.for_rate(-(-bits // blocks), mcs.code_rate, mcs.bits_per_symbol)
    return blocks if size else 0, code


def symbol_count(size: int, mcs: Mcs) -> int:
    """The complex symbols that carry `size` bytes."""
    blocks, code = segment(size, mcs)
    return blocks * code.n // mcs.bits_per_symbol * mcs.repeats


def payload_size(symbols: int, mcs: Mcs) -> int:
    """The most bytes that so many symbols carry."""
    size = max(int(symbols * mcs.efficiency / 8) - CRC_BYTES + 1, 0)
    while symbol_count(size, mcs) > symbols:
        size -= 1
    return size


def margin_terms(size: int, mcs: Mcs) -> tuple[float, float]:
    """The empirical shape of a short block's loss, which grows with the bits per symbol."""
    shortness = segment(size, mcs)[1].k ** (-1 / 3) - longest_block(mcs.code_rate) ** (-1 / 3)
    return shortness, shortness * float(mcs.bits_per_symbol * mcs.code_rate)


def required_snr_db(mcs: Mcs, size: int) -> float:
    """The Es/N0 on AWGN at which each code block of `size` bytes fails about once in 1,000."""
    return mcs.threshold_db + math.sumprod(_MARGIN_DB, margin_terms(size, mcs))
