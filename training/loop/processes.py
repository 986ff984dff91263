"""The processes that train one model together. There may be just one."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel


@contextmanager
def launched() -> Iterator[None]:
    """Join the process group that torchrun has described in the environment, if it has."""
    if not (distributed.is_available() and distributed.is_torchelastic_launched()):
        yield
        return
    if gpus := torch.cuda.device_count():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % gpus)
    # NCCL needs a GPU for each process, and Windows has none of it. Gloo serves GPUs too.
    has_nccl = gpus >= int(os.environ["LOCAL_WORLD_SIZE"]) and distributed.is_nccl_available()
    distributed.init_process_group("cpu:gloo,cuda:nccl" if has_nccl else "gloo")
    try:
        yield
    finally:
        distributed.destroy_process_group()


class Processes:
    """Those in torch's default process group. The first alone touches the run."""

    def __init__(self) -> None:
        joined = distributed.is_available() and distributed.is_initialized()
        self.rank = distributed.get_rank() if joined else 0
        self.size = distributed.get_world_size() if joined else 1
        # Decisions go from CPU to CPU, so that they never wait for a GPU.
        self._group: Any = distributed.new_group(backend="gloo") if self.size > 1 else None

    @property
    def is_first(self) -> bool:
        """Whether this is the process that reads, writes and reports."""
        return self.rank == 0

    def on_first[T](self, work: Callable[[], T]) -> T:
        """Have the first alone do some work, and give everyone its result or its error."""
        if self.size == 1:
            return work()
        outcome: list[Any] = [None, None]
        if self.is_first:
            try:
                outcome[0] = work()
            except Exception as error:
                outcome[1] = error
        distributed.broadcast_object_list(outcome, 0, self._group)
        if outcome[1]:
            raise outcome[1]
        return outcome[0]

    def highest(self, *values: float) -> list[float]:
        """Return the largest that anyone has of each value, so that all decide alike."""
        if self.size == 1:
            return list(values)
        joined = torch.tensor(values, dtype=torch.float64)
        distributed.all_reduce(joined, distributed.ReduceOp.MAX, self._group)
        return joined.tolist()

    def mean(self, values: Tensor) -> Tensor:
        """Return the mean over everyone, on the CPU."""
        values = values.cpu() / self.size
        if self.size > 1:
            distributed.all_reduce(values, group=self._group)
        return values

    def share(self, batch: Tensor) -> Tensor:
        """Return this process's part of a batch."""
        return batch[self.rank :: self.size]

    def averaging(self, module: nn.Module, *, is_static: bool) -> nn.Module:
        """Wrap a module so that its backward pass leaves everyone's mean gradient.

        It is static if every step uses all of its parameters, and changes none of its buffers.
        """
        if self.size == 1:
            return module
        shared = DistributedDataParallel(module, find_unused_parameters=not is_static)
        shared.broadcast_buffers = not is_static  # or else tables would be sent at every step
        return shared
