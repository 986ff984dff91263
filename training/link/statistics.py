"""What a channel is like on average, which both ends may know."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from .channel import Channel
from .draws import SeededDraws
from .precoding import scale_columns
from .setting import Setting

_DRAWS, _MOST_ENTRIES = 2000, 2**17
_MOST_PILOTS = 64  # with more, the estimate of a flat channel is as good as H
_WIDE_DRAWS, _TURNS = 62, 64  # of a channel with a G axis
_MOST_BLOCKS = 4096  # of a transmission, from which those turns are picked


def typical_channels(setting: Setting, channel: Channel, snr_db: float, k: int) -> Tensor:
    """Return a fixed sample of H as the receiver of k uses comes to know it.

    It is (N, Nr, Nt), or (N, G, Nr, Nt) with G matrices from all over each transmission.
    A transmitter that knows H precodes as for a model that asks for equal power.
    """
    channel.check(setting)
    paths = setting.nr * setting.nt
    if channel.is_flat:
        draws = _Sample(min(_DRAWS, _MOST_ENTRIES // paths))
        if channel.pilots:
            pilots = min(channel.receiver.overhead(setting, k), _MOST_PILOTS)
            channel = replace(channel, pilots=pilots)
    else:
        draws = _Sample(_WIDE_DRAWS)
        k = min(k, min(_MOST_BLOCKS, _MOST_ENTRIES // 2 // paths) * setting.code.slots)
    H = channel.distribution.draw(draws, setting, k)
    known, error_var = channel.receiver.estimate(H, setting, snr_db, k, draws)
    if known.ndim == 4 and known.shape[1] > _TURNS:
        known = known[:, torch.arange(_TURNS) * known.shape[1] // _TURNS]
    known = channel.transmitter.steer(known, known, setting)[1]
    S = known.new_zeros(len(known), setting.nt, _TURNS * setting.code.slots)
    S[:, : setting.code.streams] = 1
    if (amplitudes := channel.transmitter.amplitudes(S, known, setting, snr_db, None)) is not None:
        known = scale_columns(known, amplitudes)
    return channel.receiver.observe(draws.noise(setting.nr, 1), known, error_var, snr_db)[1]


@dataclass(frozen=True)
class _Sample:
    """The same draws every time."""

    count: int

    def _fixed(self, stream: int, *shape: int) -> Tensor:
        return SeededDraws(0, range(1)).gaussian((0, stream), (self.count, *shape))[0]

    def fading(self, nr: int, nt: int) -> Tensor:
        return self._fixed(0, nr, nt)

    def fades(self, count: int, nr: int, nt: int) -> Tensor:
        return self._fixed(0, count, nr, nt)

    def noise(self, nr: int, k: int) -> Tensor:
        return self._fixed(1, nr, k)

    def pilot_noise(self, nr: int, count: int) -> Tensor:
        return self._fixed(2, nr, count)
