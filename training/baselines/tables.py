"""Each image's size and quality at every QP, measured once and cached by content."""

import hashlib
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from ..data.splits import Images, cache_folder
from ..evaluation.metrics import Scores, score
from ..formats.atomic import write_bytes
from . import hevc

_METHOD = 1  # part of the cache key: raise it when the way of measuring changes


def tables(images: Images) -> Iterator[tuple[range, Tensor, Scores]]:
    """Yield each batch's indices, its pixels, and its `bytes` and scores, each (images, QPs)."""
    workers = torch.get_num_threads()
    pending: deque[Future[tuple[range, Tensor, Scores]]] = deque()
    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(1,))
    try:
        for indices, pixels in images.batches():
            pending.append(pool.submit(_table, indices, pixels))
            if len(pending) > 2 * workers:  # so that a large folder is never in memory at once
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(workers)


def _table(indices: range, pixels: Tensor) -> tuple[range, Tensor, Scores]:
    codec = (hevc.pyav().__version__, hevc.PRESET, hevc.PARAMETERS, hevc.QPS, hevc.HEADER_BYTES)
    key = repr((_METHOD, codec, tuple(pixels.shape))).encode() + pixels.numpy().tobytes()
    path = cache_folder() / "hevc" / f"{hashlib.sha256(key).hexdigest()}.safetensors"
    try:
        return indices, pixels, safetensors.torch.load(path.read_bytes())
    except (FileNotFoundError, SafetensorError):
        trips = hevc.round_trips(pixels, hevc.QPS)
        columns = [score(pixels, copies) | {"bytes": sizes} for sizes, copies in trips]
        table = {name: torch.stack([c[name] for c in columns], 1) for name in columns[0]}
        write_bytes(path, safetensors.torch.save(table))
        return indices, pixels, table
