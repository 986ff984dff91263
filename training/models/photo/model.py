"""The photo model as the rest of the package sees it."""

import copy
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction

import numpy as np
import torch
from torch import Tensor

from ....fast.channel import SNR
from ....reference import LEARNED
from ...data import CROP
from ...data.pictures import check_images
from ...link.channel import RAYLEIGH, Channel
from ...link.setting import Setting, Size
from ..base import BuiltInModel
from ..blocks import Block
from ..card import Colour, Envelope
from .exact import ExactBlock
from .frame import Frame
from .levels import ALL_LEVELS, OCTAVE
from .networks import Networks
from .planning import Outlook, plan
from .receiver import receive, receive_thumbnail
from .streams import Heard, by_use
from .transmitter import Transmitter

ENVELOPE = Envelope((Fraction(1, 96), Fraction(1, 2)), (-5, 30))

_HEADER_ENERGY = 600  # over the noise's, without fading


class PhotoModel(BuiltInModel):
    """A hybrid digital and analogue code that gives each part of a photo its share of the link.

    One set of weights serves every ratio, SNR, fixed scheme and number of antennas. `transmit` and
    `receive` use real codes, and have no gradients.

    Args:
        settings: What training validates on.
        width: Features of a 4×4 patch.
        encoder_depth: Blocks of the network before the channel.
        decoder_depth: Blocks of the one after it.
    """

    name = "photo"

    def __init__(
        self,
        settings: Setting | Iterable[Setting] = Setting(),  # noqa: B008
        width: int = 96,
        encoder_depth: int = 4,
        decoder_depth: int = 8,
    ) -> None:
        super().__init__(
            settings, width=width, encoder_depth=encoder_depth, decoder_depth=decoder_depth
        )
        self._check_size(encoder_depth + decoder_depth)
        self.prepare_for(self.settings)
        self.model_card.envelope = ENVELOPE
        self.networks, self.channel = Networks(**self.options), RAYLEIGH

    def for_channel(self, channel: Channel) -> "PhotoModel":
        """Return the same weights, with a transmitter that expects this channel's statistics."""
        told = copy.copy(self)
        told.channel = channel
        return told

    def check_setting(self, setting: Setting) -> None:
        if setting.scheme == LEARNED:
            raise ValueError("the photo model learns no code. Name a fixed scheme, or auto.")

    def transmit(self, images: Tensor, setting: Setting, snr_db: SNR) -> Tensor:
        """Turn (B, 3, H, W) images in [0, 1] into (B, Nt, k) samples with ‖S‖² ≤ Nt k each."""
        with self._inference(images.device):
            parts = [each.transmit() for each in self._transmitters(images, setting, snr_db)]
        return _batch(parts).to(images.device)

    def receive(
        self, Y: Tensor, H: Tensor, setting: Setting, snr_db: SNR, size: Size = (CROP, CROP)
    ) -> Tensor:
        """Rebuild images of `size` = (height, width) from Y, (B, Nr, k), and H."""
        return self.receive_with_losses(Y, H, setting, snr_db, size)[0]

    def receive_with_losses(
        self, Y: Tensor, H: Tensor, setting: Setting, snr_db: SNR, size: Size
    ) -> tuple[Tensor, Tensor]:
        """Return those, and for each whether its bits were lost, so that it is a thumbnail."""
        self.check_setting(setting)
        frame = Frame(setting, self.channel, size, self._colour, has_bits=True)
        self._check_reception(Y, H, setting, size, frame.k)
        Ys, Hs = (each.to("cpu", torch.complex64) for each in (Y, self._for_each(H, Y)))
        snrs, images, lost = self._per_image(snr_db, Y).tolist(), [], []
        with self._inference(Y.device):
            for heard in map(Heard, Ys, by_use(Hs, setting), snrs):
                image = receive(self.networks, frame, heard)
                lost.append(image is None)
                if image is None:
                    image = receive_thumbnail(self._frame(setting, size, heard.snr_db), heard)
                images.append(image[0].clamp_(0, 1))
        return _batch(images).to(Y.device), torch.tensor(lost, device=Y.device)

    def allocation(self, image: Tensor, setting: Setting, snr_db: float) -> Tensor:
        """Return the analogue values' channel uses per pixel, for each 16×16 block of an image."""
        with self._inference(image.device):
            (transmitter,) = self._transmitters(image[None], setting, snr_db)
            transmitter.transmit()
        return transmitter.uses_per_pixel()

    def merit(self, setting: Setting, snr_db: float) -> float:
        """Return the PSNR that the plan for a typical photo promises, up to a constant."""
        uses = float(setting.ratio) * _TYPICAL.sum()
        outlook = Outlook.of(setting, self.channel, snr_db, int(uses))
        best = plan(_TYPICAL, _TYPICAL_SIDE_BITS, uses, uses, outlook, side_price=1)
        if best is None:
            return -math.inf
        # On validation photos, the plan promises so many decibels too much for more streams.
        code = setting.code
        is_crowded = code.rate >= setting.nr and not (code.is_orthogonal or self.channel.csit)
        return -10 * math.log10(best.error) - math.log2(outlook.values_per_use) / 2 - is_crowded

    def stream_importance(self, setting: Setting) -> None:
        """Ask for equal power on the beams: the transmitter shares it out itself."""

    def hidden_matrices(self) -> list[Tensor]:
        """Return the weights that Muon should train."""
        blocks = (layer for layer in self.modules() if isinstance(layer, Block | ExactBlock))
        return [matrix for block in blocks for matrix in block.matrices()]

    def _transmitters(self, images: Tensor, setting: Setting, snr_db: SNR) -> Iterator[Transmitter]:
        self.check_setting(setting)
        check_images(images)
        for image, snr in zip(images, self._per_image(snr_db, images).tolist(), strict=True):
            frame = self._frame(setting, (images.shape[2], images.shape[3]), snr)
            outlook = Outlook.of(setting, self.channel, snr, frame.k)
            yield Transmitter(self.networks, frame, outlook, image[None])

    def _frame(self, setting: Setting, size: Size, snr_db: float) -> Frame:
        """Return the frame, without bits if they would take nearly all the energy that arrives."""
        energy = setting.uses_granted(size) * setting.nr * 10 ** (round(snr_db) / 10)
        paths = math.inf if self.channel.awgn else setting.nt * setting.nr
        needed = _HEADER_ENERGY * (1 + 7 / paths)
        return Frame(setting, self.channel, size, self._colour, has_bits=energy >= needed)

    @property
    def _colour(self) -> Colour:
        return self.model_card.mean_colour

    @contextmanager
    def _inference(self, device: torch.device) -> Iterator[None]:
        on_cpu, on_device = (torch.autocast(kind, enabled=False) for kind in ("cpu", device.type))
        with torch.no_grad(), on_cpu, on_device:
            yield


# The spreads of a million coefficients of photos are roughly log-normal.
_TYPICAL = np.exp(-(((ALL_LEVELS / OCTAVE + 2.2) / 2.0) ** 2) / 2)
_TYPICAL *= 1e6 / _TYPICAL.sum()
_TYPICAL_SIDE_BITS = 2e4


def _batch(parts: list[Tensor]) -> Tensor:
    return parts[0][None] if len(parts) == 1 else torch.stack(parts)  # a photo is large to copy
