"""Everything that decides how a run turns out."""

import math
from dataclasses import dataclass, fields
from typing import Any

from ..setting import Coverage, check_snr, coverage_from_json, coverage_to_json


@dataclass(frozen=True)
class Config:
    """A run's configuration. `stjscc.train` explains the fields."""

    model: dict[str, Any]
    settings: Coverage
    data: str
    recipe: str
    batch_size: int
    learning_rate: float | None
    seed: int
    minutes: float | None
    steps: int | None

    def __post_init__(self) -> None:
        if self.minutes is not None and self.steps is not None:
            raise ValueError("give the budget in minutes or in steps, not both.")
        for name in ("batch_size", "learning_rate", "minutes", "steps"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise ValueError(f"{name.replace('_', ' ')} must be above 0, not {value}.")
        if self.seed < 0:
            raise ValueError(f"seed must not be negative, and is {self.seed}.")
        for low, high in self.settings.values():
            if check_snr(low) > check_snr(high):
                raise ValueError(f"the SNR range must go from low to high, not {low:g} {high:g}.")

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
        for name in ("settings", "model", "recipe", "batch_size", "learning_rate", "seed"):
            if new[name] != old[name]:
                raise ValueError(
                    f"cannot resume with another {name.replace('_', ' ')}: "
                    f"the run has {old[name]}, not {new[name]}."
                )

    def to_json(self) -> dict[str, Any]:
        """Return the configuration as stored in a run folder."""
        return vars(self) | {"settings": coverage_to_json(self.settings)}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Config":
        """Undo `to_json`."""
        names = {field.name for field in fields(cls)}
        if odd := names ^ stored.keys():
            raise ValueError(f"missing or unknown keys: {', '.join(sorted(odd))}")
        others = {name: stored[name] for name in names - {"settings"}}
        return cls(settings=coverage_from_json(stored["settings"]), **others)
