"""`MIMOLink` beside Sionna and beside plain torch. Each contender draws its own H and noise."""

import numpy as np
import pytest
import torch

from stjscc import fast, reference

SNR_DB = 13.0
each_pass = pytest.mark.parametrize("backward", [False, True], ids=["forward", "backward"])


def ours(code, nr, device):
    link = fast.MIMOLink(code, nr)
    return lambda z: link(z, SNR_DB)[0]


def sionna_per_use(code, nr, device):
    """As Sionna's tutorials do it, with a channel matrix for each channel use."""
    phy = pytest.importorskip("sionna.phy")
    channel = phy.channel.ApplyFlatFadingChannel(device=sionna_name(device))
    noise_var = code.nt / 10 ** (SNR_DB / 10)
    covariance = noise_var * torch.eye(nr, dtype=torch.complex64, device=device)

    def link(z):
        H = torch.randn(len(z), 1, nr, code.nt, dtype=z.dtype, device=device)
        y = channel(z.unflatten(1, (-1, code.nt)), H, noise_var)
        return phy.mimo.lmmse_equalizer(y, H, covariance)[0].flatten(1)

    return link


def sionna_at_its_best(code, nr, device):
    """One `lmmse_matrix` for each image, and then a product."""
    phy = pytest.importorskip("sionna.phy")
    awgn = phy.channel.AWGN(device=sionna_name(device))
    amplitude = (10 ** (SNR_DB / 10) / code.nt) ** 0.5

    def link(z):
        H = amplitude * torch.randn(len(z), nr, code.nt, dtype=z.dtype, device=device)
        y = awgn(z.unflatten(1, (-1, code.nt)) @ H.mT, 1.0)
        return (y @ phy.mimo.lmmse_matrix(H).mT).flatten(1)

    return link


def sionna_name(device):
    return "cuda:0" if device.type == "cuda" else "cpu"


def plain_torch(code, nr, device):
    """Encode, channel and combine for an orthogonal design, as three complex products."""
    blocks = np.stack([code.A, code.B], 1).transpose(0, 1, 3, 2).reshape(2 * code.m, -1)
    blocks = torch.tensor(blocks, dtype=torch.complex64, device=device)
    P = 10 ** (SNR_DB / 10) / code.nt

    def link(z):
        H = P**0.5 * torch.randn(len(z), nr, code.nt, dtype=z.dtype, device=device)
        x = torch.view_as_real(z).view(len(z), -1, 2 * code.m).to(z.dtype)
        Y = (x @ blocks).view(len(z), -1, code.nt) @ H.mT
        matched = ((Y + torch.randn_like(Y)) @ H.conj()).view(len(z), -1, blocks.shape[1])
        gain = H.abs().square().sum((1, 2), keepdim=True) / float(code.rate)
        return torch.view_as_complex(((matched @ blocks.mH).real / (1 + gain)).view(len(z), -1, 2))

    return link


CONTENDERS = {
    "stjscc": ours,
    "Sionna, lmmse_equalizer": sionna_per_use,
    "Sionna, lmmse_matrix": sionna_at_its_best,
    "plain torch": plain_torch,
}


def time_link(measure, contender, code, nr, batch, k, backward, device):
    link = CONTENDERS[contender](code, nr, device)
    z = torch.randn(batch, int(k * code.rate), dtype=torch.complex64, device=device)
    upstream = torch.randn_like(z)
    assert (link(z) - z).abs().square().median() < 0.2  # it does the same job
    z.requires_grad_(backward)
    work = f"{code.name} {code.nt}×{nr}, {batch} × {k}, forward{' and backward' * backward}"
    step = (lambda: torch.autograd.grad(link(z), z, upstream)) if backward else (lambda: link(z))
    measure(work, step, contender)


@pytest.mark.parametrize("contender", [*CONTENDERS][:3])
@each_pass
@pytest.mark.parametrize(
    ("nt", "nr", "batch", "k"),
    [
        *((2, 2, batch, 384) for batch in (32, 48, 1024)),
        *((2, 4, batch, 384) for batch in (32, 1024)),
        (3, 3, 200, 640),
    ],
)
def test_multiplexing(measure, contender, nt, nr, batch, k, backward, device):
    code = reference.get_code("multiplexing", nt)
    time_link(measure, contender, code, nr, batch, k, backward, device)


@pytest.mark.parametrize("contender", ["stjscc", "plain torch"])
@each_pass
@pytest.mark.parametrize("batch", [32, 1024])
@pytest.mark.parametrize(
    ("scheme", "nt", "nr"),
    [("alamouti", 2, 2), ("ostbc-1/2", 3, 1), ("ostbc-3/4", 3, 1), ("ostbc-3/4", 4, 1)],
)
def test_orthogonal(measure, contender, scheme, nt, nr, batch, backward, device):
    time_link(measure, contender, reference.get_code(scheme, nt), nr, batch, 384, backward, device)


@pytest.mark.parametrize("contender", ["stjscc", "multiplexing"])
def test_golden(measure, contender, device):
    link = fast.MIMOLink(reference.get_code("golden" if contender == "stjscc" else contender), 2)
    z = torch.randn(1024, 768, dtype=torch.complex64, device=device)
    measure("golden 2×2, 1024 × 384, forward", lambda: link(z, SNR_DB), contender)


def test_reference_for_scale(measure):
    code, rng = reference.get_code("multiplexing", 2), np.random.default_rng(0)

    def batch():
        for z in np.ones((32, 768), complex):
            H, noise = reference.draw_channel(2, 2, rng), reference.draw_noise((2, 384), rng)
            Y = reference.apply_channel(reference.encode(code, z), H, SNR_DB, noise)
            reference.equalize(code, Y, H, SNR_DB)

    measure("multiplexing 2×2, 32 × 384, forward", batch, "stjscc.reference", rounds=3)
