"""Options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from ..evaluation.result import Result
from ..setting import Setting

Snrs = Annotated[list[float] | None, Parameter(consume_multiple=True)]
Switch = Annotated[bool | None, Parameter(negative_bool="no-", negative=None)]


@Parameter(name="*", group="Setting")
@dataclass(frozen=True, kw_only=True)
class SettingOptions:
    """The link.

    Attributes:
        scheme: alamouti, ostbc-1/2, ostbc-3/4 or multiplexing. [default: alamouti]
        nt: Transmit antennas. [default: the scheme's own, and 2 for multiplexing]
        nr: Receive antennas. [default: 2]
        ratio: Channel uses per pixel value, such as 1/8 or 0.125. [default: 1/8]
    """

    scheme: str | None = None
    nt: int | None = None
    nr: int | None = None
    ratio: str | None = None

    @property
    def given(self) -> dict[str, Any]:
        """The options that were typed."""
        return {name: value for name, value in vars(self).items() if value is not None}

    def resolve(self, *known: Setting) -> Setting:
        """Return the setting, with what was left out taken from the nearest of `known`."""
        if not known:
            return Setting(**self.given)

        def agreement(setting: Setting) -> list[bool]:
            stored = setting.to_json()
            return [str(stored[name]) == str(typed).lower() for name, typed in self.given.items()]

        defaults = dict(vars(max(known, key=agreement)))
        if self.scheme is not None and self.scheme.lower() != defaults["scheme"]:
            del defaults["nt"]
        return Setting(**defaults | self.given)


@Parameter(name="*", group="Images and output")
@dataclass(frozen=True, kw_only=True)
class ScoreOptions:
    """What is scored, and where the result goes.

    Attributes:
        data: bundled, cifar10, or a path: CIFAR-10, a folder of images, an image or a .npy file.
        split: The images to score. Data without a test split is scored whole.
        limit: Score only the first so many images.
        seed: Of the channels and the noise.
        json: Also write the result to this JSON file.
        csv: Also write the points to this CSV file.
    """

    data: str = "bundled"
    split: Literal["test", "validation", "train"] = "test"
    limit: int | None = None
    seed: int = 0
    json: Path | None = None
    csv: Path | None = None

    def __post_init__(self) -> None:
        # Before the work, so that none is lost; and no slip of the hand overwrites weights or data.
        for suffix, path in ((".json", self.json), (".csv", self.csv)):
            if path and (path.is_dir() or (path.exists() and path.suffix.lower() != suffix)):
                raise ValueError(f"{path} exists and is not a {suffix} file. Choose another name.")
        if self.json and self.json.exists() and self.json.stat().st_size:
            Result.load(self.json)
