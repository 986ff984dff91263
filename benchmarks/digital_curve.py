"""Time a five-point curve of the digital scheme, and the same with Sionna's LDPC and QAM.

    python benchmarks/digital_curve.py DATA [LIMIT]

Sionna has its default decoder, and is spared the CRC and the spreading.
"""

import sys
import time
from functools import cache
from unittest.mock import patch

import numpy as np
import torch
from sionna import phy

import stjscc
from stjscc.training.baselines import transceiver
from stjscc.training.digital.mcs import segment


@cache
def sionna_chain(size, mcs):
    (blocks, code), width = segment(size, mcs), mcs.bits_per_symbol
    encoder = phy.fec.ldpc.LDPC5GEncoder(code.k, code.n, width, device="cpu")
    decoder = phy.fec.ldpc.LDPC5GDecoder(encoder, device="cpu")
    mapper = phy.mapping.Mapper("qam", width, device="cpu")
    return blocks, encoder, decoder, mapper, phy.mapping.Demapper("app", "qam", width, device="cpu")


def modulate(payload, mcs):
    blocks, encoder, _, mapper, _ = sionna_chain(len(payload), mcs)
    bits = np.unpackbits(np.frombuffer(payload, np.uint8), count=blocks * encoder.k)
    bits ^= whitening(len(bits))  # or the padding would all meet one point of the constellation
    return mapper(encoder(torch.tensor(bits).float().view(blocks, -1))).ravel().numpy()


def demodulate(received, noise_var, size, mcs):
    blocks, _, decoder, _, demapper = sionna_chain(size, mcs)
    llr = demapper(*(torch.tensor(each).view(blocks, -1) for each in (received, noise_var)))
    bits = decoder(llr).ravel().byte().numpy()
    return np.packbits(bits ^ whitening(len(bits))).tobytes()[:size]


def whitening(count):
    return np.random.default_rng(0).integers(2, size=count, dtype=np.uint8)


def timed(name, data, limit, ratios=("1/48", "1/24", "1/16", "1/12", "1/8")):
    setting, channel = stjscc.Setting("multiplexing", 1, 1), stjscc.Channel(awgn=True)
    began = time.perf_counter()
    result = stjscc.digital_baseline(setting, data, 10, ratios=ratios, channel=channel, limit=limit)
    scores = " ".join(f"{point.psnr_db:.2f}" for point in result.points)
    print(f"{name:8} {time.perf_counter() - began:6.1f} s  {scores}", flush=True)


if __name__ == "__main__":
    data, limit = sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else None
    timed("warm-up", data, limit, "1/48")  # which also fills the codec's tables
    timed("stjscc", data, limit)
    with patch.multiple(transceiver, modulate=modulate, demodulate=demodulate):
        timed("Sionna", data, limit)
