"""The TDL and CDL models of 3GPP TR 38.901 on an OFDM grid. Sionna draws their paths."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from importlib import import_module
from numbers import Real
from typing import Any

import numpy as np
import torch
from scipy.constants import speed_of_light
from torch import Tensor

from ... import fast
from .draws import Draws
from .fading import WidebandFading
from .setting import Setting

PROFILES = tuple(f"{family}-{letter}" for family in ("tdl", "cdl") for letter in "abcde")
MAX_SUBCARRIERS = 2**15

_PREFIX = 1 / 14  # 5G's normal cyclic prefix, as a share of the rest of a symbol
_MOST_ENTRIES = 2**22  # of an image's moving H, which repeats after that to bound its memory
_AT_A_TIME = 2**14  # antenna pairs times symbols, since Sionna holds every ray of each


@dataclass(frozen=True)
class Multipath(WidebandFading):
    """Block j lies on subcarrier j mod `subcarriers`, across neighbouring OFDM symbols."""

    profile: str
    delay_spread_ns: float
    speed_kmh: float
    carrier_ghz: float
    subcarriers: int
    spacing_khz: float
    correlation: float = 0.0

    def __post_init__(self) -> None:
        for name, value, low, high, unit in (
            ("delay spread", self.delay_spread_ns, 0, 1e6, "ns"),
            ("speed", self.speed_kmh, 0, 1e5, "km/h"),
            ("carrier", self.carrier_ghz, 0.5, 100, "GHz"),  # what TR 38.901 covers
            ("subcarrier spacing", self.spacing_khz, 1, 10_000, "kHz"),
        ):
            if not (isinstance(value, Real) and low <= value <= high):
                raise ValueError(
                    f"the {name} must be from {low:g} to {high:,.0f} {unit}, not {value!r}."
                )
        if self.subcarriers not in range(1, MAX_SUBCARRIERS + 1):
            raise ValueError(
                f"subcarriers must be a whole number from 1 to {MAX_SUBCARRIERS:,}, "
                f"not {self.subcarriers!r}."
            )
        spaced = f"subcarriers {self.spacing_khz:g} kHz apart"
        if (band := self.subcarriers * self.spacing_khz / 1e6) > self.carrier_ghz:
            raise ValueError(
                f"{self.subcarriers} {spaced} take {band:g} GHz, which is more than the carrier "
                f"of {self.carrier_ghz:g} GHz. Take fewer, or a narrower spacing."
            )
        if self.delay_spread_ns > (prefix := _PREFIX * 1e6 / self.spacing_khz):
            raise ValueError(
                f"a delay spread of {self.delay_spread_ns:g} ns outlasts the cyclic prefix of "
                f"{prefix:.0f} ns for {spaced}. Take a narrower spacing."
            )
        if self._doppler_hz > 1e3 * self.spacing_khz / 4:
            raise ValueError(
                f"{self.speed_kmh:g} km/h at {self.carrier_ghz:g} GHz is a Doppler shift of "
                f"{self._doppler_hz / 1e3:.3g} kHz, which would mix {spaced}. Take a wider spacing."
            )
        if self.correlation and self.profile not in ("tdl-a", "tdl-b", "tdl-c"):
            raise ValueError(
                f"the geometry of {self.profile} correlates its antennas. "
                "Only tdl-a, tdl-b and tdl-c take a correlation."
            )

    def check(self, setting: Setting) -> None:
        """Any antennas will do."""

    def draw(self, draws: Draws, setting: Setting, k: int) -> Tensor:
        nr, nt, blocks = setting.nr, setting.nt, setting.blocks(k)
        columns, rows, slots = min(blocks, self.subcarriers), 1, 1
        if self.speed_kmh:
            slots = setting.code.slots
            most = min(_MOST_ENTRIES // columns, _AT_A_TIME) // (nr * nt * slots)
            rows = min(-(-blocks // columns), max(most, 1))
        shape = nr, nt, rows * slots
        gains = draws.made((self, shape), partial(self.paths, *shape))
        if self.correlation:
            gains = fast.correlate(gains, self.correlation)
        H = self._responses(columns).to(gains) @ gains.flatten(3)
        H = H.unflatten(1, (rows, slots)).transpose(2, 3).flatten(1, 2)[:, :blocks]
        return H.unflatten(-1, (nr, nt)).squeeze(2)

    def factors(self, setting: Setting, turns: int) -> tuple[Tensor, Tensor]:
        columns = min(turns, self.subcarriers)
        starts = torch.arange(-(-turns // columns), dtype=torch.float64) * setting.code.slots
        phases = 2 * math.pi * self._doppler_hz / self._symbol_rate * starts
        # Jakes's spectrum, as enough waves from all around to give J₀ at the longest lag.
        waves = math.ceil(phases[-1]) + 8
        cosines = ((torch.arange(waves) + 0.5).double() * math.pi / waves).cos()
        in_time = torch.exp(1j * phases.outer(cosines)) / waves**0.5
        return in_time, self._responses(columns) * _profile(self)[1].sqrt()

    def paths(
        self, nr: int, nt: int, symbols: int, generator: np.random.Generator, count: int
    ) -> Tensor:
        """Draw each path's gain in each OFDM symbol, (count, symbols, paths, Nr, Nt)."""
        model, step = _model(self, nr, nt), max(_AT_A_TIME // (nr * nt * symbols), 1)
        with _seeded(model, int(generator.integers(2**63))):
            sizes = (min(step, count - start) for start in range(0, count, step))
            gains = torch.cat([model(size, symbols, self._symbol_rate)[0] for size in sizes])
        return gains[:, 0, :, 0].permute(0, 4, 3, 1, 2).contiguous()

    def _responses(self, columns: int) -> Tensor:
        """Return each path's phase on the first subcarriers, (columns, paths)."""
        offsets = torch.arange(columns, dtype=torch.float64) - self.subcarriers // 2
        return torch.exp(-2j * math.pi * 1e3 * self.spacing_khz * offsets.outer(_profile(self)[0]))

    @property
    def _symbol_rate(self) -> float:
        return 1e3 * self.spacing_khz / (1 + _PREFIX)

    @property
    def _doppler_hz(self) -> float:
        return float(self.speed_kmh / 3.6 * self.carrier_ghz * 1e9 / speed_of_light)


@lru_cache(64)
def _model(fading: Multipath, nr: int, nt: int) -> Any:
    """Return Sionna's generator. CDL is a downlink between rows of half-wavelength spacing."""
    # Importing Sionna seeds torch's global generators afresh, which would undo a user's seed.
    with torch.random.fork_rng(range(torch.cuda.device_count())):
        tr38901 = import_module("sionna.phy.channel.tr38901")
    family, letter = fading.profile.upper().split("-")
    carrier, speed = fading.carrier_ghz * 1e9, fading.speed_kmh / 3.6
    given, here = (
        (letter, fading.delay_spread_ns * 1e-9, carrier),
        {"precision": "single", "device": "cpu"},
    )
    if family == "TDL":
        return tr38901.TDL(*given, min_speed=speed, num_rx_ant=nr, num_tx_ant=nt, **here)
    arrays = (tr38901.AntennaArray(1, n, "single", "V", "omni", carrier, **here) for n in (nr, nt))
    return tr38901.CDL(*given, *arrays, min_speed=speed, max_speed=speed, **here)


@lru_cache(64)
def _profile(fading: Multipath) -> tuple[Tensor, Tensor]:
    """Return each path's delay in seconds, and its mean power over a fixed sample."""
    with _seeded(model := _model(fading, 1, 1), 0):
        gains, delays = model(256, 1, 1.0)
    powers = gains.flatten(1).abs().double().square().mean(0)
    return delays[0].flatten().double(), powers / powers.sum()


@contextmanager
def _seeded(model: Any, seed: int) -> Iterator[None]:
    """Borrow the generator that all of Sionna shares, and leave it as it was."""
    state = model.torch_rng.get_state()
    model.torch_rng.manual_seed(seed)
    try:
        yield
    finally:
        model.torch_rng.set_state(state)
