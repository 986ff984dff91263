"""Weights files: safetensors, with a header that says how to rebuild the model."""

import hashlib
import json
from pathlib import Path
from typing import Any, overload

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from ..setting import (
    Setting,
    coverage_from_json,
    coverage_to_json,
    curves_from_json,
    curves_to_json,
)
from ..storage import StrPath, check_format, versions, write_bytes
from .base import PatchModel
from .compact import CompactModel
from .paper import PaperModel
from .rounding import restored, rounded

FORMAT = 1
FILE_NAME = "weights.safetensors"
SHIPPED = Path(__file__).with_name("shipped.safetensors")
MODELS: dict[str, type[PatchModel]] = {model.name: model for model in (CompactModel, PaperModel)}


def describe(model: nn.Module) -> dict[str, Any]:
    """Return what it takes to build a model again or, for a user's own, its class's name."""
    if not (isinstance(model, PatchModel) and type(model) in MODELS.values()):
        return {"name": "custom", "class": type(model).__qualname__}
    settings = [model.describe(setting) for setting in model.settings]
    return {"name": model.name, "settings": settings, "options": model.options}


def build(description: dict[str, Any]) -> PatchModel:
    """Undo `describe`, with fresh weights."""
    if description["name"] == "custom":
        raise ValueError(
            f"this run belongs to a model of your own, {description.get('class')}. "
            "Pass one to stjscc.load or stjscc.train as `model`."
        )
    if description["name"] not in MODELS:
        raise ValueError(
            f"unknown model {description['name']!r}. Choose from: {', '.join(MODELS)}."
        )
    settings = {
        Setting.from_json(entry): entry.get("trunk", 0) for entry in description["settings"]
    }
    return MODELS[description["name"]](settings, **description["options"])


def save(model: nn.Module, path: StrPath, *, small: bool = False, **notes: object) -> None:
    """Write a model's weights, what it was trained for, and `notes` on where they come from."""
    header = {
        "format": FORMAT,
        "model": describe(model),
        "trained_for": coverage_to_json(getattr(model, "trained_for", {})),
        "validated": curves_to_json(getattr(model, "validated", {})),
        "versions": versions(),
    }
    tensors = {  # copies, since safetensors takes neither tied nor channels-last weights
        name: tensor.to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, tensor in (rounded(model) if small else model.state_dict()).items()
    }
    write_bytes(path, safetensors.torch.save(tensors, {"stjscc": json.dumps(header | notes)}))


def fingerprint(model: nn.Module) -> str:
    """Return a short text that tells these weights from any others."""
    digest = hashlib.sha256()
    for _, tensor in sorted(model.state_dict().items()):
        digest.update(tensor.float().cpu().numpy().tobytes())
    return digest.hexdigest()[:16]


def locate(path: StrPath | None) -> Path:
    """Return the weights file that a run folder, a file or `"shipped"` stands for."""
    if path is None or (str(path) == "shipped" and not Path(path).exists()):
        return SHIPPED
    path = Path(path).expanduser()
    return path / FILE_NAME if path.is_dir() else path


def read_tensors(path: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Return a weights file's header and tensors."""
    if not path.is_file():
        raise FileNotFoundError(f"no weights at {path}.")
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["stjscc"])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, KeyError, ValueError):
        raise ValueError(f"{path} is damaged, or is not a stjscc weights file.") from None
    check_format(path, header.get("format"), FORMAT)
    return header, restored(tensors)


@overload
def load(path: StrPath | None = None) -> PatchModel: ...
@overload
def load[M: nn.Module](path: StrPath, model: M) -> M: ...
def load(path: StrPath | None = None, model: nn.Module | None = None) -> nn.Module:
    """Open weights, ready for inference. No code in the file is ever run.

    Args:
        path: A run folder or a weights file. By default the weights shipped with the package.
        model: For weights of your own class, an instance to load them into.
    """
    header, tensors = read_tensors(locate(path))
    if model is None:
        with torch.random.fork_rng(devices=[]):  # the fresh weights must not use up random numbers
            model = build(header["model"])
    model.load_state_dict(tensors)
    vars(model)["trained_for"] = coverage_from_json(header["trained_for"])
    vars(model)["validated"] = curves_from_json(header["validated"])
    return model.eval()
