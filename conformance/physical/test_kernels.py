"""The CPU's kernels for large draws, against the formulas and the plain torch that they replace."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy.stats import chisquare, norm
from torch.autograd import forward_ad
from torch.testing import assert_close

from stjscc import fast, reference
from stjscc.fast import _gaussian, _kernels

MULTIPLEXING = reference.get_code("multiplexing", 2)


def box_muller(words):
    """Return the exact transform of what float32 keeps of each half of a word."""
    words = np.array(words, np.uint64)
    uniform = ((words >> 32).astype(np.float32) + np.float32(0.5)).astype(float) / 2**32
    angle = np.pi * words.astype(np.int32) / 2**32
    return np.where(words & 1, -1, 1) * np.sqrt(-np.log(uniform)) * np.exp(1j * angle)


def seeded():
    return torch.Generator().manual_seed(0)


def test_the_stream_is_splitmix64():
    published = [6457827717110365317, 3203168211198807973, 9817491932198370423]  # seed 1234567
    values = np.empty(3, np.complex64)
    _kernels.fill(values.view(np.float32), np.uint64(1234567))
    np.testing.assert_allclose(values, box_muller(published), rtol=1e-6)


def test_the_series_are_as_good_as_float32_up_to_both_ends():
    ends = [0, 1, 2**31 - 1, 2**31, 2**32 - 200, 2**32 - 1]
    words = np.random.default_rng(0).integers(2**64, size=20_000, dtype=np.uint64)
    words = [*words, *(words >> 20), *(np.uint64(a << 32 | b) for a in ends for b in ends)]
    values = [complex(*_kernels.gaussian_pair(word)) for word in words]
    np.testing.assert_allclose(values, box_muller(words), rtol=1e-6)


def test_twenty_million_values_fill_gaussian_bins_out_to_the_tails():
    values = fast.to_reals(fast.draw_noise([10**7], seeded())).numpy() * np.sqrt(2)
    edges = np.r_[-np.inf, np.linspace(-4.5, 4.5, 91), np.inf]
    assert chisquare(np.histogram(values, edges)[0], np.diff(norm.cdf(edges)) * 2e7).pvalue > 1e-3


@pytest.mark.parametrize(("a", "b"), [(1, 1), (4, 4), (6, 2), (10, 4)])
@pytest.mark.parametrize("batch", [(3, 2), (2,), ()], ids=["own", "shared", "one"])
def test_mixing_and_two_orders_of_its_gradients_match_the_formula(a, b, batch):
    """The rows outnumber one pass of the kernel, and z is a strided, conjugated view."""
    A, B = (torch.randn(*batch, a, n, dtype=torch.float64, requires_grad=True) for n in (a, b))
    source = torch.randn(650 * a, 2, 3, dtype=torch.complex64, requires_grad=True)
    z = source.permute(2, 1, 0).conj()
    white = fast.to_reals(fast.draw_noise((3, 2, 650 * b), seeded())).unflatten(-1, (-1, b))
    x = fast.to_reals(z).unflatten(-1, (-1, a))
    expected = fast.to_symbols((x.double() @ A.mT + white.double() @ B.mT).flatten(-2).float())

    def with_gradients(out):
        loss = (out.real.square() + out.imag.sin()).sum()
        first = torch.autograd.grad(loss, [A, source, B], create_graph=True)
        size = sum(gradient.abs().square().mean() for gradient in first)
        return out, *first, *torch.autograd.grad(size, [A, source, B], retain_graph=True)

    got = with_gradients(_gaussian.mix_with_noise(A, z, B, seeded()))
    for value, exact in zip(got, with_gradients(expected), strict=True):
        assert_close(value, exact, rtol=0, atol=2e-5 * exact.abs().max().item())


def test_a_large_link_serves_each_of_torchs_ways_to_differentiate():
    z, direction = torch.randn(2, 8, 768, dtype=torch.complex64)
    H, silence = fast.draw_channel(2, 2, batch=[8]), torch.zeros(8, 2, 384, dtype=z.dtype)

    def link(z, **options):
        return fast.MIMOLink(MULTIPLEXING, 2)(z, 5.0, H=H, **options)[0]

    expected = link(direction, noise=silence)  # the signal's matrix is its own transpose
    assert_close(torch.func.vjp(link, z)[1](direction)[0], expected)
    with forward_ad.dual_level():
        dual = link(forward_ad.make_dual(z, direction))
        assert_close(forward_ad.unpack_dual(dual).tangent, expected)
    twice = torch.vmap(link, randomness="different")(torch.stack([z, z]))
    assert not torch.equal(*twice)

    z_hat, directions = link(z.requires_grad_()).mul_(2), torch.stack([direction, -direction])
    both = torch.stack([2 * expected, -2 * expected])
    options = {"retain_graph": True}
    assert_close(
        torch.autograd.grad(z_hat, z, directions, is_grads_batched=True, **options)[0], both
    )
    assert_close(torch.vmap(lambda d: torch.autograd.grad(z_hat, z, d)[0])(directions), both)


def test_a_table_first_met_in_inference_mode_still_serves_gradients():
    code = reference.Code("fresh", MULTIPLEXING.A, MULTIPLEXING.B)
    z = torch.ones(4, dtype=torch.complex64, requires_grad=True)
    with torch.inference_mode():
        fast.encode(code, z)
    assert_close(torch.autograd.grad(fast.encode(code, z).real.sum(), z)[0], z)


def test_numba_is_loaded_by_a_large_draw_alone_and_needs_no_folder_to_write_to():
    script = """
import sys
from stjscc import fast
fast.draw_noise([100])
assert "numba" not in sys.modules
from numba.core.caching import CacheImpl
CacheImpl._locator_classes.clear()
assert abs(fast.draw_noise([10**5]).var() - 1) < 0.05 and "numba" in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
