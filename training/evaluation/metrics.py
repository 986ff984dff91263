"""Image quality, for networks and codecs alike. Scores are taken on 8-bit pixels."""

from functools import reduce

import torch
from torch import Tensor
from torch.nn import functional

from .point import FLOOR

_BAND = 256  # rows at a time, an even number, so that a large photo is never copied whole
_COMPARED = 2**19  # pixels at a time
_WINDOW = 11
_SCALE_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)  # Wang, Simoncelli and Bovik (2003)

Scores = dict[str, Tensor]
"""`mse` and, where the images are large enough, `ssim` and `ms_ssim`: one value per image."""


def to_pixels(images: Tensor) -> Tensor:
    """Clamp and round (B, 3, H, W) images in [0, 1] to 8 bits."""
    bands = images.split(_BAND, 2)
    if not all(band.isfinite().all() for band in bands):
        raise FloatingPointError("the model's output is not finite.")
    return torch.cat([b.float().clamp(0, 1).mul_(255).round_().byte() for b in bands], 2)


def mean_squared_error(sent: Tensor, received: Tensor) -> Tensor:
    """Return the error of each 8-bit (B, 3, H, W) image, on the scale of [0, 1]."""
    bands = zip(sent.split(_BAND, 2), received.split(_BAND, 2), strict=True)
    sums = [(a.float() - b).square_().sum((1, 2, 3), dtype=torch.float64) for a, b in bands]
    return torch.stack(sums).sum(0) / (sent[0].numel() * 255**2)


def psnr(mse: Tensor) -> Tensor:
    """Return the PSNR in dB of a mean squared error on pixels in [0, 1]."""
    return -10 * mse.clamp(min=FLOOR).log10()


def score(sent: Tensor, received: Tensor, *, structural: bool = True) -> Scores:
    """Score 8-bit (B, 3, H, W) images. SSIM needs 11 pixels a side, and MS-SSIM 161.

    Both follow their authors, with a Gaussian window of σ = 1.5, and are averaged over R, G and B.
    """
    scores = {"mse": mean_squared_error(sent, received)}
    if structural and (scales := scales_within(sent)):
        is_whole = scales == len(_SCALE_WEIGHTS)
        ssim, ms_ssim = similarities(sent, received, scales if is_whole else 1)
        scores["ssim"] = ssim.double()
        if is_whole:
            scores["ms_ssim"] = ms_ssim.double()
    return scores


def scales_within(images: Tensor) -> int:
    """Count those of MS-SSIM's five scales at which images still hold a window."""
    return sum(min(images.shape[2:]) > (_WINDOW - 1) << n for n in range(len(_SCALE_WEIGHTS)))


def similarities(a: Tensor, b: Tensor, scales: int, floor: float = 0) -> tuple[Tensor, Tensor]:
    """Return each image's SSIM, and its MS-SSIM over so many scales, for pixels from 0 to 255.

    Fewer than five scales share the whole weight. A `floor` under each one's term keeps the
    gradient finite.
    """
    stretch = sum(_SCALE_WEIGHTS) / sum(_SCALE_WEIGHTS[:scales])
    terms = [_compare(a, b)]
    for _ in range(1, scales):
        a, b = _halve(a), _halve(b)
        terms.append(_compare(a, b))
    factors = [*(contrast for _, contrast in terms[:-1]), terms[-1][0]]
    weighted = zip(factors, _SCALE_WEIGHTS, strict=False)
    product = reduce(torch.mul, (term.clamp(min=floor) ** (stretch * w) for term, w in weighted))
    return terms[0][0].mean(1), product.mean(1)


def _halve(images: Tensor) -> Tensor:
    """An odd side starts with a line of zeros, as in pytorch-msssim, which most papers use."""
    padded = functional.pad(images, (images.shape[3] % 2, 0, images.shape[2] % 2, 0))
    return torch.cat([functional.avg_pool2d(b.float(), 2) for b in padded.split(_BAND, 2)], 2)


def _compare(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Return SSIM, and its contrast and structure term alone, for each image and colour."""
    rows, step = a.shape[2] - _WINDOW + 1, max(32, _COMPARED // a.shape[3])
    # A GPU would round float32 convolutions to TF32, which is too coarse for a variance.
    dtype, parts = torch.float32 if a.is_cpu else torch.float64, []
    for start in range(0, rows, step):
        bands = (x[:, :, start : start + step + _WINDOW - 1].to(dtype) for x in (a, b))
        parts.append(torch.stack(_compare_band(*bands)) * (min(step, rows - start) / rows))
    ssim, contrast = torch.stack(parts).sum(0)
    return ssim, contrast


def _compare_band(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    # Sum and difference need four blurs where a, b, a², b² and ab need five. Centring the sum
    # keeps float32 from cancelling in the variance.
    total, gap = a + b - 255, a - b
    mean_total, mean_gap, total_sq, gap_sq = _blur(
        torch.cat([total, gap, total**2, gap**2], 1)
    ).chunk(4, 1)

    def agreement(of_total: Tensor, of_gap: Tensor, k: float) -> Tensor:
        floor = 2 * (k * 255) ** 2
        return (of_total - of_gap + floor) / (of_total + of_gap + floor)

    luminance = agreement((mean_total + 255) ** 2, mean_gap**2, 0.01)
    contrast = agreement(total_sq - mean_total**2, gap_sq - mean_gap**2, 0.03)
    return (luminance * contrast).mean((2, 3)), contrast.mean((2, 3))


def _blur(x: Tensor) -> Tensor:
    offsets = torch.arange(_WINDOW, device=x.device) - _WINDOW // 2
    planes = x.shape[1]
    window = (-0.5 * (offsets / 1.5) ** 2).softmax(0).to(x).repeat(planes, 1, 1, 1)
    x = x.contiguous(memory_format=torch.channels_last)
    with torch.autocast(x.device.type, enabled=False):
        x = functional.conv2d(x, window, groups=planes)
        return functional.conv2d(x, window.mT, groups=planes)
