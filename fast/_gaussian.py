"""Gaussian values, which are most of a link's work on a CPU."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

_WORTH_SEEDING = 16_384


def draw_halves(
    shape: Sequence[int],
    generator: torch.Generator | None,
    dtype: torch.dtype,
    device: torch.device | str | None,
) -> Tensor:
    """Draw real Gaussian values of variance 1/2: the parts of CN(0, 1) values.

    torch's CPU generator is a serial Mersenne twister. For large float32 draws it only seeds
    NumPy's SFC64, and the inverse error function shapes those bits on all cores.
    """
    values = torch.empty(shape, dtype=dtype, device=device)
    if (
        torch.compiler.is_compiling()
        or type(values) is not Tensor
        or not (values.is_cpu and dtype == torch.float32 and values.numel() >= _WORTH_SEEDING)
    ):
        return values.normal_(0, math.sqrt(1 / 2), generator=generator)
    seed = int(torch.randint(2**63 - 1, (), generator=generator, device="cpu"))
    words = np.random.SFC64(seed).random_raw((values.numel() + 1) // 2).view(np.int32)
    bits = torch.from_numpy(words[: values.numel()]).view(shape)
    values = bits.view(dtype).copy_(bits)  # in place, since touching new memory costs as much
    # The largest float32 below 1 keeps the ends finite, at 5.4 standard deviations.
    return values.mul_((1 - 2**-24) / 2**31).erfinv_()
