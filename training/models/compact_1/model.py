"""The compact model: small networks for any number of settings.

Each 4×4 patch is a token, and nothing is resampled. Only the first and last layers depend on the
latent's length, so each kind of link adds a thin head to a trunk that others share.
"""

import copy
import math
from collections.abc import Iterable, Mapping
from functools import partial

import torch
from torch import Tensor, nn

from .... import fast
from ...link.setting import Coverage, Setting, Size
from ..blocks import HEAD, reach
from ..card import latent_format
from ..patch_model import PatchModel
from ..patches import as_patches, blank_images, fill_by_tiles, in_turn
from .heads import Head, head_key
from .link_features import error_features, link_features, surplus
from .trunk import Trunk


class FirstCompactModel(PatchModel):
    """A network of about a million parameters that trains in minutes on a CPU.

    The encoder is told the mean SNR and the diversity. The decoder is also told what this draw
    of H leaves after equalising, which the paper's decoder is not.

    Args:
        settings: One setting or several, which share a trunk. A mapping gives each the number
            of its trunk, from 0.
        width: Features of a token, a multiple of 32.
        encoder_depth: Blocks in the encoder.
        decoder_depth: Blocks in the decoder.
    """

    name = "compact-1"

    def __init__(
        self,
        settings: Setting | Iterable[Setting] | Mapping[Setting, int],
        width: int = 128,
        encoder_depth: int = 4,
        decoder_depth: int = 4,
    ) -> None:
        super().__init__(
            settings, width=width, encoder_depth=encoder_depth, decoder_depth=decoder_depth
        )
        if width % HEAD:
            raise ValueError(
                f"the compact model's width must be a multiple of {HEAD}, not {width}."
            )
        numbers = self._number_trunks(settings, encoder_depth + decoder_depth)
        self.trunks = nn.ModuleList(Trunk(**self.options) for _ in {0, *numbers.values()})
        self.heads = nn.ModuleList()
        self._parts: dict[object, tuple[Trunk, Head]] = {}
        for setting, number in numbers.items():
            if head_key(setting) not in self._parts:
                self._add(setting, self.trunks[number], Head(setting, width))  # type: ignore[arg-type]

    def prepare_for(self, settings: Iterable[Setting]) -> None:
        """Add the heads that are missing, on the trunk of the most similar setting.

        Each is a copy of a head for the same latent format, or else fresh.
        """
        for setting in settings:
            similar = self.nearest(setting)
            trunk, head = self.parts(similar)
            if head_key(setting) not in self._parts:
                is_alike = latent_format(similar) == latent_format(setting)
                head = copy.deepcopy(head) if is_alike else Head(setting, self.options["width"])
                self._add(setting, trunk, head.to(trunk.waves.phases))
                self._add_code(setting)
                self.settings = (*self.settings, setting)

    def parts(self, setting: Setting) -> tuple[Trunk, Head]:
        """Return the layers that were built for a setting."""
        return self._parts[head_key(setting)]

    def trunk_of(self, setting: Setting) -> int:
        return list(self.trunks).index(self.parts(setting)[0])

    def analyse(self, images: Tensor, setting: Setting, snr_db: Tensor) -> Tensor:
        (trunk, head, seen), patches = self._serving(setting), as_patches(images)
        link = link_features(setting, snr_db, seen)
        condition = trunk.encoder_condition(head.encoder_condition(link), patches.shape[1:3])
        extra = 2 * head.folding.count if head.folding else 0
        latent = images.new_empty(*patches.shape[:3], setting.values_per_patch + extra)
        fill_by_tiles(
            latent, partial(trunk.encode, head), [condition], [patches], reach(trunk.encoder)
        )
        return head.folding.pack(latent, link) if head.folding else latent

    def synthesise(
        self, Y: Tensor, H: Tensor, setting: Setting, snr_db: Tensor, grid: Size
    ) -> Tensor:
        (trunk, head, seen), code = self._serving(setting), self.code_for(setting)
        antennas = max(known.nr for known in seen or [setting])
        if not code.is_orthogonal and H.ndim == 3 and antennas < (setting.streams or setting.nt):
            Y, H = _strongest_beams(Y, H, antennas)
        # Real values of unit variance, and the share of them that the equaliser leaves unknown.
        equalized = fast.to_reals(fast.equalize(code, Y, H, snr_db)[0]) * math.sqrt(2)
        equalized = equalized.unflatten(1, (*grid, -1))
        blocks = H if H.ndim == 4 else H[:, None]
        of_blocks = 2 * fast.error_covariance(code, blocks, snr_db[:, None])
        unknown = of_blocks.mean(1)  # this network is told one error for all blocks
        if code.is_orthogonal:
            unknown = unknown[:, :1, :1]
        features = [link_features(setting, snr_db, seen), error_features(unknown, seen)]
        # Statistics of the whole latent reveal by how much normalising the power has scaled it.
        mean = equalized.mean((1, 2))
        log_spread = (equalized.square().mean((1, 2)) - mean.square() + 1e-3).log() / 2
        summary = head.summary(torch.cat([mean, log_spread], 1))
        link = head.decoder_condition(torch.cat(features, 1)) + summary
        decode, told = partial(trunk.decode, head), [trunk.decoder_condition(link, grid), unknown]
        if head.folding:
            # Phases are trusted no more than in training, beyond which their layers add noise.
            phase_error = unknown * surplus(setting, snr_db, seen)[:, None, None]
            equalized = head.folding.unpack(equalized, phase_error)
        images = blank_images(equalized, grid)
        grids = [equalized]
        if head.cancels and H.ndim == 4:
            taken = in_turn(of_blocks, grid, setting.values_per_patch // (2 * code.m))
            grids.append(taken.expand(-1, *grid, *taken.shape[3:]))
        fill_by_tiles(as_patches(images), decode, told, grids, reach(trunk.decoder))
        return images

    def repeated_layers(self) -> list[nn.Module]:
        """Return the layers that are worth compiling."""
        trunks = (layer for layer in self.modules() if isinstance(layer, Trunk))
        return [layer for t in trunks for layer in (*t.encoder, *t.decoder, *t.demodulators)]

    def _add(self, setting: Setting, trunk: Trunk, head: Head) -> None:
        self.heads.append(head)
        self._parts[head_key(setting)] = trunk, head

    def _serving(self, setting: Setting) -> tuple[Trunk, Head, Coverage]:
        """Return the layers for the nearest setting, and what they have seen."""
        known = self.nearest(setting)
        return *self.parts(known), {
            s: v for s, v in self.trained_for.items() if head_key(s) == head_key(known)
        }


def _strongest_beams(Y: Tensor, H: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Combine the antennas into `count` beams, if more would separate more streams.

    A head that has only met overlapping streams misreads separated ones, but gains from the beams.
    """
    if count >= min(H.shape[-2:]):
        return Y, H
    beams = torch.linalg.svd(H, full_matrices=False).U[..., :count].mH
    return beams @ Y, beams @ H
