"""A run folder. Each file in it is replaced whole, so a kill at any moment loses only time."""

import io
import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock, Timeout

from ..formats.atomic import write_bytes
from ..formats.versioned import check_format, validate
from ..link.setting import Setting
from ..models import weights
from .config import FORMAT, Config

_LOCK = ".lock"
_COLUMNS = {"step", "seconds", "train_psnr_db", "validation_psnr_db"}


@dataclass
class Log:
    """How far a run has come.

    Attributes:
        step: Updates made.
        seconds: Time spent, compiling and validating included.
        converged: Whether the recipe has ended the run.
        validation_images: How many each check scores. It is fixed at the first one.
        data_checksum: Of the training images, and of any file of channels.
        checks: One row of `metrics.jsonl` for each validation.
    """

    step: int = 0
    seconds: float = 0.0
    converged: bool = False
    validation_images: int = 0
    data_checksum: int = 0
    checks: list[dict[str, int | float]] = field(default_factory=list)

    def __post_init__(self) -> None:
        if min(self.step, self.seconds) < 0 or any(_COLUMNS - row.keys() for row in self.checks):
            raise ValueError("its log is not whole")

    @property
    def best(self) -> dict[str, int | float]:
        """The check whose weights are kept: by a loss that the user chose, or else by PSNR."""
        return min(self.checks, key=badness)

    @property
    def best_psnr_db(self) -> float | None:
        """Its validation PSNR, once there is one."""
        return self.best["validation_psnr_db"] if self.checks else None


def badness(check: dict[str, float]) -> float:
    """Return what checks are ranked by."""
    return check.get("validation_loss", -check["validation_psnr_db"])


@dataclass
class _State:
    log: Log
    parts: list[Any]


class RunFolder:
    """The files of one training run."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.json"
        self.metrics = path / "metrics.jsonl"
        self.state = path / "state.pt"
        self.tensorboard = path / "tensorboard"
        self.weights = path / weights.FILE_NAME
        self.learning_curve = path / "learning-curve.png"
        self.psnr_curve = path / "psnr-against-snr.png"
        self.reconstructions = path / "reconstructions.png"

    @staticmethod
    def new_name() -> str:
        """Return a folder that no other run picks, not even one that starts in the same second."""
        return f"runs/{datetime.now():%Y-%m-%d-%H%M%S}-{uuid.uuid4().hex[:4]}"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out. The system frees the lock when a process dies, however it dies."""
        made = [each for each in (self.path, *self.path.parents) if not each.exists()]
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / _LOCK, blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise FileExistsError(f"a run is still going in {self.path}.") from None
        try:
            yield
        finally:
            with suppress(OSError):  # Windows removes it on release
                (self.path / _LOCK).unlink()
            lock.release()
            with suppress(OSError):  # a run that was refused leaves no empty folder
                for each in made:
                    each.rmdir()

    def validation(self, setting: Setting) -> Path:
        """Return the file with the best weights' validation curve in one setting."""
        return self.path / f"validation-{setting.slug}.json"

    def earlier_config(self, *, resume: bool) -> Config | None:
        """Return the configuration of the run to resume, if any. Refuse to overwrite anything."""
        if resume and self.config.exists():
            return Config.load(self.config)
        if self.config.exists():
            raise FileExistsError(f"{self.path} holds a run. Resume it, or choose another folder.")
        if any(f.suffix != ".partial" and f.name != _LOCK for f in self.path.glob("*")):
            raise FileExistsError(f"{self.path} is not empty. Choose another folder for the run.")
        return None

    def begin(self, config: Config) -> None:
        """Record the configuration, and drop what a kill left half written or training outdates."""
        for file in (*map(self.validation, config.coverage), *self.path.glob(".*.partial")):
            file.unlink(missing_ok=True)
        config.save(self.config)

    def write_state(self, log: Log, parts: list[Any]) -> None:
        """Save the log and the states of the model and the other parts, and write the metrics."""
        states = [parts[0].state_dict(), *(_plain(part.state_dict()) for part in parts[1:])]
        state = {"format": FORMAT, "log": asdict(log), "parts": states}
        buffer = io.BytesIO()  # torch.save would turn a full disk into an obscure RuntimeError
        torch.save(state, buffer)
        write_bytes(self.metrics, "".join(f"{json.dumps(row)}\n" for row in log.checks).encode())
        write_bytes(self.state, buffer.getvalue())

    def read_state(self) -> tuple[Log, list[Any]]:
        """Return the log and the parts' states. With no save yet, a new log and no states."""
        if not self.state.exists():
            if self.weights.exists():
                raise FileNotFoundError(f"cannot resume without {self.state}, which is gone.")
            return Log(), []
        try:
            state = torch.load(self.state, "cpu", weights_only=True)
        except Exception:  # a damaged pickle can raise nearly anything
            raise ValueError(f"{self.state} is damaged, or holds more than tensors.") from None
        check_format(self.state, state.get("format") if isinstance(state, dict) else None, FORMAT)
        checked = validate(self.state, state, _State, "a run's state")
        return checked.log, checked.parts


def _plain(state: Any) -> Any:
    """A user's schedule may leave NumPy's numbers in a state, which would then not load."""
    if type(state) is dict:
        return {key: _plain(value) for key, value in state.items()}
    if type(state) in (list, tuple):
        return type(state)(map(_plain, state))
    return state.item() if isinstance(state, np.generic) else state
