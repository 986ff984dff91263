"""Time to save between Ctrl-C and the exit."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_PATIENCE = 5.0  # seconds


@contextmanager
def deferred_interrupts() -> Iterator[list[int]]:
    """Collect Ctrl-C or SIGTERM in the yielded list, and deliver it when the block ends.

    Launchers repeat a signal, which must not cut a save short. So only a Ctrl-C that comes well
    after the first signal is delivered at once. Outside the main thread, none come.
    """
    is_main = threading.current_thread() is threading.main_thread()
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    handlers = {n: h for n, h in handlers.items() if is_main and h not in (None, signal.SIG_IGN)}
    caught: list[int] = []
    times: list[float] = []

    def catch(number: int, frame: object) -> None:
        caught.append(number)
        times.append(time.monotonic())
        if number == signal.SIGINT and times[-1] - times[0] > _PATIENCE:
            raise KeyboardInterrupt

    for number in handlers:
        signal.signal(number, catch)
    try:
        yield caught
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if caught:
        signal.raise_signal(caught[0])
        raise KeyboardInterrupt  # the program's own handler returned, yet the block was cut short
