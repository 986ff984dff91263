"""What the model card promises of the shipped weights, as far as it shows without CIFAR-10."""

from fractions import Fraction
from itertools import pairwise

import pytest
import torch
from skimage import data as skimage_data
from torch.utils.flop_counter import FlopCounterMode

import stjscc
from stjscc import Channel, Setting, fast
from stjscc.training.evaluation.metrics import psnr, score, to_pixels
from stjscc.training.models.weights import SHIPPED
from stjscc.training.reproduce.published import learned_curves

SCHEMES = [s for s in learned_curves() if s.nr == 1]


@pytest.fixture(scope="module")
def model():
    return stjscc.load("shipped:compact")


@pytest.fixture(scope="module")
def any_link():
    return stjscc.load("shipped:any-link")


@pytest.fixture(scope="module")
def images():
    """Pieces of a photo that the model has never seen."""
    photo = torch.tensor(skimage_data.coffee()[::2, ::2])
    return photo.unfold(0, 32, 40).unfold(1, 32, 40).flatten(0, 1)


def test_one_small_file_covers_the_papers_settings(model):
    assert SHIPPED["shipped:compact"].stat().st_size <= 8e6
    assert model.trained_for.keys() == model.model_card.validated.keys() == learned_curves().keys()
    for setting, (low, high) in model.trained_for.items():
        assert all(low <= snr_db <= high for snr_db in learned_curves()[setting])
        with FlopCounterMode(display=False) as counter:
            stjscc.send(torch.rand(3, 32, 32), setting, model=model)
        assert 0 < counter.get_total_flops() <= 250e6


@pytest.mark.parametrize("setting", SCHEMES, ids=str)
def test_quality_rises_with_snr_and_antennas_outside_of_training(setting, model, images):
    def curve(nr, snrs):
        link = Setting(setting.scheme, setting.nt, nr, setting.ratio)
        return list(stjscc.evaluate(model, link, images, snrs, structural=False).curve.values())

    assert all(a < b for a, b in pairwise(curve(1, [-5, 5, 15, 25])))
    assert all(a < b for a, b in pairwise(curve(nr, 10) for nr in (1, 2, 4, 8)))


@pytest.mark.parametrize("setting", [Setting(), Setting("multiplexing", nr=4)], ids=str)
def test_as_the_snr_falls_images_become_the_mean_colour(setting, model, images):
    colour = torch.tensor(model.model_card.mean_colour).view(1, 3, 1, 1).expand(2, 3, 32, 32)
    Y, H = fast.draw_noise((2, setting.nr, 384)), fast.draw_channel(setting.nr, 2, batch=[2])
    torch.testing.assert_close(model.receive(Y, 0 * H, setting, 13), colour)
    floor = psnr(score(images, to_pixels(colour[:1]).expand_as(images))["mse"]).mean()
    curve = stjscc.evaluate(
        model, setting, images, [-50, -25, -20, -15, -10], structural=False
    ).curve
    assert curve[-50] == pytest.approx(floor)
    assert min(curve.values()) > floor - 0.02


@pytest.mark.parametrize(
    "channel", [Channel(), Channel(correlation=0.9), Channel(rician_k_db=12)], ids=str
)
def test_auto_follows_the_channel(channel, model, images):
    auto, *fixed = (
        stjscc.evaluate(model, Setting(scheme, nr=4), images, 13, channel=channel).curve[13]
        for scheme in ("auto", "alamouti", "multiplexing")
    )
    assert auto == max(fixed) > min(fixed) + 0.3


@pytest.mark.parametrize(("nr", "snr_db"), [(1, 6), (2, 17)])
def test_auto_turns_to_diversity_where_h_changes(nr, snr_db, model):
    flat, changing = (
        stjscc.choose(model, Setting("auto", nr=nr), snr_db, channel).name
        for channel in (Channel(), Channel(fading="fast"))
    )
    assert (flat, changing) == ("multiplexing", "alamouti")


def test_with_auto_more_transmit_antennas_do_no_harm(model, images):
    two, four, eight = (
        stjscc.evaluate(model, Setting("auto", nt, 4), images, 13, structural=False).curve[13]
        for nt in (2, 4, 8)
    )
    assert min(four, eight) > two - 0.5  # they meet other draws


def test_a_photo_has_no_colour_cast_and_no_seams(model):
    photo = torch.tensor(skimage_data.coffee()).permute(2, 0, 1)
    error = stjscc.send(photo, model=model).pixels.float() - photo
    assert error.mean((1, 2)).abs().max() < 1
    steps = error.diff(dim=2).square().mean((0, 1))
    assert steps[31::32].mean() < 1.25 * steps[15::32].mean()  # between windows, and within them


def psnrs(model, setting, images, snrs):
    result = stjscc.evaluate(model, setting, images, snrs, structural=False)
    return list(result.curve.values())


@pytest.mark.parametrize("scheme", ["alamouti", "multiplexing"])
def test_for_every_link_quality_rises_with_the_ratio_and_the_snr(scheme, any_link, images):
    by_snr = psnrs(any_link, Setting(scheme), images, range(-5, 26, 5))
    assert all(a < b for a, b in pairwise(by_snr))
    settings = (Setting(scheme, ratio=Fraction(n, 48)) for n in range(2, 13))
    assert all(a < b for a, b in pairwise(psnrs(any_link, s, images, 13) for s in settings))


def test_for_every_link_three_streams_are_separated(any_link, model, images):
    three, one = Setting("multiplexing", 3, 4), Setting("ostbc-3/4", 3, 4)
    (ours,), (diversity,) = (psnrs(any_link, setting, images, 13) for setting in (three, one))
    assert ours > max(diversity, *psnrs(model, three, images, 13)) + 1


def test_for_every_link_saturated_colours_do_far_better(any_link, model):
    colours = torch.cartesian_prod(*[torch.tensor([0.0, 1.0])] * 3)[1:-1]
    flat = colours[..., None, None].expand(-1, -1, 32, 32)
    ours, theirs = (
        stjscc.evaluate(each, Setting(), flat, 13, structural=False).points[0].per_image["mse"]
        for each in (any_link, model)
    )
    assert (10 * ours < theirs).all()
