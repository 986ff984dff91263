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
from .scaling import halved, resize
from .streams import Heard
from .tiled import Tiled
from .transform import BLOCK, to_images


def receive(networks: Networks, frame: Frame, heard: Heard) -> Tensor | None:
    """Return the image, or None if the header or the bits are lost."""
    if not (found := frame.find_header(heard)):
        return None
    header, start = found
    mcs = MCS[header.mcs]
    payload = frame.receive_bytes(heard.part(start), header.size, mcs, header.boost / 4)
    if payload is None:
        return None
    start += frame.uses(header.size, mcs)

    decoder, tiled = entropy.Decoder(payload), Tiled(networks, halved(frame.size, header.halvings))
    side = torch.zeros(1, *tiled.grid, SIDE)
    if payload:
        side = decoder.side(networks.context, tiled.grid, header.point().conditions())
    levels, means = tiled.predict(side, header)
    quantiser = Quantiser(levels, header.rest)
    analogue = Analogue(levels, frame.analogue, frame.room - start)
    residuals = analogue.receive(
        heard.part(start), PowerLaw(header.slope, header.noise, header.tilt)
    )
    quantiser.restore(residuals, decoder.indices(quantiser.scales))
    image = tiled.synthesise(residuals.view(levels.shape), means, levels, header)
    return resize(image, frame.size)


def receive_thumbnail(frame: Frame, heard: Heard) -> Tensor:
    """Return the image that needs no bits."""
    small = to_images(frame.thumbnail.receive(heard.part(frame.room)))
    padded = functional.interpolate(small, scale_factor=BLOCK, mode="bicubic")
    return padded[..., : frame.size[0], : frame.size[1]]
