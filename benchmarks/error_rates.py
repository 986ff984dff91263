"""The SNRs at which our modem and Sionna's lose half, and a tenth, of the same noisy blocks.

Then the median and the spread of the SNR that a block needs, which `digital.forecast` rests on.
"""

from fractions import Fraction

import numpy as np
import torch
from sionna import phy

from stjscc.training.digital import MCS, qam, required_snr_db
from stjscc.training.digital.forecast import mcs_for
from stjscc.training.digital.ldpc import Ldpc

CASES = [(2, "1/3", 256, 100), (4, "2/3", 1024, 100), (6, "3/4", 1024, 100), (4, "17/24", 8448, 20)]


def needed_db(arrive, low, high, blocks):
    """Bisect each block's least SNR. Their distribution is the curve of block error rates."""
    low, high = np.full(blocks, low), np.full(blocks, high)
    while (high - low).max() > 0.06:
        middle = (low + high) / 2
        arrived = arrive(10 ** (-middle[:, None].astype(np.float32) / 10))
        low, high = np.where(arrived, low, middle), np.where(arrived, middle, high)
    return (low + high) / 2


def noisy_blocks(width, rate, k, blocks):
    """Return the code, its bits, what is heard at each block's noise variance, and our receiver."""
    code, rng = Ldpc.for_rate(k, Fraction(rate), width), np.random.default_rng(0)
    bits = rng.integers(2, size=(blocks, k), dtype=np.uint8)
    sent = np.array([qam.map_bits(code.encode(block).reshape(width, -1)) for block in bits])
    noise = rng.standard_normal((blocks, 2 * sent.shape[1]), np.float32).view(np.complex64) / 2**0.5

    def heard(variance):
        return sent + variance**0.5 * noise

    def ours(variance):
        each = zip(heard(variance), 1 / variance, strict=True)
        decoded = (code.decode(qam.demap(*block, width).ravel()) for block in each)
        return np.array([np.array_equal(*pair) for pair in zip(decoded, bits, strict=True)])

    return code, bits, heard, ours


def waterfall(mcs, k):
    *_, ours = noisy_blocks(mcs.bits_per_symbol, mcs.code_rate, k, 60)
    middle, span = mcs.threshold_db - 0.5, 50 / k**0.5
    needed = needed_db(ours, middle - span, middle + span, 60) - mcs.threshold_db
    spread = needed.std() * k**0.5
    print(f"{mcs!s:13} k = {k:4}  median {np.median(needed):+.2f} dB, spread {spread:.1f} dB / √k")


def compare(width, rate, k, blocks):
    code, bits, heard, ours = noisy_blocks(width, rate, k, blocks)

    def sionna(iterations):
        encoder = phy.fec.ldpc.LDPC5GEncoder(k, code.n, width, device="cpu")
        decoder = phy.fec.ldpc.LDPC5GDecoder(encoder, num_iter=iterations, device="cpu")
        demapper = phy.mapping.Demapper("app", "qam", width, device="cpu")

        def arrive(variance):
            llr = demapper(torch.tensor(heard(variance)), torch.tensor(variance))
            return (decoder(llr).numpy() == bits).all(1)

        return arrive

    mcs = mcs_for(width, Fraction(rate))
    safe, span = required_snr_db(mcs, k // 8 - 4), 60 / k**0.5
    chains = {"stjscc": ours, "Sionna, 60 iterations": sionna(60), "Sionna, 20": sionna(20)}
    for name, chain in chains.items():
        half, tenth = np.percentile(
            needed_db(chain, safe - span, safe + span / 3, blocks), [50, 90]
        )
        print(f"{mcs!s:13} k = {k:4}  {name:22} {half:6.2f} {tenth:6.2f} dB", flush=True)


if __name__ == "__main__":
    for case in CASES:
        compare(*case)
    for index in (17, 23, 28, 35, 39, 44):
        for k in (256, 1024, 3840):
            waterfall(MCS[index], k)
