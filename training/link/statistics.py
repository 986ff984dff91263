"""What a channel is like on average, which both ends may know."""

from dataclasses import replace

import torch
from torch import Tensor

from .channel import Channel
from .draws import FixedDraws
from .precoding import scale_columns
from .setting import Setting

_DRAWS, _MOST_ENTRIES = 2000, 2**17
_MOST_PILOTS = 64  # with more, the estimate of a flat channel is as good as H
_WIDE_DRAWS, _TURNS = 62, 64  # of a channel with a G axis
_MOST_DRAWN = 2**16  # entries of a transmission's H, from which those turns are picked


def typical_channels(
    setting: Setting,
    channel: Channel,
    snr_db: float,
    k: int,
    sample: tuple[int, int] = (_WIDE_DRAWS, _TURNS),
) -> Tensor:
    """Return a fixed sample of H as the receiver of k uses comes to know it.

    It is (N, Nr, Nt), or (N, G, Nr, Nt) with G matrices from all over each transmission. For the
    latter, `sample` is N and the most that G may be.
    A transmitter that knows H precodes as for a model that asks for equal power.
    """
    channel.check(setting)
    paths, (count, turns) = setting.nr * setting.nt, sample
    if channel.is_flat:
        draws = FixedDraws(min(_DRAWS, _MOST_ENTRIES // paths))
        if channel.pilots:
            pilots = min(channel.receiver.overhead(setting, k), _MOST_PILOTS)
            channel = replace(channel, pilots=pilots)
    else:
        draws = FixedDraws(count)
    H = channel.distribution.draw(draws, setting, min(k, _MOST_DRAWN // paths * setting.code.slots))
    known, error_var = channel.receiver.estimate(H, setting, snr_db, k, draws)
    if known.ndim == 4 and known.shape[1] > turns:
        known = known[:, torch.arange(turns) * known.shape[1] // turns]
    known = channel.transmitter.steer(known, known, setting)[1]
    S = known.new_zeros(len(known), setting.nt, turns * setting.code.slots)
    S[:, : setting.code.streams] = 1
    if (amplitudes := channel.transmitter.amplitudes(S, known, setting, snr_db, None)) is not None:
        known = scale_columns(known, amplitudes)
    return channel.receiver.observe(draws.noise(setting.nr, 1), known, error_var, snr_db)[1]
