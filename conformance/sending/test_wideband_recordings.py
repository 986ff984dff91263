"""Recordings with an H for each block, and the channel that `receive` is told."""

from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import CODES, WIDENED, OwnModel, gaussian

from stjscc import Channel, Setting, reference
from stjscc.training.link.simulate import Link
from stjscc.training.link.statistics import typical_channels
from stjscc.training.sending import excerpt, samples
from stjscc.training.sending.consistency import check_wideband_recording

ALAMOUTI = reference.get_code("alamouti")


def record(rng, code, nr, turns, blocks, snr_db=13.0):
    """Return Y and H at unit noise, for symbols whose power falls by 40 dB."""
    z = gaussian(rng, blocks * code.m) * np.geomspace(1, 0.01, blocks * code.m)
    S = reference.encode(code, reference.normalize_power(z))
    H = gaussian(rng, turns, nr, code.nt) * np.sqrt(10 ** (snr_db / 10) / code.nt)
    noise = gaussian(rng, nr, S.shape[1])
    return reference.apply_channel(S, H, 10 * np.log10(code.nt), noise, code.slots), H


def test_right_recordings_pass():
    """H may be an estimate from Nt pilots, and noise_var 2 dB off. One matrix is a flat channel."""
    rng = np.random.default_rng(0)
    for code in 20 * (CODES + WIDENED):
        nr, turns, blocks = (rng.choice(n) for n in ([1, 2, 4, 8], [1, 2, 7, 200], [1, 5, 40, 100]))
        Y, H = record(rng, code, nr, turns, blocks, rng.uniform(-5, 40))
        H = H + rng.integers(2) * gaussian(rng, *H.shape) / code.nt**0.5
        noise_var, told = 10 ** rng.choice([-0.2, 0, 0.2]), rng.choice([code, None])
        check_wideband_recording(Y, H, noise_var, told, code.slots)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda Y, H: (Y, H.conj(), 1), "H is conjugated"),
        (lambda Y, H: (Y, H.mT, 1), "H is transposed"),
        (lambda Y, H: (np.roll(Y, 1, 1), H, 1), "delayed by a sample"),
        (lambda Y, H: (Y, H / 1000, 1), "gain of H"),
        (lambda Y, H: (Y, H, 13), "Is it in dB"),
        (lambda Y, H: (0 * Y, H, 1), "all zeros"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    Y, H = record(np.random.default_rng(0), ALAMOUTI, 2, 50, 192)
    with pytest.raises(ValueError, match=message):
        check_wideband_recording(*mistake(Y, H), ALAMOUTI, 2)


class Aware(OwnModel):
    """Keeps the statistics that each end was told, and what it was given to decode."""

    def __init__(self):
        super().__init__(Setting())
        self.told = []

    def for_channel(self, channel):
        self.told.append((channel.csit, typical_channels(Setting(), channel, 13, 384)))
        return self

    def receive(self, Y, H, setting, snr_db, size):
        self.given = Y, H
        return super().receive(Y, H, setting, snr_db, size)


@pytest.mark.parametrize("options", [{"fading": "fast", "pilots": 2}, {"matrices": "mine.npy"}])
def test_both_ends_are_told_one_channel_and_h_may_have_a_g_axis(options, pixels, monkeypatch):
    monkeypatch.setattr(excerpt, "MOST_ENTRIES", 100)
    rng, model = np.random.default_rng(0), Aware()
    np.save("mine.npy", gaussian(rng, 30, 5, 2, 2))
    link, files = (
        Link(Setting(), 13.0, Channel(**options, csit=True)),
        [Path("a.npz"), Path("b.npz")],
    )
    S = samples.transmit_to_file(model, link, pixels[0], files[0]).numpy()
    Path("mine.npy").unlink()
    H, noise = gaussian(rng, 7, 2, 2), gaussian(rng, 2, 384)
    Y = reference.apply_channel(S, H, 13, noise, slots=2)
    np.savez(files[1], Y=5 * Y, H=5 * H * (10**1.3 / 2) ** 0.5, noise_var=25)
    samples.receive_from_files(files, samples.read_agreement(files), [model], check=True)

    (sent_csit, at_transmitter), (csit, at_receiver) = model.told
    assert (sent_csit, csit, at_receiver.ndim) == (True, True, 4)
    assert torch.equal(at_transmitter, at_receiver)
    for given, expected in zip(model.given, (Y, H), strict=True):
        np.testing.assert_allclose(given[0], expected, rtol=1e-5)

    np.savez(files[1], Y=Y, H=np.moveaxis(H, 0, 2), noise_var=1)
    with pytest.raises(ValueError, match=r"\(2, 2\) or \(G, 2, 2\).*\(2, 2, 7\)"):
        samples.receive_from_files(files, samples.read_agreement(files), [model], check=True)
