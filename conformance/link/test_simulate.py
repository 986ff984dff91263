"""One `simulate` under training, evaluation and `send`, and parts that it has never met."""

import pytest
import torch
from helpers import OwnModel
from torch.testing import assert_close

import stjscc
from stjscc import Channel, Setting, fast
from stjscc.training.link import draws, simulate
from stjscc.training.link.fading import NoFading
from stjscc.training.link.precoding import OpenLoop


class Listener(OwnModel):
    """Sends ones at any ratio, and keeps what it hears."""

    gain = 1

    def __init__(self):
        super().__init__(Setting())

    def transmit(self, images, setting, snr_db):
        k = setting.channel_uses(images.shape[2:])
        return self.gain * torch.ones(len(images), setting.nt, k, dtype=torch.complex64)

    def receive(self, Y, H, setting, snr_db, size):
        self.Y, self.H = Y, H
        return torch.zeros(len(Y), 3, *size) + 0 * self.decoder.bias.sum()


def test_a_long_transmission_meets_the_same_noise_in_send_and_evaluate(monkeypatch):
    model, photo = Listener(), torch.zeros(3, 64, 100)
    stjscc.evaluate(model, Setting(), photo[None], -50, structural=False)
    whole = model.Y
    monkeypatch.setattr(simulate, "_AT_A_TIME", 1000)
    monkeypatch.setattr(draws, "_AT_A_TIME", 777)
    stjscc.send(photo, Setting(), -50, model=model)
    assert_close(model.Y, whole)
    assert float(whole.abs().square().mean()) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    "use",
    [
        lambda model, pixels: stjscc.send(pixels[0], Setting(), model=model),
        lambda model, pixels: stjscc.evaluate(model, Setting(), pixels[:1]),
        lambda model, pixels: stjscc.train(model, Setting(), pixels, steps=1),
    ],
)
def test_every_use_checks_the_power(use, pixels):
    model = Listener()
    model.gain = 2
    with pytest.raises(ValueError, match="4 times the allowed power"):
        use(model, pixels)


def test_a_ratio_off_the_grid_serves_a_model_of_ones_own(pixels):
    assert (
        stjscc.evaluate(Listener(), Setting(ratio="1/10"), pixels[:2], 9).true_ratio == 306 / 3072
    )


def test_new_parts_need_no_edit_to_the_others():
    class Ones(NoFading):
        def check(self, setting):
            pass

    class FirstAntenna(OpenLoop):
        def amplitudes(self, S, known, setting, snr_db, importance):
            return torch.tensor([[2**0.5, 0]])

    class Mine(Channel):
        distribution, transmitter = Ones(), FirstAntenna()

    model = Listener()
    stjscc.send(torch.zeros(3, 32, 32), Setting(), 60, channel=Mine(), model=model)
    assert_close(model.H[0], torch.tensor([[2**0.5, 0j]] * 2))
    assert_close(model.Y.mean(), fast.to_symbols(torch.tensor([1e3, 0]))[0], atol=0.2, rtol=0)
