"""The map that sends extra values as the phases of others."""

import math

import pytest
import torch
from torch.testing import assert_close

from stjscc.training.models.compact.folding import Folding, fold
from stjscc.training.models.compact.link_features import describe, link_features

COUNT = torch.tensor([12, 7]).view(2, 1, 1, 1)


@pytest.mark.parametrize("extra", [0j, 0.3 + 0j, -5 + 8j])
def test_the_mean_phase_is_the_extra_value_and_order_is_kept(extra):
    c = 0.95 * extra / math.hypot(1, abs(extra))
    u = torch.arange(2000, dtype=torch.float64) * (2 * math.pi / 6 / 2000)
    t = fold(u, *torch.tensor([extra.real, extra.imag, 6], dtype=torch.float64))
    assert complex((6j * t).exp().mean()) == pytest.approx(c, abs=1e-9)
    assert (t.diff() > 0).all()
    assert (t - u).abs().max() <= 2 * math.asin(abs(c)) / 6 + 1e-12


def link(snr_db, gains=(1.0, 1.0)):
    return link_features(
        describe(torch.tensor(gains).expand(2, 1, -1), 1), snr_db * torch.ones(2), COUNT
    )


def extras(sent, variance):
    """What a receiver with this share of error adds to its MMSE estimates."""
    estimates = (1 - variance) * sent * (torch.arange(24) < COUNT)
    known = torch.full((2, 2, 2, 24), variance), torch.ones(2, 24), link(30), COUNT
    return Folding().unpack(estimates, *known) - estimates


def test_values_that_do_not_fit_come_out_in_their_own_places():
    latent = torch.randn(2, 60, 60, 24) / 2
    sent = Folding().pack(latent, link(30), COUNT)
    received = extras(sent, 0.01)
    for image, count in enumerate(COUNT.flatten().tolist()):
        assert not received[image, ..., :count].any()
        assert_close(sent[image, ..., : count // 2], latent[image, ..., : count // 2])
        pairs = torch.cat([latent[image], received[image]], 2).flatten(0, 1).T
        assert (pairs.corrcoef().diagonal(24)[count : count + 6] > 0.6).all()
    assert extras(sent, 0.5).abs().max() < 1e-4


@pytest.mark.parametrize("poor", [link(-5), link(20, (1.0, 0.0))], ids=["noise", "interference"])
def test_a_poor_link_folds_next_to_nothing(poor):
    latent = torch.randn(2, 8, 8, 24)
    assert (Folding().pack(latent, poor, COUNT) - latent).abs().max() < 0.02
