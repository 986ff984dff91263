"""`stjscc.Channel`: from a few options to the parts that a link is made of."""

from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import cast

from ..formats.atomic import StrPath
from .csi import Budget, Perfect, Pilots, PilotsInEachFade, ReceiverCSI
from .fading import Fading, FastFading, FlatFading, Measured, NoFading, Scattering
from .precoding import Eigenbeams, OpenLoop, TransmitterCSI
from .records import ChannelRecord, describe_channel
from .setting import Setting

MAX_PILOTS = 4096


@dataclass(frozen=True, kw_only=True)
class Channel:
    """Block fading of unit mean power. By default Rayleigh, which the receiver knows exactly.

    Attributes:
        correlation: Between neighbouring antennas at each end, from 0 to below 1.
        rician_k_db: The power of a line of sight over that of the scattered paths.
        awgn: No fading: H = 1, for one antenna at each end.
        matrices: A `.npy` file of (N, Nr, Nt) matrices to draw from, scaled as a whole.
        pilots: Extra channel uses for each image, from which the receiver estimates H: their
            number, or a share of the image's own uses, such as "2%".

    >>> print(Channel(rician_k_db=6, pilots=8))
    Rician K = 6 dB, 8 pilots
    """

    fading: str = "slow"
    coherence: int = 1
    correlation: float = 0.0
    rician_k_db: float | None = None
    awgn: bool = False
    matrices: StrPath | None = None
    pilots: int | str | None = None
    csit: bool = False

    def __post_init__(self) -> None:
        if self.fading not in ("slow", "fast"):
            raise ValueError(f"unknown fading {self.fading!r}. Choose from: slow, fast.")
        if not (isinstance(self.correlation, Real) and 0 <= self.correlation < 1):
            raise ValueError(f"correlation must be from 0 to below 1, not {self.correlation!r}.")
        k_db = self.rician_k_db
        if k_db is not None and not (isinstance(k_db, Real) and -100 <= k_db <= 100):
            raise ValueError(f"the Rician K must be from -100 to 100 dB, not {k_db!r}.")
        if not isinstance(self.awgn, bool):
            raise ValueError(f"awgn must be true or false, not {self.awgn!r}.")
        pilots = None if self.pilots is None else _parse_pilots(self.pilots)
        if self.awgn + (self.matrices is not None) + bool(self.correlation or k_db is not None) > 1:
            raise ValueError("choose one of AWGN, a file of channels, and correlation or Rician K.")
        if self.awgn and self.pilots:
            raise ValueError("an AWGN channel has no H to estimate, so it takes no pilots.")
        vars(self).update(  # as plain values, which JSON takes
            correlation=float(self.correlation),
            rician_k_db=None if k_db is None else float(k_db),
            matrices=None
            if self.matrices is None
            else str(Path(self.matrices).expanduser().resolve()),
            pilots=pilots,
        )

    @property
    def is_flat(self) -> bool:
        """Whether one H lasts for a whole image, so that it has no G axis."""
        return self.fading == "slow"

    @cached_property
    def _flat(self) -> FlatFading:
        if self.matrices:
            return Measured(Path(self.matrices))
        return NoFading() if self.awgn else Scattering(self.correlation, self.rician_k_db)

    @cached_property
    def distribution(self) -> Fading:
        """How H is drawn."""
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
        if isinstance(self.distribution, FastFading):
            return PilotsInEachFade(self.distribution, budget)
        return Pilots(self._flat, budget)

    def check(self, setting: Setting) -> None:
        """Refuse a setting whose antennas this channel cannot serve."""
        if isinstance(self.pilots, int):
            Budget(self.pilots).uses(setting.nt, 1)
        self.distribution.check(setting)

    def arguments(self) -> ChannelRecord:
        """Return what differs from the default."""
        given = {name: v for name, v in asdict(self).items() if v != getattr(Channel, name)}
        return cast(ChannelRecord, given)

    def record(self) -> ChannelRecord:
        """Return what a result keeps: that, and the factor by which a file was scaled."""
        if isinstance(self.distribution, Measured):
            return self.arguments() | {"scaled_by": self.distribution.scale}
        return self.arguments()

    def content(self) -> bytes:
        """Return the matrices that are drawn from, for a checksum."""
        fading = self.distribution
        return fading.matrices.numpy().tobytes() if isinstance(fading, Measured) else b""

    def __str__(self) -> str:
        return describe_channel(self.arguments()) or "Rayleigh"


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
