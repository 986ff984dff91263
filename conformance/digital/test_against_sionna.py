from fractions import Fraction

import numpy as np
import pytest
import torch

from stjscc.training.digital import qam
from stjscc.training.digital.ldpc import Ldpc

phy = pytest.importorskip("sionna.phy")  # which CUDA images lack

# Every set of shifts in both base graphs, then each side of the rules for graph and lifting.
CODES = [
    *((10 * z - 3, "1/5") for z in (72, 80, 88, 96, 104, 112, 120, 128)),
    *((22 * z - 3, "3/4") for z in (16, 18, 20, 22, 24, 26, 28, 30)),
    *((k, "1/2") for k in (40, 192, 193, 560, 561, 640, 641, 3824, 3825)),
    *((k, "5/6") for k in (292, 293)),
    (22 * 208, "1/3"),
]


@pytest.mark.parametrize(("k", "rate"), CODES)
def test_the_encoder_and_bit_interleaver_equal_sionnas(k, rate):
    code = Ldpc.for_rate(k, Fraction(rate), 1 if rate in ("1/5", "1/3") else 4)
    width = 4 if code.n % 4 == 0 else 1
    bits = np.random.default_rng(k).integers(2, size=k, dtype=np.uint8)
    encoder = phy.fec.ldpc.LDPC5GEncoder(k, code.n, width, device="cpu")
    expected = encoder(torch.tensor(bits[None]).float())[0]
    np.testing.assert_array_equal(code.encode(bits).reshape(width, -1).T.ravel(), expected)


@pytest.mark.parametrize("width", [2, 4, 6, 8, 10])
def test_mapping_and_demapping_equal_sionnas(width):
    rng = np.random.default_rng(0)
    bits = rng.integers(2, size=(width, 200), dtype=np.uint8)
    symbols = qam.map_bits(bits)
    mapper = phy.mapping.Mapper("qam", width, device="cpu")
    np.testing.assert_allclose(symbols, mapper(torch.tensor(bits.T).float())[:, 0], atol=1e-5)

    variance = rng.uniform(1, 8, 200).astype(np.float32) / 2**width
    noise = rng.standard_normal(400, np.float32).view(np.complex64)
    received = symbols + np.sqrt(variance / 2) * noise
    demapper = phy.mapping.Demapper("app", "qam", width, device="cpu")
    expected = -demapper(torch.tensor(received[:, None]), torch.tensor(variance[:, None]))
    llr = qam.demap(received, 1 / variance, width).T
    np.testing.assert_allclose(llr.clip(-30, 30), expected.clip(-30, 30), atol=2e-3)


@pytest.mark.parametrize(("rate", "snr_db"), [("1/5", -4.4), ("1/2", 0.9), ("5/6", 5.4)])
def test_with_0_2_db_more_the_decoder_loses_fewer_blocks_than_sionnas(rate, snr_db):
    code, rng = Ldpc.for_rate(200, Fraction(rate), 2), np.random.default_rng(0)
    bits = rng.integers(2, size=(50, code.k), dtype=np.uint8)
    signs = 1 - 2.0 * np.array([code.encode(block) for block in bits])
    noise = rng.standard_normal(signs.shape)

    def llr(snr_db):
        snr = 10 ** (snr_db / 10)
        return (2 * snr * (signs + noise / snr**0.5)).astype(np.float32)

    encoder = phy.fec.ldpc.LDPC5GEncoder(code.k, code.n, device="cpu")
    decoder = phy.fec.ldpc.LDPC5GDecoder(encoder, num_iter=40, device="cpu")
    theirs = (decoder(torch.tensor(-llr(snr_db))).numpy() != bits).any(1).sum()
    decoded = map(code.decode, llr(snr_db + 0.2))
    ours = sum(not np.array_equal(*pair) for pair in zip(decoded, bits, strict=True))
    assert ours < theirs < 45
