"""What a channel is like on average, which both ends may know."""

from torch import Tensor

from .channel import Channel
from .draws import BatchDraws, SeededDraws
from .setting import Setting

_DRAWS, _MOST_ENTRIES = 2000, 2**17
_MOST_PILOTS = 64  # with more, the estimate is as good as H


def typical_channels(setting: Setting, channel: Channel, snr_db: float, k: int) -> Tensor:
    """Return a fixed sample of H as the receiver of k uses comes to know it, (N, Nr, Nt)."""
    nr, nt = setting.nr, setting.nt
    channel.check(setting)
    count = min(_DRAWS, _MOST_ENTRIES // (nr * nt))
    pilots = min(channel.receiver.overhead(setting, k), _MOST_PILOTS)
    source = SeededDraws(0, range(1))
    draws = BatchDraws(
        *(source.gaussian((0, n), (count, nr, uses))[0] for n, uses in enumerate((nt, 1, pilots)))
    )
    H = channel.distribution(draws.on_paths)
    return channel.receiver.observe(draws.on_data, H, snr_db, pilots, draws)[1]
