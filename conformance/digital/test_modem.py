import hashlib
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest

from stjscc.training.digital import (
    MCS,
    Mcs,
    demodulate,
    modem,
    modulate,
    required_snr_db,
    symbol_count,
)

QPSK, QAM16 = MCS[23], MCS[30]  # both at rate 1/2
PAYLOAD = hashlib.shake_128(b"payload").digest(2500)  # several blocks under every scheme


def name(mcs):
    return f"{mcs.bits_per_symbol}-{mcs.code_rate}-{mcs.repeats}"


def add_noise(symbols, variance, seed=0):
    noise = np.random.default_rng(seed).standard_normal(2 * len(symbols)).view(complex)
    return symbols + np.sqrt(variance / 2) * noise


def arrives(payload, mcs, snr_db, seed=0):
    variance = 10 ** (-snr_db / 10)
    received = add_noise(modulate(payload, mcs), variance, seed)
    return demodulate(received, variance, len(payload), mcs) == payload


def test_the_table_rises_in_small_steps():
    thresholds = np.array([mcs.threshold_db for mcs in MCS])
    steps = np.diff(thresholds)
    assert len(MCS) <= 64
    assert (np.diff([mcs.efficiency for mcs in MCS]) > 0).all()
    assert (steps > 0).all()
    assert steps[(thresholds[1:] > -3) & (thresholds[1:] < 14)].max() < 1.15


def test_the_waveform_and_the_tables_order_are_as_stored():
    digest = hashlib.sha256()
    for mcs in MCS:
        for size in (8, 300) if mcs.repeats > 2 else (8, 300, 2500):
            parts = modulate(PAYLOAD[:size], mcs).view(np.float32)
            digest.update(np.rint(parts * 100.0).astype("<i2").tobytes())
    assert digest.hexdigest()[:32] == "f303bf242c53fac7b48571f744656673"


@pytest.mark.parametrize("mcs", [MCS[0], *MCS[10:]], ids=name)
def test_a_long_payload_arrives_just_above_the_threshold_and_not_1_db_below(mcs):
    payload = PAYLOAD[:2108] if mcs.code_rate >= Fraction(1, 3) else PAYLOAD[:476]
    assert arrives(payload, mcs, mcs.threshold_db + 0.1)
    assert not arrives(payload, mcs, mcs.threshold_db - 1)


@pytest.mark.parametrize("mcs", [MCS[12], QPSK, MCS[40]], ids=name)
@pytest.mark.parametrize("size", [8, 60])
def test_a_short_payload_needs_its_margin(mcs, size):
    def lost(snr_db):
        return sum(not arrives(PAYLOAD[:size], mcs, snr_db, seed) for seed in range(100))

    assert lost(required_snr_db(mcs, size)) <= 1
    assert lost(mcs.threshold_db) >= 5


@pytest.mark.parametrize("mcs", MCS[12:], ids=name)
def test_sizes_at_the_edges_of_graphs_and_blocks_survive_without_noise(mcs):
    for size in 0, 1, 8, 20, 21, 32, 33, 66, 67, 76, 77, 474, 475, 476, 477, 1052, 1053:
        symbols = modulate(PAYLOAD[:size], mcs)
        assert (symbols.dtype, symbols.shape) == (np.complex64, (symbol_count(size, mcs),))
        assert demodulate(symbols, 0, size, mcs) == PAYLOAD[:size]


def test_a_long_payload_costs_what_the_efficiency_says():
    for mcs in MCS:
        assert symbol_count(0, mcs) == 0
        assert 1 <= symbol_count(3_000_000, mcs) * mcs.efficiency / 24e6 < 1.002


@pytest.mark.parametrize("mcs", [MCS[12], QAM16, MCS[-1]], ids=name)
def test_zeros_go_out_at_unit_power(mcs):
    symbols = modulate(bytes(10_000), mcs)
    assert np.mean(abs(symbols) ** 2) == pytest.approx(1, abs=0.03)
    assert abs(symbols.mean()) < 0.03


def test_a_header_decodes_under_its_own_scheme_alone():
    for sent in MCS[12], MCS[15], QPSK:
        heard = np.resize(modulate(bytes(8), sent), symbol_count(8, MCS[0]))
        found = [m for m in MCS if demodulate(heard[: symbol_count(8, m)], 0.1, 8, m) is not None]
        assert found == [sent]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("mcs", [QPSK, MCS[-1]], ids=name)
@pytest.mark.parametrize("noise_var", [0, 1e-300, 1.0, 1e300, np.inf])
def test_silence_and_garbage_give_none(mcs, noise_var):
    zeros = np.zeros(symbol_count(8, mcs), complex)
    for received in zeros, zeros + np.nan, add_noise(zeros, 1), add_noise(zeros, 1e16):
        assert demodulate(received, noise_var, 8, mcs) is None


def test_a_codeword_with_the_wrong_crc_gives_none(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(modem, "_crc", lambda payload: b"1234")
        symbols = modulate(PAYLOAD, QPSK)
    assert demodulate(symbols, 0.1, len(PAYLOAD), QPSK) is None


def test_decoding_stops_at_the_first_lost_block(monkeypatch):
    calls = []
    monkeypatch.setattr("stjscc.training.digital.ldpc.Ldpc.decode", lambda *a: calls.append(a))
    assert demodulate(modulate(PAYLOAD, QPSK), 0.1, len(PAYLOAD), QPSK) is None
    assert len(calls) == 1


@pytest.mark.parametrize("faded", [slice(3000), slice(0, None, 3)], ids=["burst", "periodic"])
def test_every_block_shares_a_fade(faded):
    symbols = modulate(PAYLOAD, QAM16)
    noise_var = np.full(len(symbols), 0.02)
    noise_var[faded] = 1e4
    received = add_noise(symbols, noise_var)
    assert demodulate(received, noise_var, len(PAYLOAD), QAM16) == PAYLOAD
    received[faded] = np.nan
    assert demodulate(received, 0.02, len(PAYLOAD), QAM16) == PAYLOAD


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: symbol_count(-1, QPSK), "size"),
        (lambda: required_snr_db(QPSK, 2.5), "size"),
        (lambda: modulate("text", QPSK), "payload"),
        (lambda: demodulate(np.ones(95), 1, 8, QPSK), r"received must have shape \(96,\)"),
        (lambda: demodulate(np.ones(96), np.ones(3), 8, QPSK), "noise_var"),
        (lambda: demodulate(np.ones(96), -1, 8, QPSK), "noise_var"),
        (lambda: demodulate(np.ones(96), np.nan, 8, QPSK), "noise_var"),
        (lambda: Mcs(3, Fraction(1, 2), 1, 0), "bits_per_symbol"),
        (lambda: Mcs(2, Fraction(1, 6), 1, 0), "code_rate"),
        (lambda: Mcs(2, Fraction(1, 2), 0, 0), "repeats"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_planning_and_reading_the_base_graphs_load_no_heavy_library():
    script = (
        "import sys; from stjscc.training.digital import MCS, ldpc, required_snr_db, symbol_count\n"
        "symbol_count(8, MCS[0]), required_snr_db(MCS[0], 8), ldpc._base_graph(1)\n"
        "assert not {'numba', 'sionna', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
