"""How a loss becomes an update: the paper's way, and one that fits a budget."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from ..data.splits import load_photo_data, load_training_data, load_with_graphics
from ..link.channel import Channel
from ..link.model import hidden_matrices
from ..link.setting import Coverage
from ..models.card import Envelope
from ..models.compact.any_link import ENVELOPE, AnyLink, specialist_links, training_links
from ..models.compact.model import CompactModel
from ..models.photo.model import ENVELOPE as PHOTO_ENVELOPE
from ..models.photo.model import PhotoModel
from .batches import Batches, PhotoBatches, TurnedBatches
from .losses import floored_log
from .muon import Muon
from .own import Parts
from .surrogate import ThroughSurrogate


class Recipe(ABC):
    """A loss, its optimisers and their schedule."""

    batch_size: ClassVar[int]
    flips: ClassVar[bool]
    most_epochs: ClassVar[int | None]
    """None for a recipe that follows the budget and takes no note of epochs."""

    batches: ClassVar[type[Batches]] = Batches
    envelope: ClassVar[Envelope | None] = None
    """What its weights serve, whatever the run's settings are."""

    has_surrogate: ClassVar[bool] = False
    """Whether it brings its own objective, and cuts its own crops."""

    specialises: ClassVar[bool] = False
    """Whether its weights serve every SNR, Nr and channel in the formats of the run's settings."""

    load = staticmethod(load_training_data)
    """Returns the images to train on, from the data and the photos."""

    optimizers: list[torch.optim.Optimizer]
    schedulers: Sequence[LRScheduler] = ()
    """A user's, which take the place of the recipe's schedule."""

    clipped: Sequence[Tensor] = ()
    """The parameters whose gradient is held to a norm of 1."""

    @abstractmethod
    def __init__(self, model: nn.Module, learning_rate: float | None, dtype: torch.dtype) -> None:
        """Set up the optimisers. `dtype` is the precision that the hardware is fast at."""

    def adopt(self, own: Parts, model: nn.Module, learning_rate: float | None) -> None:
        """Take a user's optimiser or schedule in place of the recipe's."""
        if optimizer := own.optimizer_for(model, learning_rate):
            self.optimizers, self.clipped = [optimizer], ()
        self.schedulers = own.schedulers_for(self.optimizers)

    def surrogate(
        self, model: nn.Module, coverage: Coverage, channel: Channel
    ) -> ThroughSurrogate | None:
        """Return what stands in for the link, if anything does."""
        return None

    @abstractmethod
    def loss(self, errors: Tensor) -> Tensor:
        """Reduce each image's mean squared error, or its surrogate's objective, to the loss."""

    def update(self, step: int, spent: float) -> None:
        """Apply the gradients, with the share `spent` of the budget gone."""
        if self.clipped:
            nn.utils.clip_grad_norm_(self.clipped, 1.0, foreach=True)
        factor = None if self.schedulers else self.rate_factor(step, spent)
        for optimizer in self.optimizers:
            if factor is not None:
                for group in optimizer.param_groups:
                    group["lr"] = factor * group.get("initial_lr", optimizer.defaults["lr"])
            optimizer.step()
        for scheduler in self.schedulers:
            if not isinstance(scheduler, ReduceLROnPlateau):
                scheduler.step()

    def rate_factor(self, step: int, spent: float) -> float | None:
        """Return a step's share of the peak learning rates, or None to leave them."""
        return None

    def validated(self, loss: float) -> None:
        """Take note of a validation's value of the user's loss, or else its mean squared error."""
        for scheduler in self.schedulers:
            if isinstance(scheduler, ReduceLROnPlateau):
                scheduler.step(loss)

    def end_epoch(self, validation_mse: float) -> bool:
        """Take note of an epoch's validation error, and say whether training has converged."""
        return False

    def parts(self) -> list[Any]:
        """Return everything that has a `state_dict` to save."""
        return [*self.optimizers, *self.schedulers]


class PaperRecipe(Recipe):
    """Section IV-A: MSE and Adam at 1e-4, ×0.8 after 4 epochs without a gain, the end after 12."""

    batch_size, flips, most_epochs = 32, False, 400

    def __init__(self, model: nn.Module, learning_rate: float | None, dtype: torch.dtype) -> None:
        self.adam = torch.optim.Adam(model.parameters(), learning_rate or 1e-4, fused=True)
        self.optimizers, self.plateau = [self.adam], _Plateau()

    def loss(self, errors: Tensor) -> Tensor:
        return errors.mean()

    def end_epoch(self, validation_mse: float) -> bool:
        flat = self.plateau.observe(validation_mse)
        if flat and flat % 4 == 0 and not self.schedulers:
            for group in self.optimizers[0].param_groups:
                group["lr"] *= 0.8
        return flat >= 12

    def parts(self) -> list[Any]:
        return [*super().parts(), self.plateau]


class _Plateau:
    """Counts the epochs in a row that brought no lower error."""

    def __init__(self) -> None:
        self.lowest, self.flat = float("inf"), 0

    def observe(self, error: float) -> int:
        self.flat = 0 if error < self.lowest else self.flat + 1
        self.lowest = min(error, self.lowest)
        return self.flat

    def state_dict(self) -> dict[str, float]:
        return dict(vars(self))

    def load_state_dict(self, state: dict[str, float]) -> None:
        vars(self).update(state)


class BudgetRecipe(Recipe):
    """The mean of log MSE, which is the reported metric, at rates that reach zero with the budget.

    The matrices that a model lists in `hidden_matrices()` go to Muon, and the rest to Adam.
    """

    batch_size, flips, most_epochs = 64, True, None

    def __init__(self, model: nn.Module, learning_rate: float | None, dtype: torch.dtype) -> None:
        self.clipped = [p for p in model.parameters() if p.requires_grad]
        hidden = [p for p in hidden_matrices(model) if p.requires_grad]
        rest = [p for p in self.clipped if all(p is not matrix for matrix in hidden)]
        rate = learning_rate or (3e-3 if hidden else 1e-3)
        self.optimizers = [torch.optim.Adam(rest, rate, betas=(0.9, 0.99), fused=True)]
        if hidden:
            self.optimizers.append(Muon(hidden, 2.5 * rate, weight_decay=0.02, dtype=dtype))

    def loss(self, errors: Tensor) -> Tensor:
        return floored_log(errors).mean()

    def rate_factor(self, step: int, spent: float) -> float:
        # Steady for 30% of the budget, then down as 1 - √t: the last decibels need low rates.
        cooled = min(max(spent - 0.3, 0.0) / 0.7, 1.0)
        return min((step + 1) / 50, 1 - cooled**0.5)


class AnyLinkRecipe(BudgetRecipe):
    """The same for a compact model on every link, with a run's own settings the most often."""

    batches = TurnedBatches
    load = staticmethod(load_with_graphics)
    envelope: ClassVar[Envelope | None] = ENVELOPE
    has_surrogate = True

    def surrogate(self, model: nn.Module, coverage: Coverage, channel: Channel) -> ThroughSurrogate:
        assert isinstance(model, CompactModel)
        if len(model.networks) > 1:
            raise ValueError("the recipe any-link trains one network, and these weights have more.")
        links = training_links(coverage, channel, model.options["length"])
        return ThroughSurrogate(AnyLink(*model.parts(model.settings[0]), links))

    def loss(self, errors: Tensor) -> Tensor:
        return errors.mean()


class SpecialistRecipe(AnyLinkRecipe):
    """The same on a few settings, and on no more other links than their network has to serve."""

    envelope, specialises = None, True

    def surrogate(self, model: nn.Module, coverage: Coverage, channel: Channel) -> ThroughSurrogate:
        assert isinstance(model, CompactModel)
        network, *others = {model.parts(setting)[0] for setting in coverage}
        if others:
            raise ValueError("the recipe specialist takes settings that share one network.")
        return ThroughSurrogate(
            AnyLink(network, specialist_links(coverage, channel, network.length))
        )


class PhotoRecipe(BudgetRecipe):
    """The same schedule for the photo model, which brings its own objective, on large crops."""

    batch_size, batches = 4, PhotoBatches
    load = staticmethod(load_photo_data)
    envelope, has_surrogate = PHOTO_ENVELOPE, True

    def surrogate(self, model: nn.Module, coverage: Coverage, channel: Channel) -> ThroughSurrogate:
        assert isinstance(model, PhotoModel)
        return ThroughSurrogate(model.networks)

    def loss(self, errors: Tensor) -> Tensor:
        return errors.mean()


RECIPES: dict[str, type[Recipe]] = {
    "budget": BudgetRecipe,
    "paper": PaperRecipe,
    "any-link": AnyLinkRecipe,
    "specialist": SpecialistRecipe,
    "photo": PhotoRecipe,
}
