"""A photo through GNU Radio. `make gnuradio-check` runs this, and `make test` does not."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import skimage.data
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio

from stjscc.training.cli import main

FLOWGRAPH = Path(__file__).with_name("flowgraph.py")


@pytest.mark.parametrize("snr_db", [13, 25])
@pytest.mark.parametrize(
    ("scheme", "antennas", "suffix"),
    [("multiplexing", 1, "ci16"), ("alamouti", 2, "cf32"), ("multiplexing", 4, "dat")],
)
def test_a_photo_arrives(scheme, antennas, suffix, snr_db, capsys):
    Image.fromarray(photo := skimage.data.coffee()).save("photo.png")
    options = f"--scheme {scheme} --nt {antennas} --nr {antennas} --snr {snr_db}"
    main(f"transmit photo.png --out sent.cf32 {options}".split())
    sent, heard = sorted(Path().glob("sent*")), [f"heard-{r}.{suffix}" for r in range(antennas)]
    command = [os.environ["GNURADIO_PYTHON"], "-I", FLOWGRAPH, str(snr_db), *sent, "--heard"]
    subprocess.run([*command, *heard], check=True)
    main(["receive", *heard, "--out", "a.png"])

    printed = capsys.readouterr()
    found = {name: float(x) for name, x in re.findall(r"(\w+): +([-+.\d]+) ", printed.out)}
    psnr_db = peak_signal_noise_ratio(photo, np.asarray(Image.open("a.png")))
    with capsys.disabled():
        print(f"\n{options}: SNR {found['SNR']} dB, PSNR {psnr_db:.2f} dB")
    assert not printed.err
    assert found["Frequency"] == pytest.approx(1.7, abs=0.002)
    assert found["Clock"] == pytest.approx(-20, abs=0.5)
    assert found["SNR"] == pytest.approx(snr_db, abs=1.5)
    assert psnr_db > 28
