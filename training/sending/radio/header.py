"""A header's bytes: the agreement, in *pages* that each have a CRC of their own."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from ...formats.versioned import check_format, validate
from ..agreement import Agreement

FORMAT = 1
PAGE_BYTES = 32
SNR_DECIMALS = 2

_TEXT_BYTES = PAGE_BYTES - 2  # after the format, and the page's place
_CLOSING, _MORE = 0x80, 0x40  # flags beside the page's number
# These travel as their indices, so the order is a format.
_SCHEMES = ("alamouti", "multiplexing", "ostbc-1/2", "ostbc-3/4", "golden", "learned")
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
    """Return one page for the usual link, and more for a long description of the channel."""
    agreed, setting = header.agreed, msgspec.to_builtins(header.agreed.setting)
    scheme = setting.pop("scheme")
    text = msgspec.msgpack.encode([
        _SCHEMES.index(scheme) if scheme in _SCHEMES else scheme,
        *(setting.pop(name) for name in ("nt", "nr", "ratio")),
        round(agreed.snr_db * 10**SNR_DECIMALS), *agreed.size, agreed.uses,
        int(agreed.weights[:8], 16),
        {_KEYS.index(key): _short(value) for key, value in (setting | agreed.channel).items()},
    ])  # fmt: skip
    text += b"\x80"  # which ends it, since the padding's zeros could be its own
    parts = [text[start : start + _TEXT_BYTES] for start in range(0, len(text), _TEXT_BYTES)]
    if len(parts) > _MORE:
        raise ValueError(f"the code {scheme} is too large for a frame's header. Write a .npz.")
    return [
        bytes([FORMAT, _CLOSING * header.closing | _MORE * (number < len(parts) - 1) | number])
        + part.ljust(_TEXT_BYTES, b"\0")
        for number, part in enumerate(parts)
    ]


def from_pages(pages: Iterator[bytes], source: str) -> Header | None:
    """Take as many pages as the header has. Return None if they end before it does."""
    text, name = b"", f"the frame in {source}"
    for page in pages:
        check_format(name, page[0], FORMAT)
        text += page[2:]
        if not page[1] & _MORE:
            break
    else:
        return None
    try:
        scheme, nt, nr, ratio, snr, height, width, uses, weights, numbered = msgspec.msgpack.decode(
            text.rstrip(b"\0")[:-1]
        )
        named = {_KEYS[number]: value for number, value in numbered.items()}
        setting = {key: named.pop(key) for key in _SETTING_KEYS if key in named}
        scheme = scheme if isinstance(scheme, str) else _SCHEMES[scheme]
        stored = {
            "setting": setting | {"scheme": scheme, "nt": nt, "nr": nr, "ratio": ratio},
            "snr_db": snr / 10**SNR_DECIMALS, "size": (height, width), "uses": uses,
            "weights": f"{weights:08x}", "channel": named,
        }  # fmt: skip
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise ValueError(f"{name} has a header that stjscc did not write: {error}") from None
    return Header(validate(name, stored, Agreement, "one of stjscc's"), bool(page[1] & _CLOSING))


def _short(value: Any) -> Any:
    """A whole number takes a third of a float's bytes, or less."""
    return int(value) if isinstance(value, float) and value.is_integer() else value
