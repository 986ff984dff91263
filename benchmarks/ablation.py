"""What each difference from the paper is worth at an equal number of steps.

    python benchmarks/ablation.py DATA [VARIANT ...]

Each variant takes one thing away from the compact model or its recipe, trains on one link, and is
scored on validation images. Folding is for good links, so it is tried on Alamouti 2×4.
"""

import sys
import tempfile
from unittest.mock import patch

import torch

import stjscc
from stjscc.training.loop.recipes import BudgetRecipe
from stjscc.training.models.compact import folding, model, network, waves

USUAL, GOOD = stjscc.Setting("multiplexing", nr=2), stjscc.Setting("alamouti", nr=4)
STEPS, BATCH_SIZE, WIDTH, IMAGES, SNRS = 1500, 32, 96, 1200, (9, 13, 17)


def silenced(owner, name):
    function = getattr(owner, name)
    return patch.object(owner, name, lambda *arguments: torch.zeros_like(function(*arguments)))


def untold(self, equalised, covariance, *rest, decode=network.Network.decode, **options):
    usual = torch.eye(covariance.shape[-1]).to(covariance).expand_as(covariance) / 10
    return decode(self, equalised, usual, *rest, **options)


VARIANTS = {
    "whole": (USUAL, patch.dict({})),
    "no-waves": (USUAL, silenced(waves.Waves, "forward")),
    "no-cancelling": (USUAL, silenced(network, "times")),
    "decoder-not-told": (USUAL, patch.object(network.Network, "decode", untold)),
    "plain-mse": (USUAL, patch.object(BudgetRecipe, "loss", lambda self, mse: mse.mean())),
    "adam-alone": (USUAL, patch.object(model.CompactModel, "hidden_matrices", lambda self: [])),
    "whole-2x4": (GOOD, patch.dict({})),
    "no-folding-2x4": (GOOD, silenced(folding.Folding, "gains")),
}

if __name__ == "__main__":
    data, *names = sys.argv[1:]
    for name in names or VARIANTS:
        setting, change = VARIANTS[name]
        options = {"width": WIDTH, "steps": STEPS, "batch_size": BATCH_SIZE, "compile": False}
        with change, tempfile.TemporaryDirectory() as out:
            run = stjscc.train("compact", setting, data, out=out, **options)
            result = stjscc.evaluate(  # still without what was taken away
                run.model, setting, data, SNRS, split="validation", limit=IMAGES, structural=False
            )
        print(f"{name:18}", *(f"{db:.2f}" for db in result.curve.values()), flush=True)
