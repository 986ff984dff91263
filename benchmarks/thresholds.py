"""Measure the thresholds and the short blocks' margin that stjscc.training.digital stores.

python benchmarks/thresholds.py
"""

import itertools
import math

import numpy as np

from stjscc.training.digital import MCS, demodulate, modulate
from stjscc.training.digital.ldpc import longest_block
from stjscc.training.digital.mcs import CRC_BYTES, margin_terms, segment

RUN = 1000  # blocks in a row that must arrive
SHORT_SIZES = 8, 32, 128, 400


def threshold_db(mcs, size, start_db):
    """Raise the SNR by 0.1 dB at each lost block, until RUN in a row arrive."""
    rng = np.random.default_rng([MCS.index(mcs), size])
    payloads = [rng.bytes(size) for _ in range(32)]
    sent = itertools.cycle([(payload, modulate(payload, mcs)) for payload in payloads])
    tenths, run = math.floor(10 * start_db), 0
    while run < RUN:
        payload, symbols = next(sent)
        variance = 10 ** (-tenths / 100)
        noise = rng.standard_normal(2 * len(symbols), np.float32).view(np.complex64)
        if demodulate(symbols + math.sqrt(variance / 2) * noise, variance, size, mcs) == payload:
            run += 1
        else:
            tenths, run = tenths + 1, 0
    return tenths / 10


def main():
    thresholds = {}
    print("bits, rate: threshold and Shannon's limit in dB")
    for mcs in (mcs for mcs in MCS if mcs.repeats == 1):
        limit = 10 * math.log10(2**mcs.efficiency - 1)
        size = longest_block(mcs.code_rate) // 8 - CRC_BYTES
        thresholds[mcs] = threshold_db(mcs, size, limit + 0.5)
        print(f"{mcs.bits_per_symbol}, {mcs.code_rate}: {thresholds[mcs]} {limit:.1f}", flush=True)

    cases = list(itertools.product(list(thresholds)[::4], SHORT_SIZES))
    margins = [threshold_db(mcs, size, thresholds[mcs]) - thresholds[mcs] for mcs, size in cases]
    terms = np.array([margin_terms(size, mcs) for mcs, size in cases])
    # The shortest payloads go at a lower rate than the highest schemes name, so they need less.
    codes = [(segment(size, mcs)[1], mcs.code_rate) for mcs, size in cases]
    fit = [code.k / code.n > 0.9 * rate for code, rate in codes]
    weights = np.linalg.lstsq(terms[fit], np.array(margins)[fit])[0]
    print("bits, rate, bytes: measured and fitted margin in dB")
    for (mcs, size), margin, fitted in zip(cases, margins, terms @ weights, strict=True):
        print(f"{mcs.bits_per_symbol}, {mcs.code_rate}, {size}: {margin:.1f} {fitted:.1f}")
    errors = (terms @ weights - margins)[fit]
    print(f"weights {weights.round(1)}; error {np.sqrt(np.mean(errors**2)):.2f} dB RMS")


if __name__ == "__main__":
    main()
