"""The fastest way that this machine has to run a network."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

logger = logging.getLogger(__name__)

# The networks keep channels last. Left to itself the compiler moves them, and then moves them back.
_OPTIONS: dict[str, Any] = {"force_layout_optimization": True}


def pick_device(name: str | torch.device | None) -> torch.device:
    """Return the named device or, by default, CUDA if there is a GPU that torch can run on."""
    wanted = str(name or ("cuda" if torch.cuda.is_available() else "cpu")).lower()
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    choices = ["cpu", *(["cuda", *gpus] if gpus else [])]
    if wanted not in choices:
        raise ValueError(f"this machine has no device {wanted!r}. It has: {', '.join(choices)}.")
    try:
        torch.ones(1, device=wanted).item()
    except RuntimeError as error:  # such as a GPU that this build has no kernels for
        cause = f"this torch cannot run on {wanted}: {str(error).splitlines()[0]}"
        if name:
            raise ValueError(cause) from None
        logger.warning("Using the CPU, since %s", cause)
        wanted = "cpu"
    return torch.device(wanted)


def fast_dtype(device: torch.device) -> torch.dtype:
    """Return bfloat16 where the hardware multiplies in it; emulated, it is slower than float32."""
    if device.type == "cuda":
        with torch.cuda.device(device):
            native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if native else torch.float32


@contextmanager
def compiled(layers: list[nn.Module]) -> Iterator[None]:
    """Compile a model's `repeated_layers()`, and undo it afterwards.

    Layers of one kind share their kernels, so this takes a fraction of the time of compiling the
    whole step, and the trunk's shapes do not change with the setting. Compiling happens at the
    first call, which raises one of `compiler_errors()` on a machine without the tools.
    """
    for layer in layers:
        layer.forward = torch.compile(layer.forward, dynamic=False, options=_OPTIONS)
    # A CUDA build that compiles for a CPU would report that it has found no CUDA runtime.
    builder = logging.getLogger("torch.utils.cpp_extension")
    builder.addFilter(_is_news)
    try:
        # For several processes it would cut a graph in pieces, which fails on writes to a view.
        with torch._dynamo.config.patch(optimize_ddp=False), warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"torch\._(inductor|dynamo)")  # not for users
            yield
    finally:
        builder.removeFilter(_is_news)
        for layer in layers:
            del layer.forward


def _is_news(record: logging.LogRecord) -> bool:
    return not record.getMessage().startswith("No CUDA runtime")


def compiler_errors() -> tuple[type[Exception], ...]:
    """Return what a failed compilation raises. Importing it takes a second, so it waits for use."""
    from torch._dynamo.exc import BackendCompilerFailed
    from torch._inductor.exc import GPUTooOldForTriton, TritonMissing

    return BackendCompilerFailed, GPUTooOldForTriton, TritonMissing


def default_generator(device: torch.device) -> torch.Generator:
    """Return the generator that torch draws from on a tensor's device."""
    if device.type == "cuda":
        return torch.cuda.default_generators[device.index]
    return torch.default_generator
