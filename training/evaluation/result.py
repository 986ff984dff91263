"""The one form of every curve, learned or not, and its JSON and CSV files."""

import csv
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import Any

import msgspec

from ..formats.atomic import StrPath, write_bytes
from ..formats.versioned import read_json, validate, versions, write_json
from ..link.records import ChannelRecord, SettingRecord, describe_channel
from ..link.setting import Number, Setting
from .point import COLUMNS, Point, from_json, ratio_text

FORMAT = 2  # in format 1, all points had the setting's ratio
_CALLED = "a result file"

Progress = Callable[[int, int], None]
"""Called, while a result is measured, with the amount done so far and the total."""


@dataclass(frozen=True)
class Result:
    """Image quality against SNR and ratio, with what it takes to measure it again.

    Attributes:
        points: One for each SNR, at one ratio after another.
        method: What sent the images: a model's name, or a baseline's.
        setting: The scheme, antennas and nominal ratio; of several ratios, the first.
        channel: How it differs from Rayleigh fading that is known exactly: `Channel`'s
            arguments and, for a file of matrices, the factor `scaled_by`.
        data: The data set's name or path.
        split: Which of its images were scored.
        images: How many.
        draws: Channel draws for each image.
        seed: The seed of the channels and the noise.
        true_ratio: Channel uses, padding and pilots included, per value of the original images.
            With several ratios, only the points have it.
        details: What is particular to the method, such as an assumed SNR or an outage rule.
            A list has an entry for each point.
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
    def ratios(self) -> list[float]:
        """The nominal ratios of the points, as far as they are known."""
        return list(dict.fromkeys(point.ratio for point in self.points if point.ratio))

    @property
    def curve(self) -> dict[float, float]:
        """Mean PSNR by SNR, of a result with one ratio."""
        if len(self.ratios) > 1:
            raise ValueError(
                "this result has several ratios, and so no one curve. Take one with `at`."
            )
        return {point.snr_db: point.psnr_db for point in self.points}

    @property
    def label(self) -> str:
        """What a legend calls the result."""
        return self.describe(with_ratio=len(self.ratios) < 2)

    def at(self, *, snr_db: Sequence[float] = (), ratios: Sequence[Number] = ()) -> "Result":
        """Keep the points at any of these SNRs and ratios. What is left out does not narrow."""
        wanted = [ratio_text(float(Setting(ratio=ratio).ratio)) for ratio in ratios]
        is_kept = [
            (not snr_db or point.snr_db in snr_db)
            and (not wanted or point.ratio is None or ratio_text(point.ratio) in wanted)
            for point in self.points
        ]
        if not (points := list(compress(self.points, is_kept))):
            raise ValueError(f"{self.label} has no point at that SNR and ratio.")
        details = {
            name: list(compress(value, is_kept)) if isinstance(value, list) else value
            for name, value in self.details.items()
        }
        first: Any = points[0].ratio
        setting = self.setting and replace(self.setting, ratio=first or self.setting.ratio)
        return replace(self, points=points, setting=setting, details=details)

    def describe(self, *, with_ratio: bool) -> str:
        """Put the method, the setting and the channel in words."""
        assumed, link = self.details.get("assumed_snr_db"), self.setting
        setting = link and (link if with_ratio else f"{link.label} {link.nt}×{link.nr}")
        if self.channel.get("awgn") and not (with_ratio and link):
            setting = None  # one antenna leaves no choice of scheme
        parts = [self.method, setting, describe_channel(self.channel)]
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
        """Write the points as a table of numbers, one row for each."""
        text = io.StringIO()
        rows = [point.to_json() for point in self.points]
        writer = csv.DictWriter(text, dict.fromkeys(name for row in rows for name in row))
        writer.writeheader()
        writer.writerows(rows)
        write_bytes(path, text.getvalue().encode())

    @classmethod
    def load(cls, path: StrPath) -> "Result":
        """Read a JSON or CSV result. One written by hand needs only `snr_db` and `psnr_db`."""
        content = (
            _read_csv(path) if Path(path).suffix.lower() == ".csv" else read_json(path, FORMAT)
        )
        stored = {key: value for key, value in content.items() if value is not None}
        setting = stored.pop("setting", None)
        if isinstance(stored.get("points"), list):
            stored["points"] = list(map(from_json, stored["points"]))
        result = validate(path, {"method": Path(path).stem, "versions": {}} | stored, cls, _CALLED)
        if not result.points:
            raise ValueError(f"{path} has no points.")
        if setting:
            link = validate(path, setting, SettingRecord, _CALLED).setting
            shared: dict[str, Any] = {"ratio": float(link.ratio), "true_ratio": result.true_ratio}
            points = [point if point.ratio else replace(point, **shared) for point in result.points]
            result = replace(result, setting=link, points=points)
        found = {(p.snr_db, p.ratio, p.psnr_db) for p in result.points}
        if len(found) > len({point[:2] for point in found}):
            raise ValueError(f"{path} has two different points at one SNR and ratio.")
        return result


def _read_csv(path: StrPath) -> dict[str, Any]:
    try:
        lines = Path(path).read_text("utf-8-sig").splitlines()
        separator = max(",;\t", key=next(filter(str.strip, lines), "").count)
        rows = [row for row in csv.reader(lines, delimiter=separator) if any(map(str.strip, row))]
    except (UnicodeDecodeError, csv.Error) as error:
        raise ValueError(f"{path} is not a CSV file in UTF-8: {error}") from None
    names, *points = ([cell.strip() for cell in row] for row in rows or [[]])
    names = [name.lower() if name.lower() in COLUMNS else name for name in names]
    if not {"snr_db", "psnr_db"} <= set(names) or any(len(p) > len(names) for p in points):
        raise ValueError(
            f"{path} must have commas, semicolons or tabs between its columns and nowhere else, "
            "and snr_db and psnr_db in its first line."
        )
    return {"points": [{n: v for n, v in zip(names, p, strict=False) if v} for p in points]}
