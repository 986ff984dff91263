"""What each difference from the paper is worth at an equal number of steps.

    python benchmarks/ablation.py DATA [VARIANT ...]

Each variant takes one thing away from the compact model or its recipe, trains on multiplexing
2×2, and is scored on validation images. `paper-network` trains the paper's network with the same
loss. Its steps are far slower, so it gets the time that `whole` took, and must come after it.
"""

import sys
import tempfile
from unittest.mock import patch

import torch

import stjscc
from stjscc.training.loop.recipes import BudgetRecipe
from stjscc.training.models.compact import link_features, waves
from stjscc.training.models.compact import model as compact

SETTING = stjscc.Setting("multiplexing", nt=2, nr=2)
STEPS, BATCH_SIZE, WIDTH, IMAGES, SNRS = 1500, 32, 96, 1200, (9, 13, 17)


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
    "paper-network": patch.dict({}),
}

if __name__ == "__main__":
    data, *names = sys.argv[1:]
    ends = {}
    for name in names or VARIANTS:
        options = {"model": "compact", "width": WIDTH, "steps": STEPS}
        if name == "paper-network":
            options = {"model": "paper", "minutes": ends["whole"]["seconds"] / 60}
        with VARIANTS[name], tempfile.TemporaryDirectory() as out:
            run = stjscc.train(
                setting=SETTING,
                data=data,
                recipe="budget",
                batch_size=BATCH_SIZE,
                out=out,
                **options,
            )
            result = stjscc.evaluate(  # still without what was taken away
                run.model, SETTING, data, SNRS, split="validation", limit=IMAGES, structural=False
            )
        ends[name] = end = run.metrics[-1]
        scores = "  ".join(f"{snr:g} dB: {db:.2f}" for snr, db in result.curve.items())
        print(f"{name:18}{scores}  ({end['step']} steps, {end['seconds']:.0f} s)", flush=True)
