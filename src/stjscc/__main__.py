"""`python -m stjscc` is the `stjscc` command, in the form that `torchrun -m` takes."""

from .training.cli import main

if __name__ == "__main__":
    main()
