"""Timing with warm-up and synchronisation, and a closing table of ratios from this one run."""

import platform
from collections import defaultdict

import pytest
import torch
from rich import box
from rich.console import Console
from rich.table import Table

OURS = "stjscc"
TIMES = defaultdict(dict)  # work -> contender -> (median seconds, note)


@pytest.fixture(params=["cpu", *(["cuda"] if torch.cuda.is_available() else [])])
def device(request):
    return torch.device(request.param)


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    monkeypatch.setenv("STJSCC_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


@pytest.fixture
def measure(benchmark, request):
    """Time `function` as one contender for a piece of work. `note` turns seconds into words."""

    def run(work, function, contender=OURS, note=None, rounds=None):
        on_cuda = getattr(request.node, "callspec", None) and (
            request.node.callspec.params.get("device") == "cuda"
        )

        def call():
            function()
            if on_cuda:
                torch.cuda.synchronize()

        benchmark.group = work = f"{work} [CUDA]" if on_cuda else work
        if rounds:
            benchmark.pedantic(call, rounds=rounds, warmup_rounds=3 if on_cuda else 1)
        else:
            for _ in range(3):
                call()
            benchmark(call)
        seconds = benchmark.stats["median"]
        TIMES[work][contender] = seconds, note(seconds) if note else ""
        return seconds

    return run


def pytest_terminal_summary(terminalreporter):
    table = Table("work", "by", "median ms", "× stjscc's time", "", box=box.SIMPLE_HEAD)
    for work, contenders in TIMES.items():
        for row, (name, (seconds, note)) in enumerate(contenders.items()):
            ratio = f"{seconds / contenders[OURS][0]:.1f}" if OURS in contenders else ""
            cells = name, f"{seconds * 1e3:.2f}", "" if name == OURS else ratio, note
            table.add_row("" if row else work, *cells)
    gpu = f", {torch.cuda.get_device_name()}" if torch.cuda.is_available() else ""
    terminalreporter.section(
        f"torch {torch.__version__}, {torch.get_num_threads()} threads, {platform.machine()}{gpu}"
    )
    console = Console(width=170, markup=False, force_terminal=False)
    with console.capture() as captured:
        console.print(table)
    terminalreporter.write("\n".join(map(str.rstrip, captured.get().splitlines())))
