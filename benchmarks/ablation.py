"""What each difference from the paper is worth at an equal number of steps.

    python benchmarks/ablation.py DATA [VARIANT ...]

Each variant takes one thing away from the compact model or its recipe, trains on one link, and is
scored on validation images.
"""

import sys
import tempfile
from unittest.mock import patch

import torch

import stjscc
from stjscc.training.loop.recipes import BudgetRecipe
from stjscc.training.models.compact import covariance, folding, layering, model, network, waves

SETTING = stjscc.Setting("multiplexing", nr=2)
STEPS, BATCH_SIZE, WIDTH, IMAGES, SNRS = 1500, 32, 64, 1200, (9, 13, 17)


def silent(self, *arguments, forward=waves.Waves.forward):
    return torch.zeros_like(forward(self, *arguments))


def unlayered(setting, channel, device):
    count, size = setting.values_per_patch, 2 * setting.code.m
    rotation = torch.eye(size, device=device).repeat(count // size, 1, 1)
    return layering.Layering(torch.arange(count, device=device), rotation)


def untold(self, equalised, known, *rest, decode=network.Network.decode):
    usual = torch.eye(known.blocks.shape[-1]).to(known.blocks).expand_as(known.blocks) / 10
    return decode(self, equalised, known._replace(blocks=usual), *rest)


VARIANTS = {
    "whole": patch.dict({}),
    "no-waves": patch.object(waves.Waves, "forward", silent),
    "no-folding": patch.object(folding, "_STRONGEST", 0.0),
    "no-layering": patch.object(model, "layering", unlayered),
    "equal-priors": patch.object(
        covariance.Covariance, "with_prior", lambda U, z, _: (z, U.diagonal())
    ),
    "decoder-not-told": patch.object(network.Network, "decode", untold),
    "plain-mse": patch.object(BudgetRecipe, "loss", lambda self, mse: mse.mean()),
    "adam-alone": patch.object(model.CompactModel, "hidden_matrices", lambda self: []),
}

if __name__ == "__main__":
    data, *names = sys.argv[1:]
    for name in names or VARIANTS:
        options = {"width": WIDTH, "steps": STEPS, "batch_size": BATCH_SIZE, "compile": False}
        with VARIANTS[name], tempfile.TemporaryDirectory() as out:
            run = stjscc.train("compact", SETTING, data, out=out, **options)
            result = stjscc.evaluate(  # still without what was taken away
                run.model, SETTING, data, SNRS, split="validation", limit=IMAGES, structural=False
            )
        print(f"{name:18}", *(f"{db:.2f}" for db in result.curve.values()), flush=True)
