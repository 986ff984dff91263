"""A user's own code in a run. Its files record names, which are compared and never imported."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from ..formats.atomic import StrPath
from ..link.model import as_model, device_of
from ..link.setting import Coverage, Setting
from ..models import weights
from ..models.card import ModelCard
from .config import OWN, Config
from .losses import LOSSES, Loss, for_each_image, loss_name

ModelClass = Callable[..., nn.Module]
"""Builds a model from a `Setting`, or from nothing."""

_OURS = [("loss", name) for name in LOSSES]

OwnOptimizer = Optimizer | Callable[[list[nn.Parameter]], Optimizer]
OwnSchedule = LRScheduler | Callable[[Optimizer], LRScheduler]


@dataclass(frozen=True)
class Parts:
    """What replaces the recipe's loss, optimiser or schedule, where it is not None."""

    loss: str | Loss | None = None
    optimizer: OwnOptimizer | None = None
    schedule: OwnSchedule | None = None

    def names(self) -> dict[str, str]:
        """Return what a configuration keeps of them."""
        if isinstance(self.optimizer, str) or isinstance(self.schedule, str):
            raise TypeError("give the optimizer and the schedule as torch's, and not by name.")
        return {
            field: loss_name(part) if isinstance(part, str) else OWN + _name(part)
            for field, part in vars(self).items()
            if part is not None
        }

    def check_complete(self, config: Config) -> None:
        """Refuse a configuration that was made with code that is not given again."""
        for field, part in vars(self).items():
            if part is None and (name := getattr(config, field)) and (field, name) not in _OURS:
                raise ValueError(
                    f"this run has a {field} of your own, {name.removeprefix(OWN)}, which no file "
                    "holds. Give it again."
                )

    def loss_for(self, config: Config, model: nn.Module) -> Loss | None:
        """Return the loss of a run, if it is not the recipe's. A module moves to the model."""
        if isinstance(self.loss, nn.Module):
            self.loss.to(device_of(model))
        loss = self.loss if callable(self.loss) else LOSSES.get(config.loss or "")
        return None if loss is None else for_each_image(loss)

    def optimizer_for(self, model: nn.Module, learning_rate: float | None) -> Optimizer | None:
        """Return the user's optimiser on the model's parameters."""
        if (given := self.optimizer) is None:
            return None
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        optimizer = given if isinstance(given, Optimizer) else given(trained)
        groups = optimizer.param_groups
        if not {id(p) for group in groups for p in group["params"]} & set(map(id, trained)):
            raise ValueError("the optimizer has none of the model's parameters.")
        for group in groups:
            if learning_rate:
                group["lr"] = group["initial_lr"] = learning_rate
            group.setdefault("initial_lr", group["lr"])  # for a second run with the same object
        return optimizer

    def schedulers_for(self, optimizers: list[Optimizer]) -> list[LRScheduler]:
        """Return the user's scheduler for each optimiser, if there is one."""
        if isinstance(self.schedule, LRScheduler):
            if [self.schedule.optimizer] != optimizers:
                raise ValueError("give a scheduler together with its optimizer.")
            return [self.schedule]
        return [self.schedule(each) for each in optimizers] if self.schedule else []


def trained_for(path: StrPath) -> Coverage:
    """Return the settings of stored weights, without building their model."""
    return weights.read(weights.locate(path))[0].card(ModelCard("")).trained_for


def load_own(kind: ModelClass, path: StrPath) -> nn.Module:
    """Return a user's model with stored weights, built for the first setting that they know."""
    return weights.load(path, build(kind, next(iter(trained_for(path)), Setting())))


def build(kind: ModelClass, setting: Setting) -> nn.Module:
    """Return a user's model. It gets the setting if it asks for one, or for any one argument."""
    signature = inspect.signature(kind)
    named = {"setting": setting} if "setting" in signature.parameters else {}
    attempts: list[tuple[list[Setting], dict[str, Setting]]] = [([], named), ([setting], {})]
    for arguments, keywords in attempts:
        try:
            signature.bind(*arguments, **keywords)
        except TypeError:
            continue
        model = kind(*arguments, **keywords)
        try:
            as_model(model)
        except TypeError as error:
            raise ValueError(str(error)) from None
        return model
    raise ValueError(f"{_name(kind)}{signature} must need no argument but the setting.")


def _name(part: Any) -> str:
    part = part.func if isinstance(part, partial) else part
    return getattr(part, "__name__", type(part).__name__)
