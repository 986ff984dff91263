"""What is drawn, `MIMOLink`'s shortcut, and the edges of the core's interface."""

import numpy as np
import pytest
import torch
from helpers import CODES, ORTHOGONAL, for_codes
from scipy.stats import kstest, norm
from torch.testing import assert_close

from stjscc import fast, reference
from stjscc.fast.channel import amplitude
from stjscc.fast.link import fold

ALAMOUTI, MULTIPLEXING = ORTHOGONAL[0], reference.get_code("multiplexing", 2)
C128 = torch.complex128


def randn(*shape, dtype=torch.complex64, device="cpu"):
    return torch.randn(shape, dtype=dtype, device=device)


@for_codes()
def test_snr_at_a_receive_antenna_is_its_label(code, device):
    z = fast.normalize_power(randn(60_000, code.m, device=device))
    S, H = fast.encode(code, z), fast.draw_channel(4, code.nt, batch=[len(z)], device=device)
    noise = fast.draw_noise((len(z), 4, code.slots), device=device)
    signal = fast.apply_channel(S, H, 13.0, noise) - noise
    snr = signal.abs().square().mean() / noise.abs().square().mean()
    assert float(10 * snr.log10()) == pytest.approx(13, abs=0.05)
    assert_close(S.abs().square().mean((1, 2)), torch.ones(len(z), device=device))


@pytest.mark.parametrize(
    "draw",
    [
        lambda device: fast.draw_channel(2, 3, batch=[100_000], device=device),
        lambda device: fast.draw_noise((100_000, 6), dtype=C128, device=device),
        lambda device: torch.cat([fast.draw_noise((100, 6), device=device) for _ in range(1000)]),
        lambda device: torch.tensor(reference.draw_noise((100_000, 6), np.random.default_rng(0))),
    ],
)
def test_draws_are_independent_circular_gaussians(draw, device):
    parts = fast.to_reals(draw(device).flatten(1)).double().cpu()
    pairs = torch.cat([parts[1:], parts[:-1]], 1)  # each image beside the next
    assert_close(pairs.T @ pairs / len(pairs), torch.eye(24).double() / 2, atol=0.01, rtol=0)
    standard = parts.flatten().numpy() * np.sqrt(2)
    assert kstest(standard, "norm").pvalue > 1e-3
    assert np.mean(abs(standard) > 3.5) == pytest.approx(2 * norm.sf(3.5), rel=0.15)


@for_codes()
def test_link_draws_one_channel_for_each_image(code, device):
    """With the same block sent throughout and no noise to speak of, all blocks arrive alike."""
    z = randn(1, code.m, dtype=C128, device=device).repeat(50, 7) * 1e9
    z_hat, error_var = fast.MIMOLink(code, 2)(z, 0.0)
    blocks = z_hat.unflatten(1, (7, -1))
    assert_close(blocks, blocks[:, :1].expand_as(blocks), atol=20, rtol=0)
    assert len(error_var[:, 0].unique()) == 50


@for_codes()
@pytest.mark.parametrize("nr", [1, 2, 5])
@pytest.mark.parametrize("snr_db", [-30, 10, 80])
@pytest.mark.parametrize("rank", ["full", "one", "zero"])
def test_folded_link_has_the_explicit_paths_matrices(code, nr, snr_db, rank, device):
    """The explicit path is linear in signal and noise, so unit inputs give its matrices exactly."""
    H = randn(nr, code.nt, dtype=C128, device=device)
    H = {"full": H, "one": H[:, :1] * H[:1], "zero": 0 * H}[rank].requires_grad_()
    link = fast.MIMOLink(code, nr)
    units = fast.to_symbols(torch.eye(2 * code.m, dtype=torch.float64, device=device))
    noises = fast.to_symbols(torch.eye(2 * nr * code.slots, dtype=torch.float64, device=device))
    noises = noises.unflatten(1, (nr, -1))
    silence = noises.new_zeros(len(units), nr, code.slots)
    signal = fast.to_reals(link(units, snr_db, H=H, noise=silence)[0])
    noise = fast.to_reals(link(units.new_zeros(len(noises), code.m), snr_db, H=H, noise=noises)[0])

    share, colour = fold(code, H, amplitude(snr_db, H))
    if code.is_orthogonal:
        share, colour = share * fast.to_reals(units), colour * fast.to_reals(units)
    assert colour.shape[1] == 2 * min(code.m, nr * code.slots)
    assert_close(fast.to_reals(units) - share, signal, atol=1e-6, rtol=0)
    covariance = noise.T @ noise
    assert_close(colour @ colour.T, covariance, atol=1e-9 * covariance.max().item() + 1e-30, rtol=0)
    assert torch.autograd.grad(link(units, snr_db, H=H)[0].real.sum(), H)[0].isfinite().all()


@for_codes()
@pytest.mark.parametrize("nr", [1, 4])
def test_drawn_noise_has_the_explicit_paths_distribution(code, nr, device):
    link, snr_db = fast.MIMOLink(code, nr), torch.tensor([0.0, 15.0], device=device)
    H, z = randn(2, nr, code.nt, device=device), randn(2, 20_000 * code.m, device=device)
    noise = randn(2, nr, 20_000 * code.slots, device=device)
    clean, error_var = link(z, snr_db, H=H, noise=0 * noise)
    z_hat, drawn_var = link(z, snr_db, H=H)
    assert_close(drawn_var, error_var)

    def moments(received):
        """Of the noise with itself, with the next block's, and with the signal."""
        n, x = (fast.to_reals(v).unflatten(1, (-1, 2 * code.m)) for v in (received - clean, z))
        return n.mT @ torch.cat([n, n.roll(1, 1), x * n.std((1, 2), keepdim=True)], 2) / n.shape[1]

    for drawn, explicit in zip(
        moments(z_hat), moments(link(z, snr_db, H=H, noise=noise)[0]), strict=True
    ):
        assert_close(drawn, explicit, atol=0.06 * explicit.max().item(), rtol=0)


@for_codes([ALAMOUTI, MULTIPLEXING, CODES[-1]])
def test_gradients_of_the_shortcut(code, device):
    def link(z, snr_db, H):
        generator = torch.Generator(device).manual_seed(0)
        return fast.MIMOLink(code, 3)(z, snr_db, H=H, generator=generator)

    z, H = (randn(2, *s, dtype=C128, device=device) for s in [(2 * code.m,), (3, code.nt)])
    snr_db = torch.tensor([3.0, 12.0], dtype=torch.float64, device=device)
    assert torch.autograd.gradcheck(link, [t.requires_grad_() for t in (z, snr_db, H)])


@pytest.mark.parametrize("images", [2, 600])
def test_a_generator_decides_the_draws_and_torchs_own_is_the_default(images, device):
    link, z = fast.MIMOLink(ALAMOUTI, 2), randn(images, 384, device=device)

    def seeded(seed):
        return link(z, 5.0, generator=torch.Generator(device).manual_seed(seed))[0]

    state = torch.get_rng_state()
    assert torch.equal(seeded(1), seeded(1))
    assert not torch.equal(seeded(1), seeded(2))
    assert torch.equal(state, torch.get_rng_state())
    torch.manual_seed(1)
    assert torch.equal(link(z, 5.0)[0], seeded(1))
    assert not torch.equal(link(z, 5.0)[0], seeded(1))


@pytest.mark.parametrize("size", [1e-30, 1.0, 1e30])
def test_power_is_normalised_image_by_image(size, device):
    z = randn(3, 8, device=device) * torch.tensor([[size], [0], [5]], device=device)
    together = fast.normalize_power(z.requires_grad_())
    assert_close(together[0], fast.normalize_power(z[0]))
    assert_close(together.abs().square().sum(1).cpu(), torch.tensor([8.0, 0, 8]))
    assert torch.autograd.grad(together.real.sum(), z)[0][1:].isfinite().all()
    assert not reference.normalize_power(np.zeros(4, complex)).any()


@for_codes([ALAMOUTI, MULTIPLEXING])
def test_views_shared_channels_and_any_kind_of_snr(code, device):
    Y, H = randn(4, 3, 2, device=device).permute(1, 2, 0).conj(), randn(2, 2, device=device).mH
    expected = fast.equalize(
        code, Y.resolve_conj().contiguous(), H.repeat(3, 1, 1), torch.full((3,), 7.0, device=device)
    )
    for snr_db in (7, 7.0, np.float32(7), np.int64(7), torch.tensor(7), np.full(3, 7.0), [7, 7, 7]):
        assert_close(fast.equalize(code, Y, H, snr_db), expected)
    assert fast.to_symbols(torch.arange(5.0, device=device)[1:]).tolist() == [1 + 2j, 3 + 4j]
    assert fast.MIMOLink(code, 2)(randn(0, 4, device=device), 1.0)[0].shape == (0, 4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fast.encode(ALAMOUTI, torch.ones(4)), "complex"),
        (lambda: fast.encode(ALAMOUTI, randn(3)), "multiple of 2"),
        (lambda: fast.to_symbols(torch.ones(3)), "even"),
        (lambda: fast.to_symbols(randn(4)), "real"),
        (lambda: fast.apply_channel(randn(2, 4), randn(2, 3), 0, randn(2, 4)), "to match H"),
        (lambda: fast.apply_channel(randn(5, 2, 4), randn(2, 2), 0, randn(2, 4)), "Y's shape"),
        (lambda: fast.equalize(ALAMOUTI, randn(2, 3), randn(2, 2), 0), "multiple of 2"),
        (lambda: fast.equalize(ALAMOUTI, randn(2, 4), randn(2, 3), 0), r"Nr, 2\)"),
        (lambda: fast.capacity(randn(5, 2, 2), torch.ones(5, 1)), "one value per batch entry"),
        (lambda: fast.MIMOLink(ALAMOUTI, 2)(randn(4), 0, H=randn(3, 2)), r"2, 2\)"),
        (lambda: fast.MIMOLink(ALAMOUTI, 0), "at least 1"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
