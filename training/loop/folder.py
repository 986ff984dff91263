"""A run folder. Each file in it is replaced whole, so a kill at any moment loses only time."""

import io
import json
import pickle
import uuid
from dataclasses import asdict, dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import torch

from ..formats.atomic import write_bytes
from ..formats.versioned import check_format, validate
from ..link.setting import Setting
from ..models import weights
from .config import FORMAT, Config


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

    @property
    def best_psnr_db(self) -> float | None:
        """The highest validation PSNR so far."""
        return max((check["validation_psnr_db"] for check in self.checks), default=None)


class RunFolder:
    """The files of one training run."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.json"
        self.metrics = path / "metrics.jsonl"
        self.state = path / "state.pt"
        self.weights = path / weights.FILE_NAME
        self.learning_curve = path / "learning-curve.png"
        self.psnr_curve = path / "psnr-against-snr.png"
        self.reconstructions = path / "reconstructions.png"

    @staticmethod
    def new_name() -> str:
        """Return a folder that no other run picks, not even one that starts in the same second."""
        return f"runs/{datetime.now():%Y-%m-%d-%H%M%S}-{uuid.uuid4().hex[:4]}"

    def validation(self, setting: Setting) -> Path:
        """Return the file with the best weights' validation curve in one setting."""
        return self.path / f"validation-{setting.slug}.json"

    def earlier_config(self, *, resume: bool) -> Config | None:
        """Return the configuration of the run to resume, if any. Refuse to overwrite anything."""
        if resume and self.config.exists():
            return Config.load(self.config)
        if self.config.exists():
            raise FileExistsError(f"{self.path} holds a run. Resume it, or choose another folder.")
        if self.path.exists() and any(f.suffix != ".partial" for f in self.path.iterdir()):
            raise FileExistsError(f"{self.path} is not empty. Choose another folder for the run.")
        return None

    def begin(self, config: Config) -> None:
        """Record the configuration, and drop what a kill left half written or training outdates."""
        for file in (*map(self.validation, config.coverage), *self.path.glob(".*.partial")):
            file.unlink(missing_ok=True)
        config.save(self.config)

    def write_state(self, log: Log, parts: list[Any]) -> None:
        """Save the log and the `state_dict` of each part, and write the metrics from the log."""
        state = {"format": FORMAT, "log": asdict(log), "parts": [p.state_dict() for p in parts]}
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
        except (pickle.UnpicklingError, RuntimeError, EOFError, OSError):
            raise ValueError(f"{self.state} is damaged, or holds more than tensors.") from None
        check_format(self.state, state.get("format"), FORMAT)
        return validate(self.state, state["log"], Log, "a run's state"), state["parts"]
