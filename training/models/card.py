"""The model card: what a set of weights was trained for."""

import math
import os
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ...reference import Code
from ..link.channel import RAYLEIGH, Channel
from ..link.records import ChannelRecord
from ..link.setting import Coverage, Setting

if TYPE_CHECKING:
    from torch import nn

Curves = dict[Setting, dict[float, float]]
"""Settings, each with its mean PSNR by SNR."""


Colour = tuple[float, float, float]

CIFAR_MEAN = (0.491, 0.482, 0.447)
"""It stands in for the mean colour of weights that do not record theirs."""


def latent_format(setting: Setting) -> tuple[Code | None, Fraction]:
    """Return how symbols interfere, and their number per pixel value. Equal formats share weights.

    After combining, every orthogonal design is one scalar fading channel, whatever Nr is.
    """
    code = (replace(setting, nt=setting.streams, streams=None) if setting.streams else setting).code
    return None if code.is_orthogonal else code, code.rate * setting.ratio


def nearest(setting: Setting, known: Iterable[Setting]) -> Setting:
    """Return the known setting that is most like one: of its latent format, if there is any."""
    wanted = latent_format(setting)

    def distance(other: Setting) -> tuple[float | Fraction, ...]:
        found = latent_format(other)
        return (
            found != wanted,
            other.code.is_orthogonal != setting.code.is_orthogonal,
            abs(math.log(other.nr / setting.nr)),
            abs(other.nt - setting.nt),
            abs(found[1] - wanted[1]),
        )

    return min(known, key=distance)


class Envelope(NamedTuple):
    """The ratios and SNRs within which weights serve every scheme, antenna count and channel."""

    ratios: tuple[Fraction, Fraction]
    snr_db: tuple[float, float]


@dataclass
class ModelCard:
    """It is a model's attribute `model_card`, and is stored with its weights.

    Attributes:
        name: What results call the model.
        trained_for: The settings and SNR ranges of the latest training; empty before any.
        validated: Validation curves of the schemes that compete for a link, for `auto`.
        channel: That of the latest training, if it was recorded.
        data: The `label` of each data set that the weights are known to have been trained on.
        mean_colour: Of the training images, which is shown when nothing arrives.
        envelope: Of a model whose training does not depend on its settings.
        specialised: The settings whose networks were trained for every SNR, Nr and channel that
            their latent formats can meet.
    """

    name: str
    trained_for: Coverage = field(default_factory=dict)
    validated: Curves = field(default_factory=dict)
    channel: ChannelRecord | None = None
    data: list[str] = field(default_factory=list)
    mean_colour: Colour = CIFAR_MEAN
    envelope: Envelope | None = None
    specialised: tuple[Setting, ...] = ()

    def has_seen(self, data: str) -> bool:
        """Say whether training read a data set, or a folder that holds it."""
        return any(label(str(each)) in self.data for each in (data, *Path(data).parents))

    def is_extrapolated(
        self, setting: Setting, snr_db: float, channel: ChannelRecord
    ) -> bool | None:
        """Say whether the antennas, SNR or channel lie outside training; None if unknown."""
        if self.envelope:
            (least, most), (low, high) = self.envelope
            return not (least <= setting.ratio <= most and low <= snr_db <= high)
        if not self.trained_for:
            return None
        if shareable(channel) != (
            self.channel or {}
        ):  # weights that do not say count as Rayleigh's
            return True
        return not any(
            (latent_format(known), known.code.rate, known.nt, known.nr)
            == (latent_format(setting), setting.code.rate, setting.nt, setting.nr)
            and low <= snr_db <= high
            for known, (low, high) in self.trained_for.items()
        )


def channel_of(card: ModelCard) -> Channel:
    """Return the channel of a card's curves. Rayleigh fading stands in for a file of channels."""
    recorded: dict[str, Any] = dict(card.channel or {})
    return RAYLEIGH if "matrices" in recorded else Channel(**recorded)


def shareable(channel: ChannelRecord) -> ChannelRecord:
    """Return a channel as a card keeps it."""
    return channel | {"matrices": label(channel["matrices"])} if "matrices" in channel else channel


def label(source: str) -> str:
    """Return a name that tells one path from another, and shows no more than its last part."""
    return f"{Path(source).name}#{zlib.crc32(os.fsencode(source)):08x}"


def card_of(model: "nn.Module") -> ModelCard:
    """Return a model's card. A user's own model has a blank one until it is trained or loaded."""
    card = getattr(model, "model_card", None)
    return card if isinstance(card, ModelCard) else ModelCard(type(model).__name__)


def set_card(model: "nn.Module", card: ModelCard) -> None:
    """Give any module a card."""
    model.model_card = card  # type: ignore[assignment]
