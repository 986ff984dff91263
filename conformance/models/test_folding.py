"""The map that sends extra values as the phases of others."""

import math

import pytest
import torch

from stjscc.training.models.compact_1.folding import fold


@pytest.mark.parametrize("extra", [0j, 0.3 + 0j, -5 + 8j])
def test_the_mean_phase_is_the_extra_value_and_order_is_kept(extra):
    c = 0.95 * extra / math.hypot(1, abs(extra))
    u = torch.arange(2000, dtype=torch.float64) * (2 * math.pi / 6 / 2000)
    t = fold(u, *torch.tensor([extra.real, extra.imag, 6], dtype=torch.float64))
    assert complex((6j * t).exp().mean()) == pytest.approx(c, abs=1e-9)
    assert (t.diff() > 0).all()
    assert (t - u).abs().max() <= 2 * math.asin(abs(c)) / 6 + 1e-12
