"""The paper's networks, Fig. 2."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional

from ... import fast
from ..link.setting import Setting, Size
from .card import latent_format
from .patch_model import PatchModel


class GDN(nn.Module):
    """Generalised divisive normalisation (Ballé et al., 2016), x / √(β + Γ x²), or its inverse."""

    def __init__(self, width: int, *, inverse: bool) -> None:
        super().__init__()
        self.inverse = inverse
        # β and Γ are stored as square roots, which keeps them positive. A root of 0 would stay 0.
        self.root_beta = nn.Parameter(torch.ones(width))
        self.root_gamma = nn.Parameter((0.1 * torch.eye(width) + 1e-6).sqrt())

    def forward(self, x: Tensor) -> Tensor:
        gamma = self.root_gamma.square()[..., None, None]
        energy = functional.conv2d(x * x, gamma, self.root_beta.square() + 1e-6)
        return x * (energy.sqrt() if self.inverse else energy.rsqrt())


class Residual(nn.Module):
    """The sum of two branches."""

    def __init__(self, *main: nn.Module, skip: nn.Module) -> None:
        super().__init__()
        self.main = nn.Sequential(*main)
        self.skip = skip

    def forward(self, x: Tensor) -> Tensor:
        return self.main(x) + self.skip(x)


class HalvingSkip(nn.Conv2d):
    """A 1×1 convolution at stride 2, as a subsampling and then one at stride 1.

    In torch 2.13 the strided one's backward pass corrupts memory on some CPUs, if it is narrow.
    """

    def __init__(self, a: int, b: int) -> None:
        super().__init__(a, b, 1)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input[..., ::2, ::2])


class ChannelAttention(nn.Module):
    """CA: scales each feature by a gate that sees the features' means and the link's quality."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(
            nn.Linear(width + 2, width), _relu(), nn.Linear(width, width), nn.Sigmoid()
        )

    def forward(self, x: Tensor, quality: Tensor) -> Tensor:
        gate = self.gate(torch.cat([x.mean((2, 3)), quality], 1))
        return x * gate[..., None, None]


class Stack(nn.ModuleList):
    """Layers in a row, of which the CA modules are told P and σ² = 1, in dB."""

    def forward(self, x: Tensor, snr_db: Tensor, nt: int) -> Tensor:
        quality = torch.stack([snr_db - 10 * math.log10(nt), torch.zeros_like(snr_db)], 1)
        x = x.contiguous(memory_format=torch.channels_last)
        for layer in self:
            x = layer(x, quality) if isinstance(layer, ChannelAttention) else layer(x)
        return x


def _relu() -> nn.Module:
    return nn.LeakyReLU(inplace=True)


def _conv(a: int, b: int, stride: int = 1) -> nn.Module:
    return nn.Conv2d(a, b, 3, stride, padding=1)


def _upsample(a: int, b: int) -> nn.Module:
    return nn.Sequential(_conv(a, 4 * b), nn.PixelShuffle(2))


def _res(a: int, b: int) -> nn.Module:
    skip = nn.Identity() if a == b else nn.Conv2d(a, b, 1)
    return Residual(_conv(a, b), _relu(), _conv(b, b), _relu(), skip=skip)


def _down(a: int, b: int) -> nn.Module:
    skip = HalvingSkip(a, b)
    return Residual(_conv(a, b, 2), _relu(), _conv(b, b), GDN(b, inverse=False), skip=skip)


def _up(a: int, b: int) -> nn.Module:
    skip = _upsample(a, b)
    return Residual(_upsample(a, b), _relu(), _conv(b, b), GDN(b, inverse=True), skip=skip)


class PaperModel(PatchModel):
    """The encoder, decoder and residual-assisted MMSE of Fig. 2, for one scheme and ratio.

    Args:
        settings: The setting. Several are taken only if they have one latent format.
        width: Features in each hidden layer, the paper's C_feat.
    """

    name = "paper"

    def __init__(self, settings: Setting | Iterable[Setting], width: int = 256) -> None:
        super().__init__(settings, width=width)
        self._check_size(blocks=30)
        if len(set(map(latent_format, self.settings))) > 1:
            raise ValueError("the paper's model serves one scheme and ratio; compact serves many.")
        setting, w, CA = self.settings[0], width, ChannelAttention
        c = setting.values_per_patch
        self.encoder = Stack([
            _down(3, w), _res(w, w), CA(w),
            _res(w, w), _res(w, w), CA(w),
            _down(w, w), _res(w, c), CA(c),
        ])  # fmt: skip
        self.decoder = Stack([
            _res(c, w), _res(w, w), CA(w),
            _res(w, w), _up(w, w), CA(w),
            _res(w, w), CA(w),
            _up(w, 3), CA(3),
        ])  # fmt: skip
        self.correction = None
        if not setting.code.is_orthogonal:
            seen = 2 * setting.nr * (setting.nt + setting.code.slots)
            self.correction = nn.Sequential(
                nn.Linear(seen, 128), _relu(),
                nn.Linear(128, 128), _relu(),
                nn.Linear(128, 2 * setting.code.m),
            )  # fmt: skip
        self.to(memory_format=torch.channels_last)

    def analyse(self, images: Tensor, setting: Setting, snr_db: Tensor) -> Tensor:
        latent = self.encoder(images, snr_db, setting.nt)
        return latent.movedim(1, -1)

    def synthesise(
        self, Y: Tensor, H: Tensor, setting: Setting, snr_db: Tensor, grid: Size
    ) -> Tensor:
        estimate = fast.to_reals(fast.equalize(self.code_for(setting), Y, H, snr_db)[0])
        if self.correction is not None:  # Res(y, H) of (18)
            estimate = estimate + self.correction(self._observations(Y, H)).flatten(1)
        latent = estimate.unflatten(1, (*grid, -1)).movedim(-1, 1)
        return self.decoder(latent, snr_db, setting.nt)

    def _observations(self, Y: Tensor, H: Tensor) -> Tensor:
        """Join H and y for each block. Res sees as many receive antennas as it was built for."""
        built_for = self.settings[0]
        resize = (0, 0, 0, built_for.nr - Y.shape[1])
        y, h = (functional.pad(fast.to_reals(matrix), resize) for matrix in (Y, H))
        y = y.unflatten(2, (-1, 2 * built_for.code.slots)).transpose(1, 2).flatten(2)
        h = h.flatten(-2).view(len(h), -1, h.shape[-2] * h.shape[-1])
        return torch.cat([h[:, torch.arange(y.shape[1], device=h.device) % h.shape[1]], y], 2)
