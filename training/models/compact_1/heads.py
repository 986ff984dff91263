"""The compact model's first and last layers, which alone depend on the latent's length."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...link.setting import Setting
from ..blocks import CONDITION, GridConv, zeroed
from ..card import latent_format
from ..patches import COEFFICIENTS
from .folding import Folding, foldable
from .link_features import LINK_FEATURES

COMMON_VALUES = 64


def head_key(setting: Setting) -> object:
    """Return what a head is trained for: a latent format, and Nr, which sets the fades' depth."""
    return latent_format(setting), setting.nr


class LatentLayers(nn.Module):
    """The four layers that write and read a latent of so many values per patch."""

    def __init__(self, values: int, width: int, *, bias: bool) -> None:
        super().__init__()
        self.to_latent = nn.Linear(width, values, bias=bias)
        self.from_latent = nn.Linear(values, width, bias=bias)
        # A linear code runs beside each network, which then only has to improve on it.
        self.encoder_skip = GridConv(COEFFICIENTS, values, bias=bias)
        self.decoder_skip = zeroed(GridConv(values, COEFFICIENTS, bias=bias))


class Head(LatentLayers):
    """The layers of one kind of link.

    Its latent layers are added to the first values of a common set, which every step trains. So
    what one setting teaches about the strongest values serves all the others, and new ones too.
    """

    def __init__(self, setting: Setting, width: int) -> None:
        values, code = setting.values_per_patch, setting.code
        super().__init__(values, width, bias=True)
        with torch.no_grad():
            for parameter in self.parameters():
                parameter.mul_(0.1)
        self.encoder_condition = nn.Linear(LINK_FEATURES, CONDITION)
        mixed = 1 if code.is_orthogonal else 2 * code.m
        self.decoder_condition = nn.Linear(LINK_FEATURES + mixed + mixed**2, CONDITION)
        self.summary = nn.Linear(2 * values, CONDITION, bias=False)
        # Interference is cancelled within a patch, so its values must be whole blocks.
        self.cancels = not code.is_orthogonal and values % mixed == 0
        if self.cancels:
            self.guess = zeroed(nn.Linear(width, values))
            self.surprise = nn.Linear(values, width, bias=False)
        self.folding = Folding(values, width) if code.is_orthogonal and foldable(values) else None

    def with_common(self, name: str, common: LatentLayers, x: Tensor) -> Tensor:
        """Apply a latent layer, with the common one's weights cut or padded to fit and added."""
        layer, shared = getattr(self, name), getattr(common, name).weight
        sizes = zip(layer.weight.shape[::-1], shared.shape[::-1], strict=True)
        shared = functional.pad(shared, [n for own, has in sizes for n in (0, own - has)])
        return torch.func.functional_call(layer, {"weight": layer.weight + shared}, x)
