"""An H for each block: what it means, the CPU's kernels for it, and Sionna's equaliser."""

import numpy as np
import pytest
import torch
from helpers import GOLDEN, MULTIPLEXING, ORTHOGONAL, SCRAMBLED, WIDENED, for_codes, gaussian
from numpy.testing import assert_allclose
from torch.testing import assert_close

from stjscc import fast, reference
from stjscc.fast import _solving
from stjscc.fast.link import fold

SOME = [ORTHOGONAL[0], ORTHOGONAL[2], MULTIPLEXING[1], GOLDEN, SCRAMBLED, *WIDENED]


@pytest.fixture
def kernel_calls(monkeypatch):
    calls, systems = [], _solving._systems
    monkeypatch.setattr(_solving, "_systems", lambda *a: calls.append(1) or systems(*a))
    return calls


def seeded():
    return torch.Generator().manual_seed(0)


@for_codes(SOME)
def test_block_j_meets_matrix_j_mod_g(code):
    rng = np.random.default_rng(0)
    H, noise = gaussian(rng, 3, 2, code.nt), gaussian(rng, 2, 7 * code.slots)
    S = reference.encode(code, gaussian(rng, 7 * code.m))
    Y = reference.apply_channel(S, H, 9, noise, code.slots)
    z_hat, error_var = reference.equalize(code, Y, H, 9)
    for j, parts in enumerate(zip(*(np.hsplit(a, 7) for a in (S, noise, z_hat)), strict=True)):
        alone = reference.apply_channel(parts[0], H[j % 3], 9, parts[1])
        estimate, variance = reference.equalize(code, alone, H[j % 3], 9)
        assert_allclose(parts[2], estimate)
        assert_allclose(error_var[j % 3], variance)


@for_codes(WIDENED)
def test_silent_antennas_give_their_power_to_the_others(code):
    narrow = reference.get_code(code.name, code.streams)
    assert code.is_orthogonal == narrow.is_orthogonal
    z, H = fast.draw_noise((5, 6 * code.m)), fast.draw_channel(3, code.nt, batch=[5])
    assert_close(
        fast.MIMOLink(code, 3)(z, 9.0, H=H, generator=seeded()),
        fast.MIMOLink(narrow, 3)(z, 9.0, H=H[..., : code.streams], generator=seeded()),
    )


@for_codes(SOME)
@pytest.mark.parametrize(("nr", "turns"), [(1, 7), (4, 41), (2, 450)])
def test_the_kernel_equalises_as_the_reference_does(code, nr, turns, kernel_calls):
    """G neither divides the blocks nor fills the lanes, and some matrices are singular."""
    H, snr_db = fast.draw_channel(nr, code.nt, batch=[3, turns]), torch.tensor([-30.0, 13, 80])
    H[:, 0], H[:, 1] = 0, H[:, 1, :, :1] * H[:, 2, :1]
    S = fast.encode(code, fast.draw_noise((3, 700 * code.m)))
    Y = fast.apply_channel(S, H, snr_db, fast.draw_noise((3, nr, S.shape[2])), code.slots)
    z_hat, error_var = fast.equalize(code, Y, H, snr_db)
    assert kernel_calls
    for n in range(3):
        some = Y[n, :, : 50 * code.slots].numpy().astype(complex), H[n, :50].numpy().astype(complex)
        estimate, variance = reference.equalize(code, *some, float(snr_db[n]))
        assert_allclose(z_hat[n, : 50 * code.m], estimate, rtol=1e-5, atol=1e-5)
        assert_allclose(error_var[n, :50], variance, rtol=1e-5)
    in_torch = fast.equalize(code, Y.to(torch.complex128), H.to(torch.complex128), snr_db)
    assert_close((z_hat, error_var), in_torch, check_dtype=False, rtol=1e-4, atol=1e-4)


@for_codes(SOME)
def test_the_link_in_one_pass_has_plain_torchs_values_and_gradients(code, kernel_calls):
    H, snr_db = fast.draw_channel(2, code.nt, batch=[4, 11]), torch.linspace(0, 20, 4)
    z = fast.draw_noise((4, 600 * code.m)).requires_grad_()

    def with_gradients(H):
        z_hat, error_var = fast.MIMOLink(code, 2)(z, snr_db, H=H, generator=seeded())
        (first,) = torch.autograd.grad(z_hat.real.sin().sum(), z, create_graph=True)
        both = torch.stack([z, -z]).detach()
        batched = torch.autograd.grad(z_hat, z, both, is_grads_batched=True, retain_graph=True)
        return z_hat, error_var, first, *batched, *torch.autograd.grad(first.imag.sum(), z)

    expected = with_gradients(H.clone().requires_grad_())
    assert not kernel_calls
    assert_close(with_gradients(H), expected, rtol=1e-4, atol=1e-4)
    assert kernel_calls


@for_codes([MULTIPLEXING[1], MULTIPLEXING[3], GOLDEN, SCRAMBLED])
@pytest.mark.parametrize("snr_db", [-30.0, 13.0, 80.0])
def test_the_flat_links_kernel_has_plain_torchs_matrices(code, snr_db):
    H = fast.draw_channel(1, code.nt, batch=[21])
    H[0], root_power = 0, (10 ** (snr_db / 10) / code.nt) ** 0.5
    kept, W, error_var = _solving.filters(code, H, root_power)
    share, colour = fold(code, H, root_power)
    assert_close((torch.eye(2 * code.m) - kept, W), (share, colour), rtol=1e-6, atol=1e-7)
    Y = torch.ones(21, 1, code.slots, dtype=H.dtype)
    assert_close(error_var, fast.equalize(code, Y, H, snr_db)[1])


def test_the_wideband_link_reads_no_value_and_compiles_whole():
    def link(z, H, snr_db):
        return fast.MIMOLink(ORTHOGONAL[0], 2)(z, snr_db, H=H)

    inputs = fast.draw_noise((3, 14)), fast.draw_channel(2, 2, batch=[3, 4]), torch.ones(3)
    assert all(output.is_meta for output in link(*(tensor.to("meta") for tensor in inputs)))
    compiled = torch.compile(link, fullgraph=True, backend="eager")
    assert_close(compiled(*inputs)[1], link(*inputs)[1])


@pytest.mark.parametrize(("nt", "nr"), [(2, 2), (4, 8)])
def test_on_sionnas_ofdm_channel_the_equalisers_agree_and_predict_their_error(nt, nr):
    phy = pytest.importorskip("sionna.phy")
    phy.config.seed, cpu = 0, {"device": "cpu"}
    grid = phy.ofdm.ResourceGrid(200, 48, 30e3, num_streams_per_tx=nt, **cpu)
    tdl = phy.channel.tr38901.TDL("C", 300e-9, 3.5e9, num_rx_ant=nr, num_tx_ant=nt, **cpu)
    z, noise_var = fast.draw_noise((2, 200, 48, nt)), nt / 10**1.3
    channel = phy.channel.OFDMChannel(tdl, grid, return_channel=True, **cpu)
    y, h = channel(z.permute(0, 3, 1, 2)[:, None], noise_var)
    Y, H = y[:, 0].flatten(2) / noise_var**0.5, h[:, 0, :, 0, :, 0].permute(0, 3, 1, 2)

    z_hat, error_var = fast.equalize(reference.get_code("multiplexing", nt), Y, H, 13.0)
    z_hat, kept = z_hat.view_as(z), 1 - error_var[:, None]
    theirs = phy.mimo.lmmse_equalizer(
        y[:, 0].permute(0, 2, 3, 1), H[:, None], noise_var * torch.eye(nr, dtype=H.dtype)
    )
    assert_close((z_hat / kept, 1 / kept - 1), theirs, rtol=2e-3, atol=2e-3)
    ratios = (z_hat - z).abs().square().mean(1) / error_var
    assert float(ratios.mean()) == pytest.approx(1, abs=0.02)
    assert float(ratios.std()) < 1.5 / 200**0.5
