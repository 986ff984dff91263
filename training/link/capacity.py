"""The most that one draw of the channel can carry."""

from collections.abc import Iterable

import torch
from torch import Tensor

from ... import fast

_COUNTED = 2**18  # uses; in more, each matrix counts alike, though the last round is cut short


def capacities(H: Tensor, k: int, slots: int, snrs: Iterable[float], *, csit: bool) -> list[Tensor]:
    """Return, for each SNR, each image's mean bits per use over k uses in blocks of `slots`.

    H has one of `Fading.draw`'s shapes. A transmitter that knows it water-fills over all the
    beams of all the uses.
    """
    H = H.to(torch.complex128)
    if H.ndim == 3 and not csit:
        return [fast.capacity(H, snr_db) for snr_db in snrs]
    gains, nt = torch.linalg.svdvals(H).square(), H.shape[-1]
    beams = gains.shape[-1]
    if H.ndim > 3:
        by_use = gains.flatten(1, 2) if H.ndim == 5 else gains.repeat_interleave(slots, 1)
        uses = max(k, 1) if k <= _COUNTED else by_use.shape[1]
        gains = by_use[:, torch.arange(uses, device=H.device) % by_use.shape[1]].flatten(1)

    def bits(snr_db: float) -> Tensor:
        heard = gains * fast.antenna_power(snr_db, beams if csit else nt, device=H.device)
        return beams * (1 + heard * (fast.water_filling(heard) if csit else 1)).log2().mean(1)

    return [bits(snr_db) for snr_db in snrs]
