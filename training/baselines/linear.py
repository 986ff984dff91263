"""A linear transform code through the same link: what can be had without learning."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ... import fast
from ...fast.channel import SNR
from ...reference import LEARNED
from ..data import CROP
from ..data.splits import Data, Images, load_prior, select
from ..evaluation.evaluate import evaluate
from ..evaluation.result import Result
from ..link.setting import AUTO, Setting, Size
from ..link.snr import DEFAULT_SNRS, Snrs
from ..models.card import ModelCard

_VALUES = 3 * CROP * CROP


def linear_baseline(
    setting: Setting,
    data: Data | Images = "bundled",
    snr_db: Snrs = DEFAULT_SNRS,
    *,
    split: str = "test",
    limit: int | None = None,
    train_data: Data | Images | None = None,
    **options: Any,
) -> Result:
    """Fit a `LinearCode` on `train_data`, and score it with the options of `stjscc.evaluate`.

    By default it is fitted on the data's training split or, if that would include the images to
    be scored, on the bundled photos.
    """
    if setting.scheme in (AUTO, LEARNED):
        raise ValueError(f"{setting.name} belongs to trained weights. Name a fixed scheme.")
    images = select(data, split, limit)
    return LinearCode(load_prior(images, train_data)).evaluate(setting, images, snr_db, **options)


class LinearCode(nn.Module):
    """The KLT of 32×32 tiles, power allocation, and a Wiener estimate.

    It has one favour that no network gets: `receive` knows the factor by which the latest
    `transmit` scaled each image to full power. It is a yardstick, and no use on a real link.
    """

    def __init__(self, training: Images) -> None:
        super().__init__()
        self.model_card, self.fitted_on = ModelCard("linear KLT code"), training.data
        total, products = torch.zeros(_VALUES).double(), torch.zeros(_VALUES, _VALUES).double()
        for _, batch in training.batches(4096):
            x = batch.flatten(1) / 255 - 0.5
            total += x.sum(0)
            products += x.T @ x
        mean = total / len(training)
        variances, basis = torch.linalg.eigh(products / len(training) - mean.outer(mean))
        self.mean = nn.Buffer(mean.float() + 0.5)
        self.spread = nn.Buffer(variances.flip(0).clamp(min=1e-12).sqrt().float())
        self.basis = nn.Buffer(basis.flip(1).float())

    def evaluate(self, setting: Setting, images: Images, snr_db: Snrs, **options: Any) -> Result:
        """Return `stjscc.evaluate` of this code, with what sets it apart on record."""
        result = evaluate(self, setting, images, snr_db, **options)
        details = {"fitted_on": self.fitted_on, "side_information": "each image's scale"}
        return replace(result, details=result.details | details)

    def transmit(self, images: Tensor, setting: Setting, snr_db: SNR) -> Tensor:
        height, width = images.shape[2:]
        padded = functional.pad(images, (0, -width % CROP, 0, -height % CROP), mode="replicate")
        tiles = functional.unfold(padded, CROP, stride=CROP).mT
        amplitudes = self._allocate(setting, snr_db, (height, width))
        kept = len(amplitudes)
        components = torch.tensordot(tiles - self.mean, self.basis[:, :kept], 1)
        components *= amplitudes / self.spread[:kept]
        x = _to_blocks(components, setting, (height, width)).flatten(1)
        self.scale = (2 * x.square().mean(1)).sqrt()
        return fast.encode(setting.code, fast.normalize_power(fast.to_symbols(x)))

    def receive(self, Y: Tensor, H: Tensor, setting: Setting, snr_db: SNR, size: Size) -> Tensor:
        code, tiles = setting.code, _tile_count(size)
        amplitudes = self._allocate(setting, snr_db, size)
        kept = len(amplitudes)
        # A block is y = G D u + n, with u white and D the amplitudes, at a noise variance of 1/2.
        D = _to_blocks(amplitudes.expand(1, tiles, -1), setting, size).double()
        P = fast.antenna_power(snr_db, code.nt, device=Y.device).reshape(-1, 1, 1)
        H_eff = fast.effective_channel(
            code, (H if H.ndim == 4 else H[:, None]).to(torch.complex128)
        )
        gram = 2 * P[..., None] * H_eff.mT @ H_eff
        if H.ndim == 4:
            gram = gram[:, torch.arange(D.shape[1], device=Y.device) % H.shape[1]]
        matched = fast.to_reals(fast.combine(code, Y, H)).unflatten(1, (-1, 2 * code.m))
        matched = 2 * P.sqrt() * D * matched
        if code.is_orthogonal:
            u = matched / (1 + gram[..., 0, :1] * D**2)
        else:
            eye = torch.eye(2 * code.m, device=Y.device)
            u = torch.linalg.solve(eye + D[..., None] * gram * D[..., None, :], matched)
        u = u.float().unflatten(2, (-1, 2)).transpose(1, 2).flatten(1)[:, : kept * tiles]
        components = u.unflatten(1, (kept, tiles)).mT * self.scale[:, None, None]
        pixels = (
            torch.tensordot(components * self.spread[:kept], self.basis[:, :kept].T, 1) + self.mean
        )
        padded = (size[0] + -size[0] % CROP, size[1] + -size[1] % CROP)
        return functional.fold(pixels.mT, padded, CROP, stride=CROP)[..., : size[0], : size[1]]

    def _allocate(self, setting: Setting, snr_db: SNR, size: Size) -> Tensor:
        """Return the amplitudes of the components sent, for the least error at the mean SNR.

        Minimising Σ σ² / (1 + γ p) at a fixed Σ p gives γ p = max(0, μ σ - 1).
        """
        values, tiles = 2 * setting.latent_length(size), _tile_count(size)
        spread = self.spread[: values // tiles].double()
        snr = 10 ** (float(torch.as_tensor(snr_db).float().mean()) / 10)
        gamma = snr * setting.nr / float(setting.code.rate)
        active = torch.arange(1, len(spread) + 1, device=spread.device)
        mu = ((gamma * values / tiles + active) / spread.cumsum(0)).min()
        return ((mu * spread - 1).clamp(min=0) / gamma / 2).sqrt().float()


def _tile_count(size: Size) -> int:
    return -(-size[0] // CROP) * -(-size[1] // CROP)


def _to_blocks(components: Tensor, setting: Setting, size: Size) -> Tensor:
    """Deal (B, tiles, kept) values into (B, blocks, 2m), so that strong ones meet weak ones."""
    ranked = components.mT.flatten(1)
    ranked = functional.pad(ranked, (0, 2 * setting.latent_length(size) - ranked.shape[1]))
    return ranked.unflatten(1, (setting.code.m, -1, 2)).transpose(1, 2).flatten(2)
