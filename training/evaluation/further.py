"""Scores that are taken only when asked for: LPIPS, and a user's own functions."""

import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from functools import partial
from importlib import import_module
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor

from .metrics import Scores
from .point import is_free

Metric = Callable[[Tensor, Tensor], Any]
"""Takes the sent and the received images, (B, 3, H, W) in [0, 1], and gives a value for each."""

Metrics = Mapping[str, Metric | str] | Iterable[str] | str | None
"""Functions by the names of their columns, or names from `NAMED`."""

_ALWAYS = ("psnr", "ssim", "ms_ssim", "ms_ssim_db")  # so asking for them changes nothing
_TAKEN = ("mse", "outage", "bytes", "psnr")


class Lpips:
    """The perceptual distance of Zhang et al. (2018), version 0.1, from TorchMetrics."""

    def __init__(self, backbone: str, least_side: int) -> None:
        try:
            import_module("torchvision")  # without which TorchMetrics cannot build the network
            from torchmetrics.image.lpip import LearnedPerceptualImagePatchSimilarity as Library
        except ImportError:
            raise ModuleNotFoundError(
                "LPIPS needs two optional libraries. Install them with: "
                "pip install torchmetrics torchvision"
            ) from None
        self.least_side = least_side
        options: dict[str, Any] = {"net_type": backbone, "reduction": "none", "normalize": True}
        try:
            with _building():
                self.network = Library(**options)
        except (OSError, RuntimeError) as error:
            raise OSError(
                f"could not get LPIPS's {backbone} network, which torchvision downloads once to "
                f"{torch.hub.get_dir()}. The cause: {error}"
            ) from error

    def __call__(self, sent: Tensor, received: Tensor) -> Tensor:
        if (side := min(sent.shape[2:])) < self.least_side:
            raise ValueError(f"LPIPS needs {self.least_side} pixels a side, not {side}.")
        self.network.to(sent.device).reset()
        self.network.update(sent, received)
        return self.network.compute()


@contextmanager
def _building() -> Iterator[None]:
    """Let TorchMetrics 1.9 read a file inside its own package, whose format torch 2.16 refuses.

    The download is read as it would be anyway. Its note and random numbers stay out of the way.
    """
    with (
        patch.dict(os.environ, TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD="1"),
        warnings.catch_warnings(action="ignore", category=UserWarning),
        redirect_stdout(sys.stderr),
        torch.random.fork_rng(devices=[]),
    ):
        yield


NAMED: dict[str, Callable[[], Metric]] = {
    "lpips": partial(Lpips, "alex", 31),
    "lpips_vgg": partial(Lpips, "vgg", 16),
}


class FurtherMetrics:
    """The metrics that a user asked for, checked before anything is sent."""

    def __init__(self, metrics: Metrics) -> None:
        if callable(metrics):
            raise TypeError('give a metric with its name, as metrics={"name": function}.')
        if not isinstance(metrics, Mapping):
            names = [metrics] if isinstance(metrics, str) else metrics or []
            metrics = {_spelled(name): name for name in names}
        metrics = {name: m for name, m in metrics.items() if _spelled(m) not in _ALWAYS}
        for name in metrics:
            if not is_free(name) or name in _TAKEN or name.endswith("_stderr"):
                raise ValueError(
                    f"a metric cannot be called {name!r}. Its name must start with a letter, and "
                    "differ from those of the scores that are always given."
                )
        self.functions = {name: _function(given) for name, given in metrics.items()}

    def __call__(self, sent: Tensor, received: Tensor) -> Scores:
        """Score 8-bit (B, 3, H, W) images."""
        scores = {}
        for name, function in self.functions.items():
            with torch.no_grad():
                given = function(sent / 255, received / 255)
            values = torch.as_tensor(given, dtype=torch.float64).flatten()
            if len(values) != len(sent):
                raise ValueError(
                    f"the metric {name} must give one value for each of {len(sent)} images, "
                    f"not {len(values)}."
                )
            if not values.isfinite().all():
                raise FloatingPointError(f"the metric {name} gave a value that is not finite.")
            scores[name] = values
        return scores


def _spelled(name: object) -> str:
    return str(name).lower().replace("-", "_")


def _function(given: Metric | str) -> Metric:
    if callable(given):
        return given
    if _spelled(given) not in NAMED:
        raise ValueError(f"unknown metric {given!r}. Choose from: {', '.join(NAMED)}.")
    return NAMED[_spelled(given)]()
