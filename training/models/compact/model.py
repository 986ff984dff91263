"""The compact model as the rest of the package sees it."""

import copy
import math
from collections.abc import Iterable, Mapping
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from .... import fast
from ....fast._real import transform
from ...link.channel import RAYLEIGH, Channel
from ...link.model import device_of
from ...link.setting import Setting, Size
from ..blocks import HEAD, Block
from ..card import channel_of, latent_format
from ..patch_model import PatchModel
from ..patches import in_turn
from .any_link import MOST_COUPLED
from .covariance import Covariance, take, times
from .layering import has_whole_blocks, layering
from .link_features import link_features, modes, statistics
from .network import Encoder, Network
from .waves import Demodulator

_LENGTH = 96  # values of a patch: four streams at ratio 1/4
_ANY_LINK_DB = (-12, 36)  # the SNRs after combining that training on every link covers


class CompactModel(PatchModel):
    """A network of one or two million parameters that trains in minutes on a CPU.

    Both ends are told the mean SNR and the channel's statistics. The decoder is also told what
    this draw of H leaves after equalising, which the paper's decoder is not.

    Args:
        settings: One setting or several, which share a network. A mapping gives each the number
            of its network, from 0.
        width: Features of a token, a multiple of 32.
        encoder_depth: Blocks in the encoder.
        decoder_depth: Blocks in the decoder.
        length: The most values that a patch can send. By default 96, or what the settings need.
    """

    name = "compact"

    def __init__(
        self,
        settings: Setting | Iterable[Setting] | Mapping[Setting, int],
        width: int = 128,
        encoder_depth: int = 4,
        decoder_depth: int = 4,
        length: int = _LENGTH,
    ) -> None:
        super().__init__(
            settings, width=width, encoder_depth=encoder_depth, decoder_depth=decoder_depth
        )
        self.options["length"] = max(length, *(each.values_per_patch for each in self.settings))
        if width % HEAD:
            raise ValueError(
                f"the compact model's width must be a multiple of {HEAD}, not {width}."
            )
        self._numbers = self._number_trunks(settings, encoder_depth + decoder_depth)
        self.networks = nn.ModuleList(Network(**self.options) for _ in {0, *self._numbers.values()})
        self.channel = RAYLEIGH

    def for_channel(self, channel: Channel) -> Self:
        """Return the same weights, with both ends told this channel's statistics."""
        told = copy.copy(self)
        told.channel = channel
        return told

    def check_setting(self, setting: Setting) -> None:
        envelope = self.model_card.envelope
        if not envelope or self._is_known(setting):
            super().check_setting(setting)
            return
        (least, most), longest = envelope.ratios, self.options["length"]
        if setting.rate is not None:
            raise ValueError("these weights have learned no code. Train one, or name a scheme.")
        if not (least <= setting.ratio <= most and setting.values_per_patch <= longest):
            raise ValueError(
                f"these weights do not cover {setting}. They cover ratios from {least} to "
                f"{min(most, longest / (96 * setting.code.rate))} for this scheme."
            )
        if not has_whole_blocks(setting):
            raise ValueError(
                f"these weights do not cover {setting}. For this scheme, take a multiple of "
                f"{setting.code.m / (48 * setting.code.rate)}."
            )

    def prepare_for(self, settings: Iterable[Setting]) -> None:
        """Give each new setting the network that serves it now."""
        for setting in settings:
            if setting.values_per_patch > self.options["length"]:
                raise ValueError(
                    f"{setting} needs {setting.values_per_patch} values for a patch, and these "
                    f"weights have {self.options['length']}. Train a new model for it."
                )
            self._numbers.setdefault(setting, self.trunk_of(setting))
            self._add_code(setting)
        self.settings = tuple(self._numbers)

    def trunk_of(self, setting: Setting) -> int:
        if setting in self._numbers:
            return self._numbers[setting]
        is_apart = self._is_known(setting) or not self.model_card.envelope
        return self._numbers.get(self.nearest(setting), 0) if is_apart else 0

    def parts(self, setting: Setting) -> tuple[Network]:
        """Return the layers that serve a setting."""
        return (self.networks[self.trunk_of(setting)],)  # type: ignore[return-value]

    def analyse(self, images: Tensor, setting: Setting, snr_db: Tensor) -> Tensor:
        (network,), (link, count, _) = self.parts(setting), self._link(setting, snr_db)
        order, rotation = layering(setting, self.channel, images.device)
        latent = network.encode(images, link, count, setting.values_per_patch)
        return times(rotation[None, None, None], latent[..., order])

    def synthesise(
        self, Y: Tensor, H: Tensor, setting: Setting, snr_db: Tensor, grid: Size
    ) -> Tensor:
        code, values = self.code_for(setting), setting.values_per_patch
        order, rotation = layering(setting, self.channel, Y.device)
        order, back = order.expand(len(Y), -1), rotation.mT.to(self._dtype)
        equalised = fast.to_reals(fast.equalize(code, Y, H, snr_db)[0]) * math.sqrt(2)
        equalised = times(back[None, None, None], equalised.unflatten(1, (*grid, values)))

        errors = 2 * fast.error_covariance(code, H if H.ndim == 4 else H[:, None], snr_db[:, None])
        groups, size = rotation.shape[:2]
        if size == 1:
            blocks = in_turn(errors.diagonal(dim1=2, dim2=3).flatten(1), grid, values)
            blocks = blocks[..., None, None]
        else:
            blocks = _joined(in_turn(errors, grid, values // (2 * code.m)), groups, size)
            blocks = transform(back, transform(back, blocks).mT)
        return self.parts(setting)[0].decode(
            take(equalised, order.argsort()),
            Covariance(blocks, order),
            *self._link(setting, snr_db),
        )

    def merit(self, setting: Setting, snr_db: float) -> float:
        """Return the mean PSNR that weights which were trained on every link expect."""
        if setting.code.m > MOST_COUPLED and not setting.code.is_orthogonal:
            return -math.inf
        errors = 1 / (1 + 10 ** (snr_db / 10) * modes(setting, self.channel).gains.flatten(1))
        errors = errors.to(device_of(self), self._dtype)
        link = self._link(setting, errors.new_full((len(errors),), snr_db))[0]
        with torch.no_grad():
            log_mse = self.parts(setting)[0].forecast(
                link, errors, torch.ones_like(errors) / errors.shape[1]
            )
        return -10 / math.log(10) * float(log_mse.mean())

    def stream_importance(self, setting: Setting) -> None:
        """Ask for equal power on the beams: the encoder shares it out itself."""

    def hidden_matrices(self) -> list[Tensor]:
        matrices = super().hidden_matrices()
        for layer in self.modules():
            if isinstance(layer, Encoder):
                matrices.append(layer.from_waves.weight)
            elif isinstance(layer, Demodulator):
                matrices += [layer.up.weight, layer.down.weight]
        return matrices

    def repeated_layers(self) -> list[nn.Module]:
        """Return the layers that are worth compiling."""
        return [layer for layer in self.modules() if isinstance(layer, Block | Demodulator)]

    def _link(self, setting: Setting, snr_db: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return `Network.decode`'s link, count and surplus.

        A link that the weights have not met is described as the nearest one that they have. A
        better channel then still leaves less noise, and quality still rises.
        """
        told = statistics(setting, self.channel, snr_db.device)
        combined_db = snr_db + told[0]
        card = self.model_card
        is_general = card.envelope and self.trunk_of(setting) == 0
        if is_general or self.nearest(setting) in card.specialised:
            held = combined_db.clamp(*_ANY_LINK_DB)
        elif self.trained_for:
            known = self.nearest(setting)
            told = statistics(known, channel_of(card), snr_db.device)
            held = combined_db.clamp(*(end + told[0] for end in self.trained_for[known]))
        else:
            held = combined_db
        count = snr_db.new_full((len(snr_db), 1, 1, 1), setting.values_per_patch, dtype=torch.long)
        surplus = 10 ** ((combined_db - held).clamp(min=0) / 10)
        return link_features(told, held, count), count, surplus.view_as(count)

    def _is_known(self, setting: Setting) -> bool:
        return latent_format(setting) in map(latent_format, self.trained_for)


def _joined(blocks: Tensor, groups: int, size: int) -> Tensor:
    """Set a grid's matrices along the diagonals of larger ones, with zeros after the last."""
    each = size // blocks.shape[-1]
    blocks = functional.pad(blocks, (0, 0, 0, 0, 0, groups * each - blocks.shape[3]))
    spread = blocks.unflatten(3, (groups, each)).movedim(4, -1).diag_embed(dim1=4, dim2=6)
    return spread.flatten(6, 7).flatten(4, 5)
