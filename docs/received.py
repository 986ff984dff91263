"""Draw the README's photo: `python docs/received.py`."""

from pathlib import Path

import skimage.data
import torch

import stjscc
from stjscc.training.figures import comparison, curves

SETTING = stjscc.Setting("alamouti", nt=2, nr=2, ratio="1/8")

photo = torch.tensor(skimage.data.coffee()).permute(2, 0, 1)
deliveries = {snr: stjscc.send(photo, SETTING, snr) for snr in (0, 13)}
row = {f"SNR {snr} dB: PSNR {d.psnr_db:.1f} dB": d.pixels for snr, d in deliveries.items()}
figure = comparison.side_by_side(photo, {"": row}, f"{SETTING}, one channel draw")
figure.set_size_inches(7.2, 2.1)
curves.save(figure, Path(__file__).with_name("received.png"))
