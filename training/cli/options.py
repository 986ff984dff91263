"""Options that several commands share."""

from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, overload

from cyclopts import Parameter

from ..link.setting import AUTO, Setting
from ..link.snr import DEFAULT_SNR_RANGE
from . import terminal
from .importing import look_up
from .outputs import RESULT, TABLE, check_outputs

if TYPE_CHECKING:
    from torch import nn

    from ..link.channel import Channel
    from ..models.base import BuiltInModel

Snrs = Annotated[list[float] | None, Parameter(consume_multiple=True)]
Words = Annotated[list[str] | None, Parameter(consume_multiple=True)]
Switch = Annotated[bool | None, Parameter(negative_bool="no-", negative=None)]


@Parameter(name="*", group="Setting")
@dataclass(frozen=True, kw_only=True)
class SettingOptions:
    """The link.

    Attributes:
        scheme: alamouti, ostbc-1/2, ostbc-3/4, golden, multiplexing, learned (with --rate), or
            auto for the best one that the weights have. [default: alamouti; auto for photos]
        nt: Transmit antennas. [default: the scheme's fewest, and 2 where any will do]
        nr: Receive antennas. [default: 2]
        ratio: Channel uses per pixel value, such as 1/8 or 0.125. [default: 1/8]
        rate: Symbols per channel use of a learned code, such as 3/2 or 1.5.
        streams: Use only so many of the Nt antennas or, with --csit, beams. [default: all]
    """

    scheme: str | None = None
    nt: int | None = None
    nr: int | None = None
    ratio: str | None = None
    rate: str | None = None
    streams: int | None = None

    @property
    def given(self) -> dict[str, Any]:
        """The options that were typed."""
        return {name: value for name, value in vars(self).items() if value is not None}

    def resolve(self, *known: Setting) -> Setting:
        """Return the setting, with what was left out taken from the nearest of `known`."""
        if not known:
            return Setting(**self.given)

        def agreement(setting: Setting) -> list[bool]:
            wishes = [*self.given.items(), *vars(Setting()).items()]  # defaults settle a tie
            return [str(getattr(setting, name)) == str(wish).lower() for name, wish in wishes]

        best = max(known, key=agreement)
        defaults = {field.name: getattr(best, field.name) for field in fields(best)}
        if self.scheme is not None and self.scheme.lower() != defaults["scheme"]:
            del defaults["rate"], defaults["streams"]
            if self.scheme.lower() != AUTO:
                del defaults["nt"]
        elif self.nt not in (None, best.nt):
            del defaults["streams"]
        return Setting(**defaults | self.given)


@Parameter(name="*", group="Setting")
@dataclass(frozen=True, kw_only=True)
class SweepOptions(SettingOptions):
    """The link, at one ratio or several.

    Attributes:
        ratio: Channel uses per pixel value, one or several, such as 1/24 0.125. [default: 1/8]
    """

    ratio: Words = None  # type: ignore[assignment]

    @property
    def first(self) -> SettingOptions:
        """The options for the first ratio."""
        ratio: dict[str, Any] = {"ratio": self.ratio[0] if self.ratio else None}
        return SettingOptions(**self.given | ratio)


_IN_PYTHON = {
    "delay_spread": "delay_spread_ns",
    "speed": "speed_kmh",
    "carrier": "carrier_ghz",
    "spacing": "spacing_khz",
    "rician_k": "rician_k_db",
    "channels": "matrices",
    "channel_axes": "axes",
    "channel_variable": "variable",
    "channel_scaling": "scaling",
}


@Parameter(name="*", group="Channel")
@dataclass(frozen=True, kw_only=True)
class ChannelOptions:
    """What differs from slow, independent Rayleigh fading that only the receiver knows.

    Attributes:
        fading: slow for one H an image, fast for one a block, or a 3GPP model on an OFDM grid:
            tdl-a to tdl-e, or cdl-a to cdl-e. [default: slow]
        coherence: The blocks for which fast fading keeps each H. [default: 1]
        delay_spread: Of a 3GPP model, in ns. [default: 100]
        speed: The receiver's, in km/h. [default: 0]
        carrier: In GHz. [default: 3.5]
        subcarriers: How many the grid has. [default: 612]
        spacing: Between subcarriers, in kHz. [default: 30]
        csit: The transmitter knows H too, and sends on its strongest beams.
        pilots: Estimate H from so many extra channel uses or, for photos, a share such as 2%.
        correlation: Between neighbouring antennas at each end, from 0 to below 1.
        rician_k: The power of a line of sight over that of the scattered paths, in dB.
        awgn: No fading, and one antenna at each end.
        channels: Draw H from this .npy, .npz or .mat file, (N, Nr, Nt) or (N, G, Nr, Nt).
        channel_axes: The file's order of axes; DeepMIMO's is n,nr,nt,g. [default: n,g,nr,nt]
        channel_variable: Which of the file's arrays to read, if several could be meant.
        channel_scaling: Scale the whole set, or each draw, to unit mean power. [default: set]
        skip_blocked: Leave out the file's draws that are all zeros.
    """

    fading: str | None = None
    coherence: int | None = None
    delay_spread: float | None = None
    speed: float | None = None
    carrier: float | None = None
    subcarriers: int | None = None
    spacing: float | None = None
    csit: bool = False
    pilots: str | None = None
    correlation: float | None = None
    rician_k: float | None = None
    awgn: bool = False
    channels: Path | None = None
    channel_axes: str | None = None
    channel_variable: str | None = None
    channel_scaling: Literal["set", "draw"] | None = None
    skip_blocked: bool = False

    def resolve(self, base: "Channel | None" = None) -> "Channel":
        """Return the channel, with what was left out taken from `base`."""
        from ..link.channel import RAYLEIGH

        typed = {n: v for n, v in vars(self).items() if v is not None and v is not False}
        return replace(base or RAYLEIGH, **{_IN_PYTHON.get(n, n): v for n, v in typed.items()})

    def antennas(self, setting: SettingOptions) -> SettingOptions:
        """Fill in the single antennas that AWGN implies."""
        implied: dict[str, Any] = {"scheme": "multiplexing", "nt": 1, "nr": 1}
        return SettingOptions(**implied | setting.given) if self.awgn else setting


@Parameter(name="*", group="Images and output")
@dataclass(frozen=True, kw_only=True)
class ScoreOptions:
    """What is scored, and where the result goes.

    Attributes:
        data: bundled, cifar10, kodak, or the path of CIFAR-10, a folder, an image or a .npy file.
        split: The images to score. Data without a test split is scored whole.
        limit: Score only the first so many images.
        seed: Of the channels and the noise.
        metric: Scores beside PSNR, SSIM and MS-SSIM: lpips, lpips-vgg, or a function of your own
            as package.module:function.
        json: Also write the result to this JSON file.
        csv: Also write the points to this CSV file.
    """

    data: str = "bundled"
    split: Literal["test", "validation", "train"] = "test"
    limit: int | None = None
    seed: int = 0
    metric: Words = None
    json: Path | None = None
    csv: Path | None = None

    def __post_init__(self) -> None:
        check_outputs([(self.json, RESULT), (self.csv, TABLE)])


OwnClass = Annotated[
    str | None,
    Parameter(name="--model", help="The class of a model of your own, as package.module:Class."),
]


@overload
def open_model(weights: Path | None, device: str | None) -> "BuiltInModel": ...
@overload
def open_model(
    weights: Path | None,
    device: str | None,
    own: str | None,
    setting: SettingOptions = SettingOptions(),
) -> "nn.Module": ...
def open_model(
    weights: Path | None,
    device: str | None,
    own: str | None = None,
    setting: SettingOptions = SettingOptions(),
) -> "nn.Module":
    """Return the model on its device. Without weights, one's `own` class is built for a setting."""
    from ..hardware import pick_device
    from ..loop.own import build, load_own
    from ..models.weights import load

    if own is None:
        return load(weights).to(pick_device(device))
    if weights:
        return load_own(look_up(own), weights).to(pick_device(device))
    model = build(look_up(own), setting.resolve())
    if any(parameter.requires_grad for parameter in model.parameters()):
        terminal.notes.print(f"Without --weights, {own} has the weights that it starts with.")
    return model.eval().to(pick_device(device))


def trained_range(model: "nn.Module", link: Setting) -> tuple[float, float]:
    """Return the SNRs that the nearest trained link is meant for: the narrowest, for `auto`."""
    from ..models.base import BuiltInModel
    from ..models.card import card_of, nearest
    from ..models.selection import supported

    rivals, known = [link], card_of(model).trained_for
    if link.scheme == AUTO:
        rivals = []
        with suppress(ValueError):  # another model may yet serve it
            rivals = supported(model, link)
    if isinstance(model, BuiltInModel):
        ranges = [known.get(model.nearest(each), DEFAULT_SNR_RANGE) for each in rivals]
    else:
        ranges = [known[nearest(each, known)] for each in rivals if known]
    return min(ranges, key=lambda snrs: snrs[1] - snrs[0], default=DEFAULT_SNR_RANGE)
