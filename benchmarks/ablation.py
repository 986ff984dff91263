"""What each difference from the paper is worth at an equal number of steps.

    python benchmarks/ablation.py DATA [VARIANT ...]

Each variant takes one thing away from the compact model or its recipe, trains on multiplexing
2×2, and is scored on validation images.
"""

import sys
import tempfile
from unittest.mock import patch

import torch

import stjscc
from stjscc.training.loop.recipes import BudgetRecipe
from stjscc.training.models import compact, link_features, waves

SETTING = stjscc.Setting("multiplexing", nt=2, nr=2)
STEPS, BATCH_SIZE = 1500, 32


def silenced(function):
    return lambda *arguments: torch.zeros_like(function(*arguments))


VARIANTS = {
    "whole": patch.dict({}),
    "no-waves": patch.object(waves.Waves, "forward", silenced(waves.Waves.forward)),
    "plain-mse": patch.object(BudgetRecipe, "loss", lambda self, mse: mse.mean()),
    "adam-alone": patch.object(compact.CompactModel, "hidden_matrices", lambda self: []),
    "no-flips": patch.object(BudgetRecipe, "flips", False),
    "decoder-not-told": patch.object(
        compact, "error_features", silenced(link_features.error_features)
    ),
}

if __name__ == "__main__":
    data, *names = sys.argv[1:]
    for name in names or VARIANTS:
        with VARIANTS[name], tempfile.TemporaryDirectory() as out:
            run = stjscc.train(
                "compact", SETTING, data, steps=STEPS, batch_size=BATCH_SIZE, out=out
            )
        result = run.validation[0]
        scores = "  ".join(f"{snr:g} dB: {db:.2f}" for snr, db in result.curve.items())
        print(f"{name:18}{scores}  ({result.images} images)", flush=True)
