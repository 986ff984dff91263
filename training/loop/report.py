"""What a finished run leaves to look at: validation curves and three pictures."""

import numpy as np

from ..evaluation.evaluate import evaluate, send
from ..evaluation.result import Result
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
    results = []
    for setting, snrs in settings.items():
        results.append(evaluate(model, setting, images, np.linspace(*snrs, _POINTS)))
        results[-1].save(folder.validation(setting))
    curves.save(curves.overlay(results), folder.psnr_curve)
    curves.save(run.learning_curve(trainer.log.checks), folder.learning_curve)

    setting, snrs = next(iter(settings.items()))
    indices, pixels = next(images.batches(_PICTURED))
    received = {
        snr: next(send(model, setting, pixels.to(trainer.device), snr, indices))[0].cpu()
        for snr in snrs
    }
    curves.save(run.reconstructions(pixels, received, str(setting)), folder.reconstructions)
    return results
