"""What a finished run leaves to look at: validation curves and three pictures.

Where schemes compete for a link, their curves also go into the weights file.
"""

import numpy as np

from ..evaluation.evaluate import compare_schemes, evaluate, send
from ..evaluation.result import Result
from ..models import weights
from .trainer import Trainer

_POINTS = 5
_PICTURED = 8


def write_report(trainer: Trainer, *, keep: bool) -> list[Result]:
    """Score the trainer's model across each SNR range, and draw. `keep` reuses a whole report."""
    folder, model, settings = trainer.folder, trainer.model, trainer.config.settings
    files = [*map(folder.validation, settings), folder.reconstructions]
    if keep and all(file.exists() for file in files):
        return [Result.load(folder.validation(setting)) for setting in settings]

    from ..figures import curves, run  # matplotlib takes most of a second to import

    images = trainer.validation.first(trainer.affordable(passes=_POINTS))
    channel = trainer.config.channel
    if validated := compare_schemes(model, images, channel):
        vars(model)["validated"] = validated
        best = max(trainer.log.checks, key=lambda check: check["validation_psnr_db"])
        weights.save(
            model, folder.weights, step=best["step"], validation_psnr_db=best["validation_psnr_db"]
        )
    results = []
    for setting, snrs in settings.items():
        results.append(
            evaluate(model, setting, images, np.linspace(*snrs, _POINTS), channel=channel)
        )
        results[-1].save(folder.validation(setting))
    curves.save(curves.overlay(results), folder.psnr_curve)
    curves.save(run.learning_curve(trainer.log.checks), folder.learning_curve)

    setting, snrs = next(iter(settings.items()))
    indices, pixels = next(images.batches(_PICTURED))
    received = {
        snr: next(send(model, setting, channel, pixels.to(trainer.device), snr, indices))[0].cpu()
        for snr in snrs
    }
    curves.save(run.reconstructions(pixels, received, str(setting)), folder.reconstructions)
    return results
