"""`python training/run.py ARGS` is `stjscc train ARGS`, straight from a checkout."""

import sys
from pathlib import Path

if __name__ == "__main__":
    root = Path(__file__).resolve().parents[1]
    # This folder must leave the path, or its subpackages would pass for top-level ones.
    sys.path[0] = str(root / "src")
    import stjscc

    stjscc.__path__.append(str(root))
    from stjscc.training.cli import main

    main(["train", *sys.argv[1:]])
