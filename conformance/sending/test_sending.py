"""`send`, `transmit` and `receive`, with the shipped weights."""

import os
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from skimage import data as skimage_data
from skimage.metrics import peak_signal_noise_ratio

import stjscc
from stjscc import Setting, reference
from stjscc.training.cli import main
from stjscc.training.data.pictures import read_photo


@pytest.fixture
def photo(monkeypatch):
    """It goes to the compact model, whose padding and exact power these tests check."""
    monkeypatch.setattr("stjscc.training.models.shipped.PHOTO_PIXELS", 128**2)
    array = skimage_data.coffee()[100:203, 200:350]
    Image.fromarray(array).save("photo.png")
    return array


def psnr_of(photo, path):
    return peak_signal_noise_ratio(photo, np.asarray(Image.open(path)))


def refused(command, capsys):
    capsys.readouterr()
    with pytest.raises(SystemExit):
        main(command.split())
    return capsys.readouterr().err


def test_send_prints_what_the_file_holds(photo, capsys):
    main(["send", "photo.png", "--out", "Reçu 1.PNG", "--seed", "3"])
    printed = capsys.readouterr().out
    delivery = stjscc.send("photo.png", seed=3)
    assert torch.equal(read_photo(Path("Reçu 1.PNG")), delivery.pixels)
    assert delivery.psnr_db == pytest.approx(psnr_of(photo, "Reçu 1.PNG"))
    assert delivery.psnr_db > 28
    assert delivery.true_ratio == pytest.approx(104 * 152 / (103 * 150) / 8)
    for text in ("alamouti 2×2", f"{delivery.psnr_db:.2f} dB", f"{delivery.capacity:.2f} bits"):
        assert text in printed
    assert stjscc.send("photo.png", seed=4).capacity != delivery.capacity


def test_send_meets_the_channel_that_evaluate_does(photo):
    image, setting = torch.tensor(photo).permute(2, 0, 1), Setting("multiplexing", nr=4)
    expected = stjscc.evaluate(stjscc.load(), setting, image[None], 9, seed=2).points[0].psnr_db
    for given in (image, image / 255):
        assert stjscc.send(given, setting, 9, seed=2).psnr_db == pytest.approx(expected)


@pytest.mark.parametrize("name", ["a.tif", "a.bmp", "a.webp"])
def test_other_formats_lose_nothing(name, photo):
    main(["send", "photo.png", "--out", name])
    assert torch.equal(read_photo(Path(name)), stjscc.send("photo.png").pixels)


def test_the_comparison_has_each_scheme_and_snr(photo):
    main(
        [
            "send",
            "photo.png",
            "--out",
            "a.png",
            "--nt",
            "3",
            "--compare",
            "c.svg",
            "--compare-snr",
            "-5",
            "10",
        ]
    )
    drawing = Path("c.svg").read_text(encoding="utf-8")
    assert all(name in drawing for name in ("multiplexing", "ostbc-1/2", "ostbc-3/4"))
    assert drawing.count("SNR -5 dB") == drawing.count("SNR 10 dB") == 3


def test_the_input_is_never_overwritten(photo, capsys):
    before = Path("photo.png").read_bytes()
    os.link("photo.png", "hard.png")
    Path("soft.png").symlink_to("photo.png")
    for options in ("./photo.png", "hard.png", "soft.png", "a.png --compare photo.png"):
        assert "would overwrite photo.png" in refused(f"send photo.png --out {options}", capsys)
    assert "would overwrite a.png" in refused("send photo.png --out a.png --compare a.png", capsys)
    assert "ends in .png" in refused("send photo.png --out a.jpg", capsys)
    assert Path("photo.png").read_bytes() == before


def test_no_output_replaces_a_file_of_another_kind(photo, capsys):
    main(["transmit", "photo.png", "--out", "sent.npz"])
    main(["transmit", "photo.png", "--out", "sent.npz"])
    assert np.load("sent.npz")["S"].flags.c_contiguous
    record()
    Path("notes.png").write_text("mine")
    Image.fromarray(photo).save("other.png")
    for command in (
        "transmit photo.png --out heard.npz",
        "send photo.png --out notes.png",
        "send photo.png --out a.png --compare other.png",
    ):
        assert "exists and is not a" in refused(command, capsys)


def test_what_cannot_be_finished_is_refused_before_the_work(capsys, monkeypatch):
    Image.new("L", (16_384, 1)).save("wide.png")
    Image.new("L", (1200, 600)).save("large.png")
    monkeypatch.setattr("stjscc.training.link.simulate.transmit", None)
    assert "WebP ends at 16,383" in refused("send wide.png --out a.webp", capsys)
    error = refused("send large.png --out a.png --scheme alamouti --nr 256", capsys)
    assert "69,120,000 received samples, past the limit" in error


def test_arrays_pillow_images_and_half_precision_are_sent_alike(photo):
    half = torch.tensor(photo).permute(2, 0, 1).half() / 255
    model = stjscc.load()
    scores = {stjscc.send(x, model=model).psnr_db for x in (photo, Image.fromarray(photo), half)}
    assert scores == {stjscc.send("photo.png", model=model).psnr_db}


def record(gain=1.0, snr_db=13, **changes):
    """Put the reference's channel between the two ends, and record it at some gain."""
    rng, S = np.random.default_rng(0), np.load("sent.npz")["S"]
    H, noise = reference.draw_channel(2, 2, rng), reference.draw_noise((2, S.shape[1]), rng)
    Y = reference.apply_channel(S, H, snr_db, noise)
    H = H * np.sqrt(10 ** (snr_db / 10) / 2)
    arrays = {"Y": gain * Y, "H": gain * H, "noise_var": abs(gain) ** 2} | changes
    np.savez("heard.npz", **{name: a for name, a in arrays.items() if a is not None})


@pytest.mark.parametrize("scheme", ["alamouti", "multiplexing"])
def test_the_ends_run_apart_at_any_gain(scheme, photo):
    main(f"transmit photo.png --out sent.npz --scheme {scheme}".split())
    S = np.load("sent.npz")["S"]
    assert (S.shape, np.mean(abs(S) ** 2)) == ((2, 104 * 152 * 3 // 8), pytest.approx(1, abs=1e-4))
    scores = []
    for gain in (1, 1e-25, 3e4j):
        record(gain)
        main(["receive", "sent.npz", "heard.npz", "--out", "a.png"])
        scores.append(psnr_of(photo, "a.png"))
    assert scores == pytest.approx([scores[0]] * 3, abs=0.01)
    assert scores[0] > 26

    np.savez("all.npz", **np.load("sent.npz"), Y=S, H=np.eye(2), noise_var=0)
    main(["receive", "all.npz", "--out", "clean.png"])
    assert psnr_of(photo, "clean.png") > scores[0] + 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"noise_var": None}, "no noise_var in sent.npz and heard.npz"),
        ({"noise_var": -10}, "not negative nor in dB"),
        ({"H": np.ones((4, 2))}, "H must be numbers of shape (2, 2)"),
        ({"Y": np.ones((5928, 2))}, "Y must be numbers of shape (2, 5928)"),
        ({"H": np.full((2, 2), np.nan)}, "H holds NaN"),
        ({"H": np.array([print], object)}, "not a .npz file of plain arrays"),
        ({"snr_db": 13, "size": (8, 8)}, "another size"),
    ],
)
def test_a_wrong_recording_is_named(changes, message, photo, capsys):
    main(["transmit", "photo.png", "--out", "sent.npz"])
    record(**changes)
    assert message in refused("receive sent.npz heard.npz --out a.png", capsys)
    assert not Path("a.png").exists()


def test_an_impossible_recording_is_refused_unless_the_user_insists(photo, capsys):
    main(["transmit", "photo.png", "--out", "sent.npz", "--scheme", "alamouti"])
    record()
    record(H=np.load("heard.npz")["H"].T)
    assert "H is transposed. --no-check" in refused(
        "receive sent.npz heard.npz --out a.png", capsys
    )
    main(["receive", "sent.npz", "heard.npz", "--out", "a.png", "--no-check"])
    assert psnr_of(photo, "a.png") < 20


def test_an_array_that_claims_a_huge_size_is_refused(photo, capsys):
    main(["transmit", "photo.png", "--out", "sent.npz"])
    with zipfile.ZipFile("claim.npz", "w") as archive, archive.open("Y.npy", "w") as file:
        header = {"descr": "<c8", "fortran_order": False, "shape": (2, 2**44)}
        np.lib.format.write_array_header_1_0(file, header)
    np.savez_compressed("packed.npz", Y=np.zeros(2**20))
    assert "claim.npz is not a .npz" in refused("receive sent.npz claim.npz --out a.png", capsys)
    assert "Y is far larger" in refused("receive sent.npz packed.npz --out a.png", capsys)


def test_receive_needs_the_setting_and_the_same_weights(photo, run, capsys):
    main(f"transmit photo.png --out sent.npz --weights {run.folder}".split())
    record()
    assert "Also name the file" in refused("receive heard.npz --out a.png", capsys)
    assert "other weights" in refused("receive sent.npz heard.npz --out a.png", capsys)
    main(f"receive sent.npz heard.npz --out a.png --weights {run.folder}".split())
    assert psnr_of(photo, "a.png") > 15
