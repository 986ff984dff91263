"""How the compact model's latent crosses interfering streams, and is equalised again."""

import pytest
import torch
from helpers import randomized
from torch.testing import assert_close

from stjscc import Channel, CompactModel, Setting, fast
from stjscc.training.models.compact.covariance import Covariance, times
from stjscc.training.models.compact.layering import layering
from stjscc.training.models.compact.network import Network


@pytest.mark.parametrize("layer", [0, 1])
@pytest.mark.parametrize("nt", [2, 3])
def test_a_layer_alone_is_an_orthogonal_code_on_two_antennas(nt, layer):
    setting = Setting("multiplexing", nt, 1)
    order, rotation = layering(setting, Channel(), torch.device("cpu"))
    latents = torch.eye(12 * nt, dtype=torch.float64)[12 * layer :][:12, None, None]
    sent = times(rotation[None, None, None], latents[..., order])
    h = torch.randn(nt, dtype=torch.complex128)
    arrived = fast.to_reals(h @ fast.encode(setting.code, fast.to_symbols(sent.flatten(1))))
    assert_close(arrived @ arrived.T, torch.eye(12).double() * h[:2].abs().square().mean())


@pytest.mark.parametrize("draws", [(), (7,)], ids=["block", "fast"])
@pytest.mark.parametrize(
    "setting",
    [
        Setting("multiplexing", 2, 1, "5/48"),  # its last channel use has no partner
        Setting("multiplexing", 3, 2),
        Setting("multiplexing", 4, 4, "1/24"),
        Setting("golden"),
        Setting("ostbc-3/4", 3, 1),
    ],
    ids=str,
)
def test_without_noise_the_covariance_is_what_equalising_misses(
    setting, draws, device, monkeypatch
):
    model, seen = randomized(CompactModel(setting, 32, 1, 1)).to(device).eval(), []
    images = torch.rand(2, 3, 8, 12, device=device)

    def encode(*arguments, real=Network.encode):
        seen.append(real(*arguments))
        return seen[0]

    monkeypatch.setattr(Network, "encode", encode)
    monkeypatch.setattr(Network, "decode", lambda _, *told: seen.extend(told[:2]) or images.clone())
    H = torch.randn(2, *draws, setting.nr, setting.nt, dtype=torch.complex64, device=device)
    with torch.no_grad():
        S = model.transmit(images, setting, 3)
        silence = S.new_zeros(2, setting.nr, S.shape[2])
        Y = fast.apply_channel(S, H, 3, silence, setting.code.slots)
        model.receive(Y, H, setting, 3, (8, 12))
    latent, equalised, covariance = seen
    assert_close(equalised, latent - covariance.times(latent), atol=1e-4, rtol=0)


def test_equalising_again_gives_the_estimate_for_unequal_variances():
    H, y = torch.randn(3, 4, dtype=torch.float64), torch.randn(3, dtype=torch.float64)
    precision, order = torch.tensor([0.2, 1, 3, 40]).double(), torch.tensor([2, 0, 3, 1])
    U = (H.T @ H + torch.eye(4)).inverse()
    covariance = Covariance(U[order][:, order].view(1, 1, 1, 1, 4, 4), order[None])
    again, missed = covariance.with_prior((U @ H.T @ y).view(1, 1, 1, 4), precision[None])
    posterior = (H.T @ H + precision.diag()).inverse()
    assert_close(again.flatten(), posterior @ H.T @ y)
    assert_close(missed.flatten(), posterior.diagonal() * precision)
