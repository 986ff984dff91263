"""Time and peak memory at ten times the usual batch, k and image area."""

import tracemalloc
from itertools import accumulate

import pytest
import torch
from test_networks import SETTING, round_trip

from stjscc import CompactModel, fast, reference


def peak_megabytes(function, device):
    """The most that torch and NumPy hold during one call, beyond what they held before."""
    function()
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        function()
        return (torch.cuda.max_memory_allocated() - before) / 1e6
    with torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
        tracemalloc.start()
        function()
        in_numpy = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
    in_torch = max(accumulate(event.nbytes() for event in events if event.name() == "[memory]"))
    return (in_torch + in_numpy) / 1e6


@pytest.mark.parametrize(
    ("size", "batch", "k"),
    [("stjscc", 1024, 384), ("10× the batch", 10_240, 384), ("10× k", 1024, 3840)],
)
def test_link(measure, size, batch, k, device):
    link = fast.MIMOLink(reference.get_code("multiplexing", 2), nr=2)
    z = torch.randn(batch, 2 * k, dtype=torch.complex64, device=device)
    peak = peak_megabytes(lambda: link(z, 13.0), device)
    measure("scaling of the link", lambda: link(z, 13.0), size, lambda _: f"{peak:.0f} MB")


@pytest.mark.parametrize(
    ("work", "size", "shape"),
    [
        ("a batch of 128", "stjscc", (128, 3, 32, 32)),
        ("a batch of 128", "10× the batch", (1280, 3, 32, 32)),
        ("a 768×512 photo", "stjscc", (1, 3, 512, 768)),
        ("a 768×512 photo", "10× the area", (1, 3, 1620, 2428)),
    ],
)
def test_compact_model(measure, work, size, shape, device):
    model, images = CompactModel(SETTING).to(device).eval(), torch.rand(shape, device=device)
    with torch.no_grad():
        peak = peak_megabytes(lambda: round_trip(model, images), device)
        measure(
            f"scaling of transmit and receive from {work}",
            lambda: round_trip(model, images),
            size,
            lambda _: f"{peak:.0f} MB",
            rounds=3,
        )
