"""Each validation as scalars for TensorBoard."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path


@contextmanager
def logging_to_tensorboard(folder: Path) -> Iterator[Callable[[dict[str, float]], None]]:
    """Give a callback for validations. The folder is made at the first one."""
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError:
        raise ModuleNotFoundError(
            "TensorBoard is optional. Install it with: pip install tensorboard"
        ) from None

    with ExitStack() as stack:
        writer = cache(lambda: stack.enter_context(SummaryWriter(str(folder))))

        def log(row: dict[str, float]) -> None:
            for name in row.keys() - {"step"}:
                writer().add_scalar(name, row[name], row["step"])
            writer().flush()

        yield log
