"""`stjscc.Channel`: from a few options to the parts that a link is made of."""

from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any, cast

from ..data.channel_files import SCALINGS, Matrices, parse_axes, read_matrices
from ..formats.atomic import StrPath
from .csi import Budget, Perfect, Pilots, PilotsInEachFade, ReceiverCSI
from .fading import Fading, FastFading, FlatFading, NoFading, Scattering, WidebandFading
from .interpolation import GridPilots
from .multipath import PROFILES, Multipath
from .precoding import Eigenbeams, OpenLoop, TransmitterCSI
from .records import ChannelRecord, describe_channel
from .setting import Setting
from .supplied import DrawChannel, FromFunction, Measured, MeasuredWideband

MAX_PILOTS, MAX_COHERENCE = 4096, 10**9
FILE_OPTIONS = ("axes", "variable", "scaling", "skip_blocked")

_FADINGS = ("slow", "fast", *PROFILES)
_GRID_OPTIONS = ("delay_spread_ns", "speed_kmh", "carrier_ghz", "subcarriers", "spacing_khz")


@dataclass(frozen=True, kw_only=True)
class Channel:
    """Fading of unit mean power. By default slow Rayleigh, which only the receiver knows.

    Attributes:
        fading: "slow" for one H an image, "fast" for one a block, "tdl-a" to "tdl-e" or "cdl-a"
            to "cdl-e" for 3GPP's models on an OFDM grid, or a function (nr, nt, generator) that
            returns one image's H.
        coherence: The blocks for which fast fading keeps each H.
        delay_spread_ns: Of a 3GPP model: the root mean square of its paths' delays.
        speed_kmh: The receiver's.
        carrier_ghz: The frequency in the middle of the grid.
        subcarriers: How many the grid has.
        spacing_khz: How far apart they are.
        correlation: Between neighbouring antennas at each end, from 0 to below 1.
        rician_k_db: The power of a line of sight over that of the scattered paths.
        awgn: No fading: H = 1, for one antenna at each end.
        matrices: A `.npy`, `.npz` or `.mat` file to draw from, (N, Nr, Nt) or (N, G, Nr, Nt).
        axes: The order of its axes if it is another, such as DeepMIMO's "n,nr,nt,g".
        variable: Which of its arrays to read, if several could be meant.
        scaling: What gets a mean power of 1: the whole "set", or each "draw".
        skip_blocked: Leave out the draws that are all zeros. Otherwise nothing arrives over them.
        pilots: Extra channel uses for each image or fast fade, from which the receiver estimates
            H: their number, or a share of the data's uses, such as "2%".
        csit: The transmitter knows H as the receiver does, and sends on its strongest beams.

    >>> print(Channel(rician_k_db=6, pilots=8))
    Rician K = 6 dB, 8 pilots
    >>> print(Channel(fading="tdl-c", delay_spread_ns=300, speed_kmh=30))
    tdl-c fading, delay spread 300 ns, 30 km/h
    """

    fading: str | DrawChannel = "slow"
    coherence: int = 1
    delay_spread_ns: float = 100.0
    speed_kmh: float = 0.0
    carrier_ghz: float = 3.5
    subcarriers: int = 612
    spacing_khz: float = 30.0
    correlation: float = 0.0
    rician_k_db: float | None = None
    awgn: bool = False
    matrices: StrPath | None = None
    axes: str | None = None
    variable: str | None = None
    scaling: str = "set"
    skip_blocked: bool = False
    pilots: int | str | None = None
    csit: bool = False

    def __post_init__(self) -> None:
        plain = vars(self)  # which gets values that compare equal, and that JSON takes
        plain["fading"] = _parse_fading(self.fading)
        if self.matrices is not None:
            plain["matrices"] = str(Path(self.matrices).expanduser().resolve())
        if self.axes is not None:
            plain["axes"] = parse_axes(self.axes)
        if self.pilots is not None:
            plain["pilots"] = _parse_pilots(self.pilots)
        self._check_values()
        self._check_combination()
        for field in fields(Channel):
            if field.type in (int, float, float | None) and plain[field.name] is not None:
                plain[field.name] = (int if field.type is int else float)(plain[field.name])

    def _check_values(self) -> None:
        if not (isinstance(self.correlation, Real) and 0 <= self.correlation < 1):
            raise ValueError(f"correlation must be from 0 to below 1, not {self.correlation!r}.")
        k_db = self.rician_k_db
        if k_db is not None and not (isinstance(k_db, Real) and -100 <= k_db <= 100):
            raise ValueError(f"the Rician K must be from -100 to 100 dB, not {k_db!r}.")
        blocks = self.coherence
        if not (isinstance(blocks, Real) and 1 <= blocks <= MAX_COHERENCE and not blocks % 1):
            raise ValueError(
                f"coherence must be from 1 to {MAX_COHERENCE:,} whole blocks, not {blocks!r}."
            )
        if self.scaling not in SCALINGS:
            raise ValueError(f"scaling must be {' or '.join(SCALINGS)}, not {self.scaling!r}.")
        for name in ("awgn", "skip_blocked", "csit"):
            if not isinstance(value := getattr(self, name), bool):
                raise ValueError(f"{name} must be true or false, not {value!r}.")
        if self.fading in PROFILES:
            self._multipath()  # which refuses an impossible grid

    def _check_combination(self) -> None:
        given, is_3gpp = self.arguments(), self.fading in PROFILES
        for options, allowed, owner in (
            (["coherence"], self.fading == "fast", "fast fading"),
            (_GRID_OPTIONS, is_3gpp, "tdl or cdl fading"),
            (FILE_OPTIONS, self.matrices is not None, "a file of channels"),
        ):
            if not allowed and (stray := [name for name in options if name in given]):
                raise ValueError(f"{stray[0]} goes only with {owner}.")
        scatters = "rician_k_db" in given or ("correlation" in given and not is_3gpp)
        if self.awgn + ("matrices" in given) + scatters + (self.fading not in ("slow", "fast")) > 1:
            raise ValueError(
                "choose one of AWGN, a file of channels, a function, tdl or cdl fading, "
                "and correlation or Rician K."
            )
        if self.awgn and self.pilots:
            raise ValueError("an AWGN channel has no H to estimate, so it takes no pilots.")
        if self.awgn and self.fading == "fast":
            raise ValueError("an AWGN channel does not fade, so it cannot fade fast.")

    @cached_property
    def file(self) -> Matrices | None:
        """What `matrices` holds."""
        if self.matrices is None:
            return None
        return read_matrices(
            Path(self.matrices),
            self.axes,
            self.variable,
            self.scaling,
            skip_blocked=self.skip_blocked,
        )

    @property
    def is_flat(self) -> bool:
        """Whether one H is sure to last for a whole image, so that it has no G axis."""
        return self.fading == "slow" and not self._wideband

    @cached_property
    def distribution(self) -> Fading:
        """How H is drawn."""
        if self._wideband:
            return self._wideband
        return self._flat if self.is_flat else FastFading(self._flat, self.coherence)

    @cached_property
    def transmitter(self) -> TransmitterCSI:
        """What the transmitter knows of H."""
        return Eigenbeams() if self.csit else OpenLoop()

    @cached_property
    def receiver(self) -> ReceiverCSI:
        """What the receiver knows of H."""
        if self.pilots is None:
            return Perfect()
        if isinstance(self.pilots, str):
            budget = Budget(share=float(self.pilots[:-1]) / 100)
        else:
            budget = Budget(self.pilots)
        if self._wideband:
            return GridPilots(self._wideband, budget)
        if isinstance(self.distribution, FastFading):
            return PilotsInEachFade(self.distribution, budget)
        return Pilots(self._flat, budget)

    @cached_property
    def _flat(self) -> FlatFading:
        if self.file:
            return Measured(self.file)
        return NoFading() if self.awgn else Scattering(self.correlation, self.rician_k_db)

    @cached_property
    def _wideband(self) -> WidebandFading | None:
        if callable(self.fading):
            return FromFunction(self.fading)
        if self.fading in PROFILES:
            return self._multipath()
        if self.fading not in _FADINGS:
            raise ValueError(f"no file holds the {self.fading}. Give it as Channel(fading=...).")
        if not self.file or self.file.values.ndim == 3:
            return None
        if self.fading == "fast":
            raise ValueError(
                f"{self.matrices} has an H for each block, so it takes no fast fading."
            )
        return MeasuredWideband(self.file)

    def _multipath(self) -> Multipath:
        grid = {name: getattr(self, name) for name in _GRID_OPTIONS}
        return Multipath(str(self.fading), correlation=self.correlation, **grid)

    def check(self, setting: Setting) -> None:
        """Refuse a setting whose antennas this channel cannot serve."""
        if isinstance(self.pilots, int):
            Budget(self.pilots).uses(setting.nt, 1)
        self.distribution.check(setting)

    def arguments(self) -> ChannelRecord:
        """Return what differs from the default. Of a function, that is only its name."""
        values: dict[str, Any] = {
            field.name: getattr(self, field.name) for field in fields(Channel)
        }
        if callable(self.fading):
            values["fading"] = str(FromFunction(self.fading))
        return cast(ChannelRecord, {n: v for n, v in values.items() if v != getattr(Channel, n)})

    def record(self) -> ChannelRecord:
        """Return what a result keeps: that, and a file's scaling factor and blocked draws."""
        record = self.arguments()
        if self.file and self.file.scale:
            record["scaled_by"] = self.file.scale
        if self.file and self.file.blocked:
            record["blocked"] = self.file.blocked
        return record

    def content(self) -> bytes:
        """Return the matrices that are drawn from, for a checksum."""
        return self.file.values.tobytes() if self.file else b""

    def __str__(self) -> str:
        return describe_channel(self.arguments()) or "Rayleigh"


def _parse_fading(given: str | DrawChannel) -> str | DrawChannel:
    """Also take the name under which `arguments` lists a function, so that records can be read."""
    if callable(given) or str(given).startswith("function "):
        return given
    if (name := str(given).strip().lower().replace("_", "-")) not in _FADINGS:
        raise ValueError(
            f"unknown fading {given!r}. Choose from: slow, fast, tdl-a to tdl-e, cdl-a to cdl-e."
        )
    return name


def _parse_pilots(given: int | str) -> int | str:
    text = str(given).strip()
    with suppress(ValueError):
        number = float(text.removesuffix("%"))
        if text.endswith("%") and 0 < number <= 100:
            return f"{number:g}%"
        if not text.endswith("%") and number in range(1, MAX_PILOTS + 1):
            return int(number)
    raise ValueError(f"pilots must be from 1 to {MAX_PILOTS}, or a share like 2%, not {given!r}.")


RAYLEIGH = Channel()
