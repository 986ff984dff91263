"""A CUDA graph's rules on a CPU, for testing what replays one.

A recording holds operations and the memory that they met, and none of the Python between them.
Recording computes nothing, and fails on reading a value or on copying one from the host.
"""

from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

FORBIDDEN = ("local_scalar", "check_errors", "lift_fresh", "nonzero", "masked_select", "equal")


def aliases(tree):
    """Keep each tensor's memory and present shape."""
    return tree_map_only(torch.Tensor, torch.Tensor.detach, tree)


def addresses(tree):
    return {t.untyped_storage().data_ptr() for t in tree_leaves(tree) if torch.is_tensor(t)}


class Graph(TorchDispatchMode):
    replays = 0

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if any(name in str(func) for name in FORBIDDEN):
            raise RuntimeError(f"a CUDA graph cannot record {func}")
        inputs = aliases((args, kwargs or {}))
        result = func(*args, **(kwargs or {}))
        fresh = {
            place: output.detach()
            for place, output in enumerate(tree_leaves(result))
            if torch.is_tensor(output) and not addresses(output) & addresses(inputs)
        }
        self.operations.append((func, inputs, fresh))
        return result

    @torch.no_grad()
    def replay(self):
        Graph.replays += 1
        for func, inputs, fresh in self.operations:
            args, kwargs = aliases(inputs)
            outputs = tree_leaves(func(*args, **kwargs))
            for place, memory in fresh.items():
                memory.copy_(outputs[place])


@contextmanager
def record(graph, pool, stream):
    with graph:
        yield
    for _, _, fresh in graph.operations:
        for memory in fresh.values():
            memory.untyped_storage().fill_(255)  # NaN, in every precision


def install(monkeypatch):
    """Put the stand-ins in the place of torch's, and take the model's paths for a GPU."""
    stream = SimpleNamespace(wait_stream=lambda other: None)
    for name, value in {
        "torch.cuda.CUDAGraph": Graph,
        "torch.cuda.graph": record,
        "torch.cuda.graph_pool_handle": tuple,
        "torch.cuda.Stream": lambda device: stream,
        "torch.cuda.current_stream": lambda device: stream,
        "torch.cuda.stream": nullcontext,
        "torch.backends.cuda.preferred_linalg_library": lambda backend=None: None,
        "stjscc.training.loop.train.obstacle": lambda device, processes: None,
        "stjscc.training.models.patch_model.check_images": lambda images, values: None,
    }.items():
        monkeypatch.setattr(name, value)
    monkeypatch.setattr(Graph, "replays", 0)
