"""A transmitter that knows H, and fewer streams than antennas."""

import numpy as np
import pytest
import torch
from helpers import Probe, gaussian
from torch.testing import assert_close

from stjscc import Channel, Result, Setting, reference
from stjscc.training.cli.options import SettingOptions
from stjscc.training.link.capacity import capacities
from stjscc.training.link.statistics import typical_channels

TWO_OF_FOUR = Setting("multiplexing", nt=4, nr=2, streams=2)


class Ranked(Probe):
    def __init__(self, importance):
        super().__init__()
        self.importance = importance

    def stream_importance(self, setting):
        return self.importance


class Lopsided(Probe):
    """Its second stream has nearly all the power."""

    def transmit(self, images, setting, snr_db):
        S = super().transmit(images, setting, snr_db) * torch.tensor([[0.1], [1]])
        self.S = S / S.abs().square().mean((1, 2), keepdim=True).sqrt()
        return self.S


def test_a_model_that_asks_for_equal_power_gets_the_beams_as_they_are():
    H = Probe().over(Channel(), TWO_OF_FOUR).H
    precoded = Ranked(None).over(Channel(csit=True), TWO_OF_FOUR).H[..., :2]
    assert_close(
        precoded.mH @ precoded,
        torch.linalg.svdvals(H).square().diag_embed() + 0j,
        rtol=0,
        atol=1e-4,
    )
    plain, typical = (
        typical_channels(TWO_OF_FOUR, Channel(csit=on), 13, 384) for on in (False, True)
    )
    assert_close(typical[..., :2].norm(dim=1), torch.linalg.svdvals(plain))


@pytest.mark.parametrize("fading", ["slow", "fast"])
@pytest.mark.parametrize("scheme", ["multiplexing", "alamouti", "golden"])
@pytest.mark.parametrize("model", [Probe, Lopsided])
def test_precoding_keeps_each_images_power(model, scheme, fading):
    setting = Setting(scheme)
    H = Probe().over(Channel(fading=fading), setting, images=5).H.view(5, -1, 2, 2)
    probe = model().over(Channel(fading=fading, csit=True), setting, images=5)
    F = torch.linalg.solve(H.cdouble(), probe.H.view_as(H).cdouble())
    blocks = probe.S.unflatten(2, (-1, setting.code.slots)).transpose(1, 2).cdouble()
    assert_close(
        (F @ blocks).abs().square().mean((1, 2, 3)).float(), torch.ones(5), rtol=1e-4, atol=0
    )


def test_the_powers_follow_what_a_model_says_matters():
    def errors(model):
        return model.over(Channel(csit=True), TWO_OF_FOUR).errors.view(-1, 2).mean(0)

    alike, equal, first = errors(Probe()), errors(Ranked(None)), errors(Ranked([9, 1]))
    weights = torch.tensor([9.0, 1])
    assert alike.sum() < min(equal.sum(), first.sum())
    assert weights @ first < min(weights @ equal, weights @ alike)
    with pytest.raises(ValueError, match="None or 2 weights"):
        errors(Ranked([1, 1, 1]))


@pytest.mark.parametrize("options", [{}, {"pilots": 8}, {"fading": "fast"}], ids=str)
@pytest.mark.parametrize(
    "setting", [Setting(), TWO_OF_FOUR, Setting("multiplexing", 8, 8)], ids=str
)
def test_any_model_gains(setting, options):
    without, gained = (
        Probe().over(Channel(csit=on, **options), setting, images=30) for on in (False, True)
    )
    assert gained.errors.mean() < 0.97 * without.errors.mean()


def test_with_pilots_the_beams_are_those_of_the_estimate():
    estimate = Probe().over(Channel(pilots=4), TWO_OF_FOUR).H
    precoded = Ranked(None).over(Channel(pilots=4, csit=True), TWO_OF_FOUR).H
    assert_close(precoded[..., :2].norm(dim=1), torch.linalg.svdvals(estimate))


def test_capacity_is_averaged_over_the_uses_and_water_filled_across_them():
    H = gaussian(np.random.default_rng(0), 3, 2, 4)
    met = H[[0, 0, 1, 1, 2, 2, 0, 0]]
    gains = np.pad(np.linalg.svd(met)[1] ** 2, ((0, 0), (0, 2))).ravel() / 4  # at 0 dB
    expected = {
        False: np.mean([reference.capacity(each, 0) for each in met]),
        True: np.log2(1 + gains * reference.water_filling(gains)).sum() / 8,
    }
    for csit, bits in expected.items():
        assert float(*capacities(torch.tensor(H)[None], 8, 2, [0], csit=csit)) == pytest.approx(
            bits
        )


def test_streams_are_part_of_a_setting():
    assert (
        Setting("multiplexing", 4, streams=4)
        == Setting("multiplexing", streams=4)
        == Setting("multiplexing", 4)
    )
    assert Setting("multiplexing", 4, streams=1).code.is_orthogonal
    assert TWO_OF_FOUR.slug == "multiplexing-2-streams-4x2-1_8"
    assert SettingOptions(nt=4, streams=2).resolve(Setting()) == Setting("alamouti", 4, streams=2)
    assert SettingOptions(nt=3).resolve(TWO_OF_FOUR) == Setting("multiplexing", 3)
    probe = Probe().over(Channel(), Setting("alamouti", 4, streams=2), images=2)
    assert_close(probe.S.abs().square().mean((0, 2)), torch.tensor([2.0, 2, 0, 0]))
    probe.result.save("a.json")
    assert Result.load("a.json").setting == probe.result.setting


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scheme": "multiplexing", "nt": 2, "streams": 3}, "at least 3 antennas"),
        ({"scheme": "alamouti", "nt": 4, "streams": 3}, "alamouti cannot have streams=3"),
        ({"scheme": "learned", "nt": 3, "rate": 1, "streams": 2}, "uses all 3 antennas"),
        ({"streams": 0}, "streams must be a whole number"),
    ],
)
def test_impossible_streams_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        Setting(**options)
