"""A frame from its files to the MMSE estimate, and the search through noise."""

import numpy as np
import pytest
import torch
from air import Air, recorded, unit_echoes, white_frame
from helpers import gaussian

from stjscc import Setting, fast
from stjscc.training.sending.radio import preamble
from stjscc.training.sending.radio.receiver import find_frame


def rate(samples):
    return lambda seconds: f"{samples / seconds / 1e6:.1f} million samples/s on each antenna"


@pytest.mark.parametrize("antennas", [1, 2, 4])
def test_a_frame(measure, antennas):
    rng, setting = np.random.default_rng(0), Setting("multiplexing", antennas, antennas)
    sent = white_frame(setting, (512, 768))[2]
    heard = recorded(Air().with_everything(rng)(sent, unit_echoes(rng, antennas, antennas), rng))

    def equalise():
        arrival = find_frame(heard)
        fast.equalize(setting.code, torch.from_numpy(arrival.Y), torch.from_numpy(arrival.H), 0.0)

    work = f"find and equalise a 768×512 frame, {antennas}×{antennas}"
    measure(work, equalise, note=rate(sent.shape[1]), rounds=15)


@pytest.mark.parametrize("antennas", [1, 2, 4])
def test_noise(measure, antennas):
    heard = recorded(gaussian(np.random.default_rng(0), antennas, 2**21))
    work = f"search the noise of {antennas} antennas"
    measure(work, lambda: list(preamble.search(heard)), note=rate(heard.length), rounds=5)
