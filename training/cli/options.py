"""Options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from ..evaluation.result import Result
from ..setting import DEFAULT_SNR_RANGE, Setting

if TYPE_CHECKING:
    from ..models.base import PatchModel

FIGURES = (".png", ".pdf", ".svg")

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
            wishes = [*self.given.items(), *Setting().to_json().items()]  # defaults settle a tie
            return [str(stored[name]) == str(wish).lower() for name, wish in wishes]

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


def open_model(
    weights: Path | None, options: SettingOptions, device: str | None
) -> tuple["PatchModel", Setting, tuple[float, float]]:
    """Return the model on its device, the setting that was meant, and the SNRs it is meant for."""
    from ..hardware import pick_device
    from ..models.weights import load

    model = load(weights).to(pick_device(device))
    link = options.resolve(*model.trained_for)
    model.check_setting(link)
    alike = (snrs for known, snrs in model.trained_for.items() if known.problem == link.problem)
    return model, link, model.trained_for.get(link) or next(alike, DEFAULT_SNR_RANGE)


def check_output(path: Path, suffixes: tuple[str, ...], *others: Path) -> None:
    """Refuse, before any work, a file of the wrong kind or one that the command needs elsewhere."""
    for other in others:
        if path.resolve() == other.resolve() or (
            path.exists() and other.exists() and path.samefile(other)
        ):
            raise ValueError(f"writing {path} would overwrite {other}. Choose another name.")
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise ValueError(f"{path} must be a file that ends in {' or '.join(suffixes)}.")
