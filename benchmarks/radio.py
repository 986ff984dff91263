"""The figures of docs/radio.md.

python benchmarks/radio.py quality PHOTO... [--weights W]    beside the ideal link, and with gaps
python benchmarks/radio.py finding                           weak frames, and noise alone
python benchmarks/radio.py memory PHOTO                      `stjscc receive` on 1 GB
python benchmarks/radio.py figure PHOTO                      docs/radio.png
"""

import re
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
from cyclopts import App

import stjscc
from stjscc import Setting
from stjscc.training.cli import main
from stjscc.training.data.pictures import read_photo
from stjscc.training.evaluation.metrics import mean_squared_error, psnr
from stjscc.training.link.model import for_size
from stjscc.training.link.simulate import Link
from stjscc.training.sending.agreement import decode, encode, to_unit_noise
from stjscc.training.sending.radio import preamble
from stjscc.training.sending.radio.frame import Frame
from stjscc.training.sending.radio.marker import read_header
from stjscc.training.sending.radio.receiver import find_frame

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "conformance"))

from air import Air, echoes, recorded, response, unit_echoes, white_frame  # noqa: E402
from helpers import gaussian  # noqa: E402

SETTINGS = [Setting("multiplexing", 1, 1), Setting("alamouti"), Setting("multiplexing")]
# Linux's figure for this program alone; `ru_maxrss` would start from its parent's.
_WITH_STATUS = "import stjscc.training.cli as c; c.main(); print(open('/proc/self/status').read())"
app = App()


class Trial:
    """One photo, coded once, over one draw of the echoes."""

    def __init__(self, model, pixels, link, rng):
        self.model, self.pixels, self.link, self.rng = for_size(model, pixels), pixels, link, rng
        S, agreed = encode(self.model, link, pixels)
        self.S, self.taps = S.numpy(), echoes(rng, link.setting.nr, link.setting.nt)
        self.heard = Air(link.snr_db).with_everything(rng)(
            Frame(agreed).samples(self.S), self.taps, rng
        )

    def ideal(self):
        """S over the same subcarriers in turn, with H known and nothing but noise."""
        setting, H = self.link.setting, response(self.taps)
        met = H[np.arange(self.S.shape[1]) // setting.code.slots % len(H)]
        noise_var = setting.nt / 10 ** (self.link.snr_db / 10)
        Y = np.einsum("krt,tk->rk", met, self.S)
        return self._psnr(Y + np.sqrt(noise_var) * gaussian(self.rng, *Y.shape), H, noise_var)

    def framed(self, gap=None):
        heard, count = self.heard.copy(), self.heard.shape[1] // 100
        start = self.rng.integers(20000, heard.shape[1] - 5000 - count)
        heard[:, start : start + count] *= gap is None
        if gap == "dropped":
            heard = np.delete(heard, slice(start, start + count), 1)
        arrival = find_frame(recorded(heard))
        return self._psnr(arrival.Y, arrival.H, 1)

    def _psnr(self, Y, H, noise_var):
        known = to_unit_noise(Y, H, noise_var, self.link.snr_db)
        received, _ = decode(self.model, self.link, *known, self.pixels.shape[1:])
        return float(psnr(mean_squared_error(self.pixels[None], received[None])))


@app.command
def quality(photos: list[Path], *, weights: str = "shipped"):
    model, rng = stjscc.load(weights), np.random.default_rng(0)
    pictures = [read_photo(photo) for photo in photos]
    print("| Link | SNR | Ideal | Frame | Worst loss | Zeroed, least | Dropped, least |")
    for setting in SETTINGS:
        for snr_db in (5, 13, 25):
            rows = []
            for pixels in pictures:
                with chdir(SCRATCH):
                    trial = Trial(model, pixels, Link(setting, snr_db), rng)
                    gaps = (None, "zeroed", "dropped") if snr_db == 13 else (None,)
                    rows.append([trial.ideal(), *map(trial.framed, gaps)])
            ideal, framed, *gaps = np.transpose(rows)
            cells = [f"{x:.2f}" for x in (ideal.mean(), framed.mean(), max(ideal - framed))]
            cells += [f"{each.mean():.2f}, {each.min():.2f}" for each in gaps]
            print(f"| {setting} | {snr_db} | {' | '.join(cells)} |", flush=True)


@app.command
def finding(frames: int = 500):
    rng = np.random.default_rng(0)
    with chdir(SCRATCH):
        for setting in SETTINGS[:2]:
            frame, _, sent = white_frame(setting)
            opening = sent[:, : 352 * (frame.marker + 4)]  # so that it has one chance, and not two
            for snr_db in (0, -3, -5, -7):
                found = 0
                for _ in range(frames):
                    taps = unit_echoes(rng, setting.nr, setting.nt)
                    heard = recorded(Air(snr_db).with_everything(rng)(opening, taps, rng))
                    found += any(read_header(heard, lock) for lock in preamble.search(heard))
                print(f"{setting}, {snr_db} dB: {found} of {frames} markers read", flush=True)
        locks = headers = 0
        for _ in range(100):
            noise = recorded(gaussian(rng, 1, 10**6))
            for lock in preamble.search(noise):
                locks, headers = locks + 1, headers + bool(read_header(noise, lock))
        print(f"100 million samples of noise: {locks} preambles, {headers} headers")


@app.command
def memory(photo: Path):
    rng, photo = np.random.default_rng(0), photo.resolve()
    with chdir(SCRATCH):
        heard = _heard(photo, rng)
        noise = heard[:, :1000].std() * gaussian(rng, 2, 10**6).astype(np.complex64)
        with Path("sent.sigmf-data").open("wb") as file:
            for part in (*[noise] * 63, heard):
                file.write(part.T.astype(np.complex64).tobytes())
        began, command = time.monotonic(), ["receive", "sent.sigmf-meta", "--out", "a.png"]
        status = subprocess.check_output([sys.executable, "-c", _WITH_STATUS, *command], text=True)
        size, seconds = Path("sent.sigmf-data").stat().st_size, time.monotonic() - began
        peak = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024
        print(f"{size / 1e9:.2f} GB in {seconds:.1f} s, with at most {peak / 1e9:.2f} GB of memory")


@app.command
def figure(photo: Path):
    photo = photo.resolve()
    with chdir(SCRATCH):
        heard = np.delete(_heard(photo, np.random.default_rng(1)), slice(150000, 152400), 1)
        heard.T.tofile("sent.sigmf-data")
        main(["receive", "sent.sigmf-meta", "--out", "a.png", "--plot", f"{ROOT}/docs/radio.png"])


def _heard(photo, rng):
    main(["transmit", str(photo), "--out", "sent.sigmf-meta", "--scheme=alamouti", "--snr=13"])
    sent = np.fromfile("sent.sigmf-data", np.complex64).reshape(-1, 2).T
    return Air(13).with_everything(rng)(sent, unit_echoes(rng, 2, 2), rng)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as SCRATCH:
        app()
