from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import skimage.data
import torch
from helpers import SCRAMBLED

import stjscc
from stjscc import Channel, Result, Setting
from stjscc.training.baselines.codecs import CODECS, round_trip
from stjscc.training.baselines.tables import table
from stjscc.training.cli import main
from stjscc.training.data.splits import load_split
from stjscc.training.data.validation import load_validation
from stjscc.training.digital import MCS, demodulate, modulate, payload_size, symbol_count
from stjscc.training.digital.forecast import arrival_probability, effective_snr_db, mcs_for
from stjscc.training.evaluation.metrics import psnr

AWGN, SISO = Channel(awgn=True), Setting("multiplexing", 1, 1, ratio=1)
FIXED = {"modulation": "16qam", "code_rate": "1/2"}


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


@pytest.fixture
def digital(pixels, cache, monkeypatch):
    """JPEG needs no extra. Its headers take a high ratio on images so small."""
    monkeypatch.setenv("STJSCC_CACHE", str(cache))

    def measure(setting, snr_db, images=pixels[:3], **options):
        options = {"codec": "jpeg", "train_data": pixels[200:]} | options
        return stjscc.digital_baseline(setting, images, snr_db, **options)

    return measure


def best_within(pixels, size):
    known = table(CODECS["jpeg"], pixels)
    return torch.where(known["bytes"] <= size, known["mse"], 1).amin(1, keepdim=True).numpy()


@pytest.mark.parametrize("name", CODECS)
def test_a_file_decodes_whatever_zeros_follow_it(name, pixels):
    if name == "hevc":
        pytest.importorskip("av")
    codec, images = CODECS[name], pixels[:2, :, :31, :19]
    level = codec.levels[len(codec.levels) // 2]
    padded = [file + bytes(n) for file, n in zip(codec.encode(images, level), (3, 50), strict=True)]
    copies = codec.decode(padded, (31, 19))
    assert torch.equal(copies, round_trip(codec, images, level)[1])
    assert (copies.float() - images).abs().mean() < 8


def test_a_payload_is_the_largest_that_fits():
    for mcs in MCS[::4]:
        for symbols in (0, 20, 384, 5000, 147_456):
            size = payload_size(symbols, mcs)
            assert symbol_count(size, mcs) <= symbols < symbol_count(size + 1, mcs)


def test_the_cliff_lies_at_the_codes_threshold_and_below_it_the_bounds_rule_holds(digital, pixels):
    setting = Setting("multiplexing", 1, 1, "1/2")  # 1,536 symbols of 2 bits, less a CRC
    result = digital(setting, [4.5, 7.5, 30], channel=AWGN, **FIXED)
    lost, *arrived = result.points
    for point in arrived:
        np.testing.assert_allclose(point.per_image["mse"], best_within(pixels[:3], 380))
    bound = stjscc.separation_bound(
        setting, pixels[:3], -20, channel=AWGN, codec="jpeg", train_data=pixels[200:], draws=1
    )
    assert (lost.outage_rate, lost.psnr_db) == (1, bound.curve[-20])
    assert result.details["outage_rule"] == bound.details["outage_rule"]
    assert result.method == "JPEG + 5G LDPC, 16-QAM 1/2"


@pytest.mark.parametrize(
    ("setting", "channel"),
    [
        (Setting("alamouti", ratio=1), Channel(pilots=8)),
        (Setting("ostbc-3/4", 3, 1, 1), Channel(correlation=0.5)),
        (Setting("golden", ratio="3/10"), Channel(fading="fast", coherence=7)),
        (Setting(SCRAMBLED, ratio="1/2"), Channel(rician_k_db=3)),
        (Setting("multiplexing", 4, 4, "1/3", streams=2), Channel(csit=True)),
        (Setting("multiplexing", ratio="1/3"), Channel(fading="tdl-c", pilots="5%")),
    ],
    ids=lambda each: each.name if isinstance(each, Setting) else "",
)
def test_every_scheme_and_channel_carries_the_files(setting, channel, digital, pixels):
    (point,) = digital(setting, 32, channel=channel, **FIXED).points
    size = int(setting.uses_granted((32, 32)) * setting.code.rate) * 2 // 8 - 4
    np.testing.assert_allclose(point.per_image["mse"], best_within(pixels[:3], size))


def test_soft_values_carry_a_file_through_fast_fading(digital):
    """Here a demapper that took every symbol for equally reliable would lose them all."""
    assert digital(SISO, 10, channel=Channel(fading="fast"), **FIXED).points[0].outage_rate == 0


def test_fine_qam_survives_the_scaling_of_few_symbols_to_full_power(digital, pixels):
    setting = Setting("multiplexing", 1, 1, "1/8")
    options = {"modulation": "1024-QAM", "code_rate": "9/10", "channel": AWGN}
    assert digital(setting, 50, pixels[:24], **options).points[0].outage_rate == 0


def test_the_choice_follows_the_snr_and_stays_under_the_bound(digital, pixels):
    snrs, options = [3.5, 10, 19], {"channel": AWGN, "ratios": ["1/2", 1], "draws": 1}
    result = digital(SISO, snrs, **options)
    bound = stjscc.separation_bound(
        SISO, pixels[:3], snrs, codec="jpeg", train_data=pixels[200:], **options
    )
    for ours, most in zip(result.points[1:], bound.points[1:], strict=True):
        assert (ours.per_image["psnr_db"] <= most.per_image["psnr_db"]).all()
        assert ours.outage_rate == 0
    assert result.details["modulation_and_rate"][3:] == ["QPSK 2/3", "16-QAM 17/24", "256-QAM 2/3"]
    cliff = digital(SISO, snrs, channel=AWGN, assumed_snr_db=10)
    assert [point.outage_rate for point in cliff.points] == [1, 0, 0]
    assert cliff.curve[19] == cliff.curve[10] == result.points[4].psnr_db


def test_auto_takes_diversity_for_one_antenna_and_streams_for_many(digital):
    def scheme(nr):
        return digital(Setting("auto", 2, nr, "1/2"), 13).details["schemes"]

    assert scheme(1) + scheme(8) == ["alamouti", "multiplexing"]


@pytest.mark.parametrize("size", [(1, 1), (5, 40)])
def test_an_image_with_no_room_for_a_file_is_an_outage(size, digital, pixels):
    images = pixels[:2].repeat(1, 1, 1, 2)[..., : size[0], : size[1]]
    assert digital(Setting(), 30, images, **FIXED).points[0].outage_rate == 1


@pytest.mark.parametrize(("width", "rate", "snr_db"), [(2, "1/2", 5), (6, "3/5", 17)])
def test_the_forecast_of_losses_is_the_full_chains(width, rate, snr_db):
    """Each payload meets four fades."""
    mcs, rng = mcs_for(width, Fraction(rate)), np.random.default_rng(0)
    sent = modulate(payload := rng.bytes(120), mcs)
    snrs = 10 ** (snr_db / 10) * rng.exponential(size=(200, 4))
    arrived = []
    for noise_var in (np.resize(1 / fades, len(sent)) for fades in snrs):
        noise = rng.standard_normal(2 * len(sent)).view(complex) * np.sqrt(noise_var / 2)
        arrived.append(demodulate(sent + noise, noise_var, 120, mcs) == payload)
    forecast = arrival_probability(mcs, 120, effective_snr_db(snrs, width))
    assert 0.4 < np.mean(arrived) < 0.9
    assert np.abs(forecast - arrived).mean() < 0.1


def test_the_choice_is_never_made_on_scored_images(pixels, cifar):
    def seen(scored, source=None):
        return {image.numpy().tobytes() for image in load_validation(scored, source).items}

    for split, expected in (("test", pixels[180:200]), ("validation", pixels[:180])):
        assert seen(load_split(cifar, split)) == {image.numpy().tobytes() for image in expected}
    with pytest.raises(ValueError, match="among those to be scored"):
        seen(load_split(pixels, "test"), pixels[:50].clone())
    photo = torch.tensor(skimage.data.coffee()).permute(2, 0, 1)[None]
    assert load_validation(load_split(photo, "test"), None).pixels.shape[1:] == (3, 300, 300)


def test_the_command_with_hevc(cifar, pixels, capsys):
    pytest.importorskip("av")
    options = "--limit 2 --snr 40 --ratio 1/4 --modulation QPSK --code-rate 0.5 --scheme alamouti"
    main(f"baseline --method digital --data {cifar} {options} --json d.json".split())
    known = table(CODECS["hevc"], pixels[200:202])
    expected = psnr(torch.where(known["bytes"] <= 92, known["mse"], 1).amin(1)).mean()
    assert Result.load(Path("d.json")).curve[40] == pytest.approx(expected.item())
    assert "QPSK 1/2" in capsys.readouterr().out
