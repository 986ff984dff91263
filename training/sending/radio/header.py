"""A header's bytes: the agreement, in *pages* that each have a CRC of their own."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from ...formats.versioned import check_format
from ..agreement import Agreement

FORMAT = 1
PAGE_BYTES = 32
SNR_DECIMALS = 2

_TEXT_BYTES = PAGE_BYTES - 2  # after the format, and a byte with the text's length and two flags
_CLOSING, _MORE = 0x80, 0x40
_MOST_PAGES = 64
# These travel as their indices, so the order is a format.
_SCHEMES = ("alamouti", "multiplexing", "ostbc-1/2", "ostbc-3/4", "golden", "learned")
_FADINGS = ("fast", *(f"{kind}-{letter}" for kind in ("tdl", "cdl") for letter in "abcde"))
_SETTING_KEYS = ("rate", "streams", "code")
_KEYS = (
    *_SETTING_KEYS, "fading", "coherence", "delay_spread_ns", "speed_kmh", "carrier_ghz",
    "subcarriers", "spacing_khz", "awgn", "correlation", "rician_k_db", "pilots", "csit",
)  # fmt: skip


class Header(NamedTuple):
    """What a marker says: the agreement, and whether the body lies before it."""

    agreed: Agreement
    closing: bool


def to_pages(header: Header) -> list[bytes]:
    """Return one page for the usual link, and more for a long description of it."""
    text = msgspec.msgpack.encode(_packed(header.agreed))
    parts = [text[start : start + _TEXT_BYTES] for start in range(0, len(text), _TEXT_BYTES)]
    if len(parts) > _MOST_PAGES:
        raise ValueError("this code is too large for a frame's header. Write a .npz.")
    return [
        bytes([FORMAT, _CLOSING * header.closing | _MORE * (count < len(parts)) | len(part)])
        + part.ljust(_TEXT_BYTES, b"\0")
        for count, part in enumerate(parts, 1)
    ]


def from_pages(pages: Iterator[bytes], source: str) -> Header | None:
    """Take as many pages as the header has. Return None if they end before it does."""
    text, name = b"", f"the frame in {source}"
    for page in pages:
        check_format(name, page[0], FORMAT)
        text += page[2:][: page[1] % _MORE]
        if not page[1] & _MORE:
            try:
                return Header(_unpacked(msgspec.msgpack.decode(text)), bool(page[1] & _CLOSING))
            except (ValueError, TypeError, LookupError, AttributeError) as error:
                raise ValueError(
                    f"{name} has a header that stjscc did not write: {error}"
                ) from None
    return None


def _packed(agreed: Agreement) -> list[Any]:
    setting = agreed.setting.setting
    named = msgspec.to_builtins(agreed.setting) | agreed.channel
    if named.get("fading") in _FADINGS:
        named["fading"] = _FADINGS.index(named["fading"])
    return [
        _SCHEMES.index(setting.name) if setting.name in _SCHEMES else setting.name,
        setting.nt, setting.nr, *setting.ratio.as_integer_ratio(),
        round(agreed.snr_db * 10**SNR_DECIMALS), *agreed.size,
        setting.channel_uses(agreed.size) - agreed.k, int(agreed.weights[:8], 16),
        {index: _short(named[key]) for index, key in enumerate(_KEYS) if key in named},
    ]  # fmt: skip


def _unpacked(fields: list[Any]) -> Agreement:
    scheme, nt, nr, above, below, snr, height, width, unused, weights, numbered = fields
    channel = {_KEYS[index]: value for index, value in numbered.items()}
    if isinstance(channel.get("fading"), int):
        channel["fading"] = _FADINGS[channel["fading"]]
    setting = {key: channel.pop(key) for key in _SETTING_KEYS if key in channel}
    setting["scheme"] = scheme if isinstance(scheme, str) else _SCHEMES[scheme]
    stored = {
        "setting": setting | {"nt": nt, "nr": nr, "ratio": f"{above}/{below}"},
        "snr_db": snr / 10**SNR_DECIMALS, "size": (height, width), "weights": f"{weights:08x}",
        "channel": channel,
    }  # fmt: skip
    agreed = msgspec.convert(stored, Agreement)
    agreed.uses = max(agreed.k - unused, 1)
    return agreed


def _short(value: Any) -> Any:
    """A whole number takes a third of a float's bytes, or less."""
    return int(value) if isinstance(value, float) and value.is_integer() else value
