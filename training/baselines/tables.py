"""Each image's size and quality at every level of a codec, measured once and cached by content."""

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
from .codecs import Codec, round_trip

_METHOD = 2  # part of the cache key: raise it when the way of coding or measuring changes


def table(codec: Codec, pixels: Tensor) -> Scores:
    """Return the `bytes` and the scores of a batch of 8-bit images, each (images, levels)."""
    key = _METHOD, codec.description, codec.versions(), list(codec.levels), tuple(pixels.shape)
    digest = hashlib.sha256(repr(key).encode() + pixels.numpy().tobytes()).hexdigest()
    path = cache_folder() / "tables" / f"{digest}.safetensors"
    try:
        return safetensors.torch.load(path.read_bytes())
    except (FileNotFoundError, SafetensorError):
        trips = (round_trip(codec, pixels, level) for level in codec.levels)
        columns = [score(pixels, copies) | {"bytes": sizes} for sizes, copies in trips]
        measured = {name: torch.stack([c[name] for c in columns], 1) for name in columns[0]}
        write_bytes(path, safetensors.torch.save(measured))
        return measured


def tables(codec: Codec, images: Images) -> Iterator[tuple[range, Tensor, Scores]]:
    """Yield each batch's indices, its pixels and its table, with a thread for each core."""
    workers = torch.get_num_threads()
    pending: deque[Future[tuple[range, Tensor, Scores]]] = deque()
    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(1,))
    try:
        for batch in images.batches():
            pending.append(pool.submit(lambda i, p: (i, p, table(codec, p)), *batch))
            if len(pending) > 2 * workers:  # so that a large folder is never in memory at once
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(workers)


def best_level(table: Scores, bits: Tensor) -> Tensor:
    """Return the column of each image's least distorted file in (images, n) `bits`, or else -1."""
    fits = 8 * table["bytes"][:, None] <= bits[..., None]
    choice = torch.where(fits, table["mse"][:, None], torch.inf).argmin(-1)
    return torch.where(fits.any(-1), choice, -1)


def best_that_fits(table: Scores, outage: Scores, bits: Tensor) -> Scores:
    """Score each image's least distorted file within (images, n) `bits`, or else its outage."""
    level = best_level(table, bits)
    sent, level = level >= 0, level.clamp(min=0)
    scores = {n: torch.where(sent, table[n].gather(1, level), outage[n][:, None]) for n in outage}
    return scores | {"outage": (~sent).double()}
