"""A file, an LDPC code and QAM as a model, so that they meet the link that the networks do."""

import math
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ... import fast
from ...fast.channel import SNR
from ..digital import Mcs, demodulate, modulate, symbol_count
from ..evaluation.metrics import to_pixels
from ..link.channel import Channel
from ..link.setting import Setting, Size
from ..models.card import ModelCard
from .adaptation import Choice, room, symbols
from .codecs import Codec
from .outage import Outage
from .tables import best_level, table


class Transceiver(nn.Module):
    """Sends each image's best file that fits, padded with zeros to a length that both ends know.

    Args:
        name: What results call it.
        codec: Makes the files.
        outage: What is shown where none fits or arrives.
        agreed: Gives the choice for a ratio and a mean SNR.
    """

    def __init__(
        self, name: str, codec: Codec, outage: Outage, agreed: Callable[[Setting, float], Choice]
    ) -> None:
        super().__init__()
        self.model_card = ModelCard(name)
        self.codec, self.outage, self.agreed = codec, outage, agreed
        self._shelf: _Shelf | None = None

    def scheme_for(self, setting: Setting, snr_db: float, channel: Channel) -> Setting:
        return self.agreed(setting, snr_db).setting

    def stream_importance(self, setting: Setting) -> None:
        """Every code block is spread over all streams, which get equal power."""

    def transmit(self, images: Tensor, setting: Setting, snr_db: SNR) -> Tensor:
        pixels, size = to_pixels(images), (images.shape[2], images.shape[3])
        if not (self._shelf and torch.equal(self._shelf.pixels, pixels)):
            self._shelf = _Shelf(self.codec, pixels)
        mcs, payload = self._format(setting, snr_db, size)
        z = torch.zeros(len(pixels), symbols(setting, size), dtype=torch.complex64)
        for row, file in self._shelf.best_files(payload).items():
            sent = torch.from_numpy(modulate(file.ljust(payload, b"\0"), mcs))
            z[row, : len(sent)] = fast.normalize_power(sent)
        return fast.encode(setting.code, z) if z.numel() else z.new_zeros(len(z), setting.nt, 0)

    def receive(self, Y: Tensor, H: Tensor, setting: Setting, snr_db: SNR, size: Size) -> Tensor:
        return self.receive_with_losses(Y, H, setting, snr_db, size)[0]

    def receive_with_losses(
        self, Y: Tensor, H: Tensor, setting: Setting, snr_db: SNR, size: Size
    ) -> tuple[Tensor, Tensor]:
        mcs, payload = self._format(setting, snr_db, size)
        files: list[bytes | None] = [None] * len(Y)
        if count := symbol_count(payload, mcs):
            heard = (values[:, :count].numpy() for values in _unbiased(setting, Y, H, snr_db))
            files = [_demodulate(z, noise, payload, mcs) for z, noise in zip(*heard, strict=True)]
        lost = torch.tensor([file is None for file in files])
        pixels = self.outage.shown((len(Y), 3, *size)).clone()
        if arrived := [file for file in files if file is not None]:
            pixels[~lost] = self.codec.decode(arrived, size)
        return pixels / 255, lost

    def _format(self, setting: Setting, snr_db: SNR, size: Size) -> tuple[Mcs, int]:
        choice = self.agreed(setting, float(torch.as_tensor(snr_db).flatten()[0]))
        return choice.mcs, room(choice, size)


class _Shelf:
    """A batch's files, each coded when it is first needed."""

    def __init__(self, codec: Codec, pixels: Tensor) -> None:
        self.codec, self.pixels, self.table = codec, pixels, table(codec, pixels)
        self._files: dict[tuple[int, int], bytes] = {}

    def best_files(self, payload: int) -> dict[int, bytes]:
        """Return the best file within so many bytes, for each image that has one."""
        columns = best_level(self.table, torch.full((len(self.pixels), 1), 8 * payload))[:, 0]
        wanted = [(row, column) for row, column in enumerate(columns.tolist()) if column >= 0]
        missing = [key for key in wanted if key not in self._files]
        for column in {column for _, column in missing}:
            keys = [key for key in missing if key[1] == column]
            pixels = self.pixels[[row for row, _ in keys]]
            files = self.codec.encode(pixels, self.codec.levels[column])
            self._files.update(zip(keys, files, strict=True))
        return {row: self._files[row, column] for row, column in wanted}


def _unbiased(setting: Setting, Y: Tensor, H: Tensor, snr_db: SNR) -> tuple[Tensor, Tensor]:
    """Return the equalised symbols at unit gain, and each one's noise and interference."""
    z_hat, errors = fast.equalize(setting.code, Y, H, snr_db)
    errors = errors.flatten(1).clamp(0, 1 - 1e-6)
    errors = errors.repeat(1, -(-z_hat.shape[1] // errors.shape[1]))[:, : z_hat.shape[1]]
    return z_hat / (1 - errors), errors / (1 - errors)


def _demodulate(
    received: NDArray[np.complex64], noise_var: NDArray[np.float32], size: int, mcs: Mcs
) -> bytes | None:
    """Also try the gains that scaling few symbols to full power leaves, if the QAM is so fine."""
    spread = math.sqrt(0.1 / len(received))  # of the amplitude: QAM's power has a variance of 0.4
    step = 0.3 * 10 ** (-mcs.threshold_db / 20)
    reach = round(3.5 * spread / step)
    for offset in sorted(range(-reach, reach + 1), key=abs):
        if payload := demodulate(received * (1 + offset * step), noise_var, size, mcs):
            return payload
    return None
