"""What a receiver shows when no file arrives: the mean colour of training images."""

import torch
from torch import Tensor

from ..data.splits import Images, mean_colour


class Outage:
    """The rule that the bound and the digital scheme share."""

    def __init__(self, training: Images) -> None:
        self.colour = (255 * torch.tensor(mean_colour(training.pixels))).round().to(torch.uint8)
        self.source = training.data

    def shown(self, shape: tuple[int, ...]) -> Tensor:
        """Return 8-bit (B, 3, H, W) images of that colour."""
        return self.colour[:, None, None].expand(shape)

    def __str__(self) -> str:
        return f"RGB {self.colour.tolist()}, the mean colour of {self.source} (train)"
