"""The compact model's training for every link, against the real link that it stands for."""

from fractions import Fraction

import pytest
import torch
from helpers import randomized
from torch.testing import assert_close

import stjscc
from stjscc import Channel, CompactModel, Setting
from stjscc.training.link.draws import BatchDraws
from stjscc.training.link.simulate import Link, simulate
from stjscc.training.models.card import latent_format
from stjscc.training.models.compact import any_link
from stjscc.training.models.compact.any_link import AnyLink, specialist_links, training_links
from stjscc.training.models.compact.network import Network

LINKS = [
    (Setting("multiplexing", ratio="5/48"), Channel()),
    (Setting("ostbc-3/4", 3, 1), Channel()),
    (Setting("multiplexing", 3, 2), Channel(correlation=0.5)),
    (Setting("golden", ratio="1/24"), Channel(fading="fast")),
    (Setting("multiplexing", 4, 3, streams=3), Channel(csit=True)),
]


@pytest.mark.parametrize(("setting", "channel"), LINKS, ids=str)
def test_the_decoder_gets_what_the_real_link_gives_it(setting, channel, device, monkeypatch):
    model = randomized(CompactModel(setting, 32, 1, 1)).to(device)
    images, values = torch.rand(1, 3, 8, 8, device=device).expand(600, -1, -1, -1), []

    def decode(self, equalised, covariance, link, count, surplus=1):
        variances = covariance.diagonal().expand_as(equalised)
        grids = (each[..., : setting.values_per_patch] for each in (equalised, variances))
        values.append([link[0], *(f(g, 0) for g in grids for f in (torch.mean, torch.std))])
        return images.clone()

    monkeypatch.setattr(Network, "decode", decode)
    generator = torch.Generator(device).manual_seed(0)
    surrogate = AnyLink(model.networks[0], [(setting, channel, (6, 6), 1)]).to(device)
    with torch.no_grad():
        surrogate(images, *surrogate.draw(images, generator))
        next(simulate(model, Link(setting, 6.0, channel), images, [BatchDraws(generator, 600)]))
    assert_close(values[0][0], values[1][0])
    assert_close(values[0][1:3], values[1][1:3], atol=0.12, rtol=0.1)
    assert_close(values[0][3:], values[1][3:], atol=0.03, rtol=0.1)


def test_training_meets_every_ratio_and_kind_of_link():
    links = training_links({Setting(): (9, 17)}, Channel(), 96)
    assert sum(link[3] for link in links) == pytest.approx(1)
    assert {link[0].ratio for link in links} >= {Fraction(n, 48) for n in range(2, 13)}
    assert {link[0].nr for link in links} >= {1, 2, 4, 8} <= {link[0].nt for link in links}
    assert {key for link in links for key in link[1].arguments()} == {
        "awgn", "correlation", "rician_k_db", "fading", "csit"
    }  # fmt: skip


@pytest.mark.usefixtures("no_pictures")
def test_the_recipe_resumes_exactly_and_its_weights_serve_other_links(pixels, monkeypatch):
    monkeypatch.setattr(any_link, "_families", lambda: iter(LINKS))
    options = {"data": pixels[:80], "recipe": "any-link", "batch_size": 4, "device": "cpu"}
    whole = stjscc.train(width=32, steps=3, out="whole", **options).model

    def stop(status):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        stjscc.train(width=32, steps=3, out="parts", progress=stop, **options)
    stjscc.train(out="parts", resume=True, **options)
    model = stjscc.load("parts")
    assert_close(model.state_dict(), whole.state_dict(), rtol=0, atol=0)
    point = stjscc.evaluate(model, Setting("auto", 4, 8, "1/16"), pixels[:2], 20).points[0]
    assert point.extrapolated is False
    with pytest.raises(ValueError, match="They cover ratios from 1/24 to 1/4"):
        stjscc.evaluate(model, Setting(ratio="1/2"), pixels[:2])
    with pytest.raises(ValueError, match="take a multiple of 1/48"):
        stjscc.evaluate(model, Setting("multiplexing", ratio="5/96"), pixels[:2])
    with pytest.raises(ValueError, match="any-link is for the compact model"):
        stjscc.train("paper", steps=1, **options)


def test_a_specialist_meets_all_that_is_handed_to_it_and_nothing_else():
    links = specialist_links({Setting(): (9, 17)}, Channel(), 96)
    assert sum(link[3] for link in links) == pytest.approx(1)
    assert {latent_format(link[0]) for link in links} == {latent_format(Setting())}
    assert {link[:2] for link in links} >= {
        (Setting("multiplexing", 1, 1), Channel(awgn=True)),
        (Setting("ostbc-1/2", 3, 8, "1/4"), Channel(fading="fast")),
        (Setting("multiplexing", 4, 4, streams=1), Channel(csit=True)),
    }


@pytest.mark.usefixtures("no_pictures")
def test_a_joined_specialist_takes_its_format_and_leaves_the_rest(pixels, monkeypatch):
    monkeypatch.setattr(any_link, "_families", lambda: iter([(Setting(nr=1), Channel())]))
    options = {"data": pixels[:80], "steps": 2, "batch_size": 4, "device": "cpu"}
    general = stjscc.train(width=32, recipe="any-link", out="all", **options).model
    special = stjscc.train(weights="all", recipe="specialist", out="one", **options).model
    stjscc.join(["all", "one"], "both.safetensors", data="nowhere")  # forecasts need no images
    both = stjscc.load("both.safetensors")

    def sent(model, setting, snr_db):
        return model.transmit(pixels[:1] / 255, setting, snr_db)

    assert not torch.equal(sent(general, Setting(), 13), sent(special, Setting(), 13))
    for setting, model in (Setting(nr=8), special), (Setting(ratio="1/4"), general):
        assert torch.equal(sent(both, setting, 13), sent(model, setting, 13))
    # It is told SNRs outside its settings' ranges as they are, unlike a plainly fine-tuned model.
    plain = stjscc.train(weights="one", out="plain", **options).model
    assert not torch.equal(sent(both, Setting(), 0), sent(both, Setting(), -5))
    assert torch.equal(sent(plain, Setting(), 0), sent(plain, Setting(), -5))
    with pytest.raises(ValueError, match="do not cover"):
        sent(special, Setting(ratio="1/4"), 13)
    settings = [Setting(), Setting(ratio="1/4")]
    with pytest.raises(ValueError, match="settings that share one network"):
        stjscc.train(setting=settings, weights="both.safetensors", recipe="specialist", **options)
