"""The map that sends extra values as the phases of others."""

import math

import pytest
import torch
from torch.testing import assert_close

from stjscc.training.models.compact.folding import Folding, fold

GOOD_LINK, COUNT = torch.full((2, 10), 3.0), torch.tensor([12, 7]).view(2, 1, 1, 1)


@pytest.mark.parametrize("extra", [0j, 0.3 + 0j, -5 + 8j])
def test_the_mean_phase_is_the_extra_value_and_order_is_kept(extra):
    c = 0.95 * extra / math.hypot(1, abs(extra))
    u = torch.arange(2000, dtype=torch.float64) * (2 * math.pi / 6 / 2000)
    t = fold(u, *torch.tensor([extra.real, extra.imag, 6], dtype=torch.float64))
    assert complex((6j * t).exp().mean()) == pytest.approx(c, abs=1e-9)
    assert (t.diff() > 0).all()
    assert (t - u).abs().max() <= 2 * math.asin(abs(c)) / 6 + 1e-12


def test_values_that_do_not_fit_come_out_in_their_own_places():
    folding, latent = Folding(10), torch.randn(2, 60, 60, 24)
    sent = folding.pack(latent, GOOD_LINK, COUNT)
    received = folding.unpack(sent, torch.zeros_like(sent), GOOD_LINK, COUNT)
    for image, count in enumerate(COUNT.flatten().tolist()):
        assert not sent[image, ..., count:].any()
        assert not received[image, ..., :count].any()
        assert_close(sent[image, ..., : count // 2], latent[image, ..., : count // 2])
        pairs = torch.cat([latent[image], received[image]], 2).flatten(0, 1).T
        assert (pairs.corrcoef().diagonal(24)[count : count + 6] > 0.6).all()


def test_a_poor_link_folds_nothing_and_noisy_phases_are_not_trusted():
    folding, latent = Folding(10), torch.randn(2, 8, 8, 24)
    sent = folding.pack(latent, -GOOD_LINK, COUNT)
    assert_close(sent[..., :7], latent[..., :7], atol=1e-4, rtol=0)
    assert folding.unpack(sent, torch.full_like(sent, 0.5), GOOD_LINK, COUNT).abs().max() < 1e-4
