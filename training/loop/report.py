"""What a finished run leaves to look at: validation curves and three pictures.

Where schemes compete for a link, their curves also go into the weights file.
"""

import numpy as np

from ..evaluation.evaluate import compare_schemes, evaluate
from ..evaluation.metrics import to_pixels
from ..evaluation.result import Result
from ..link.draws import SeededDraws
from ..link.model import inference
from ..link.simulate import Link, simulate
from ..models import weights
from ..models.card import card_of, channel_of
from .trainer import Trainer

_POINTS = 5
_PICTURED = 8


def write_report(trainer: Trainer, *, keep: bool) -> list[Result]:
    """Score the trainer's model across each SNR range, and draw. `keep` reuses a whole report."""
    folder, model, settings = trainer.folder, trainer.model, trainer.config.coverage
    files = [*map(folder.validation, settings), folder.reconstructions]
    if keep and all(file.exists() for file in files):
        return [Result.load(folder.validation(setting)) for setting in settings]

    from ..figures import curves, run  # matplotlib takes most of a second to import

    images = trainer.validation.first(trainer.affordable(passes=_POINTS))
    channel = trainer.channel
    card = card_of(model)
    if not card.envelope and (validated := compare_schemes(model, images, channel_of(card))):
        card.validated = validated
        best = trainer.log.best
        weights.save(
            model, folder.weights, step=best["step"], validation_psnr_db=best["validation_psnr_db"]
        )
    results = []
    for setting, snrs in settings.items():
        results.append(
            evaluate(model, setting, images, np.linspace(*snrs, _POINTS), channel=channel)
        )
        results[-1].save(folder.validation(setting))
    curves.save(curves.plot(results), folder.psnr_curve)
    curves.save(run.learning_curve(trainer.log.checks), folder.learning_curve)

    setting, snrs = next(iter(settings.items()))
    indices, pixels = next(images.batches(_PICTURED))
    received, draws = {}, SeededDraws(0, indices, device=trainer.device)
    for snr in snrs:
        with inference(model):
            link = Link(setting, snr, channel)
            (reception,) = simulate(model, link, pixels.to(trainer.device), draws)
        received[snr] = to_pixels(reception.images).cpu()
    curves.save(run.reconstructions(pixels, received, str(setting)), folder.reconstructions)
    return results
