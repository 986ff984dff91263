"""From Y and H to one picture."""

import torch
from torch import Tensor
from torch.nn import functional

from ...digital import MCS
from . import entropy
from .analogue import Analogue, PowerLaw
from .frame import Frame
from .hyperprior import SIDE
from .networks import Networks
from .quantiser import Quantiser
from .streams import Heard
from .tiled import Tiled
from .transform import BLOCK, to_images


def receive(networks: Networks, frame: Frame, heard: Heard) -> Tensor | None:
    """Return the padded image, or None if the header or the bits are lost."""
    if not (found := frame.find_header(heard)):
        return None
    header, start = found
    mcs = MCS[header.mcs]
    payload = frame.receive_bytes(heard.part(start), header.size, mcs, header.boost / 4)
    if payload is None:
        return None
    start += frame.uses(header.size, mcs)

    decoder, tiled = entropy.Decoder(payload), Tiled(networks, frame.grid)
    side = torch.zeros(1, *frame.grid, SIDE)
    if payload:
        side = decoder.side(networks.context, frame.grid, header.point().conditions())
    levels, means = tiled.predict(side, header)
    quantiser = Quantiser(levels, header.rest)
    analogue = Analogue(levels, frame.analogue, frame.room - start)
    residuals, errors = analogue.receive(
        heard.part(start), PowerLaw(header.slope, header.noise, header.tilt)
    )
    quantiser.restore(residuals, decoder.indices(quantiser.scales))
    return tiled.synthesise(residuals.view(levels.shape), means, errors.view(levels.shape), header)


def receive_thumbnail(frame: Frame, heard: Heard) -> Tensor:
    """Return the padded image that needs no bits."""
    small = to_images(frame.thumbnail.receive(heard.part(frame.room)))
    return functional.interpolate(small, scale_factor=BLOCK, mode="bicubic")
