"""What the transmitter makes of S."""

import msgspec
import numpy as np
import pytest
from air import SUBCARRIERS, white_frame
from helpers import SCRAMBLED, gaussian

from stjscc import Channel, Setting
from stjscc.training.link.records import SettingRecord
from stjscc.training.sending.agreement import Agreement
from stjscc.training.sending.radio import ofdm
from stjscc.training.sending.radio.body import Body
from stjscc.training.sending.radio.frame import Frame
from stjscc.training.sending.radio.header import Header, from_pages, to_pages

KODAK = 512, 768


def db(ratio):
    return 10 * np.log10(ratio)


def test_a_symbol_is_its_subcarriers_waves_with_a_cyclic_prefix():
    values = gaussian(np.random.default_rng(0), 1, 1, 240).astype(np.complex64)
    waves = np.exp(2j * np.pi * np.outer(SUBCARRIERS, np.arange(-32, 320)) / 320)
    np.testing.assert_allclose(ofdm.modulate(values), values[0] @ waves / 320**0.5, atol=1e-5)


@pytest.mark.parametrize(("k", "slots"), [(2, 2), (384, 1), (1005, 3), (7680, 8), (20000, 4)])
def test_each_block_has_one_subcarrier_and_each_subcarrier_a_pilot(k, slots):
    body, S = Body(3, k, slots), gaussian(np.random.default_rng(0), 3, k).astype(np.complex64)
    grid = body.fill(S)
    np.testing.assert_allclose(body.uses_in(grid), S, atol=1e-6)
    assert np.array_equal(body.pilots_in(grid), body.pilots)
    assert set(body.sites.ravel()) == set(range(240))
    gram = np.einsum("arsp,brsp->rpab", body.pilots, body.pilots.conj())
    assert abs(gram - body.run * np.eye(3)).max() < 1e-5
    subcarriers = abs(body.uses_in(np.ones_like(grid) * np.arange(240)))[0].reshape(-1, slots)
    assert np.ptp(subcarriers, axis=1).max() == 0


@pytest.mark.parametrize(
    "setting", [Setting("multiplexing", 1, 1), Setting("ostbc-1/2", 4)], ids=str
)
def test_a_photos_frame_adds_less_than_a_quarter(setting):
    frame, S, samples = white_frame(setting, KODAK)
    assert frame.uses == samples.shape[1] * 240 / 320 <= 1.25 * S.shape[1]
    assert frame.true_ratio == frame.uses / (3 * 512 * 768)


def test_peaks_are_cut_without_harm_even_if_s_is_uneven_and_repetitive():
    frame, S, _ = white_frame(Setting(), (256, 384))
    S[:, :2000], S[:, 2000:5000] = 3, 0
    S /= np.sqrt(np.mean(abs(S) ** 2))
    samples = frame.samples(S)
    powers = abs(samples) ** 2
    assert db(powers.mean()) == pytest.approx(-12, abs=0.1)
    assert max(db(powers.max(1) / powers.mean(1))) <= 9
    starts = 352.0 * (frame.marker + np.arange(frame.body.symbols))
    Y = frame.body.uses_in(ofdm.demodulate(samples, starts, 0))
    assert db(np.mean(abs(Y * np.vdot(Y, S) / np.vdot(Y, Y) - S) ** 2)) < -42
    spectrum = abs(np.fft.fft(samples * np.hanning(samples.shape[1]))) ** 2
    assert db(spectrum[:, abs(np.fft.fftfreq(len(powers.T))) > 0.4].sum() / spectrum.sum()) < -30


def test_idle_antennas_do_not_lower_the_limit_of_the_others():
    frame, S, _ = white_frame(Setting("multiplexing", 4, streams=1), (256, 384))
    S[0], S[1:] = 2 * S[0], 0
    powers = abs(frame.samples(S)) ** 2
    assert db(powers[0].mean()) == pytest.approx(-12, abs=0.1)
    assert np.mean(powers[0] > 0.99 * powers.max()) < 0.002


@pytest.mark.parametrize(
    ("setting", "channel", "pages"),
    [
        (Setting("multiplexing", 4, 4, "1/12"), Channel(), 1),
        (Setting("learned", rate="3/2"), Channel(awgn=True), 1),
        (Setting("alamouti", 4, streams=2), Channel(fading="fast", coherence=9, csit=True), 1),
        (Setting(), Channel(fading="tdl-c", delay_spread_ns=300, speed_kmh=30), 1),
        (Setting(), Channel(correlation=0.3, rician_k_db=0, pilots="2%"), 2),
        (Setting(), Channel(fading="cdl-a", delay_spread_ns=300, speed_kmh=3, spacing_khz=60), 2),
        (Setting(), Channel(fading="tdl-c", carrier_ghz=2.4, subcarriers=240), 2),
        (Setting(SCRAMBLED), Channel(), 18),
    ],
    ids=str,
)
def test_the_header_holds_the_whole_agreement(setting, channel, pages):
    record, arguments = SettingRecord.of(setting), channel.arguments()
    uses = setting.channel_uses((3000, 4000)) - 8
    agreed = Agreement(record, -3.27, (3000, 4000), "0123abcd", uses, arguments)
    for closing in (False, True):
        written = to_pages(Header(agreed, closing))
        assert len(written) == pages
        assert from_pages(iter(written), "a") == Header(agreed, closing)
        assert from_pages(iter(written[:-1]), "a") is None
    assert Frame(agreed).marker == 9 + 6 * pages
    assert from_pages(iter(written), "a").agreed.link().channel == channel


def test_other_headers_are_refused_by_name():
    agreed = white_frame(Setting())[0].agreed
    (page,) = to_pages(Header(agreed, False))
    with pytest.raises(ValueError, match=r"frame in a\.cf32 has format version 2.*Upgrade stjscc"):
        from_pages(iter([b"\2" + page[1:]]), "a.cf32")
    with pytest.raises(ValueError, match="a header that stjscc did not write"):
        from_pages(iter([b"\1\3" + msgspec.msgpack.encode([1, 2])]), "a")
    agreed.size = 10**5, 10**5
    with pytest.raises(ValueError, match="past the limit"):
        from_pages(iter(to_pages(Header(agreed, False))), "a")
