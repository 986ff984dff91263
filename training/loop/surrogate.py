"""Training on a model's own stand-in for the link, which serves every setting at once."""

from torch import Generator, Tensor, nn

from ..link.setting import Setting
from ..models.compact.any_link import AnyLink
from ..models.photo.networks import Networks


class ThroughSurrogate(nn.Module):
    """It has the methods of `EndToEnd`, and takes no note of a step's setting."""

    def __init__(self, objective: AnyLink | Networks) -> None:
        super().__init__()
        self.objective = objective

    def draw(
        self, images: Tensor, setting: Setting, snrs: tuple[float, float], generator: Generator
    ) -> list[Tensor]:
        """Return each image's link and noise."""
        return self.objective.draw(images, generator)

    def forward(self, setting: Setting, images: Tensor, *drawn: Tensor) -> tuple[Tensor, Tensor]:
        """Return each image's objective and its mean squared error."""
        return self.objective(images, *drawn)

    def repeated_layers(self) -> list[nn.Module]:
        """Return what is worth compiling, which is all of it."""
        return [self.objective]
