"""Rates of `check_recording`. Run this file as a script for the tables in docs/recordings.md."""

import time
import tracemalloc
from fractions import Fraction
from functools import cache

import numpy as np
import pytest
import torch
from skimage import data

import stjscc
from stjscc import reference
from stjscc.reference import draw_channel, draw_noise, get_code
from stjscc.training.sending.consistency import check_recording

CODES = [
    get_code("alamouti"),
    get_code("golden"),
    *(get_code(scheme, nt) for scheme in ("ostbc-1/2", "ostbc-3/4") for nt in (3, 4)),
    *(get_code("multiplexing", nt) for nt in (1, 2, 3, 4)),
    reference.starting_code(2, Fraction(3, 2)),
]
ALAMOUTI, MULTIPLEXING = get_code("alamouti"), get_code("multiplexing")

# What each does to Y, H and noise_var, and a word of the refusal that names it.
MISTAKES = {
    "transposed": (lambda Y, H, var: (Y, H.T, var), "is transposed."),
    "conjugated": (lambda Y, H, var: (Y, H.conj(), var), "is conjugated"),
    "both": (lambda Y, H, var: (Y, H.conj().T, var), "transposed and conjugated"),
    "H × 2": (lambda Y, H, var: (Y, H * 2, var), "gain of H"),
    "H / 2": (lambda Y, H, var: (Y, H / 2, var), "gain of H"),
    "H × 10": (lambda Y, H, var: (Y, H * 10, var), "gain of H"),
    "H / 10": (lambda Y, H, var: (Y, H / 10, var), "gain of H"),
    "H / 1000": (lambda Y, H, var: (Y, H / 1000, var), "gain of H"),
    "delay": (lambda Y, H, var: (np.pad(Y, ((0, 0), (1, 0)))[:, :-1], H, var), "delay"),
    "13 for 1": (lambda Y, H, var: (Y, H, 13.0), "dB"),
    "77 for 2e-8": (lambda Y, H, var: (Y * 2e-8**0.5, H * 2e-8**0.5, 77.0), "dB"),
    "30 for 1000": (lambda Y, H, var: (Y * 1000**0.5, H * 1000**0.5, 30.0), "dB"),
}


@cache
def network_symbols(side):
    """What the shipped model sends for photos, graphics and flat colours of `side`² pixels."""
    rng = np.random.default_rng(0)
    pictures = [np.full((side, side, 3), colour) for colour in (0, 255, (200, 30, 30))]
    sources = data.astronaut(), data.coffee(), data.chelsea(), data.colorwheel(), data.logo()
    for source in sources * 2:
        top, left = (rng.integers(n - side) for n in source.shape[:2])
        pictures.append(source[top : top + side, left : left + side, :3])
    images = torch.tensor(np.array(pictures) / 255, dtype=torch.float32).permute(0, 3, 1, 2)
    model, symbols = stjscc.load(), {}
    for code in (ALAMOUTI, MULTIPLEXING):
        with torch.no_grad():
            sent = model.transmit(images, stjscc.Setting(code.name), 13.0).numpy()
        symbols[code.is_orthogonal] = sent[..., :: code.slots].swapaxes(1, 2).reshape(len(sent), -1)
    return symbols


def encode(code, z):
    z = reference.normalize_power(z[: len(z) // code.m * code.m]).reshape(-1, code.m)
    blocks = np.tensordot(z.real, code.A, 1) + np.tensordot(z.imag, code.B, 1)
    return blocks.swapaxes(0, 1).reshape(code.nt, -1)


def from_network(code, rng, side=32):
    return encode(code, rng.choice(network_symbols(side)[code.is_orthogonal]).astype(complex))


def from_anywhere(code, rng):
    """A network's samples, or 1 to 4,000 blocks of white, constant or fading symbols."""
    length = code.m * int(4000 ** rng.random())
    z = draw_noise((length,), rng)
    match rng.integers(5):
        case 0 | 1:
            return from_network(code, rng)
        case 2:
            z = np.resize(z[: code.m], length)
        case 3:  # QAM, then values that fall by 40 dB, with stretches of zeros
            z *= np.geomspace(1, 0.01, length) * (np.arange(length) * 7 // length % 3 != 2)
            z[: length // 8] = rng.choice([-3, -1, 1, 3], (length // 8, 2)) @ [1, 1j] / 10**0.5
    return encode(code, z)


def record(S, nr, snr_db, rng, pilots=0, lmmse=False):
    """Return Y and H, or its estimate, over Rayleigh fading and noise of unit variance."""
    P = reference.antenna_power(snr_db, len(S))
    H = np.sqrt(P) * draw_channel(nr, len(S), rng)
    Y = H @ S + draw_noise((nr, S.shape[1]), rng)
    if pilots:
        H = H + draw_noise(H.shape, rng) / np.sqrt(pilots)
    return Y, H * (P * pilots / (1 + P * pilots) if lmmse and pilots else 1)


def refusal(Y, H, noise_var, code):
    try:
        check_recording(Y, H, noise_var, code)
    except ValueError as error:
        return str(error)
    return ""


def false_alarms(trials, rng, codes=CODES, antennas=range(1, 9)):
    found = []
    for _ in range(trials):
        code, nr, snr_db = (
            codes[rng.integers(len(codes))],
            rng.choice(antennas),
            rng.uniform(-5, 40),
        )
        S = from_anywhere(code, rng) * np.sqrt(rng.uniform(0.95, 1))
        pilots = rng.choice([0, code.nt, code.nt + 2])
        Y, H = record(S, nr, snr_db, rng, pilots, lmmse=rng.random() < 0.5)
        gain, error = 10 ** rng.uniform(-25, 4), 10 ** rng.choice([-0.2, 0, 0.2])
        Y, promised = (gain * Y).astype(np.complex64), code if rng.random() < 0.9 else None
        if message := refusal(Y, gain * H, gain**2 * error, promised):
            found.append((code, nr, S.shape[1], snr_db, pilots, error, message))
    return found


def detection(mistake, code, nr, trials, side=32, pilots=0):
    """Return the shares of recordings at 13 dB that are refused, and refused with the cause."""
    rng, (make, word) = np.random.default_rng(1), MISTAKES[mistake]
    messages = [
        refusal(*make(*record(from_network(code, rng, side), nr, 13, rng, pilots), 1.0), code)
        for _ in range(trials)
    ]
    return np.mean([bool(text) for text in messages]), np.mean([word in text for text in messages])


def test_right_recordings_pass():
    assert false_alarms(1000, np.random.default_rng(2)) == []


@pytest.mark.parametrize("mistake", MISTAKES)
def test_alamouti_names_each_mistake(mistake):
    subtle = mistake in ("transposed", "conjugated", "both", "delay")
    assert detection(mistake, ALAMOUTI, 2, 200 if subtle else 30)[1] >= 0.95


@pytest.mark.parametrize("mistake", ["conjugated", "H × 2", "H / 10", "13 for 1", "30 for 1000"])
def test_spare_antennas_expose_multiplexing(mistake):
    assert detection(mistake, MULTIPLEXING, 4, 60)[1] >= 0.95


@pytest.mark.parametrize("mistake", ["H / 1000", "77 for 2e-8"])
def test_gross_mistakes_show_without_redundancy(mistake):
    assert detection(mistake, MULTIPLEXING, 2, 60)[0] >= 0.95


@pytest.mark.parametrize("code", CODES, ids=repr)
def test_special_channels_pass_with_and_without_noise(code):
    rng = np.random.default_rng(3)
    for nr in (1, code.nt, 20 if code.slots < 4 else 2):
        for H in (np.eye(nr, code.nt), np.ones((nr, code.nt), int), draw_channel(nr, code.nt, rng)):
            S = from_anywhere(code, rng)
            noise = draw_noise((nr, S.shape[1]), rng)
            check_recording((H @ S).astype(np.complex64), H, 0.0, code)
            check_recording(H @ S + noise, H, 1.0, code)
        check_recording(noise, 0 * H, 1.0, code)


def test_mistakes_show_without_noise():
    rng = np.random.default_rng(4)
    S, H = from_network(ALAMOUTI, rng), draw_channel(2, 2, rng)
    for make, word in MISTAKES.values():
        assert word in refusal(*make(H @ S, H, 0.0), ALAMOUTI)


def test_silence_is_refused():
    assert "all zeros" in refusal(np.zeros((2, 8)), np.eye(2), 0.0, None)


def test_a_long_recording_is_never_copied():
    rng = np.random.default_rng(5)
    Y, H = record(np.tile(from_network(ALAMOUTI, rng), 2000), 2, 13, rng)
    tracemalloc.start()
    try:
        check_recording(Y, H, 1.0, ALAMOUTI)
        assert tracemalloc.get_traced_memory()[1] < Y.nbytes / 10
    finally:
        tracemalloc.stop()


def print_tables():
    for code, nr, side, pilots, trials in [
        (ALAMOUTI, 2, 32, 0, 1000),
        (ALAMOUTI, 2, 128, 0, 200),
        (ALAMOUTI, 2, 32, 2, 200),
        (ALAMOUTI, 4, 32, 0, 200),
        (ALAMOUTI, 1, 32, 0, 200),
        (get_code("ostbc-3/4"), 1, 32, 0, 200),
        (MULTIPLEXING, 4, 32, 0, 200),
        (MULTIPLEXING, 2, 32, 0, 200),
        (MULTIPLEXING, 1, 32, 0, 200),
    ]:
        print(f"{code.name} {code.nt}×{nr}, {side}² pixels, {pilots} pilots: refused (named)")
        for mistake in MISTAKES:
            if nr == code.nt or mistake not in ("transposed", "both"):
                refused, named = detection(mistake, code, nr, trials, side, pilots)
                print(f"  {mistake}: {refused:.1%} ({named:.1%})")
    rng = np.random.default_rng(6)
    print("False alarms, any link:", false_alarms(10_000, rng))
    print("False alarms, Alamouti 2×2:", false_alarms(5000, rng, [ALAMOUTI], [2]))
    Y, H = record(np.tile(from_network(ALAMOUTI, rng), 2605), 2, 13, rng)
    Y, start = np.tile(Y.astype(np.complex64), 10), time.process_time()
    print(refusal(Y, H, 1.0, ALAMOUTI) or "Passed", Y.shape, time.process_time() - start, "s")


if __name__ == "__main__":
    print_tables()
