"""`stjscc.join`: several runs as one weights file."""

from collections.abc import Iterable
from pathlib import Path

import torch

from .. import hardware
from ..data.splits import Data, select
from ..evaluation.evaluate import compare_schemes
from ..evaluation.result import Progress
from ..formats.atomic import StrPath
from ..models import weights
from ..models.card import channel_of
from ..models.compact.merging import merge


def join(
    runs: Iterable[StrPath],
    out: StrPath,
    data: Data = "bundled",
    *,
    limit: int | None = 1000,
    small: bool = False,
    device: str | torch.device | None = None,
    progress: Progress | None = None,
) -> None:
    """Write compact models that were trained for different settings as one.

    Args:
        runs: Run folders, weights files or shipped. Of two for one setting, the later counts.
        out: The new weights file, which must not exist.
        data: On whose validation images the schemes are compared, for `auto`.
        limit: Use only the first so many of them.
        small: Store hidden matrices in 8 bits and the rest in 16, in a third of the bytes.
        device: By default CUDA if there is one.
        progress: Called with the images done and their total.
    """
    out = Path(out).expanduser()
    if out.exists():
        raise FileExistsError(f"{out} exists. Choose another name.")
    models = [weights.load(run) for run in runs]
    if len(models) == 1 and models[0].model_card.envelope:  # the photo model is one of these
        weights.save(models[0], out, small=small)
        return
    model = merge(models).to(hardware.pick_device(device))
    card = model.model_card
    narrow = [s for s in card.trained_for if model.trunk_of(s) and s not in card.specialised]
    if narrow or not card.envelope:  # otherwise every network has a forecast of its own
        images = select(data, "validation", limit)
        card.validated = compare_schemes(model, images, channel_of(card), progress)
    weights.save(model, out, small=small)
