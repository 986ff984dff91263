"""A user's own code, named as `package.module:name` on the command line.

Only what was typed comes here. Nothing that a file holds is ever imported.
"""

import pkgutil
import sys
from pathlib import Path
from typing import Any


def is_reference(text: str | None) -> bool:
    """Say whether an option names code."""
    return ":" in (text or "")


def look_up(reference: str) -> Any:
    """Return a class or function from an installed module, or one in the current folder."""
    module, _, name = reference.rpartition(":")
    if not all(part.isidentifier() for part in f"{module}.{name}".split(".")):
        raise ValueError(f"name your code as package.module:name, not {reference}.")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)  # last, so that no file here stands in for a library
    try:
        found = pkgutil.resolve_name(f"{module.removesuffix('.py')}:{name}")
    except (ImportError, AttributeError, SyntaxError) as error:
        raise ValueError(f"cannot import {reference}: {error}") from None
    if not callable(found):
        raise ValueError(f"{reference} is neither a class nor a function.")
    return found
