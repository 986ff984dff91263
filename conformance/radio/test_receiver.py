"""Finding a frame of white S, judged by how well Y = H S + N holds for the S that was sent."""

import tracemalloc
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from air import Air, recorded, response, unit_echoes, white_frame
from helpers import SCRAMBLED, gaussian

from stjscc import Setting
from stjscc.training.sending.radio import preamble
from stjscc.training.sending.radio.files import Recording
from stjscc.training.sending.radio.marker import read_header
from stjscc.training.sending.radio.receiver import find_frame

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SISO, SIZE = Setting("multiplexing", 1, 1), (256, 384)
USUAL = Air(20, before=3000.4, after=3000, ppm=20, frequency=1.3, dc_db=-10)


@cache
def through(air=USUAL, setting=Setting(), size=SIZE):  # noqa: B008
    rng, (_, S, sent) = np.random.default_rng(0), white_frame(setting, size)
    heard = air(sent, unit_echoes(rng, setting.nr, setting.nt), rng)
    heard.flags.writeable = False
    return S, heard


def by_use(arrival):
    """H for each channel use."""
    H = arrival.H.repeat(arrival.frame.body.slots, 0)
    return H[np.arange(arrival.Y.shape[1]) % len(H)]


def judged(heard, S, **options):
    """The arrival, the SNR that S really has in it, and the share of S that is erased."""
    arrival = find_frame(recorded(heard), **options)
    H = by_use(arrival)
    kept = H.any((1, 2))
    signal = np.einsum("krt,tk->rk", H, S)[:, kept]
    noise = np.mean(abs(arrival.Y[:, kept] - signal) ** 2)
    assert noise == pytest.approx(1, abs=0.2), "the decoder is told unit noise"
    assert not arrival.Y[:, ~kept].any()
    return arrival, 10 * np.log10(np.mean(abs(signal) ** 2) / noise), 1 - kept.mean()


@pytest.mark.parametrize("snr_db", [-3, 5, 25])
@pytest.mark.parametrize(
    "setting",
    [SISO, Setting(), Setting("ostbc-1/2", 3, 1), Setting("multiplexing", 4, 4)],
    ids=str,
)
def test_all_impairments_at_once_cost_little(setting, snr_db):
    air = Air(snr_db).with_everything(np.random.default_rng(snr_db + 3))
    S, heard = through(air, setting)
    arrival, true_db, lost = judged(heard, S)
    assert (arrival.notes, lost) == ([], 0)
    assert true_db == pytest.approx(snr_db, abs=0.6)
    assert arrival.snr_db == pytest.approx(true_db, abs=0.4)
    assert arrival.frequency == pytest.approx(air.frequency, abs=0.002)
    assert arrival.clock_ppm == pytest.approx(air.ppm, abs=1 if snr_db > 20 else 5)
    assert 0 <= arrival.start - int(air.before) <= 16


@pytest.mark.parametrize(
    ("setting", "size"),
    [(Setting(), (4, 4)), (Setting("golden"), (32, 32)), (Setting(SCRAMBLED), (64, 64))],
    ids=str,
)
def test_short_frames_and_long_headers(setting, size):
    S, heard = through(USUAL, setting, size)
    arrival = find_frame(recorded(heard))
    assert (arrival.frame.agreed.setting.setting, arrival.clock_ppm) == (setting, None)
    errors = arrival.Y - np.einsum("krt,tk->rk", by_use(arrival), S)
    assert np.mean(abs(errors) ** 2) < 2
    assert arrival.snr_db == pytest.approx(20, abs=1)


def test_h_is_the_channel_of_the_taps():
    rng, (_, _, sent) = np.random.default_rng(1), white_frame(Setting(), SIZE)
    taps = unit_echoes(rng, 2, 2, 28) * [[[1]], [[0.1]]]
    arrival = find_frame(recorded(Air(30)(sent, taps, rng)))
    link = arrival.link
    assert arrival.H.shape == (480, 2, 2), "a still channel needs no H for each block"
    snrs = abs(link.H[:, :, 0]) ** 2 / link.noise[:, None]
    true = abs(response(taps).transpose(1, 2, 0)) ** 2
    assert np.corrcoef(abs(link.H[0, :, 0]).ravel() ** 2, true[0].ravel())[0, 1] > 0.9999
    assert snrs[1].mean() == pytest.approx(true[1].mean() * 10**3 / 2, rel=0.15)


@pytest.mark.parametrize(
    "change",
    [{"frequency": -35.2, "ppm": -100}, {"frequency": 0, "dc_db": 10}, {"wander": 0.003}],
    ids=str,
)
def test_worse_radios(change):
    S, heard = through(replace(USUAL, **change), SISO)
    assert judged(heard, S)[1] > 19.2


@pytest.mark.parametrize("gain", [1e-9, 3e4])
def test_any_gain(gain):
    S, heard = through()
    assert judged(heard * gain, S)[1] > 19.6


def test_a_recording_without_noise_or_room_around_it():
    _, S, sent = white_frame(Setting(), SIZE)
    arrival = find_frame(recorded(sent))
    assert (arrival.notes, arrival.start, arrival.snr_db > 40) == ([], 0, True)
    assert np.mean(abs(arrival.Y - np.einsum("krt,tk->rk", by_use(arrival), S)) ** 2) < 1.2


def test_a_moving_channel_is_followed():
    rng, (_, S, sent) = np.random.default_rng(0), white_frame(Setting(), (512, 384))
    paths = (Air(99, frequency=320e-5 * f)(sent, unit_echoes(rng, 2, 2), rng) for f in (-1, 0, 0.7))
    heard = sum(paths)
    heard += np.sqrt(np.mean(abs(heard) ** 2) / 75) * gaussian(rng, *heard.shape)
    assert judged(heard, S)[1] > 18.5  # of 20 dB


def test_a_tone_spoils_only_its_own_subcarriers():
    S, heard = through()
    arrival, true_db, _ = judged(heard + 0.1 * np.exp(0.7j * np.arange(heard.shape[1])), S)
    assert true_db > 18
    assert arrival.link.noise[0].argmax() == 119 + round(0.7 * 320 / (2 * np.pi) - 1.3)


def test_a_dead_antenna_at_either_end():
    rng, (_, _, sent) = np.random.default_rng(0), white_frame(Setting(), SIZE)
    heard = USUAL(sent, unit_echoes(rng, 2, 2) * [[1], [0]], rng) * [[1], [0]]
    arrival = find_frame(recorded(heard))
    assert arrival.notes == ["Next to nothing arrived from transmit antenna 1."]
    assert abs(arrival.H[:, 1]).max() < 1e-3 * abs(arrival.H).mean()


@pytest.mark.parametrize("kind", ["zeroed", "dropped", "not finite", "paused"])
@pytest.mark.parametrize("where", [0.02, 0.06, 0.09, 0.5, 0.88])
def test_a_gap_costs_little_more_than_its_samples(kind, where):
    S, heard = through()
    start, heard = 3000 + int(where * (heard.shape[1] - 6000)), heard.copy()
    gap = slice(start, start + 1000)
    if kind == "dropped":
        heard = np.delete(heard, gap, 1)
    elif kind == "paused":
        heard = np.insert(heard, [start] * 1000, 0, 1)
    else:
        heard[:, gap] = 0 if kind == "zeroed" else np.nan
    arrival, true_db, lost = judged(heard, S)
    assert true_db > 19.3
    assert lost * arrival.frame.body.symbols <= (6 if where == 0.5 else 17)
    assert len(arrival.notes) == (where > 0.07)


def test_a_long_overflow_and_a_short_one():
    S, heard = through()
    _, true_db, lost = judged(np.delete(heard, np.r_[15000:15005, 40000:55000], 1), S)
    assert true_db > 19.3
    assert lost == pytest.approx(15000 / 352 / 164, abs=0.03)


def test_the_first_whole_frame_of_several_is_taken():
    S, heard = through()
    before = np.hstack([heard[:, 30000:], np.delete(heard, np.s_[30000:31000], 1)])
    arrival, _, lost = judged(np.hstack([before, heard, heard]), S)
    assert (lost, 0 <= arrival.start - before.shape[1] - 3000 <= 16) == (0, True)


def test_swapped_i_and_q_are_undone():
    S, heard = through()
    arrival, true_db, _ = judged(heard.imag + 1j * heard.real, S)
    assert (true_db > 19.6, round(arrival.frequency, 2)) == (True, 1.3)
    assert [note[:19] for note in arrival.notes] == ["I and Q are swapped"]


def test_clipping_is_named_at_any_full_scale():
    heard = through()[1]
    for clipped in (
        heard.view(np.float32).clip(-0.4, 0.4).view(np.complex64),
        100 * heard / np.maximum(abs(heard), 0.5),
    ):
        (note,) = find_frame(recorded(clipped)).notes
        assert "clipped" in note


@pytest.mark.parametrize(
    ("kept", "cause"),
    [
        (np.s_[:, :37000], "cut off: the recording ends before its last 51"),
        (np.s_[:, 37000:], "cut off: the recording begins after its first 48"),
        (np.s_[:, :6300], "cut off: .* little more than a preamble"),
        (np.s_[:, 20000:60000], r"no frame in .* read as 2 × 40,000 samples of cf32_le"),
        (np.s_[:, :5], "no frame"),
        (np.s_[:1], "coded for 2 receive antennas, and heard-0.cf32 holds 1"),
        (np.s_[[0, 1, 1]], "holds 3.*--nr 3"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_part_of_a_recording_is_refused_by_cause(kept, cause):
    with pytest.raises(ValueError, match=cause):
        find_frame(recorded(through()[1][kept]))


def test_a_transmitter_that_stops_cuts_the_frame_off_unless_that_is_allowed():
    S, heard = through()
    heard = np.hstack([heard[:, :37000], *[heard[:, :2900]] * 20])
    with pytest.raises(ValueError, match=r"cut off: 4.% of it is not in the recording.*--no-check"):
        find_frame(recorded(heard))
    _, true_db, lost = judged(heard, S, check=False)
    assert (true_db > 19.3, round(lost, 1)) == (True, 0.5)


def test_a_damaged_header_is_named():
    heard = through()[1][:, :30000].copy()
    heard[:, 6200:8300] = 0
    with pytest.raises(ValueError, match=r"preamble at sample 3,0.*header is too weak or damaged"):
        find_frame(recorded(heard))


@pytest.mark.parametrize("setting", [SISO, Setting()], ids=str)
def test_markers_are_read_at_0_db(setting):
    rng, opening = np.random.default_rng(0), white_frame(setting)[2][:, : 352 * 17]
    for _ in range(50):
        air = replace(Air(0).with_everything(rng), before=rng.uniform(0, 999), after=100)
        heard = recorded(air(opening, unit_echoes(rng, setting.nr, setting.nt), rng))
        assert [bool(read_header(heard, lock)) for lock in preamble.search(heard)] == [True]


def test_noise_holds_no_frame_and_is_not_held_in_memory():
    values = np.random.default_rng(0).standard_normal(2 * 10**7, np.float32) * 50 + 20
    values.astype("<i2").tofile("noise.ci16")
    tracemalloc.start()
    try:
        assert not list(preamble.search(Recording.open([Path("noise.ci16")])))
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


def test_a_marker_is_found_across_the_searchs_chunks():
    heard = through(replace(USUAL, before=0), SISO, (32, 32))[1]
    for start in 2**17 + np.array([-3200, -1500, -33, -1, 0, 31]):
        locks = preamble.search(recorded(np.pad(heard[:, :6000], [(0, 0), (start, 0)])))
        assert [0 <= lock.start - start <= 16 for lock in locks] == [True]
