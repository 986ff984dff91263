"""Forward and backward passes as CUDA graphs.

The compact model's pass is hundreds of kernels that each take less time to run than to launch.
A graph launches them all at once, and the optimiser's few kernels are queued while it runs.
"""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor

from ..link.setting import Setting

Pass = Callable[[Setting, list[Tensor]], Tensor]
"""Sets the parameters' gradients for some inputs, and returns figures to report."""

_REHEARSALS = 2  # ordinary passes, in which libraries set themselves up and caches fill


def obstacle(device: torch.device, processes: int) -> str | None:
    """Say why a run cannot use CUDA graphs, if it cannot."""
    if device.type != "cuda":
        return f"a CUDA graph needs a CUDA device, not {device}."
    return f"a CUDA graph serves one process, not {processes}." if processes > 1 else None


@dataclass(frozen=True)
class _Recording:
    """A graph, and the memory that it reads and writes."""

    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    figures: Tensor
    gradients: list[Tensor | None]


class Replay:
    """Runs a pass, which it records once for each setting and shape of the inputs.

    The pass must not wait for the GPU, copy from the host, or branch on what changes between steps.
    """

    def __init__(self, parameters: Iterable[Tensor], device: torch.device) -> None:
        self._parameters, self._device = list(parameters), device
        self._stream = torch.cuda.Stream(device)
        # Graphs can share memory, since what one leaves is used up before the next one runs.
        self._pool = torch.cuda.graph_pool_handle()
        self._rehearsed: Counter[object] = Counter()
        self._recordings: dict[object, _Recording] = {}

    def __call__(self, work: Pass, setting: Setting, inputs: list[Tensor]) -> Tensor:
        key = setting, *(tensor.shape for tensor in inputs)
        if self._rehearsed[key] < _REHEARSALS:
            self._rehearsed[key] += 1
            with self._aside():
                return work(setting, inputs)
        if key not in self._recordings:
            self._recordings[key] = self._record(work, setting, inputs)
        recording = self._recordings[key]
        for recorded, tensor in zip(recording.inputs, inputs, strict=True):
            recorded.copy_(tensor)
        recording.graph.replay()
        for parameter, gradient in zip(self._parameters, recording.gradients, strict=True):
            parameter.grad = gradient  # None for the heads of other settings
        return recording.figures.clone()

    def _record(self, work: Pass, setting: Setting, inputs: list[Tensor]) -> _Recording:
        graph, inputs = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in inputs]
        with self._aside(), torch.cuda.graph(graph, self._pool, self._stream):
            figures = work(setting, inputs)
        return _Recording(graph, inputs, figures, [p.grad for p in self._parameters])

    @contextmanager
    def _aside(self) -> Iterator[None]:
        """Work on the stream that is recorded, and without MAGMA, whose solvers cannot be."""
        prefer = torch.backends.cuda.preferred_linalg_library
        main, solvers = torch.cuda.current_stream(self._device), prefer()
        self._stream.wait_stream(main)
        with warnings.catch_warnings(action="ignore"):  # that the choice is experimental
            prefer("cusolver")
        try:
            with torch.cuda.stream(self._stream):
                yield
        finally:
            prefer(solvers)
            main.wait_stream(self._stream)
