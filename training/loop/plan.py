"""From the choices that a user made to a whole configuration, and the network that it trains."""

import inspect
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ..channel import RAYLEIGH
from ..data.splits import data_name
from ..models import weights
from ..models.base import PatchModel
from ..models.interface import as_model
from ..selection import expand
from ..setting import DEFAULT_SNR_RANGE, Coverage, Setting, Snrs, snr_range
from .config import Config
from .recipes import RECIPES

DEFAULT_MINUTES = 10.0

Settings = Setting | Iterable[Setting] | Mapping[Setting, tuple[float, float]]


def plan(
    model: nn.Module | str | None,
    setting: Settings | None,
    snr_db: Snrs | None,
    width: int | None,
    choices: dict[str, Any],
    base: Config | None,
    saved: Config | None,
) -> tuple[Config, nn.Module]:
    """Fill what was left out from `base`, and then from defaults. It seeds torch's generator.

    Args:
        model, setting, snr_db, width: As `stjscc.train` takes them.
        choices: Its other arguments that are fields of `Config`, None where left out.
        base: A configuration file, or that of the run to resume.
        saved: The configuration of a run that has a save, which will replace the weights.
    """
    given = {name: value for name, value in choices.items() if value is not None}
    inherited = {name: getattr(base, name) for name in choices} if base else {}
    if given.keys() & {"minutes", "steps"}:
        inherited |= {"minutes": None, "steps": None}
    values: dict[str, Any] = {"seed": 0, "data": "bundled"} | inherited | given
    torch.default_generator.manual_seed(values["seed"] % 2**64)

    if start := values.get("weights"):
        if isinstance(model, nn.Module) or width is not None or (model and "weights" in given):
            raise ValueError("the weights decide the model and its width: give one or the other.")
        is_shipped = weights.locate(start) == weights.SHIPPED
        values["weights"] = "shipped" if is_shipped else str(Path(start).expanduser().resolve())
        model = model if saved else weights.load(start)
    known = base.settings if base else getattr(model, "trained_for", {})
    coverage = _coverage(setting, snr_db, model, known)
    for each in coverage:
        values.get("channel", RAYLEIGH).check(each)
    network = _network(model, width, coverage, saved or base, resumes=saved is not None)
    description = weights.describe(network)

    recipe = values.setdefault("recipe", "paper" if description["name"] == "paper" else "budget")
    if recipe not in RECIPES:
        raise ValueError(f"unknown recipe {recipe!r}. Choose from: {', '.join(RECIPES)}.")
    values.setdefault("batch_size", RECIPES[recipe].batch_size)
    if recipe == "budget" and values.get("minutes") is None and values.get("steps") is None:
        values["minutes"] = DEFAULT_MINUTES * len(coverage)
    for name in ("data", "photos"):
        if values.get(name) is not None:
            values[name] = data_name(values[name])
    if "turns" not in given:
        values["turns"] = {s: n for s, n in values.get("turns", {}).items() if s in coverage}
    return Config(model=description, settings=coverage, **values), network


def _coverage(
    setting: Settings | None, snr_db: Snrs | None, model: object, known: Coverage
) -> Coverage:
    """Pair each setting with its SNR range, filling gaps from `known`, the model or defaults."""
    if isinstance(setting, Mapping):
        if snr_db is not None:
            raise ValueError("give the SNR ranges with the settings or as snr_db, not both.")
        return {each: snr_range(snrs) for given, snrs in setting.items() for each in expand(given)}
    if setting is None:
        setting = list(known) or (model.settings if isinstance(model, PatchModel) else Setting())
    return {
        each: known.get(each, known.get(given, DEFAULT_SNR_RANGE))
        if snr_db is None
        else snr_range(snr_db)
        for given in ([setting] if isinstance(setting, Setting) else setting)
        for each in expand(given)
    }


def _network(
    model: nn.Module | str | None,
    width: int | None,
    coverage: Coverage,
    base: Config | None,
    *,
    resumes: bool,
) -> nn.Module:
    """Return the module to train: the one given, a new one, or one shaped as `base` says."""
    if not (model is None or isinstance(model, str)):
        as_model(model)
        if width is not None:
            raise ValueError("width applies only to a model that is given by name.")
        if isinstance(model, PatchModel):
            model.prepare_for(coverage)
        return model
    name = model.lower() if model else base.model["name"] if base else "compact"
    description: dict[str, Any] = {"name": name, "settings": [s.to_json() for s in coverage]}
    if base and name == base.model["name"]:  # a save fixes the layers; a file, the options alone
        description = description | base.model if resumes else base.model | description
    options = description.get("options", {}) | ({} if width is None else {"width": width})
    if name in weights.MODELS:
        known = list(inspect.signature(weights.MODELS[name]).parameters)[1:]
        if unknown := options.keys() - known:
            raise ValueError(f"unknown option {min(unknown)!r}. {name} has: {', '.join(known)}.")
    return weights.build(description | {"options": options})
