"""Beams and power allocation: the reference against what they are for, and `fast` against it."""

import numpy as np
import pytest
import torch
from helpers import gaussian
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from stjscc import fast, reference

GAINS = st.lists(st.just(0.0) | st.floats(1e-4, 1e8), min_size=1, max_size=9).map(np.array)


@given(nr=st.integers(1, 8), nt=st.integers(1, 8), seed=st.integers(0, 99))
def test_beams_are_unitary_and_make_orthogonal_columns_strongest_first(nr, nt, seed, device):
    H = gaussian(np.random.default_rng(seed), 2, nr, nt)
    for one, got in zip(H, fast.beams(torch.tensor(H, device=device)).cpu().numpy(), strict=True):
        V = reference.beams(one)
        gains = np.linalg.eigvalsh(one.conj().T @ one)[::-1]
        assert_allclose((one @ V).conj().T @ one @ V, np.diag(gains), atol=1e-9)
        assert_allclose(got.conj().T @ got, np.eye(nt), atol=1e-9)
        assert_allclose(got[:, :nr], V[:, :nr], atol=1e-7)  # the others reach nobody


@pytest.mark.parametrize("rule", ["water_filling", "mmse_powers"])
@given(gains=GAINS, seed=st.integers(0, 99))
def test_no_other_powers_do_better(rule, gains, seed, device):
    rng = np.random.default_rng(seed)
    weights = rng.uniform(0.1, 10, len(gains))
    arguments = [gains, weights][: 1 + (rule == "mmse_powers")]

    def cost(p):
        return (-np.log1p(p * gains) if len(arguments) == 1 else weights / (1 + p * gains)).sum(-1)

    powers = getattr(reference, rule)(*arguments)
    assert powers.min() >= 0
    assert powers.mean() == pytest.approx(1)
    nearby = 0.99 * powers + 0.01 * len(gains) * np.eye(len(gains))
    assert cost(powers) <= cost(nearby).min() + 1e-12
    got = getattr(fast, rule)(*(torch.tensor(a, device=device).expand(2, -1) for a in arguments))
    assert_allclose(got.cpu(), [powers] * 2, atol=1e-8)
