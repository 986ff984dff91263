"""`transmit` and `receive` with frames: pictures, files and refusals."""

import hashlib
import json
import re
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import skimage.data
from air import Air, response, unit_echoes
from helpers import gaussian
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio

from stjscc.training.cli import main
from stjscc.training.sending.radio.body import Body
from stjscc.training.sending.radio.frame import Frame
from stjscc.training.sending.samples import read_agreement

STORED = Path(__file__).parents[1] / "stored"
SMALL = f"--weights {STORED / 'format-1/run'}"


@pytest.fixture
def photo():
    Image.fromarray(array := skimage.data.coffee()[100:140, 200:260]).save("photo.png")
    return array


def run(command):
    main(command.split())


def refused(command, capsys):
    capsys.readouterr()
    with pytest.raises(SystemExit):
        run(command)
    (line,) = capsys.readouterr().err.splitlines()
    return line


def picture(path="a.png"):
    return np.asarray(Image.open(path))


def samples(antennas=2, path="sent.sigmf-data"):
    return np.fromfile(path, np.complex64).reshape(-1, antennas).T


def describe(name, **fields):
    about = {"datatype": "cf32_le", "num_channels": 2, "version": "1.2.0"} | fields
    about = {f"core:{key}": value for key, value in about.items()}
    Path(f"{name}.sigmf-meta").write_text(json.dumps({"global": about, "captures": []}))


def test_a_photo_arrives_as_over_the_ideal_link_and_survives_an_overflow(capsys):
    Image.fromarray(photo := skimage.data.coffee()[:256, :384]).save("photo.png")
    rng, options = np.random.default_rng(0), "--scheme alamouti --snr 13"
    taps = unit_echoes(rng, 2, 2)
    run(f"transmit photo.png --out sent.npz {options}")
    S, H = np.load("sent.npz")["S"], response(taps)
    Y = np.einsum("krt,tk->rk", H[np.arange(S.shape[1]) // 2 % 240], S)
    np.savez("heard.npz", Y=Y + 0.1**0.5 * gaussian(rng, *Y.shape), H=H, noise_var=0.1)
    run("receive sent.npz heard.npz --out a.png")
    ideal = peak_signal_noise_ratio(photo, picture())

    run(f"transmit photo.png --out sent.sigmf-meta {options}")
    air = Air(13, 5000.5, 900, ppm=20, frequency=-2, dc_db=-10, level_db=-35)
    heard = air(samples(), taps, rng)
    describe("heard", datatype="ci16_le", sample_rate=3.2e6)
    for kept, loss in ((heard, 0.5), (np.delete(heard, np.s_[30000:30700], 1), 3)):
        (np.ascontiguousarray(kept.T).view("f4") * 2**15).astype("<i2").tofile("heard.sigmf-data")
        capsys.readouterr()
        run("receive heard.sigmf-meta --out a.png")
        assert peak_signal_noise_ratio(photo, picture()) > max(ideal - loss, 28)
    printed = capsys.readouterr()
    assert re.fullmatch(r"Samples were zeroed, dropped .* lost\.\n", printed.err)
    for line in (r"384×256 pixels by alamouti 2×2", r"-2\.00. subcarriers, or -(20,0|19,9).. Hz"):
        assert re.search(line, printed.out)
    assert float(re.search(r"SNR: +(.*) dB", printed.out)[1]) == pytest.approx(13, abs=0.4)
    assert f"True ratio: {samples().shape[1] * 0.75 / photo.size:.4f}" in printed.out


@pytest.mark.parametrize(
    ("weights", "options"),
    [
        ("paper.safetensors", "--scheme multiplexing"),
        ("joined.safetensors", "--scheme learned --rate 3/2"),
        ("run", "--scheme alamouti --snr 11.2345 --fading fast --coherence 7"),
    ],
)
def test_each_kind_of_model_gives_the_picture_of_bare_samples(weights, options, photo):
    weights = f"--weights {STORED / 'format-1' / weights}"
    for name in ("sent.npz", "sent.sigmf-meta"):
        run(f"transmit photo.png --out {name} {weights} {options}")
    rng, S = np.random.default_rng(0), np.load("sent.npz")["S"]
    np.savez("heard.npz", Y=S + 0.1**0.5 * gaussian(rng, *S.shape), H=np.eye(2), noise_var=0.1)
    Air(13)(samples(), np.eye(2)[..., None], rng).T.tofile("sent.sigmf-data")
    run(f"receive sent.npz heard.npz --out a.png {weights}")
    run(f"receive sent.sigmf-meta --out b.png {weights}")
    bare, framed = (peak_signal_noise_ratio(photo, picture(name)) for name in ("a.png", "b.png"))
    assert framed == pytest.approx(bare, abs=0.5)
    assert peak_signal_noise_ratio(picture("a.png"), picture("b.png")) > bare + 2


@pytest.mark.parametrize("colour", [0, 128])
def test_a_flat_photo_makes_a_usual_frame(colour):
    Image.new("RGB", (192, 128), (colour,) * 3).save("photo.png")
    run("transmit photo.png --out sent.sigmf-meta --weights shipped:photo --scheme alamouti")
    powers = abs(samples()) ** 2
    assert powers.max() <= min(1, 10**0.9 * powers.mean())
    run("receive sent.sigmf-meta --out a.png --weights shipped:photo")
    assert abs(picture() - float(colour)).mean() < 3


@pytest.mark.parametrize("datatype", ["cf32_le", "ci16_le"])
def test_sigmf_validates_what_is_written_and_raw_files_hold_the_same(datatype, photo):
    import sigmf

    run(f"transmit photo.png --out sent.sigmf-meta --datatype {datatype} --sample-rate 2e6 {SMALL}")
    described = sigmf.fromfile("sent.sigmf-meta")
    described.validate()
    assert (described.datatype, described.sample_rate) == (datatype, 2e6)
    run(f"receive sent.sigmf-data sent.sigmf-meta --out a.png {SMALL}")
    run(f"transmit photo.png --out sent.{datatype[:4]} {SMALL}")
    for n, antenna in enumerate(described.read_samples().T):
        raw = Path(f"sent-{n}.{datatype[:4]}").rename(f"ch{n}_usrp_samples.dat")
        values = (
            np.fromfile(raw, "<f4") if datatype == "cf32_le" else np.fromfile(raw, "<i2") / 2**15
        )
        assert np.array_equal(values[::2] + 1j * values[1::2], antenna)
        raw.write_bytes(raw.read_bytes() + bytes(99 * n))  # as a recorder that is killed leaves it
    run(f"receive ch0_usrp_samples.dat ch1_usrp_samples.dat --out b.png --plot c.svg {SMALL}")
    assert np.array_equal(picture(), picture("b.png"))
    assert "1 → 0" in Path("c.svg").read_text("utf-8")


def test_sigmf_may_name_its_samples_and_have_a_file_for_each_antenna(photo):
    run(f"transmit photo.png --out sent.sigmf-meta {SMALL}")
    run(f"receive sent.sigmf-meta --out a.png {SMALL}")
    for n, antenna in enumerate(samples()):
        antenna.tofile(f"{n}.bin")
        describe(n, num_channels=1, dataset=f"{n}.bin")
    run(f"receive 0.sigmf-meta 1.sigmf-meta --out b.png {SMALL}")
    assert np.array_equal(picture(), picture("b.png"))


def test_a_frame_replaces_a_frame_and_never_a_recording(photo, capsys):
    for name in 2 * ("sent.sigmf-meta", "sent.cf32"):
        run(f"transmit photo.png --out {name} {SMALL}")
    heard = Air(30)(samples(), np.eye(2)[..., None], np.random.default_rng(0))
    heard.T.tofile("sent.sigmf-data")
    heard[1].tofile("sent-1.cf32")
    before = {path: path.read_bytes() for path in Path().glob("sent*")}
    for name in ("sent.sigmf-meta", "sent.sigmf-data", "sent.cf32"):
        line = refused(f"transmit photo.png --out {name} --snr 9 {SMALL}", capsys)
        assert "exists and is not a frame" in line
    assert before == {path: path.read_bytes() for path in Path().glob("sent*")}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--out a.bin", "ends in .npz, .sigmf-meta, .cf32 or .ci16"),
        ("--out a.cf32 --datatype ci16_le", "--datatype ci16_le goes with a .sigmf-meta"),
        ("--out a.npz --sample-rate 1e6", "--sample-rate goes with a .sigmf-meta"),
        ("--out a.sigmf-meta --sample-rate nan", "--sample-rate must be from 1"),
        ("--out a.cf32 --nt 5 --scheme multiplexing", "up to 4 transmit antennas, not 5"),
        ("--out a.cf32 --channels h.npy", "no room for a file of channels"),
    ],
)
def test_transmit_refuses(options, cause, photo, capsys):
    np.save("h.npy", gaussian(np.random.default_rng(0), 9, 2, 2))
    assert cause in refused(f"transmit photo.png {options} --weights shipped:photo", capsys)
    assert not list(Path().glob("a*"))


def test_receive_refuses(photo, capsys):
    run(f"transmit photo.png --out sent.sigmf-meta {SMALL}")
    for name in ("empty.cf32", "a.sigmf", "a.npz"):
        Path(name).touch()
    for files, cause in (
        ("sent.sigmf-meta --weights shipped:photo", "other weights transmitted this photo"),
        ("missing.cf32", "no file at missing.cf32"),
        ("empty.cf32", "holds no samples"),
        ("photo.png", "no frame in photo.png"),
        ("a.sigmf", "is an archive"),
        ("a.npz --plot b.png", "--plot draws a radio's recording"),
    ):
        assert cause in refused(f"receive {files} --out a.png", capsys)
    for fields, cause in (
        ({"num_channels": 1}, "antenna count is wrong: sent.sigmf-meta holds 2 channels, not 1"),
        ({"num_channels": 0}, "not SigMF metadata: Expected `int` >= 1"),
        ({"datatype": "ci16_le"}, "holds cf32_le, not ci16_le"),
        ({"datatype": "cu8"}, "describes cu8. Record as cf32_le or ci16_le"),
        ({"dataset": "gone.bin"}, "gone.bin is missing"),
    ):
        describe("sent", **fields)
        assert cause in refused("receive sent.sigmf-meta --out a.png", capsys)
    assert not Path("a.png").exists()


def test_the_stored_frame_is_received():
    """It is never regenerated: a new format adds a new one."""
    run(f"receive {STORED / 'frame-1/sent.sigmf-meta'} --out a.png {SMALL}")
    sent = safetensors.torch.load_file(STORED / "format-1/signals.safetensors")["image"][0]
    assert np.mean((picture() / 255 - sent.permute(1, 2, 0).numpy()) ** 2) < sent.var() / 4


def test_frames_are_still_of_the_stored_format():
    source = STORED / "format-1/sent.npz"
    made = Frame(read_agreement([source])).samples(np.load(source)["S"])
    stored = np.fromfile(STORED / "frame-1/sent.sigmf-data", "<i2").reshape(-1, 2, 2) @ [1, 1j]
    assert abs(made.T * 2**15 - stored).max() < 1
    for layout in json.loads((STORED / "frame-1/longer-bodies.json").read_text("utf-8")):
        body = Body(layout["nt"], layout["k"], layout["slots"])
        grid = body.fill(np.arange(2, layout["k"] + 2, dtype=np.complex64))
        rounded = np.rint(4 * grid.view(np.float32)).astype("<i4")
        assert hashlib.sha256(rounded.tobytes()).hexdigest() == layout["sha256"]
