"""Codes whose dispersion matrices are trained."""

from fractions import Fraction

import numpy as np
import pytest
import torch
from helpers import gaussian
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from stjscc import fast
from stjscc import reference as ref

RATES = [(nt, Fraction(n, 4)) for nt in (2, 3, 4) for n in range(4 if nt == 2 else 2, 4 * nt + 1)]


@pytest.mark.parametrize(("nt", "rate"), RATES, ids=str)
def test_every_rate_has_a_start_whose_first_symbol_has_full_diversity(nt, rate):
    code = ref.starting_code(nt, rate)
    assert (code.nt, code.rate, code.is_orthogonal) == (nt, rate, False)
    gains = np.linalg.svd(code.A[0], compute_uv=False)
    assert gains.min() > 0.9 * gains.max()


@given(st.sampled_from(RATES), st.integers(1, 8), st.floats(-30, 40), st.integers(0, 2**32))
def test_any_parameters_keep_the_power_and_match_the_reference(device, kind, nr, snr_db, seed):
    rng, code = np.random.default_rng(seed), fast.LearnedCode(ref.starting_code(*kind))
    code.columns.data += 0.3 * torch.tensor(rng.normal(size=code.columns.shape)).float()
    frozen, z = code.frozen(), ref.normalize_power(gaussian(rng, 3 * code.m))
    H, noise = gaussian(rng, nr, code.nt), gaussian(rng, nr, 3 * code.slots)
    tensors = [torch.tensor(a, device=device) for a in (z, H, noise)]
    with torch.no_grad():
        S = fast.encode(code.to(device), tensors[0]).cpu().numpy()
        got = fast.MIMOLink(code, nr)(tensors[0], snr_db, H=tensors[1], noise=tensors[2])
    assert np.mean(abs(S) ** 2) == pytest.approx(1, abs=1e-9)
    assert_allclose(S, ref.encode(frozen, z), atol=1e-8)
    expected = ref.equalize(frozen, ref.apply_channel(S, H, snr_db, noise), H, snr_db)
    for a, b in zip(got, expected, strict=True):
        assert_allclose(a.cpu(), b, atol=1e-7)


def test_its_gradient_is_right_and_it_compiles_whole(device):
    link = fast.MIMOLink(fast.LearnedCode(ref.starting_code(2, Fraction(3, 2))), 2).to(device)
    z, H, noise = (
        torch.randn(s, dtype=torch.complex128, device=device) for s in (6, (2, 2), (2, 4))
    )

    def through(columns):
        options = {"H": H, "noise": noise}
        return torch.func.functional_call(link, {"code.columns": columns}, (z, 9.0), options)

    assert torch.autograd.gradcheck(through, link.code.columns.detach().double().requires_grad_())
    compiled = torch.compile(link, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(z, 9.0, H=H, noise=noise), link(z, 9.0, H=H, noise=noise))
    assert link.to("meta")(z.to("meta"), 9.0)[0].is_meta


def test_training_at_rate_one_finds_alamoutis_error_and_nothing_better():
    """Random starts can also end in a worse local minimum, so there are several."""
    z, H = torch.ones(300, 2) + 0j, fast.draw_channel(1, 2, batch=[300])

    def trained(seed):
        columns = np.random.default_rng(seed).normal(size=(8, 4))
        link = fast.MIMOLink(fast.LearnedCode(ref.code_from_columns("any", columns, nt=2)), nr=1)
        adam = torch.optim.Adam(link.parameters(), 0.05)
        for _ in range(80):
            adam.zero_grad()
            error = link(z, 15.0, H=H)[1].mean()
            error.backward()
            adam.step()
        return error.item()

    alamouti = fast.MIMOLink(ref.get_code("alamouti"), nr=1)(z, 15.0, H=H)[1].mean()
    assert min(map(trained, range(4))) == pytest.approx(float(alamouti), rel=0.01)
