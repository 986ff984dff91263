"""Everything that decides how a run turns out."""

import math
from typing import Any

import msgspec
from msgspec import Struct

from ..formats.atomic import StrPath
from ..formats.versioned import read_json, validate, versions, write_json
from ..link.channel import Channel
from ..link.records import RangeRecord
from ..link.setting import Coverage, Setting
from ..link.snr import DEFAULT_SNR_RANGE, snr_range
from ..models.weights import Architecture, upgrade
from .losses import loss_name

FORMAT = 2

OWN = "own "
"""Stands before the name of a user's function or class."""

_FIXED = (
    "settings channel model recipe loss optimizer schedule batch_size learning_rate seed weights"
)


class TrainedSetting(RangeRecord, kw_only=True):
    """A setting of a run, with its steps in each cycle."""

    snr_db: float | list[float] = msgspec.field(default_factory=lambda: [*DEFAULT_SNR_RANGE])
    turns: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.turns not in range(1, 101):
            raise ValueError(f"turns must be from 1 to 100, not {self.turns!r}.")


class Config(Struct, kw_only=True, forbid_unknown_fields=True):
    """A run's configuration, which `stjscc.train` explains. Empty fields get the model's own."""

    model: Architecture | None = None
    settings: list[TrainedSetting] = []
    data: str = "bundled"
    recipe: str | None = None
    batch_size: int | None = None
    seed: int = 0
    learning_rate: float | None = None
    minutes: float | None = None
    steps: int | None = None
    photos: str | None = None
    weights: str | None = None
    channel: dict[str, Any] = {}
    loss: str | None = None
    optimizer: str | None = None
    schedule: str | None = None

    def __post_init__(self) -> None:
        if self.minutes is not None and self.steps is not None:
            raise ValueError("give the budget in minutes or in steps, not both.")
        for name in ("batch_size", "learning_rate", "minutes", "steps"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise ValueError(f"{name.replace('_', ' ')} must be above 0, not {value}.")
        if self.seed < 0:
            raise ValueError(f"seed must not be negative, and is {self.seed}.")
        if len(self.coverage) < len(self.settings):
            raise ValueError("settings must list each of them once.")
        if self.loss and not self.loss.startswith(OWN):
            self.loss = loss_name(self.loss)
        self.channel = dict(Channel(**self.channel).arguments())

    @property
    def coverage(self) -> Coverage:
        """Each setting's SNR range."""
        return {each.setting: snr_range(each.snr_db) for each in self.settings}

    def cycle(self) -> list[Setting]:
        """Return one round of the settings, in which each one's turns are evenly spread."""
        turns = [((n + 0.5) / s.turns, s.setting) for s in self.settings for n in range(s.turns)]
        return [setting for _, setting in sorted(turns, key=lambda turn: turn[0])]

    def spent(self, step: int, seconds: float) -> float:
        """Return the share of the budget that is gone; 0 if there is no budget."""
        if self.steps:
            return step / self.steps
        return seconds / 60 / self.minutes if self.minutes else 0.0

    def stage(self, step: int, seconds: float) -> int:
        """Count the stages that are over: tenths of the budget, or shorter ones if it is long."""
        if self.steps:
            return step * max(10, self.steps // 2000) // self.steps
        return int(self.spent(step, seconds) * max(10, (self.minutes or 0) // 3))

    def check_continues(self, earlier: "Config") -> None:
        """Refuse to resume a run with other choices than it was started with.

        The budget may grow, and the data may have moved: its content is checked instead.
        """
        new, old = msgspec.to_builtins([self, earlier])
        for name in _FIXED.split():
            if new[name] != old[name]:
                raise ValueError(
                    f"cannot resume with another {name.replace('_', ' ')}: "
                    f"the run has {old[name]}, not {new[name]}."
                )

    def save(self, path: StrPath) -> None:
        """Write the configuration, with the libraries' versions."""
        write_json(path, {"format": FORMAT} | msgspec.to_builtins(self) | {"versions": versions()})

    @classmethod
    def load(cls, path: StrPath) -> "Config":
        """Read a configuration, which a user may have edited."""
        stored = read_json(path, FORMAT, upgrade=upgrade)
        stored.pop("versions", None)
        return validate(path, stored, cls, "a run's configuration")
