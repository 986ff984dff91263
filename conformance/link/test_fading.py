"""Fast fading and 3GPP channels, with and without pilots, as a model meets them."""

import math
from importlib import import_module

import pytest
import recorder
import torch
from helpers import OwnModel, Probe
from scipy.special import j0
from torch.testing import assert_close

import stjscc
from stjscc import Channel, Result, Setting
from stjscc.training.cli import main
from stjscc.training.link import multipath, simulate
from stjscc.training.link.draws import FixedDraws
from stjscc.training.link.realisation import realise
from stjscc.training.link.statistics import typical_channels

ALAMOUTI, MULTIPLEXING = Setting(), Setting("multiplexing")


def correlation(H, lag):
    """Between matrices that lie `lag` apart."""
    return complex((H[:, lag:] * H[:, :-lag].conj()).mean() / H.abs().square().mean())


def test_fast_fading_keeps_each_h_for_its_coherence():
    H = Probe().over(Channel(fading="fast", coherence=5), ALAMOUTI).H
    assert H.shape == (100, 192, 2, 2)
    assert torch.equal(H, H[:, ::5].repeat_interleave(5, 1)[:, :192])
    assert abs(correlation(H, 5)) < 0.03
    assert float(H.abs().square().mean()) == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize(
    ("options", "pilots"),
    [
        ({"fading": "fast"}, 0),
        ({"fading": "fast", "coherence": 50, "pilots": 3, "rician_k_db": 0}, 4 * 3),
        ({"fading": "fast", "coherence": 20, "pilots": "10%", "csit": True}, 10 * 4),
        ({"fading": "tdl-c", "delay_spread_ns": 300, "pilots": 33}, 33),
        ({"fading": "tdl-a", "speed_kmh": 120, "subcarriers": 12, "pilots": "5%"}, 19),
        ({"fading": "tdl-b", "correlation": 0.5, "pilots": 16, "csit": True}, 16),
    ],
    ids=str,
)
def test_the_measured_error_is_the_predicted_one_and_pilots_are_paid_for(options, pilots):
    probe = Probe().over(Channel(**options), ALAMOUTI, 5, images=600)
    assert float(probe.errors.mean() / probe.error_var.mean()) == pytest.approx(1, abs=0.05)
    assert probe.result.true_ratio == (384 + pilots) / 3072
    probe.result.save("a.json")
    assert Channel(**Result.load("a.json").channel) == Channel(**options)


@pytest.mark.parametrize("fading", ["tdl-c", "tdl-d", "cdl-b"])
def test_pilots_follow_a_channel_that_moves(fading):
    def errors(pilots):
        channel = Channel(fading=fading, speed_kmh=250, subcarriers=96, pilots=pilots)
        met = realise(channel, ALAMOUTI, 20.0, 96 * 40, FixedDraws(30))
        return (met.H.mean(2) - met.known).abs().square().mean(), met.error_var.mean()

    measured, predicted = errors(128)
    assert measured < 0.01 < 0.1 < errors(2)[0]
    assert float(measured / predicted) == pytest.approx(1, abs=0.25)


def test_the_grid_is_sionnas():
    channel = Channel(fading="cdl-c", delay_spread_ns=300, subcarriers=60, spacing_khz=60)
    H = channel.distribution.draw(FixedDraws(3), Setting("multiplexing", 4, 2), 384)
    from sionna.phy import channel as theirs
    from sionna.phy import config

    cpu = {"device": "cpu"}
    ends = (theirs.tr38901.AntennaArray(1, n, "single", "V", "omni", 3.5e9, **cpu) for n in (2, 4))
    config.seed = int(FixedDraws(1).made(None, lambda rng, count: rng.integers(2**63)))
    paths = theirs.tr38901.CDL("C", 300e-9, 3.5e9, *ends, **cpu)(3, 1, 1.0)
    h = theirs.cir_to_ofdm_channel(theirs.subcarrier_frequencies(60, 60e3, **cpu), *paths)
    assert_close(H, h[:, 0, :, 0, :, 0].permute(0, 3, 1, 2), rtol=0, atol=1e-4)


def test_each_use_meets_its_own_h_and_the_receiver_gets_the_blocks_mean():
    channel = Channel(fading="tdl-a", speed_kmh=500, subcarriers=4)
    by_use = Probe().over(channel, MULTIPLEXING, 100).H.unflatten(1, (-1, 4))  # symbol, subcarrier
    doppler, symbol = 500 / 3.6 * 3.5e9 / 299_792_458, 1e-3 / 28
    for lag in (3, 10):
        expected = j0(2 * math.pi * doppler * symbol * lag)
        assert correlation(by_use, lag).real == pytest.approx(expected, abs=0.03)

    probe = Probe().over(channel, ALAMOUTI, 100)
    by_use = by_use.unflatten(1, (-1, 2)).transpose(2, 3).flatten(1, 2)  # block, slot
    assert_close(probe.H, by_use.mean(2))
    sent = torch.einsum("bkrt,btk->brk", by_use.flatten(1, 2), probe.S)
    assert_close(probe.Y / (1e10 / 2) ** 0.5, sent, rtol=0, atol=1e-3)


@pytest.mark.parametrize("options", [{"fading": "fast"}, {"fading": "tdl-c", "subcarriers": 7}])
def test_draws_depend_on_the_seed_and_the_image_alone(options, monkeypatch):
    channel = Channel(**options)
    whole = Probe().over(channel, ALAMOUTI, images=3)
    assert torch.equal(Probe().over(channel, ALAMOUTI, 0, images=3, batch_size=2).H, whole.H[2:])
    for other in ({"seed": 1}, {"draws": 2}):
        assert not torch.equal(Probe().over(channel, ALAMOUTI, images=3, **other).H, whole.H)
    monkeypatch.setattr(simulate, "_AT_A_TIME", 100)
    assert_close(Probe().over(channel, ALAMOUTI, images=3).Y, whole.Y)


def test_a_users_seeds_are_left_alone(monkeypatch):
    def first_import(name):
        torch.seed()  # as Sionna does
        return import_module(name)

    theirs = import_module("sionna.phy").config.torch_rng("cpu")
    monkeypatch.setattr(multipath, "import_module", first_import)
    before = torch.get_rng_state(), theirs.get_state()
    Channel(fading="tdl-a", delay_spread_ns=77).distribution.draw(FixedDraws(1), ALAMOUTI, 2)
    assert_close((torch.get_rng_state(), theirs.get_state()), before)


def test_typical_channels_span_a_long_transmission():
    H = typical_channels(ALAMOUTI, Channel(fading="tdl-c", delay_spread_ns=300), 13.0, 10**6)
    assert H.shape == (62, 64, 2, 2)
    assert abs(correlation(H, 1)) > 0.7 > abs(correlation(H, 32))
    assert float(H.abs().square().mean()) == pytest.approx(1, abs=0.1)


@pytest.mark.usefixtures("no_pictures")
@pytest.mark.parametrize(
    "options",
    [{"fading": "fast", "coherence": 3, "pilots": 2}, {"fading": "tdl-a", "speed_kmh": 30}],
)
def test_training_replays_any_channel(options, pixels, monkeypatch):
    def losses(**more):
        torch.manual_seed(0)
        model, channel = OwnModel(MULTIPLEXING), Channel(**options, csit=True)
        model.dropout.p = 0
        more |= {"steps": 4, "batch_size": 2, "device": "cpu", "channel": channel}
        return [m["loss"] for m in stjscc.train(model, MULTIPLEXING, pixels[:10], **more).metrics]

    recorder.install(monkeypatch)
    assert losses(cuda_graph=True) == losses()
    assert recorder.Graph.replays == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--fading tdl-f", "unknown fading 'tdl-f'"),
        ("--coherence 4", "coherence goes only with fast"),
        ("--fading fast --coherence 0", "coherence must be from 1"),
        ("--fading fast --awgn", "does not fade"),
        ("--fading fast --speed 3", "goes only with tdl or cdl"),
        ("--fading tdl-a --rician-k 3", "choose one"),
        ("--fading cdl-a --correlation 0.5", "Only tdl-a"),
        ("--fading tdl-a --delay-spread nan", "delay spread must be"),
        ("--fading tdl-a --delay-spread 5000", "outlasts the cyclic prefix"),
        ("--fading tdl-a --speed 500 --carrier 60", "Doppler shift of 27.8 kHz"),
        ("--fading tdl-a --carrier 3.5e9", "from 0.5 to 100 GHz"),
        ("--fading tdl-a --subcarriers 0", "subcarriers must be a whole number"),
        ("--fading tdl-a --subcarriers 30000 --spacing 240", "more than the carrier"),
    ],
)
def test_refusals(options, message, capsys):
    with pytest.raises(SystemExit):
        main(["baseline", *options.split()])
    assert message in " ".join(capsys.readouterr().err.split())
