"""Settings and channels as files store them."""

from pathlib import Path
from typing import Any, Self, TypedDict

import numpy as np
from msgspec import UNSET, Struct, UnsetType

from ...reference import Code
from .setting import Setting
from .snr import snr_range


class _Blocks(Struct):
    """A and B of a user's own code, stacked."""

    real: list[list[list[list[float]]]]
    imag: list[list[list[list[float]]]]


class SettingRecord(Struct, kw_only=True, forbid_unknown_fields=True):
    """A setting. Subclasses add what a file keeps beside each one."""

    scheme: str = "alamouti"
    nt: int | None = None
    nr: int = 2
    ratio: str | float = "1/8"
    rate: str | float | UnsetType | None = UNSET
    streams: int | UnsetType | None = UNSET
    code: _Blocks | UnsetType = UNSET

    def __post_init__(self) -> None:
        _ = self.setting  # so that validation names the file

    @classmethod
    def of(cls, setting: Setting, **more: Any) -> Self:
        """Record a setting."""
        if setting.rate is not None:
            more["rate"] = str(setting.rate)
        if setting.streams:
            more["streams"] = setting.streams
        if isinstance(setting.scheme, Code):
            blocks = np.stack([setting.scheme.A, setting.scheme.B])
            more["code"] = _Blocks(blocks.real.tolist(), blocks.imag.tolist())
        return cls(
            scheme=setting.name, nt=setting.nt, nr=setting.nr, ratio=str(setting.ratio), **more
        )

    @property
    def setting(self) -> Setting:
        """What was recorded."""
        scheme: str | Code = self.scheme
        if self.code is not UNSET:
            scheme = Code(self.scheme, *np.array(self.code.real) + 1j * np.array(self.code.imag))
        rate = None if self.rate is UNSET else self.rate
        return Setting(scheme, self.nt, self.nr, self.ratio, rate, self.streams or None)


class RangeRecord(SettingRecord, kw_only=True):
    """A setting with the SNRs that it is trained over."""

    snr_db: float | list[float]

    def __post_init__(self) -> None:
        super().__post_init__()
        self.snr_db = list(snr_range(self.snr_db))


class ChannelRecord(TypedDict, total=False):
    """Those of `Channel`'s arguments that are not the default, and what was found in a file."""

    fading: str
    coherence: int
    delay_spread_ns: float
    speed_kmh: float
    carrier_ghz: float
    subcarriers: int
    spacing_khz: float
    awgn: bool
    matrices: str
    axes: str
    variable: str
    scaling: str
    skip_blocked: bool
    scaled_by: float
    blocked: int
    correlation: float
    rician_k_db: float
    pilots: int | str
    csit: bool


_WORDS = {
    "fading": "{} fading",
    "coherence": "coherence {} blocks",
    "delay_spread_ns": "delay spread {:g} ns",
    "speed_kmh": "{:g} km/h",
    "carrier_ghz": "carrier {:g} GHz",
    "subcarriers": "{} subcarriers",
    "spacing_khz": "spacing {:g} kHz",
    "awgn": "AWGN",
    "matrices": "channels from {name}",
    "variable": "variable {}",
    "scaling": "each {} scaled",
    "scaled_by": "scaled by {:.4g}",
    "blocked": "{} blocked ({fate})",
    "correlation": "correlation {:g}",
    "rician_k_db": "Rician K = {:g} dB",
    "pilots": "{} pilots",
    "csit": "H known to the transmitter",
}


def describe_channel(record: ChannelRecord) -> str:
    """Put a channel in words. The default needs none."""
    name = Path(record.get("matrices", "")).name
    fate = "left out" if record.get("skip_blocked") else "kept as outages"
    present = (key for key in _WORDS if key in record)
    return ", ".join(_WORDS[key].format(record.get(key), name=name, fate=fate) for key in present)
