"""Correlation, line of sight and pilots: the reference against theory, and `fast` against it."""

import numpy as np
import pytest
import torch
from helpers import CODES, GOLDEN, for_codes, gaussian
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from stjscc import fast
from stjscc import reference as ref

batches = st.sampled_from([(), (3,), (2, 2)])
dtypes = st.sampled_from([torch.complex64, torch.complex128])
seeds = st.integers(0, 2**32)


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def test_correlation_is_kronecker_and_exponential():
    units = np.eye(6).reshape(6, 2, 3)
    factor = np.column_stack([ref.correlate(unit, 0.5).ravel() for unit in units])
    receive, transmit = [[1, 0.5], [0.5, 1]], [[1, 0.5, 0.25], [0.5, 1, 0.5], [0.25, 0.5, 1]]
    assert_allclose(factor @ factor.T, np.kron(receive, transmit))


@pytest.mark.parametrize("k_db", [-5, 6])
def test_line_of_sight_gives_rices_distribution_at_unit_power(k_db, rng):
    gains, K = abs(ref.add_line_of_sight(gaussian(rng, 200, 100), k_db)).ravel(), 10 ** (k_db / 10)
    rice = stats.rice(np.sqrt(2 * K), scale=np.sqrt(1 / (2 * K + 2)))
    assert stats.kstest(gains, rice.cdf).pvalue > 0.01
    assert np.mean(gains**2) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(("nt", "uses"), [(1, 1), (2, 8), (3, 3), (4, 7)])
def test_pilots_are_orthogonal_and_give_the_textbook_estimate(nt, uses, rng):
    X, Y, P = ref.pilot_matrix(nt, uses), gaussian(rng, 2, uses), 10 / nt
    assert_allclose(abs(X), 1)
    assert_allclose(X @ X.conj().T, uses * np.eye(nt), atol=1e-12)
    H_hat, error_var = ref.estimate_channel(Y, X, 10)
    assert_allclose(H_hat, np.sqrt(P) * Y @ X.conj().T / (1 + P * uses))
    assert error_var == pytest.approx(1 / (1 + P * uses))


def test_with_a_prior_the_error_is_as_predicted_and_unrelated_to_the_pilots(rng):
    X, mean, factor = ref.pilot_matrix(2, 2), gaussian(rng, 2, 2), gaussian(rng, 4, 3) / 2
    errors, heard = [], []
    for _ in range(4000):
        H = mean + (factor @ gaussian(rng, 3)).reshape(2, 2)
        Y = ref.apply_channel(X, H, 0, gaussian(rng, 2, 2))
        H_hat, error_var = ref.estimate_channel(Y, X, 0, mean, factor @ factor.conj().T)
        errors.append((H_hat - H).ravel())
        heard.append([1, *Y.ravel()])
    assert np.mean(np.abs(errors) ** 2) == pytest.approx(error_var, rel=0.04)
    assert np.abs(np.conj(heard).T @ errors).max() / len(errors) < 0.06


@for_codes([CODES[0], ref.get_code("multiplexing", 2), GOLDEN])
def test_the_equaliser_predicts_its_error_only_if_it_accounts_for_the_estimate(code, rng):
    X, measured, aware, naive = ref.pilot_matrix(2, 2), [], [], []
    for _ in range(1000):
        H, z = gaussian(rng, 2, 2), gaussian(rng, 8)
        sent = np.hstack([X, ref.encode(code, z)])
        Y = ref.apply_channel(sent, H, 8, gaussian(rng, 2, sent.shape[1]))
        H_hat, error_var = ref.estimate_channel(Y[:, :2], X, 8)
        z_hat, variance = ref.equalize(code, *ref.absorb_error(Y[:, 2:], H_hat, error_var, 8), 8)
        measured.append(np.mean(abs(z_hat - z) ** 2))
        aware.append(variance.mean())
        naive.append(np.trace(ref.error_covariance(code, H_hat, 8)) / code.m)
    assert np.mean(measured) == pytest.approx(np.mean(aware), rel=0.06)
    assert np.mean(measured) > 1.2 * np.mean(naive)


@given(
    st.integers(1, 8), st.integers(1, 4), batches, dtypes, seeds,
    st.floats(0, 0.999), st.floats(-100, 100),
)  # fmt: skip
def test_fading_matches_the_reference(device, nr, nt, batch, dtype, seed, correlation, k_db):
    H = torch.tensor(gaussian(np.random.default_rng(seed), *batch, nr, nt)).to(device, dtype)
    for name, amount in (("correlate", correlation), ("add_line_of_sight", k_db)):
        got = getattr(fast, name)(H, amount)
        assert (got.dtype, got.device, got.shape) == (H.dtype, H.device, H.shape)
        for index in np.ndindex(batch):
            expected = getattr(ref, name)(H[index].cpu().numpy().astype(complex), amount)
            assert_allclose(got[index].cpu(), expected, atol=256 * torch.finfo(dtype).eps, rtol=0)


@given(
    st.integers(1, 8), st.integers(1, 4), st.integers(0, 9), batches, dtypes, seeds,
    st.floats(-30, 80), st.booleans(), st.sampled_from([None, 0, 1, 40]),
)  # fmt: skip
def test_pilots_match_the_reference(device, nr, nt, spare, batch, dtype, seed, snr, varies, rank):
    rng, X = np.random.default_rng(seed), ref.pilot_matrix(nt, nt + spare)
    snrs = snr - varies * rng.uniform(0, 10, batch)
    Y = 10 ** (snrs[..., None, None] / 20) * gaussian(rng, *batch, nr, nt) @ X
    Y, prior = Y + gaussian(rng, *Y.shape), ()
    if rank is not None:
        factor = gaussian(rng, nr * nt, rank) / np.sqrt(rank or 1)
        prior = gaussian(rng, nr, nt), factor @ factor.conj().T

    pilots = fast.pilot_matrix(nt, nt + spare, dtype=dtype, device=device)
    heard, told = (
        torch.tensor(Y).to(device, dtype),
        torch.tensor(snrs).to(device) if varies else snr,
    )
    estimate = fast.estimate_channel(
        heard, pilots, told, *(torch.tensor(p).to(device) for p in prior)
    )
    outputs = *estimate, *fast.absorb_error(heard, *estimate, told)
    assert [o.dtype for o in outputs] == [dtype, dtype.to_real(), dtype, dtype]
    # A singular covariance gives the system a condition of about P N Nr Nt.
    condition = 1 + (rank is not None) * 10 ** (snr / 10) * X.size * nr
    relative = 64 * (torch.finfo(dtype).eps + np.finfo(float).eps * condition)
    for index in np.ndindex(batch):
        expected = ref.estimate_channel(Y[index], X, snrs[index], *prior)
        expected = *expected, *ref.absorb_error(Y[index], *expected, snrs[index])
        for got, value in zip(outputs, expected, strict=True):
            assert_allclose(
                got[index].cpu(), value, rtol=0, atol=relative * (np.max(abs(value)) + 1)
            )


def estimated(H, noise, snr_db, *prior):
    H = fast.add_line_of_sight(fast.correlate(H, 0.6), 3.0)
    X = fast.pilot_matrix(3, 4, dtype=H.dtype, device=H.device)
    Y = fast.apply_channel(X, H, snr_db, noise)
    return fast.absorb_error(Y, *fast.estimate_channel(Y, X, snr_db, *prior), snr_db)


@pytest.mark.parametrize("with_prior", [False, True])
def test_they_are_differentiable_compile_whole_and_read_no_value(with_prior, device):
    H, noise = (torch.randn(2, 2, n, dtype=torch.complex128, device=device) for n in (3, 4))
    inputs = [H, noise, torch.tensor([3.0, 9], dtype=torch.float64, device=device)]
    inputs += [H[0].clone(), torch.eye(6).to(H)] * with_prior
    assert all(output.is_meta for output in estimated(*(t.to("meta") for t in inputs)))
    compiled = torch.compile(estimated, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(*inputs), estimated(*inputs))
    assert torch.autograd.gradcheck(estimated, [t.requires_grad_() for t in inputs], fast_mode=True)


@pytest.mark.parametrize("core", [ref, fast])
def test_refusals(core):
    with pytest.raises(ValueError, match="at least 3 pilots, not 2"):
        core.pilot_matrix(3, 2)
    with pytest.raises(ValueError, match="from 0 to below 1"):
        core.correlate(torch.ones(2, 2) + 0j, 1)
