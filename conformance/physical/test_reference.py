"""The reference against things that are not ours: the paper's matrices and textbook results."""

import itertools
import math

import numpy as np
import pytest
from helpers import GOLDEN, MULTIPLEXING, ORTHOGONAL, SCRAMBLED, for_codes, gaussian
from numpy.testing import assert_allclose
from scipy.special import exp1

from stjscc import reference as ref

c = np.conj


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def send(code, z, H, snr_db, rng):
    S = ref.encode(code, z)
    return ref.apply_channel(S, H, snr_db, ref.draw_noise((len(H), S.shape[1]), rng))


def test_alamouti_is_equation_6_and_blocks_follow_in_time(rng):
    z1, z2, z3, z4 = z = gaussian(rng, 4)
    expected = [[z1, -c(z2), z3, -c(z4)], [z2, c(z1), z4, c(z3)]]
    assert_allclose(ref.encode(ref.get_code("alamouti", 2), z), expected)


def test_rate_one_half_is_equation_9(rng):
    z1, z2, z3, z4 = z = gaussian(rng, 4)
    expected = [
        [z1, -z2, -z3, -z4, c(z1), -c(z2), -c(z3), -c(z4)],
        [z2, z1, z4, -z3, c(z2), c(z1), c(z4), -c(z3)],
        [z3, -z4, z1, z2, c(z3), -c(z4), c(z1), c(z2)],
    ]
    assert_allclose(ref.encode(ref.get_code("ostbc-1/2", 3), z), expected)


def test_rate_three_quarters_is_tarokhs_h3_at_full_power(rng):
    z1, z2, z3 = z = gaussian(rng, 3)
    s = 1 / np.sqrt(2)
    h3 = [
        [z1, -c(z2), s * c(z3), s * c(z3)],
        [z2, c(z1), s * c(z3), -s * c(z3)],
        [s * z3, s * z3, (-z1 - c(z1) + z2 - c(z2)) / 2, (z2 + c(z2) + z1 - c(z1)) / 2],
    ]
    assert_allclose(ref.encode(ref.get_code("ostbc-3/4", 3), z), np.sqrt(4 / 3) * np.array(h3))


@for_codes(MULTIPLEXING)
def test_multiplexing_fills_one_channel_use_at_a_time(code, rng):
    z = gaussian(rng, 5 * code.nt)
    assert_allclose(ref.encode(code, z), z.reshape(5, code.nt).T)


def test_the_golden_code_has_its_least_determinant():
    """|det|² is at least 1/5 over the Gaussian integers, where multiplexing's would be 0."""
    symbols = np.array(
        [z for z in itertools.product([0, 1, -1, 1j, -1j, 1 + 1j], repeat=4) if any(z)]
    )
    blocks = ref.encode(GOLDEN, symbols.ravel()).reshape(2, -1, 2).swapaxes(0, 1)
    assert np.min(abs(np.linalg.det(blocks)) ** 2) == pytest.approx(1 / 5)


def test_complex_effective_channel_is_equation_14(rng):
    H = gaussian(rng, 2, 3)
    (h1, h2, h3), o = H.T, np.zeros(2)
    expected = [
        [c(h1), c(h2), c(h3), o, h1, h2, h3, o],
        [c(h2), -c(h1), o, c(h3), h2, -h1, o, h3],
        [c(h3), o, -c(h1), -c(h2), h3, o, -h1, -h2],
        [o, -c(h3), c(h2), -c(h1), o, -h3, h2, -h1],
    ]
    assert_allclose(ref.paper.rate_one_half_channel(H), np.block(expected))


@for_codes(ORTHOGONAL)
@pytest.mark.parametrize("nr", [1, 3])
def test_orthogonal_designs_have_their_closed_forms(code, nr, rng):
    z, H = gaussian(rng, code.m), gaussian(rng, nr, code.nt)
    G, H_eff = ref.encode(code, z), ref.effective_channel(code, H)
    gain = np.sum(abs(H) ** 2) * code.slots / code.m
    assert code.is_orthogonal
    assert_allclose(G @ c(G).T, np.vdot(z, z) / float(code.rate) * np.eye(code.nt), atol=1e-12)
    assert_allclose(H_eff.T @ H_eff, gain * np.eye(2 * code.m), atol=1e-12)
    assert_allclose(ref.combine(code, H @ G, H), gain * z)
    assert_allclose(ref.equalize(code, H @ G, H, 20)[1], 1 / (1 + gain * 100 / code.nt))


@for_codes([*MULTIPLEXING[1:], GOLDEN, SCRAMBLED])
def test_other_codes_are_not_taken_for_orthogonal(code):
    assert not code.is_orthogonal


@pytest.mark.parametrize("snr_db", [-10, 3, 40])
@pytest.mark.parametrize("nr", [1, 2, 4])
@pytest.mark.parametrize(
    ("scheme", "nt", "papers"),
    [
        ("alamouti", 2, ref.paper.alamouti_mmse),
        ("ostbc-1/2", 3, ref.paper.rate_one_half_mmse),
        ("multiplexing", 3, ref.paper.multiplexing_mmse),
    ],
)
def test_general_receiver_equals_the_papers(scheme, nt, papers, nr, snr_db, rng):
    code, H = ref.get_code(scheme, nt), gaussian(rng, nr, nt)
    Y = send(code, gaussian(rng, code.m), H, snr_db, rng)
    assert_allclose(ref.equalize(code, Y, H, snr_db)[0], papers(Y, H, snr_db).ravel())


@pytest.mark.parametrize("nr", [1, 2, 5])
def test_multiplexing_error_is_the_textbook_mmse(nr, rng):
    code, H = ref.get_code("multiplexing", 3), gaussian(rng, nr, 3)
    textbook = np.linalg.inv(np.eye(3) + 10 / 3 * c(H).T @ H)
    E = ref.error_covariance(code, H, 10)
    assert_allclose(2 * (E[0::2, 0::2] + 1j * E[1::2, 0::2]), textbook, atol=1e-12)
    assert_allclose(ref.equalize(code, np.zeros((nr, 1)), H, 10)[1], textbook.diagonal().real)


@for_codes()
def test_predicted_error_is_the_measured_one(code, rng):
    z, H = gaussian(rng, 8000 * code.m), gaussian(rng, 2, code.nt)
    z_hat, error_var = ref.equalize(code, send(code, z, H, 6, rng), H, 6)
    errors = (z_hat - z).reshape(-1, code.m)
    assert_allclose(np.mean(abs(errors) ** 2, axis=0), error_var, rtol=0.05)
    E = ref.error_covariance(code, H, 6)
    assert_allclose(np.cov(errors.view(float).T), E, atol=0.06 * E.max())


@for_codes(ORTHOGONAL)
@pytest.mark.parametrize(("nr", "snr_db"), [(1, 2), (2, -2)])
def test_bpsk_errors_show_nt_times_nr_fold_diversity(code, nr, snr_db, rng):
    """Maximum-ratio combining of L Rayleigh branches has a closed-form error rate."""
    errors = []
    for _ in range(1000):
        bits, H = rng.choice([-1.0, 1.0], 12 * code.m), ref.draw_channel(nr, code.nt, rng)
        combined = ref.combine(code, send(code, bits + 0j, H, snr_db, rng), H)
        errors.append(np.mean(np.sign(combined.real) != bits))

    def textbook(L):
        branch_snr = 10 ** (snr_db / 10) * nr / float(code.rate) / L
        p = (1 - np.sqrt(branch_snr / (1 + branch_snr))) / 2
        return p**L * sum(math.comb(L - 1 + j, j) * (1 - p) ** j for j in range(L))

    margin = 3.5 * np.std(errors) / np.sqrt(len(errors))
    assert np.mean(errors) == pytest.approx(textbook(code.nt * nr), abs=margin)
    assert np.mean(errors) < textbook(nr) - margin  # what no transmit diversity would give


def test_capacity_is_equation_19_and_has_the_known_mean(rng):
    H = gaussian(rng, 2, 3)
    assert_allclose(
        ref.capacity(H, 10), np.log2(np.linalg.det(np.eye(3) + 10 / 3 * c(H).T @ H).real)
    )
    mean = np.mean([ref.capacity(ref.draw_channel(1, 1, rng), 10) for _ in range(10_000)])
    assert mean == pytest.approx(np.exp(0.1) * exp1(0.1) / np.log(2), abs=0.04)


@for_codes()
def test_each_image_is_sent_at_exactly_full_power(code, rng):
    S = ref.encode(code, ref.normalize_power(17 * gaussian(rng, 3 * code.m)))
    assert_allclose(np.sum(abs(S) ** 2), S.size)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ref.get_code("silver", 2), "unknown scheme 'silver'"),
        (lambda: ref.get_code("ostbc-3/4", 2), "needs nt=3"),
        (lambda: ref.get_code("multiplexing", 0), "at least 1"),
        (lambda: ref.Code.from_matrix("x", lambda a, b: [[a], [2 * b]], 2), "power"),
        (lambda: ref.Code.from_matrix("x", lambda a: [[0 * a]], 1), "power"),
        (lambda: ref.Code.from_matrix("x", lambda a: [[a + 1]], 1), "not linear"),
        (lambda: ref.Code("x", np.ones((1, 1, 1)), np.ones((1, 2, 1))), "one shape"),
        (lambda: ref.encode(ORTHOGONAL[0], np.ones(3)), "whole blocks of 2"),
        (lambda: ref.combine(ORTHOGONAL[0], np.ones((1, 3)), np.ones((1, 2))), "multiple of 2"),
        (lambda: ref.effective_channel(ORTHOGONAL[0], np.ones((2, 3))), r"\(Nr, 2\)"),
        (lambda: ref.apply_channel(np.ones((1, 4)), np.ones((2, 1)), 0, np.ones(4)), "Y's shape"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
