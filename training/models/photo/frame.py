"""What lies where in S: the header, the bits, the analogue values and the thumbnail."""

import struct
from typing import NamedTuple

import torch
from torch import Tensor

from .... import fast
from ...digital import MCS, Mcs, demodulate, modulate, required_snr_db, symbol_count
from ...link.channel import Channel
from ...link.setting import Setting, Size
from ..card import Colour
from .operating_point import OperatingPoint
from .streams import Heard, Streams
from .thumbnail import Thumbnail
from .transform import BLOCK

_FIELDS = struct.Struct("<bbbBbbhbbI")
HEADER_BOOST_DB = 3.0
_LEAST_FOR_BITS = 256  # channel uses


class Header(NamedTuple):
    """All that the receiver needs to know of the transmitter's choices.

    Attributes:
        cut, water, price: The networks' operating point, in eighths of an octave.
        mcs: The index of the payload's scheme.
        boost: The payload's power, in quarters of a dB.
        rest: The level of what quantising leaves of the strongest coefficients.
        slope, noise, tilt: The analogue values' `PowerLaw`.
        size: The payload's bytes. With none, the side information is all zero.
    """

    cut: int
    water: int
    price: int
    mcs: int = 0
    boost: int = 0
    rest: int = 127
    slope: int = 0
    noise: int = 0
    tilt: int = 0
    size: int = 0

    def point(self, device: torch.device | None = None) -> OperatingPoint:
        """Return the operating point."""
        return OperatingPoint(*torch.tensor(self[:3], device=device).view(3, 1, 1, 1, 1) / 8)


class Frame:
    """The parts of one picture's transmission that follow from the setting and the size.

    Without bits, the thumbnail takes all of it.
    """

    def __init__(
        self, setting: Setting, channel: Channel, size: Size, colour: Colour, *, has_bits: bool
    ) -> None:
        self.k, self.grid = setting.uses_granted(size), (-(-size[0] // BLOCK), -(-size[1] // BLOCK))
        self.analogue = Streams.analogue(setting, channel)
        self.protected = Streams.protected(setting, channel)
        slots = self.protected.code.slots
        if self.k < slots:
            raise ValueError(f"{setting} leaves {size[1]}×{size[0]} pixels less than one block.")
        has_bits = has_bits and self.k >= _LEAST_FOR_BITS
        uses = (32 + self.k // 200 if has_bits else self.k) // slots * slots
        self.thumbnail = Thumbnail(self.grid, self.protected, uses, colour)
        self.room = self.k - uses

    def uses(self, size: int, mcs: Mcs) -> int:
        """Return the channel uses that so many bytes take."""
        return self.protected.uses(2 * symbol_count(size, mcs))

    def header_scheme(self, reliable_db: float) -> tuple[Mcs, int] | None:
        """Return the header's scheme and uses: the fastest safe one, or the safest that fits."""
        fitting = self._header_schemes()
        heard_db = reliable_db + HEADER_BOOST_DB
        safe = [each for each in fitting if required_snr_db(each[0], _FIELDS.size) <= heard_db]
        return safe[-1] if safe else fitting[0] if fitting else None

    def send_header(self, header: Header, mcs: Mcs) -> Tensor:
        """Return the header's samples."""
        return self.send_bytes(_FIELDS.pack(*header), mcs, HEADER_BOOST_DB)

    def find_header(self, heard: Heard) -> tuple[Header, int] | None:
        """Try every scheme until a CRC holds. Return the header and its uses."""
        for mcs, uses in reversed(self._header_schemes()):
            if found := self.receive_bytes(heard, _FIELDS.size, mcs, HEADER_BOOST_DB):
                return Header(*_FIELDS.unpack(found)), uses
        return None

    def send_bytes(self, payload: bytes, mcs: Mcs, boost_db: float) -> Tensor:
        """Return the samples of bytes."""
        symbols = torch.from_numpy(modulate(payload, mcs))
        return self.protected.send(fast.to_reals(symbols) * (2**0.5 * 10 ** (boost_db / 20)))

    def receive_bytes(self, heard: Heard, size: int, mcs: Mcs, boost_db: float) -> bytes | None:
        """Return the bytes that a reception starts with, or None if they are lost."""
        if not size:
            return b""
        heard, count = heard.part(0, self.uses(size, mcs)), symbol_count(size, mcs)
        values, errors = self.protected.estimate(heard, 10 ** (boost_db / 20))
        errors = errors[: 2 * count : 2]
        resolved = (1 - errors).clamp(min=0)  # by which the MMSE estimate is biased
        symbols = fast.to_symbols(values[: 2 * count]) / (2**0.5 * resolved)
        return demodulate(symbols.numpy(), (errors / resolved).numpy(), size, mcs)

    def _header_schemes(self) -> list[tuple[Mcs, int]]:
        schemes = ((mcs, self.uses(_FIELDS.size, mcs)) for mcs in MCS[:36:2])
        return [(mcs, uses) for mcs, uses in schemes if 4 * uses <= self.room]
