"""The core on other devices, under autocast, and compiled."""

import pytest
import torch
from helpers import CODES, for_codes
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from stjscc import fast, reference

RATE_THREE_QUARTERS, MULTIPLEXING = CODES[2], reference.get_code("multiplexing", 2)


def everything(code, x, snr_db):
    """Call each function of the core, with drawn channels, and return all that comes out."""
    z, nr = fast.normalize_power(fast.to_symbols(x)), 3
    S = fast.encode(code, z)
    H = fast.draw_channel(nr, code.nt, batch=[len(x)], device=x.device)
    Y = fast.apply_channel(S, H, snr_db, fast.draw_noise((len(x), nr, S.shape[2]), device=x.device))
    return [
        *fast.equalize(code, Y, H, snr_db),
        *fast.MIMOLink(code, nr)(z, snr_db),
        fast.combine(code, Y, H),
        fast.effective_channel(code, H),
        fast.error_covariance(code, H, snr_db),
        fast.capacity(H, snr_db),
    ]


def with_gradient(function, code, x, snr_db):
    torch.manual_seed(0)
    outputs = function(code, x, snr_db)
    total = sum((o.real * o.real.flip(-1)).sum() + o.abs().square().sum() for o in outputs)
    return [*outputs, *torch.autograd.grad(total, x)]


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.names.append(str(func))
        return func(*args, **(kwargs or {}))


@for_codes()
@pytest.mark.parametrize("snr_db", [10.0, torch.tensor(10.0), torch.ones(5, device="meta")])
def test_nothing_is_tied_to_the_cpu_or_reads_a_value(code, snr_db):
    """Meta tensors hold no values, so any wait for one fails, as does mixing in a CPU tensor."""
    x = torch.empty(5, 4 * code.m, device="meta", requires_grad=True)
    with Operations() as seen:
        outputs = with_gradient(everything, code, x, snr_db)
    assert all(output.is_meta for output in outputs)
    assert not [name for name in seen.names if "check_errors" in name or "local_scalar" in name]


@for_codes([RATE_THREE_QUARTERS, MULTIPLEXING])
def test_fake_tensors_pass_and_leave_nothing_behind(code):
    """Fake tensors check devices more strictly than meta tensors do."""
    with FakeTensorMode():
        outputs = everything(code, torch.empty(5, 4 * code.m, device="meta"), 10.0)
    assert {output.device.type for output in outputs} == {"meta"}
    assert all(type(o) is torch.Tensor for o in everything(code, torch.ones(5, 4 * code.m), 10.0))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@for_codes()
def test_cuda_is_never_waited_for(code):
    x = torch.randn(5, 4 * code.m, device="cuda", requires_grad=True)
    with_gradient(everything, code, x, 10.0)  # the libraries' set-up may wait
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert all(output.is_cuda for output in with_gradient(everything, code, x, 10.0))
    finally:
        torch.cuda.set_sync_debug_mode("default")


@for_codes()
@pytest.mark.parametrize("sizes", [[(2, 2), (5, 7)], [(8, 300), (29, 1300)]], ids=["few", "many"])
def test_operations_do_not_grow_with_images_or_blocks(code, sizes):
    everything(code, torch.randn(2, 2 * code.m), 10.0)  # the first call makes the code's tables
    counts = []
    for images, blocks in sizes:
        with Operations() as seen:
            everything(code, torch.randn(images, 2 * blocks * code.m), 10.0)
        counts.append(len(seen.names))
    assert counts[0] == counts[1]


@for_codes()
def test_autocast_changes_nothing(code, device):
    x = torch.randn(5, 4 * code.m, device=device, requires_grad=True)

    def under_autocast(*arguments):
        with torch.autocast(device, torch.bfloat16):
            return everything(*arguments)

    expected = with_gradient(everything, code, x, 10.0)
    assert_close(with_gradient(under_autocast, code, x, 10.0), expected, rtol=0, atol=0)
    assert fast.to_symbols(x.bfloat16()).dtype == torch.complex64


def test_whole_core_is_one_graph_for_one_code_after_another(device):
    """Alamouti and multiplexing over two antennas take the same input, and must not be confused."""
    compiled = torch.compile(everything, fullgraph=True, backend="aot_eager", dynamic=False)
    x = torch.randn(5, 24, device=device, requires_grad=True)
    for code in (CODES[0], MULTIPLEXING):
        assert_close(with_gradient(compiled, code, x, 9.0), with_gradient(everything, code, x, 9.0))
    with torch.inference_mode():
        assert (
            compiled(RATE_THREE_QUARTERS, x.detach(), torch.ones(5, device=device))[0]
            .isfinite()
            .all()
        )


def test_generated_kernels_match_eager_and_leave_the_input_alone(device):
    def both_links(code, x, snr_db):
        z = fast.normalize_power(fast.to_symbols(x))
        with torch.autocast(device, torch.bfloat16):
            drawn = fast.MIMOLink(code, 3)(z, snr_db)
            return [*drawn, *fast.MIMOLink(RATE_THREE_QUARTERS, 1)(z, snr_db, H=H, noise=noise)]

    H, noise = (torch.randn(5, 1, n, dtype=torch.complex64, device=device) for n in (3, 16))
    x = torch.randn(5, 24, device=device, requires_grad=True)
    before, snr_db = x.detach().clone(), torch.linspace(0, 20, 5, device=device)
    compiled = torch.compile(both_links, fullgraph=True, options={"fallback_random": True})
    got = with_gradient(compiled, MULTIPLEXING, x, snr_db)
    assert torch.equal(x, before)
    assert_close(got, with_gradient(both_links, MULTIPLEXING, x, snr_db), rtol=1e-4, atol=1e-4)
