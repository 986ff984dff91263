"""The chain: CRC, segmentation, LDPC, bit interleaving, repeats, scrambling, QAM, and spreading."""

import hashlib
import math
import zlib

import numpy as np
from numpy.typing import ArrayLike

from .ldpc import Bits, Floats, Indices
from .mcs import CRC_BYTES, Mcs, segment, symbol_count
from .qam import Symbols, demap, map_bits

_LEAST_NOISE, _LARGEST_SYMBOL = 1e-12, 1e9  # these keep the demapper within float32's range


def modulate(payload: bytes, mcs: Mcs) -> Symbols:
    """Turn bytes into `symbol_count(len(payload), mcs)` symbols of unit mean power."""
    if not isinstance(payload, bytes | bytearray):
        raise ValueError(f"payload must be bytes, not {type(payload).__name__}")
    blocks, code = segment(len(payload), mcs)
    symbols = np.empty(symbol_count(len(payload), mcs), np.complex64)
    bits = np.unpackbits(np.frombuffer(payload + _crc(payload), np.uint8), count=blocks * code.k)
    for block, information in enumerate(bits.reshape(blocks, code.k)):
        # 5G's bit interleaver: the systematic bits take each symbol's most reliable places.
        coded = code.encode(information).reshape(mcs.bits_per_symbol, -1).repeat(mcs.repeats, 1)
        coded ^= _scrambler(mcs, block, coded.shape[1])
        symbols[_places(block, blocks, len(symbols))] = map_bits(coded)
    return symbols


def demodulate(received: ArrayLike, noise_var: ArrayLike, size: int, mcs: Mcs) -> bytes | None:
    """Recover `size` bytes from symbols + CN(0, noise_var), or None if they are lost.

    `noise_var` is a number or one value per symbol. A symbol that is not finite, or whose noise is
    infinite, counts as erased.
    """
    blocks, code = segment(size, mcs)
    symbols, precision = _observations(received, noise_var, symbol_count(size, mcs))
    if not blocks:
        return b""
    decoded = []
    for block in range(blocks):
        places = _places(block, blocks, len(symbols))
        llr = demap(symbols[places], precision[places], mcs.bits_per_symbol)
        llr *= 1 - 2 * _scrambler(mcs, block, len(places)).view(np.int8)
        bits = code.decode(np.einsum("nr->n", llr.reshape(code.n, mcs.repeats)))
        if bits is None:
            return None
        decoded.append(bits)
    data = np.packbits(np.concatenate(decoded)).tobytes()
    return data[:size] if data[size : size + CRC_BYTES] == _crc(data[:size]) else None


def _observations(received: ArrayLike, noise_var: ArrayLike, count: int) -> tuple[Symbols, Floats]:
    """Check the input. Return the symbols and each one's 1 / noise_var, both 0 where erased."""
    symbols, noise = np.asarray(received), np.asarray(noise_var)
    if symbols.shape != (count,):
        raise ValueError(f"received must have shape ({count},) for this size: {symbols.shape}")
    if noise.shape not in ((), (count,)):
        raise ValueError(f"noise_var must be a number or have shape ({count},): {noise.shape}")
    if noise.dtype.kind not in "fiu" or not (noise >= 0).all():
        raise ValueError("noise_var must be real and 0 or more, with no NaN")
    heard = abs(symbols) < _LARGEST_SYMBOL
    precision = (1 / np.maximum(noise, _LEAST_NOISE, dtype=np.float64)).astype(np.float32)
    return np.where(heard, symbols, 0).astype(np.complex64, copy=False), precision * heard


def _crc(payload: bytes | bytearray) -> bytes:
    return zlib.crc32(payload).to_bytes(CRC_BYTES, "little")


def _scrambler(mcs: Mcs, block: int, symbols: int) -> Bits:
    """Pseudorandom bits, different for each scheme so that no scheme decodes another's symbols."""
    seed = f"{mcs.bits_per_symbol} {mcs.code_rate} {mcs.repeats} {block}".encode()
    count = mcs.bits_per_symbol * symbols
    stream = np.frombuffer(hashlib.shake_128(seed).digest(-(-count // 8)), np.uint8)
    return np.unpackbits(stream, count=count).reshape(-1, symbols)


def _places(block: int, blocks: int, count: int) -> Indices:
    """Spread a block evenly over all `count` symbols, in strides of the golden section."""
    stride = (math.isqrt(5 * count**2) - count) // 2
    while math.gcd(stride, count) != 1:
        stride += 1
    length = count // blocks
    return (block * length * stride % count + np.arange(length) * stride) % count
