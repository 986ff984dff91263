"""All that chance decides about a transmission. None of it depends on what is sent."""

from typing import NamedTuple

from torch import Tensor

from ...fast.channel import SNR
from .channel import Channel
from .draws import Draws
from .setting import Setting


class Realisation(NamedTuple):
    """Plain tensors, so that a CUDA graph can take them as inputs whatever made them.

    Attributes:
        H: The channel as the rows of S meet it, in one of `Fading.draw`'s shapes.
        known: What both ends may know of that, (B, Nr, Nt) or (B, G, Nr, Nt).
        error_var: The variance of an entry's error in it, (B,).
        noise: On the data, (B, Nr, k).
    """

    H: Tensor
    known: Tensor
    error_var: Tensor
    noise: Tensor


def realise(channel: Channel, setting: Setting, snr_db: SNR, k: int, draws: Draws) -> Realisation:
    """Fade, estimate H and choose the beams, for up to k channel uses."""
    H = channel.distribution.draw(draws, setting, k)
    noise = draws.noise(setting.nr, k)
    known, error_var = channel.receiver.estimate(H, setting, snr_db, k, draws)
    return Realisation(*channel.transmitter.steer(H, known, setting), error_var, noise)
