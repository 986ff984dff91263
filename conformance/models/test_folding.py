"""The map that sends extra values as the phases of others."""

import math

import pytest
import torch
from helpers import randomized
from torch.testing import assert_close

from stjscc.training.models.compact.folding import Folding, fold


@pytest.mark.parametrize("c", [0j, 0.3 + 0j, -0.5 + 0.8j])
def test_the_mean_phase_is_the_extra_value_and_order_is_kept(c):
    u = torch.arange(2000, dtype=torch.float64) * (2 * math.pi / 6 / 2000)
    t = fold(u, *torch.tensor([c.real, c.imag, 6], dtype=torch.float64))
    assert complex((6j * t).exp().mean()) == pytest.approx(c, abs=1e-9)
    assert (t.diff() > 0).all()
    assert (t - u).abs().max() <= 2 * math.asin(abs(c)) / 6 + 1e-12


def test_training_changes_gradients_and_tells_the_receiver_nothing():
    folding, link = randomized(Folding(12, 32)), torch.zeros(2, 2)
    latent, unknown = torch.randn(2, 8, 8, 18, requires_grad=True), torch.zeros(2, 1, 1)

    def through():
        received = folding.unpack(folding.pack(latent, link), unknown)
        return received, torch.autograd.grad(received[..., 12:].sum(), latent)[0][..., 9:12]

    expected, noisy = through()
    folding.train()
    received, calm = through()
    assert torch.equal(received, expected)
    assert calm.norm() < noisy.norm() / 4
    assert_close(
        received[..., :9], latent[..., :9] / latent[..., :12].square().mean((1, 2, 3), True).sqrt()
    )


def test_training_can_turn_the_gain_down_but_not_the_frequency_up():
    folding = randomized(Folding(12, 32)).train()
    sent = folding.pack(torch.randn(2, 8, 8, 18), torch.ones(2, 2))
    folding.unpack(sent, torch.full((2, 1, 1), 0.01)).sum().backward()
    assert folding.log_gain.weight.grad.all()
    assert folding.log_frequency.grad is None
