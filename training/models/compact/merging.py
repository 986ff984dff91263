"""Several compact models as one, in which each keeps its own trunk."""

from collections.abc import Iterable

import torch
from torch import nn

from ...link.setting import Setting
from .heads import head_key
from .model import CompactModel


def merge(models: Iterable[nn.Module]) -> CompactModel:
    """Return a model that serves each setting as the last model trained for it does."""
    owners: dict[Setting, CompactModel] = {}
    for model in models:
        if not (isinstance(model, CompactModel) and model.trained_for):
            raise ValueError("only trained compact models can be joined.")
        heads = {head_key(setting) for setting in model.trained_for}
        owners = {
            setting: owner for setting, owner in owners.items() if head_key(setting) not in heads
        }
        owners |= dict.fromkeys(model.trained_for, model)
    options = [dict(shape) for shape in {tuple(m.options.items()) for m in owners.values()}]
    if len(options) != 1:
        raise ValueError(f"joining takes models of one width and depth, not {options}.")

    trunks = list(dict.fromkeys(model.parts(setting)[0] for setting, model in owners.items()))
    numbers = {setting: trunks.index(model.parts(setting)[0]) for setting, model in owners.items()}
    with torch.random.fork_rng(devices=[]):
        merged = CompactModel(numbers, **options[0])
    cards = [model.model_card for model in owners.values()]
    merged.model_card.data = list(dict.fromkeys(source for card in cards for source in card.data))
    merged.model_card.mean_colour = cards[-1].mean_colour
    if all(card.channel == cards[0].channel for card in cards):
        merged.model_card.channel = cards[0].channel
    for setting, model in owners.items():
        merged.trained_for[setting] = model.trained_for[setting]
        mine, theirs = ((*m.parts(setting), m.code_for(setting)) for m in (merged, model))
        for part, source in zip(mine, theirs, strict=True):
            if isinstance(part, nn.Module) and isinstance(source, nn.Module):
                part.load_state_dict(source.state_dict())
    return merged.eval()
