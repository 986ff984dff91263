"""The `stjscc` command. Commands import torch only once their options have been accepted."""

import io
import re
import sys
from collections.abc import Callable, Sequence

from cyclopts import App, CycloptsError, Parameter

from ... import __version__
from .measure import baseline, evaluate, plot
from .photo import receive, send, transmit
from .reproduce import reproduce
from .terminal import logging_to_terminal
from .train import train
from .weights import join, schemes

app = App(
    name="stjscc",
    help="Deep joint source-channel coding of images over MIMO fading channels.",
    version=__version__,
    default_parameter=Parameter(negative=()),
    help_format="markdown",
)
_COMMANDS: list[Callable[..., None]] = [
    send,
    transmit,
    receive,
    train,
    evaluate,
    baseline,
    reproduce,
    plot,
    schemes,
    join,
]
for order, command in enumerate(_COMMANDS):
    app.command(command, sort_key=order)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. What the user can mend ends in one line on stderr, and a non-zero exit."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal that lacks × must not cost a result
        sys.stdout.reconfigure(errors="replace")
    try:
        with logging_to_terminal():
            app(
                arguments,
                exit_on_error=False,
                print_error=False,
                result_action="return_value",
            )
    except (CycloptsError, ValueError, OSError, FloatingPointError, ModuleNotFoundError) as error:
        sys.stderr.write(f"stjscc: {' '.join(str(error).split())}\n")
        sys.exit(2 if isinstance(error, CycloptsError) else 1)
    except (MemoryError, RuntimeError) as error:  # torch's allocators raise the second
        if isinstance(error, RuntimeError) and not re.search("allocate|out of memory", str(error)):
            raise
        sys.exit(
            "stjscc: out of memory. Take a smaller batch, model or picture, or fewer antennas."
        )
