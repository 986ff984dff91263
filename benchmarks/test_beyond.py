"""Other fading, pilots and other codes, each beside the way that a user would write it."""

from fractions import Fraction

import pytest
import torch

import stjscc
from stjscc import fast, reference

BATCH, SNR_DB, PILOTS = 1024, 13.0, 8
each_side = pytest.mark.parametrize("contender", ["stjscc", "plain torch"])


@each_side
def test_correlated_rician_draws(measure, contender, device):
    channel = stjscc.Channel(correlation=0.7, rician_k_db=6)

    def plain():
        lags = torch.arange(4, device=device)
        L = torch.linalg.cholesky(0.7 ** (lags[:, None] - lags).abs()) + 0j
        H = L @ torch.randn(BATCH, 4, 4, dtype=torch.complex64, device=device) @ L.T
        return (10**0.3 + H) / (10**0.6 + 1) ** 0.5

    def ours():
        return channel.distribution(fast.draw_channel(4, 4, batch=[BATCH], device=device))

    measure(
        f"{BATCH} correlated Rician 4×4 draws", ours if contender == "stjscc" else plain, contender
    )


@each_side
def test_pilots(measure, contender, device):
    channel, P = stjscc.Channel(pilots=PILOTS), 10 ** (SNR_DB / 10) / 2
    Y, H, noise = (fast.draw_noise((BATCH, 2, n), device=device) for n in (384, 2, PILOTS))

    def plain():
        X = torch.fft.fft(torch.eye(PILOTS, device=device))[:2]
        H_hat = P**0.5 * (P**0.5 * H @ X + noise) @ X.mH / (1 + P * PILOTS)
        spread = (1 + 2 * P / (1 + P * PILOTS)) ** 0.5
        return Y / spread, H_hat / spread

    def ours():
        estimate = channel.receiver.from_noise(H, SNR_DB, noise)
        return channel.receiver.observe(Y, *estimate, SNR_DB)

    torch.testing.assert_close(ours(), plain())
    measure(
        f"{PILOTS} pilots for {BATCH} images, 2×2",
        ours if contender == "stjscc" else plain,
        contender,
    )


@pytest.mark.parametrize("contender", ["stjscc", "the same code, fixed"])
def test_learning_a_code(measure, contender, device):
    start = reference.starting_code(2, Fraction(3, 2))
    link = fast.MIMOLink(fast.LearnedCode(start) if contender == "stjscc" else start, 2).to(device)
    z = torch.randn(64, 576, dtype=torch.complex64, device=device, requires_grad=True)
    work = "learned rate-3/2 code, 64 × 384, forward and backward"
    measure(work, lambda: link(z, SNR_DB)[0].real.sum().backward(), contender)


def test_choosing_a_scheme(measure):
    model = stjscc.load()
    measure("choose a scheme", lambda: stjscc.choose(model, stjscc.Setting("auto"), SNR_DB))
