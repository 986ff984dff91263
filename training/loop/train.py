"""`stjscc.train`: from a few choices to a finished run folder."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import torch
from torch import nn

from .. import hardware
from ..data.splits import Data, data_name, load_split
from ..evaluation.result import Result
from ..models import weights
from ..models.base import PatchModel
from ..models.interface import as_model
from ..setting import DEFAULT_SNRS, Coverage, Setting, Snrs, snr_list
from ..storage import StrPath
from .config import Config
from .folder import RunFolder
from .recipes import RECIPES
from .report import write_report
from .trainer import Status, Trainer

DEFAULT_SNR_DB = (min(DEFAULT_SNRS), max(DEFAULT_SNRS))
DEFAULT_MINUTES = 10.0

# Below these budgets, compiling takes longer than it saves.
_COMPILE_FROM_MINUTES, _COMPILE_FROM_STEPS = 3, 1500

Settings = Setting | Iterable[Setting] | Mapping[Setting, tuple[float, float]]


@dataclass(frozen=True)
class Run:
    """A finished run.

    Attributes:
        model: The model with its best weights, in evaluation mode.
        folder: The run folder.
        metrics: The rows of `metrics.jsonl`, one for each validation.
        validation: For each setting, the best weights' curve on validation images.
    """

    model: nn.Module
    folder: Path
    metrics: list[dict[str, float]]
    validation: list[Result]


def train(
    model: nn.Module | str | None = None,
    setting: Settings | None = None,
    data: Data | None = None,
    snr_db: Snrs | None = None,
    *,
    minutes: float | None = None,
    steps: int | None = None,
    out: StrPath | None = None,
    resume: bool = False,
    seed: int | None = None,
    width: int | None = None,
    recipe: str | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    device: str | torch.device | None = None,
    bf16: bool | None = None,
    compile: bool | None = None,
    progress: Callable[[Status], None] | None = None,
) -> Run:
    """Train a model end to end through the channel, and write a run folder.

    When resuming, whatever is left out is taken from the run.

    Args:
        model: `"compact"` (the default), `"paper"`, or any module with `transmit` and `receive`,
            which is moved to the device and trained in place.
        setting: One setting, several to take in turn, or a mapping from each to its SNR range.
            By default the model's own, or Alamouti 2×2 at ratio 1/8.
        data: `"bundled"` (the default), `"cifar10"`, a path or a tensor of images.
        snr_db: The range that each image's SNR is drawn from, 9 to 17 dB by default.
        minutes: The budget in time, compiling and validating included. The default is 10 minutes
            for each setting, and for the paper's recipe no budget.
        steps: The budget in updates, which makes a run repeatable.
        out: The run folder, which must be new or empty. By default a new one under `runs/`.
        resume: Continue the run in `out` from its last save, or start it if there is none.
        seed: Of the first weights, the order of the images and the channels; 0 by default.
        width: Of a model that is given by name.
        recipe: `"paper"` or `"budget"`. By default the paper's for the paper's model alone.
        batch_size: By default the recipe's.
        learning_rate: Adam's peak rate, which Muon's follows. By default the recipe's.
        device: By default CUDA if there is one.
        bf16: Whether the networks run in bfloat16. By default where the hardware has it.
        compile: Whether to compile the model's `repeated_layers()`. By default where it pays.
        progress: Called about twice a second.
    """
    if resume and out is None:
        raise ValueError("name the folder of the run to resume, with out.")
    path = Path(out or datetime.now().strftime("runs/%Y-%m-%d-%H%M%S")).expanduser()
    folder = RunFolder(path)
    earlier = folder.earlier_config(resume=resume)
    where = hardware.pick_device(device)
    dtype = {None: hardware.fast_dtype(where), True: torch.bfloat16, False: torch.float32}[bf16]

    def chosen(name: str, given: Any, default: Any) -> Any:
        return given if given is not None else getattr(earlier, name, default)

    with torch.random.fork_rng(devices=[where] if where.type == "cuda" else []):
        seed = chosen("seed", seed, 0)
        torch.default_generator.manual_seed(seed % 2**64)
        coverage = _coverage(setting, snr_db, model, earlier)
        network = _network(model, width, coverage, earlier)
        description = weights.describe(network)
        recipe = chosen("recipe", recipe, "paper" if description["name"] == "paper" else "budget")
        if recipe not in RECIPES:
            raise ValueError(f"unknown recipe {recipe!r}. Choose from: {', '.join(RECIPES)}.")
        if minutes is None and steps is None:
            minutes = chosen(
                "minutes", None, DEFAULT_MINUTES * len(coverage) if recipe == "budget" else None
            )
            steps = chosen("steps", None, None)
        data = chosen("data", data, "bundled")
        config = Config(
            model=description,
            settings=coverage,
            data=data_name(data),
            recipe=recipe,
            batch_size=chosen("batch_size", batch_size, RECIPES[recipe].batch_size),
            learning_rate=chosen("learning_rate", learning_rate, None),
            seed=seed,
            minutes=minutes,
            steps=steps,
        )
        if earlier:
            config.check_continues(earlier)
        pixels, validation = load_split(data, "train").pixels, load_split(data, "validation")
        trainer = Trainer(network.to(where), config, folder, pixels, validation, dtype)
        vars(network)["trained_for"] = coverage

        if compile is None:
            compile = (minutes or 0) >= _COMPILE_FROM_MINUTES or (steps or 0) >= _COMPILE_FROM_STEPS
        is_finished = trainer.done == 1
        if not is_finished:
            folder.begin(config)
            trainer.run(compile=compile and hasattr(network, "repeated_layers"), progress=progress)
        weights.load(folder.weights, network).zero_grad()
        curves = write_report(trainer, keep=is_finished)
    return Run(network, path, trainer.log.checks, curves)


def _coverage(
    setting: Settings | None,
    snr_db: Snrs | None,
    model: object,
    earlier: Config | None,
) -> Coverage:
    """Pair each setting with its SNR range, filling gaps from the run, the model or defaults."""
    known: Coverage = earlier.settings if earlier else getattr(model, "trained_for", {})
    if isinstance(setting, Mapping):
        if snr_db is not None:
            raise ValueError("give the SNR ranges with the settings or as snr_db, not both.")
        return {each: _snr_range(snrs) for each, snrs in setting.items()}
    if setting is None:
        setting = list(known) or (model.settings if isinstance(model, PatchModel) else Setting())
    return {
        each: known.get(each, DEFAULT_SNR_DB) if snr_db is None else _snr_range(snr_db)
        for each in ([setting] if isinstance(setting, Setting) else setting)
    }


def _snr_range(snr_db: Snrs) -> tuple[float, float]:
    snrs = snr_list(snr_db)
    if len(snrs) > 2:
        raise ValueError(f"training takes one SNR or a range of two, not {len(snrs)}.")
    return snrs[0], snrs[-1]


def _network(
    model: nn.Module | str | None, width: int | None, coverage: Coverage, earlier: Config | None
) -> nn.Module:
    """Return the module to train: the one given, a new one, or one shaped like the run's."""
    if not (model is None or isinstance(model, str)):
        as_model(model)
        if width is not None:
            raise ValueError("width applies only to a model that is given by name.")
        if isinstance(model, PatchModel):
            for setting in coverage:
                model.check_setting(setting)
        return model
    options = {} if width is None else {"width": width}
    name = model.lower() if model else None
    if earlier and name in (None, earlier.model["name"]):
        return weights.build(
            earlier.model | {"options": earlier.model.get("options", {}) | options}
        )
    if name not in (None, *weights.MODELS):
        raise ValueError(f"unknown model {model!r}. Choose from: {', '.join(weights.MODELS)}.")
    return weights.MODELS[name or "compact"](list(coverage), **options)
