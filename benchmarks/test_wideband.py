"""An H for each block: the link beside Sionna on the same H, and evaluation beside flat fading."""

import pytest
import torch
from test_link import SNR_DB, sionna_name

import stjscc
from stjscc import Channel, Setting, fast, reference

K = 384


def ours(code, H):
    link = fast.MIMOLink(code, H.shape[-2])
    return lambda z: link(z, SNR_DB, H=H)[0]


def ours_in_steps(code, H):
    """As `simulate` and a model do it."""

    def link(z):
        noise = fast.draw_noise((len(z), H.shape[-2], K), device=z.device)
        Y = fast.apply_channel(fast.encode(code, z), H, SNR_DB, noise)
        return fast.equalize(code, Y, H, SNR_DB)[0]

    return link


def sionna_equalizer(code, H):
    phy = pytest.importorskip("sionna.phy")
    channel = phy.channel.ApplyFlatFadingChannel(device=sionna_name(H.device))
    noise_var = code.nt / 10 ** (SNR_DB / 10)
    covariance = noise_var * torch.eye(H.shape[-2], dtype=H.dtype, device=H.device)

    def link(z):
        y = channel(z.view(len(z), -1, H.shape[1], code.nt), H[:, None], noise_var)
        return phy.mimo.lmmse_equalizer(y, H[:, None], covariance)[0].flatten(1)

    return link


def sionna_matrix(code, H):
    """One `lmmse_matrix` for each H, and a product with all the blocks that meet it."""
    phy = pytest.importorskip("sionna.phy")
    awgn, noise_var = phy.channel.AWGN(device=sionna_name(H.device)), code.nt / 10 ** (SNR_DB / 10)
    gain = H / noise_var**0.5

    def link(z):
        x = z.view(len(z), -1, H.shape[1], code.nt).transpose(1, 2)
        y = awgn(x @ gain.mT, 1.0)
        return (y @ phy.mimo.lmmse_matrix(gain).mT).transpose(1, 2).flatten(1)

    return link


CONTENDERS = {
    "stjscc": ours,
    "stjscc, in steps": ours_in_steps,
    "Sionna, lmmse_equalizer": sionna_equalizer,
    "Sionna, lmmse_matrix": sionna_matrix,
}


@pytest.mark.parametrize("contender", CONTENDERS)
@pytest.mark.parametrize("turns", [48, K])
@pytest.mark.parametrize("batch", [32, 1024])
@pytest.mark.parametrize("antennas", [2, 8])
def test_link(measure, contender, antennas, batch, turns, device):
    code = reference.get_code("multiplexing", antennas)
    H = fast.draw_channel(antennas, antennas, batch=[batch, turns], device=device)
    link, z = CONTENDERS[contender](code, H), fast.draw_noise((batch, K * antennas), device=device)
    assert (link(z) - z).abs().square().median() < 0.3  # it does the same job
    work = f"multiplexing {antennas}×{antennas}, {batch} × {K}, G = {turns}"
    measure(work, lambda: link(z), contender, rounds=3 if batch > 32 else None)


@pytest.mark.parametrize("turns", [256, 1024, 4096, 16384])
def test_time_grows_in_step_with_g(measure, turns, device):
    H = fast.draw_channel(2, 2, batch=[32, turns], device=device)
    link = ours(reference.get_code("multiplexing", 2), H)
    z = fast.draw_noise((32, 2 * turns), device=device)
    measure(
        f"multiplexing 2×2, 32 images, G = k = {turns}",
        lambda: link(z),
        note=lambda seconds: f"{1e9 * seconds / 32 / turns:.0f} ns a matrix",
    )


CHANNELS = {
    "stjscc": Channel(),
    "on TDL-C": Channel(fading="tdl-c", delay_spread_ns=300),
    "on TDL-C at 30 km/h": Channel(fading="tdl-c", delay_spread_ns=300, speed_kmh=30),
}


@pytest.mark.parametrize("contender", CHANNELS)
@pytest.mark.parametrize("scheme", ["alamouti", "multiplexing"])
def test_evaluation(measure, contender, scheme, device):
    model, images = stjscc.load("shipped:compact").to(device), torch.rand(256, 3, 32, 32)
    measure(
        f"evaluate {scheme} 2×2, 256 images at one SNR, flat fading or not",
        lambda: stjscc.evaluate(model, Setting(scheme), images, 13, channel=CHANNELS[contender]),
        contender,
        rounds=3,
    )
