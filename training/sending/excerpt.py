"""A channel as both ends of a stored transmission know it. The receiver has no file of channels."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data.channel_files import Matrices
from ..link.channel import FILE_OPTIONS, Channel
from ..link.records import ChannelRecord

MOST_ENTRIES = 2**18


@dataclass(frozen=True, kw_only=True)
class _Excerpted(Channel):
    """Some draws stand for a file."""

    excerpt: Matrices = field(repr=False)

    @cached_property
    def file(self) -> Matrices:
        return self.excerpt


def excerpt_of(channel: Channel) -> NDArray[np.complex64] | None:
    """Return draws from all over a channel's file, few enough to be stored with a transmission."""
    if not channel.file:
        return None
    values = channel.file.values
    if values.ndim == 4:
        values = values[:, : max(MOST_ENTRIES // values[0, 0].size, 1)]
    count = min(len(values), MOST_ENTRIES // values[0].size)
    return values[np.arange(count) * len(values) // count]


def agreed_channel(record: ChannelRecord, excerpt: NDArray[Any] | None) -> Channel:
    """Return a recorded channel. Without an excerpt, Rayleigh fading stands in for a file."""
    of_file = ("matrices", "scaled_by", "blocked", *FILE_OPTIONS)
    options: dict[str, Any] = {name: v for name, v in record.items() if name not in of_file}
    if excerpt is None or "matrices" not in record:
        return Channel(**options)
    if not (excerpt.dtype == np.complex64 and excerpt.ndim in (3, 4) and excerpt.size):
        raise ValueError(f"the stored channels are not matrices: {excerpt.dtype} {excerpt.shape}.")
    name = record["matrices"]
    return _Excerpted(matrices=name, excerpt=Matrices(Path(name), excerpt), **options)
