"""The digital chain beside Sionna's, 1 dB above the threshold.

Sionna's side has its default decoder, and leaves out the CRC, the scrambler and the spreading.
"""

import numpy as np
import pytest
import torch

from stjscc.training.digital import MCS, demodulate, modulate
from stjscc.training.digital.mcs import segment

PAYLOAD = np.random.default_rng(0).bytes(10_000)


def add_noise(symbols, variance):
    noise = np.random.default_rng(0).standard_normal((*symbols.shape, 2), np.float32)
    return symbols + (variance / 2) ** 0.5 * noise.view(np.complex64)[..., 0]


def ours(mcs, variance):
    received = add_noise(modulate(PAYLOAD, mcs), variance)
    assert demodulate(received, variance, len(PAYLOAD), mcs) == PAYLOAD
    return lambda: modulate(PAYLOAD, mcs), lambda: demodulate(received, variance, len(PAYLOAD), mcs)


def sionna(mcs, variance):
    phy = pytest.importorskip("sionna.phy")
    (blocks, code), width = segment(len(PAYLOAD), mcs), mcs.bits_per_symbol
    encoder = phy.fec.ldpc.LDPC5GEncoder(code.k, code.n, width, device="cpu")
    decoder = phy.fec.ldpc.LDPC5GDecoder(encoder, device="cpu")
    mapper = phy.mapping.Mapper("qam", width, device="cpu")
    demapper = phy.mapping.Demapper("app", "qam", width, device="cpu")
    bits = torch.randint(2, (blocks, code.k)).float()
    received = torch.from_numpy(add_noise(mapper(encoder(bits)).numpy(), variance))
    return lambda: mapper(encoder(bits)), lambda: decoder(demapper(received, variance))


@pytest.mark.parametrize(("contender", "chain"), [("stjscc", ours), ("Sionna", sionna)])
@pytest.mark.parametrize("index", [15, 23, 34, 47])
@pytest.mark.parametrize("verb", ["modulate", "demodulate"])
def test_digital_chain(measure, verb, index, contender, chain):
    mcs = MCS[index]
    send, receive = chain(mcs, 10 ** (-(mcs.threshold_db + 1) / 10))
    measure(
        f"{verb} 10 kB, {2**mcs.bits_per_symbol}-QAM at rate {mcs.code_rate}",
        send if verb == "modulate" else receive,
        contender,
        note=lambda seconds: f"{8e-6 * len(PAYLOAD) / seconds:.2f} Mbit/s",
        rounds=5,
    )
