"""The one form of every curve, learned or not, and its JSON and CSV files."""

import csv
import io
import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from ..formats.atomic import StrPath, write_bytes
from ..formats.versioned import read_json, validate, versions, write_json
from ..link.records import ChannelRecord, SettingRecord, describe_channel
from ..link.setting import Setting

FORMAT = 1
_CALLED = "a result file"

Progress = Callable[[int, int], None]
"""Called, while a result is measured, with the amount done so far and the total."""


@dataclass(frozen=True)
class Point:
    """The scores at one SNR. What does not apply, or is not known, is None.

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
    per_image: dict[str, NDArray[np.float64]] = field(
        default_factory=dict, repr=False, compare=False
    )

    def __post_init__(self) -> None:
        for name, value in self.to_json().items():
            if value is not None and not math.isfinite(value):
                raise ValueError(f"{name} must be a finite number, not {value!r}")

    def to_json(self) -> dict[str, Any]:
        """Return the point as stored in files."""
        return {name: getattr(self, name) for name in _COLUMNS}


_COLUMNS = [column.name for column in fields(Point) if column.name != "per_image"]


@dataclass(frozen=True)
class Result:
    """A curve of image quality against SNR, with what it takes to measure it again.

    Attributes:
        points: One for each SNR.
        method: What sent the images: a model's name, or a baseline's.
        setting: The scheme, antennas and nominal ratio.
        channel: How it differs from Rayleigh fading that is known exactly: `Channel`'s
            arguments and, for a file of matrices, the factor `scaled_by`.
        data: The data set's name or path.
        split: Which of its images were scored.
        images: How many.
        draws: Channel draws for each image.
        seed: The seed of the channels and the noise.
        true_ratio: Channel uses, padding and pilots included, per value of the original images.
        details: What is particular to the method, such as an assumed SNR or an outage rule.
        versions: Of stjscc and the libraries that the scores depend on.
    """

    points: list[Point]
    method: str
    setting: Setting | None = None
    channel: ChannelRecord = field(default_factory=ChannelRecord)
    data: str | None = None
    split: str | None = None
    images: int | None = None
    draws: int | None = None
    seed: int | None = None
    true_ratio: float | None = None
    details: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=versions)

    @property
    def curve(self) -> dict[float, float]:
        """Mean PSNR by SNR."""
        return {point.snr_db: point.psnr_db for point in self.points}

    @property
    def label(self) -> str:
        """What a legend calls the curve."""
        assumed = self.details.get("assumed_snr_db")
        parts = [self.method, self.setting, describe_channel(self.channel)]
        parts.append(None if assumed is None else f"assuming {assumed} dB")
        return ", ".join(str(part) for part in parts if part)

    @property
    def scope(self) -> str:
        """Which images were scored, in words."""
        return f"{self.images} images of {Path(self.data or '').name} ({self.split})"

    def to_json(self) -> dict[str, Any]:
        """Return the result as stored in files."""
        setting = self.setting and msgspec.to_builtins(SettingRecord.of(self.setting))
        points = [point.to_json() for point in self.points]
        return {"format": FORMAT} | vars(self) | {"setting": setting, "points": points}

    def save(self, path: StrPath) -> None:
        """Write the result as JSON."""
        write_json(path, self.to_json())

    def save_csv(self, path: StrPath) -> None:
        """Write the points as a table of numbers, one row for each SNR."""
        text = io.StringIO()
        writer = csv.DictWriter(text, _COLUMNS)
        writer.writeheader()
        writer.writerows(point.to_json() for point in self.points)
        write_bytes(path, text.getvalue().encode())

    @classmethod
    def load(cls, path: StrPath) -> "Result":
        """Read a JSON or CSV result. One written by hand needs only `snr_db` and `psnr_db`."""
        content = (
            _read_csv(path) if Path(path).suffix.lower() == ".csv" else read_json(path, FORMAT)
        )
        stored = {key: value for key, value in content.items() if value is not None}
        setting = stored.pop("setting", None)
        result = validate(path, {"method": Path(path).stem, "versions": {}} | stored, cls, _CALLED)
        if not result.points:
            raise ValueError(f"{path} has no points.")
        if len({(p.snr_db, p.psnr_db) for p in result.points}) > len(result.curve):
            raise ValueError(f"{path} has two different points at one SNR.")
        record = setting and validate(path, setting, SettingRecord, _CALLED)
        return replace(result, setting=record.setting if record else None)


def _read_csv(path: StrPath) -> dict[str, Any]:
    try:
        lines = Path(path).read_text("utf-8-sig").splitlines()
        rows = [row for row in csv.reader(lines) if any(map(str.strip, row))]
    except (UnicodeDecodeError, csv.Error) as error:
        raise ValueError(f"{path} is not a CSV file in UTF-8: {error}") from None
    names, *points = ([cell.strip() for cell in row] for row in rows or [[]])
    if not {"snr_db", "psnr_db"} <= set(names) or any(len(p) > len(names) for p in points):
        raise ValueError(
            f"{path} must have commas between its columns and nowhere else, and snr_db and "
            "psnr_db in its first line."
        )
    return {"points": [{n: v for n, v in zip(names, p, strict=False) if v} for p in points]}
