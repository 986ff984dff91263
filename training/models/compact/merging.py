"""Several compact models as one, in which each keeps its own network."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import nn

from ...link.setting import Setting
from ..card import latent_format
from ..compact_1.model import FirstCompactModel
from .model import CompactModel

Compact = CompactModel | FirstCompactModel


def merge(models: Sequence[nn.Module]) -> Compact:
    """Return a model that serves each setting as the last model trained for it does.

    If the first was trained for every link, it serves all settings that are unlike the others'.
    """
    owners: dict[Setting, Compact] = {}
    for model in models:
        if not (isinstance(model, Compact) and model.trained_for):
            raise ValueError("only trained compact models can be joined.")
        if model.name != models[0].name:
            raise ValueError(
                f"{models[0].name} and {model.name} are different networks. To join a run with "
                "other weights, fine-tune it from them."
            )
        links = {(latent_format(setting), setting.nr) for setting in model.trained_for}
        owners = {s: owner for s, owner in owners.items() if (latent_format(s), s.nr) not in links}
        owners |= dict.fromkeys(model.trained_for, model)
    first = models[0]
    general = first if isinstance(first, CompactModel) and first.model_card.envelope else None
    kept = [general, *owners.values()] if general else [*owners.values()]
    options = [dict(shape) for shape in {tuple(m.options.items()) for m in kept}]
    if len(options) != 1:
        raise ValueError(f"joining takes models of one width and depth, not {options}.")

    trunk_for = {setting: model.parts(setting)[0] for setting, model in owners.items()}
    trunks = list(dict.fromkeys([*(general.networks[:1] if general else ()), *trunk_for.values()]))
    numbers = {setting: trunks.index(trunk) for setting, trunk in trunk_for.items()}
    cards = [model.model_card for model in kept]
    kind = CompactModel if isinstance(first, CompactModel) else FirstCompactModel
    with torch.random.fork_rng(devices=[]):
        merged = kind(numbers, **options[0])
    merged.model_card = replace(
        cards[0],
        trained_for={setting: model.trained_for[setting] for setting, model in owners.items()},
        channel=cards[0].channel if all(c.channel == cards[0].channel for c in cards) else None,
        data=list(dict.fromkeys(source for card in cards for source in card.data)),
        mean_colour=cards[-1].mean_colour,
        specialised=tuple(s for s, model in owners.items() if s in model.model_card.specialised),
    )
    if general and isinstance(merged, CompactModel):  # it may have no setting left of its own
        merged.networks[0].load_state_dict(trunks[0].state_dict())
    for setting, model in owners.items():
        mine, theirs = ((*m.parts(setting), m.code_for(setting)) for m in (merged, model))
        for part, source in zip(mine, theirs, strict=True):
            if isinstance(part, nn.Module) and isinstance(source, nn.Module):
                part.load_state_dict(source.state_dict())
    return merged.eval()
