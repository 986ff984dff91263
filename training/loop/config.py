"""Everything that decides how a run turns out."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any

from ..channel import RAYLEIGH, Channel
from ..setting import Coverage, Setting, coverage_from_json, coverage_to_json
from ..storage import StrPath, check_format, read_json, versions, write_json

FORMAT = 1

_KINDS: dict[str, tuple[type, str]] = {
    **dict.fromkeys(("data", "recipe", "photos", "weights"), (str, "text")),
    **dict.fromkeys(("batch_size", "steps", "seed"), (Integral, "a whole number")),
    **dict.fromkeys(("learning_rate", "minutes"), (Real, "a number")),
}
_SETTING_KEYS = ("scheme", "nt", "nr", "ratio", "rate", "code", "snr_db", "turns")


@dataclass(frozen=True)
class Config:
    """A run's configuration. `stjscc.train` explains the fields."""

    model: dict[str, Any]
    settings: Coverage
    data: str
    recipe: str
    batch_size: int
    seed: int
    learning_rate: float | None = None
    minutes: float | None = None
    steps: int | None = None
    photos: str | None = None
    weights: str | None = None
    turns: dict[Setting, int] = field(default_factory=dict)
    channel: Channel = RAYLEIGH

    def __post_init__(self) -> None:
        if self.minutes is not None and self.steps is not None:
            raise ValueError("give the budget in minutes or in steps, not both.")
        for name, (kind, in_words) in _KINDS.items():
            value, label = getattr(self, name), name.replace("_", " ")
            if value is None and hasattr(Config, name):  # it has a default
                continue
            if not isinstance(value, kind) or isinstance(value, bool):
                raise ValueError(f"{label} must be {in_words}, not {value!r}.")
            if kind is not str and name != "seed" and not 0 < getattr(self, name) < math.inf:
                raise ValueError(f"{label} must be above 0, not {value}.")
        if self.seed < 0:
            raise ValueError(f"seed must not be negative, and is {self.seed}.")
        for setting, count in self.turns.items():
            if setting not in self.settings or count not in range(1, 101):
                raise ValueError(
                    f"turns must be from 1 to 100 for a setting of the run, not {count!r} for "
                    f"{setting}."
                )

    def rota(self) -> list[Setting]:
        """Return one round of the settings, in which each one's turns are evenly spread."""
        counts = {setting: int(self.turns.get(setting, 1)) for setting in self.settings}
        turns = [((n + 0.5) / count, each) for each, count in counts.items() for n in range(count)]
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
        new, old = self.to_json(), earlier.to_json()
        for name in (
            "settings",
            "channel",
            "model",
            "recipe",
            "batch_size",
            "learning_rate",
            "seed",
            "weights",
        ):
            if new[name] != old[name]:
                raise ValueError(
                    f"cannot resume with another {name.replace('_', ' ')}: "
                    f"the run has {old[name]}, not {new[name]}."
                )

    def to_json(self) -> dict[str, Any]:
        """Return the configuration as stored, where each setting has its turns beside it."""
        entries = zip(self.settings, coverage_to_json(self.settings), strict=True)
        settings = [entry | {"turns": self.turns.get(setting, 1)} for setting, entry in entries]
        stored = vars(self) | {"settings": settings, "channel": self.channel.to_json()}
        del stored["turns"]
        return stored

    def save(self, path: StrPath) -> None:
        """Write the configuration, with the libraries' versions."""
        write_json(path, {"format": FORMAT} | self.to_json() | {"versions": versions()})

    @classmethod
    def load(cls, path: StrPath) -> "Config":
        """Read a configuration, which a user may have edited."""
        stored = read_json(path)
        check_format(path, stored.pop("format", FORMAT), FORMAT)
        stored.pop("versions", None)
        try:
            _check_keys(stored, [f.name for f in fields(cls) if f.name != "turns"])
            _check_keys(stored["model"], ("name", "class", "settings", "options"))
            if not isinstance(stored["model"]["name"], str):
                raise ValueError("the model's name must be text.")
            _check_keys(stored.setdefault("channel", {}), [f.name for f in fields(Channel)])
            stored["channel"] = Channel(**stored["channel"])
            entries = stored.pop("settings")
            for entry in entries:
                _check_keys(entry, _SETTING_KEYS)
            turns = {Setting.from_json(entry): entry.get("turns", 1) for entry in entries}
            if not entries or len(turns) < len(entries):
                raise ValueError("settings must list one setting or more, each of them once.")
            required = {name: stored.pop(name) for name in ("data", "recipe", "batch_size", "seed")}
            return cls(settings=coverage_from_json(entries), turns=turns, **required, **stored)
        except KeyError as error:
            raise ValueError(f"{path}: the key {error} is missing.") from None
        except (TypeError, ValueError) as error:
            raise ValueError(f"{path}: {error}") from None


def _check_keys(entry: object, known: Iterable[str]) -> None:
    if not isinstance(entry, dict):
        raise ValueError(f"expected an object with keys, not {entry!r}.")
    if unknown := entry.keys() - set(known):
        raise ValueError(f"unknown key {min(unknown)!r}. The keys here are: {', '.join(known)}.")
