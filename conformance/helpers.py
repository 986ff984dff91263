"""What several test files share."""

import numpy as np
import pytest
import torch
from torch import nn

import stjscc
from stjscc import fast, reference

PAPER_SCHEMES = [("alamouti", 2), ("ostbc-1/2", 3), ("ostbc-3/4", 3), ("multiplexing", 2)]


def _scrambled():
    """A code with no structure: it mixes conjugates, antennas and slots, and is not orthogonal."""
    columns = np.linalg.qr(np.random.default_rng(1).normal(size=(8, 6)))[0] * np.sqrt(4 / 3)
    blocks = (columns[:4] + 1j * columns[4:]).T.reshape(2, 3, 2, 2)
    return reference.Code("scrambled", *blocks)


ORTHOGONAL = [
    reference.get_code(*scheme)
    for scheme in (*PAPER_SCHEMES[:3], ("ostbc-1/2", 4), ("ostbc-3/4", 4))
]
MULTIPLEXING = [reference.get_code("multiplexing", nt) for nt in (1, 2, 3, 4)]
SCRAMBLED = _scrambled()
GOLDEN = reference.get_code("golden")
CODES = [*ORTHOGONAL, *MULTIPLEXING, GOLDEN, SCRAMBLED]
WIDENED = [ORTHOGONAL[0].widened(4), MULTIPLEXING[0].widened(2), MULTIPLEXING[2].widened(8)]


def for_codes(codes=CODES):
    return pytest.mark.parametrize("code", codes, ids=lambda code: f"{code.name}-{code.nt}")


def gaussian(rng, *shape):
    """CN(0, 1) values that owe nothing to the code under test."""
    return (rng.normal(size=shape) + 1j * rng.normal(size=shape)) / np.sqrt(2)


def randomized(model):
    """Fresh compact models have branches at zero, which would hide faults in them."""
    with torch.no_grad():
        for parameter in model.parameters():
            if not parameter.any():
                parameter.normal_(0, 0.03)
    return model.eval()


class OwnModel(nn.Module):
    """What a user might write: it has the two methods and nothing else of ours."""

    def __init__(self, setting):
        super().__init__()
        self.encoder = nn.Conv2d(3, setting.values_per_patch, 4, stride=4)
        self.decoder = nn.ConvTranspose2d(setting.values_per_patch, 3, 4, stride=4)
        self.dropout = nn.Dropout(0.01)

    def transmit(self, images, setting, snr_db):
        z = fast.to_symbols(self.dropout(self.encoder(images - 0.5)).flatten(1))
        return fast.encode(setting.code, fast.normalize_power(z))

    def receive(self, Y, H, setting, snr_db, size):
        z_hat, _ = fast.equalize(setting.code, Y, H, snr_db)
        return self.decoder(fast.to_reals(z_hat).view(len(Y), -1, *setting.grid(size))) + 0.5


class Probe(nn.Module):
    """Sends white symbols, whatever the images are, and keeps what both ends had."""

    def transmit(self, images, setting, snr_db):
        shape = len(images), setting.latent_length(images.shape[2:])
        self.z = fast.normalize_power(fast.draw_noise(shape, torch.Generator().manual_seed(0)))
        self.S = fast.encode(setting.code, self.z)
        return self.S

    def receive(self, Y, H, setting, snr_db, size):
        self.Y, self.H = Y, H
        z_hat, self.error_var = fast.equalize(setting.code, Y, H, snr_db)
        self.errors = (z_hat - self.z).abs().square()
        return torch.zeros(len(Y), 3, *size)

    def over(self, channel, setting, snr_db=13, images=100, size=32, **options):
        """Evaluate in one batch, and keep the result too."""
        pixels = torch.zeros(images, 3, size, size, dtype=torch.uint8)
        options = {"batch_size": images, "structural": False} | options
        self.result = stjscc.evaluate(self, setting, pixels, snr_db, channel=channel, **options)
        return self
