"""From the choices that a user made to a whole configuration, and the network that it trains."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from msgspec.structs import asdict, replace
from torch import nn

from ..data.splits import data_name
from ..formats.versioned import validate
from ..link.channel import Channel
from ..link.model import as_model
from ..link.setting import Coverage, Setting
from ..link.snr import DEFAULT_SNR_RANGE, Snrs, snr_range
from ..models import weights
from ..models.base import BuiltInModel
from ..models.card import card_of
from ..models.compact.model import CompactModel
from ..models.photo.model import PhotoModel
from ..models.selection import expand
from ..models.weights import Architecture, HeadRecord
from .config import Config, TrainedSetting
from .own import ModelClass, build, trained_for
from .recipes import RECIPES

DEFAULT_MINUTES = 10.0

Settings = Setting | Iterable[Setting] | Mapping[Setting, tuple[float, float]]


@dataclass(frozen=True)
class Request:
    """The arguments of `stjscc.train` that decide the outcome. Those left out are None.

    `fields` holds the ones that go into a `Config` as they are.
    """

    model: nn.Module | ModelClass | str | None
    setting: Settings | None
    snr_db: Snrs | None
    width: int | None
    turns: Mapping[Setting, int] | None
    fields: dict[str, Any]

    def resolve(self, base: Config | None, saved: Config | None) -> tuple[Config, nn.Module]:
        """Fill what was left out from `base`, and then from defaults. It seeds torch's generator.

        Args:
            base: A configuration file, or that of the run to resume.
            saved: The configuration of a run that has a save, which will replace the weights.
        """
        base, model = base or Config(), self.model
        given = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in self.fields.items()
            if value is not None
        }
        if given.keys() & {"minutes", "steps"}:
            given = {"minutes": None, "steps": None} | given
        config = validate("the call", asdict(base) | given, Config, "a run's configuration")
        torch.default_generator.manual_seed(config.seed % 2**64)

        if model is not None and not isinstance(model, str | nn.Module):
            model = self._build(model, config, base, resumes=saved is not None)
        elif start := config.weights:
            is_own = isinstance(model, nn.Module) or (model and "weights" in given)
            if is_own or self.width is not None:
                raise ValueError(
                    "the weights decide the model and its width: give one or the other."
                )
            config.weights = weights.resolve(start).removesuffix(":compact")
            model = model if saved else weights.load(start)
        known = base.coverage or (
            card_of(model).trained_for if isinstance(model, nn.Module) else {}
        )
        config.settings = self._settings(self._coverage(model, known), base)
        channel = Channel(**config.channel)
        for each in config.coverage:
            channel.check(each)
        network = self._network(model, config.coverage, (saved or base).model, saved is not None)
        config.model = Architecture.of(network)
        name = config.model.name

        config.recipe = config.recipe or (name if name in RECIPES else "budget")
        if config.recipe not in RECIPES:
            raise ValueError(
                f"unknown recipe {config.recipe!r}. Choose from: {', '.join(RECIPES)}."
            )
        if (config.recipe == "photo") != isinstance(network, PhotoModel):
            raise ValueError("the photo model and the photo recipe go only with each other.")
        if config.recipe in ("any-link", "specialist") and not isinstance(network, CompactModel):
            raise ValueError(f"the recipe {config.recipe} is for the compact model.")
        if config.loss and RECIPES[config.recipe].has_surrogate:
            raise ValueError(
                f"the recipe {config.recipe} has an objective of its own: no loss fits."
            )
        config.batch_size = config.batch_size or RECIPES[config.recipe].batch_size
        if config.recipe != "paper" and not (config.minutes or config.steps):
            config.minutes = DEFAULT_MINUTES * len(config.settings)
        config.data = given.get("data") or data_name(config.data)
        config.photos = given.get("photos") or (config.photos and data_name(config.photos))
        return config, network

    def _build(self, kind: ModelClass, config: Config, base: Config, *, resumes: bool) -> nn.Module:
        """Return a user's model for the run's first setting, with any weights to fine-tune."""
        start = None if resumes else config.weights
        config.weights = config.weights and weights.resolve(config.weights)
        known = base.coverage or (trained_for(start) if start else {})
        model = build(kind, next(iter(self._coverage(None, known))))
        return weights.load(start, model) if start else model

    def _coverage(self, model: object, known: Coverage) -> Coverage:
        """Pair each setting with its SNR range, filling gaps from `known` or defaults."""
        setting, snr_db = self.setting, self.snr_db
        if isinstance(setting, Mapping):
            if snr_db is not None:
                raise ValueError("give the SNR ranges with the settings or as snr_db, not both.")
            return {each: snr_range(snrs) for s, snrs in setting.items() for each in expand(s)}
        if setting is None:
            setting = list(known) or (
                model.settings if isinstance(model, BuiltInModel) else Setting()
            )
        return {
            each: known.get(each, known.get(given, DEFAULT_SNR_RANGE))
            if snr_db is None
            else snr_range(snr_db)
            for given in ([setting] if isinstance(setting, Setting) else setting)
            for each in expand(given)
        }

    def _settings(self, coverage: Coverage, base: Config) -> list[TrainedSetting]:
        """Add each setting's turns. Those of `auto` go to every scheme that it stands for."""
        given = {s.setting: s.turns for s in base.settings} if self.turns is None else self.turns
        turns = {each: count for setting, count in given.items() for each in expand(setting)}
        if self.turns and (strays := turns.keys() - coverage.keys()):
            raise ValueError(f"turns names {strays.pop()}, which is no setting of the run.")
        turns |= given
        return [
            TrainedSetting.of(each, snr_db=list(snrs), turns=int(turns.get(each, 1)))
            for each, snrs in coverage.items()
        ]

    def _network(
        self,
        model: nn.Module | str | None,
        coverage: Coverage,
        base: Architecture | None,
        resumes: bool,
    ) -> nn.Module:
        """Return the module to train: the one given, a new one, or one shaped as `base` says."""
        if not (model is None or isinstance(model, str)):
            as_model(model)
            if self.width is not None:
                raise ValueError("width applies only to a model that is given by name.")
            if isinstance(model, BuiltInModel):
                model.prepare_for(coverage)
            return model
        shape = base or Architecture()
        # A run that goes on keeps its network, also if that is the first compact one.
        if model and model.lower() != (shape.name.removesuffix("-1") if resumes else shape.name):
            shape, resumes = Architecture(model.lower()), False
        if not resumes:  # a save fixes the layers; a file, the options alone
            shape = replace(shape, settings=[HeadRecord.of(each) for each in coverage])
        width = {} if self.width is None else {"width": self.width}
        return replace(shape, options=shape.options | width).build()
