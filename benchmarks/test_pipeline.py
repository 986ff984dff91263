"""What lies around the networks: data, scoring, the codec and the command line."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import skimage.data
import torch
from PIL import Image

import stjscc
from stjscc.training.baselines.codecs import round_trip
from stjscc.training.baselines.hevc import Hevc
from stjscc.training.data.splits import load_split
from stjscc.training.models import weights

SETTING = stjscc.Setting()


def per_second(count):
    return lambda seconds: f"{count / seconds:.0f} images/s"


def command(arguments):
    line = [
        sys.executable,
        "-c",
        "from stjscc.training.cli import main; main()",
        *arguments.split(),
    ]
    return lambda: subprocess.run(line, check=True, capture_output=True)


def test_loading_bundled_photos(measure):
    measure("load the bundled training crops", lambda: load_split("bundled", "train"), rounds=3)


def test_loading_cifar(measure):
    for n in range(1, 6):
        np.ones((10_000, 3073), np.uint8).tofile(f"data_batch_{n}.bin")
    measure(
        "load 50,000 images in CIFAR-10's layout", lambda: load_split(Path(), "train"), rounds=3
    )


def test_evaluation(measure, device):
    model, images = stjscc.CompactModel(SETTING).to(device), load_split("bundled", "test")
    measure(
        "evaluate 1,000 images at one SNR",
        lambda: stjscc.evaluate(model, SETTING, images, 13, limit=1000),
        note=per_second(1000),
        rounds=3,
    )


def test_codec(measure):
    pytest.importorskip("av")
    pixels = load_split("bundled", "test").pixels[:128]
    work = "HEVC round trip of 128 images at QP 30, one thread"
    measure(work, lambda: round_trip(Hevc(), pixels, 30), note=per_second(128), rounds=3)


def test_help(measure):
    measure("stjscc --help", command("--help"), rounds=5)


def test_evaluate_command(measure):
    weights.save(stjscc.CompactModel(SETTING), "w.safetensors")
    np.save("images.npy", torch.randint(256, (1000, 3, 32, 32), dtype=torch.uint8).numpy())
    line = "evaluate --weights w.safetensors --data images.npy --snr 13 --device cpu"
    measure("stjscc evaluate, 1,000 images at one SNR", command(line), rounds=2)


@pytest.mark.parametrize("through", ["stjscc", "the command line"])
def test_sending_a_photo(measure, through):
    Image.fromarray(skimage.data.coffee()).resize((768, 512)).save("photo.png")
    line = command("send photo.png --out received.png --device cpu")
    call = (lambda: stjscc.send("photo.png")) if through == "stjscc" else line
    measure("send a 768×512 photo with the shipped model", call, through, rounds=2)
