"""Bytes to QAM symbols and back, protected by 5G's LDPC codes and a CRC.

Numba is loaded only when something is modulated or demodulated, and Sionna never.
"""

from .mcs import MCS, Mcs, payload_size, required_snr_db, symbol_count
from .modem import demodulate, modulate

__all__ = [
    "MCS",
    "Mcs",
    "demodulate",
    "modulate",
    "payload_size",
    "required_snr_db",
    "symbol_count",
]
