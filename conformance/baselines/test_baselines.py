import sys

import numpy as np
import pytest
import torch
from helpers import PAPER_SCHEMES

import stjscc
from stjscc import Setting
from stjscc.training.baselines import hevc
from stjscc.training.baselines.codecs import CODECS, round_trip
from stjscc.training.baselines.linear import LinearCode
from stjscc.training.baselines.tables import best_that_fits
from stjscc.training.data.splits import Images, load_prior, load_split
from stjscc.training.evaluation.metrics import psnr, score
from stjscc.training.link.draws import SeededDraws

HEVC = CODECS["hevc"]


@pytest.fixture
def av():
    return pytest.importorskip("av")


def test_the_best_file_that_fits_is_chosen():
    table = {"bytes": torch.tensor([[30, 21, 20]]), "mse": torch.tensor([[1.0, 3.0, 2.0]])}
    bits = torch.tensor([[240, 239.9, 160, 159.9]])
    chosen = best_that_fits(table, {"mse": torch.tensor([9.0])}, bits)
    assert chosen["mse"].tolist() == [[1, 2, 2, 9]]
    assert chosen["outage"].tolist() == [[0, 0, 0, 1]]


@pytest.mark.usefixtures("av")
def test_each_image_is_coded_as_if_alone(pixels):
    batch = pixels[[0, 1, 1, 2]]
    for qp in (10, 35):
        sizes, copies = round_trip(HEVC, batch, qp)
        for i in (2, 3):
            size, copy = round_trip(HEVC, batch[i : i + 1], qp)
            assert size == sizes[i] > hevc.HEADER_BYTES
            assert torch.equal(copy[0], copies[i])


@pytest.mark.usefixtures("av")
@pytest.mark.parametrize("size", [(1, 1), (33, 31), (17, 70)])
def test_the_codec_takes_any_size(size, pixels):
    image = torch.cat(list(pixels[:3]), 2).repeat(1, 2, 1)[None, :, : size[0], : size[1]]
    _, copy = round_trip(HEVC, image, 8)
    assert psnr(score(image, copy)["mse"]) > 43


@pytest.mark.usefixtures("av")
def test_the_bound_spends_no_more_than_capacity(pixels, cifar, monkeypatch):
    setting, images = Setting(nr=1), pixels[200:203]
    result = stjscc.separation_bound(setting, cifar, [-20, 10], limit=3, draws=4)
    starved, served = result.points

    colour = pixels[:180].float().mean((0, 2, 3), keepdim=True).round().expand_as(images)
    assert starved.outage_rate == 1
    assert starved.psnr_db == pytest.approx(psnr(score(images, colour)["mse"]).mean().item())

    trips = (round_trip(HEVC, images, qp) for qp in hevc.QPS)
    files = [(sizes, score(images, copies)["mse"]) for sizes, copies in trips]
    for (i, draw), mse in np.ndenumerate(served.per_image["mse"]):
        H = SeededDraws(0, range(3), 4).fading(1, 2)[i, draw].numpy()
        bits = 384 * stjscc.reference.capacity(H, 10)
        assert mse == min(errors[i] for sizes, errors in files if 8 * sizes[i] <= bits)

    monkeypatch.setattr(hevc.Hevc, "encode", None)  # from here on, only the cache can answer
    assert stjscc.separation_bound(setting, cifar, [-20, 10], limit=3, draws=4) == result
    with pytest.raises(TypeError):
        stjscc.separation_bound(setting, 255 - images, 10, train_data=cifar)


def test_without_pyav_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(ModuleNotFoundError, match="pip install av"):
        stjscc.separation_bound(Setting())


def test_a_baseline_is_not_fitted_on_what_it_scores(pixels, cifar):
    assert load_prior(load_split(cifar, "test"), None).data == str(cifar)
    assert load_prior(load_split(pixels, "test"), None).data == "bundled"


@pytest.mark.parametrize(("scheme", "nt"), PAPER_SCHEMES)
@pytest.mark.parametrize("size", [(32, 32), (64, 32)])
def test_the_linear_code_is_exact_on_a_clean_channel(linear, pixels, scheme, nt, size):
    """The training images span fewer directions than the code keeps, so nothing is cut off."""
    images = pixels[:4].view(2, 2, 3, 32, 32).transpose(1, 2).flatten(2, 3)[:, :, : size[0]]
    curve = stjscc.evaluate(linear, Setting(scheme, nt), images, [-20, -10, 0, 90]).curve
    assert list(curve.values()) == sorted(curve.values())
    assert curve[90] == 100


@pytest.mark.parametrize("scheme", ["alamouti", "multiplexing"])
@pytest.mark.parametrize("csit", [False, True])
def test_the_linear_code_takes_an_h_for_each_block(linear, pixels, scheme, csit):
    channel = stjscc.Channel(fading="fast", coherence=5, csit=csit)
    curve = stjscc.evaluate(linear, Setting(scheme), pixels[:2], [0, 90], channel=channel).curve
    assert curve[0] < curve[90] == 100


@pytest.mark.usefixtures("av")
def test_the_bound_water_fills(cifar):
    def bound(csit):
        setting, channel = Setting("multiplexing", 8, 1), stjscc.Channel(csit=csit)
        return stjscc.separation_bound(
            setting, cifar, 9 - csit * 10 * np.log10(8), channel=channel, limit=2, draws=9
        )

    assert bound(True).points[0].psnr_db == pytest.approx(bound(False).points[0].psnr_db)


def test_the_linear_code_takes_any_ratio(linear, pixels):
    result = stjscc.evaluate(linear, Setting(ratio="1/10"), pixels[:2], 9)
    assert (result.true_ratio, result.curve[9] > 25) == (306 / 3072, True)


def test_the_linear_code_takes_odd_sizes(linear):
    grey = torch.full((1, 3, 33, 5), 0.5)
    assert stjscc.evaluate(linear, Setting(), grey, 20).points[0].psnr_db > 20


@pytest.fixture(scope="module")
def linear(pixels):
    return LinearCode(Images("pieces", "train", pixels))
