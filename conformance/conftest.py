import os
import signal

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, settings
from PIL import Image
from skimage import data as skimage_data

import stjscc

# The `device` fixture is only a name, so sharing it between examples is safe.
COMMON = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=80, derandomize=True, **COMMON)
settings.register_profile("thorough", max_examples=3000, derandomize=False, **COMMON)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


# A shell starts background jobs with Ctrl-C ignored, and the tests of interrupts need it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(params=["cpu", *(["cuda"] if torch.cuda.is_available() else [])])
def device(request):
    return request.param


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    monkeypatch.setenv("STJSCC_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


@pytest.fixture
def no_pictures(monkeypatch):
    """Drawing takes longer than a test's run does."""
    monkeypatch.setattr("stjscc.training.loop.train.write_report", lambda trainer, keep: [])


@pytest.fixture(scope="session")
def pixels():
    """240 different 32×32 pieces of a real photo, (240, 3, 32, 32)."""
    photo = np.asarray(Image.fromarray(skimage_data.astronaut()[:448]).reduce(2))
    pieces = torch.tensor(photo).unfold(0, 32, 12).unfold(1, 32, 12).flatten(0, 1)
    return pieces[torch.randperm(len(pieces), generator=torch.Generator().manual_seed(0))[:240]]


@pytest.fixture(scope="session")
def cifar(pixels, tmp_path_factory):
    """Those pieces in CIFAR-10's binary layout: five training batches and a test batch of 40."""
    folder = tmp_path_factory.mktemp("data") / "cifar-10-batches-bin"
    folder.mkdir()
    names = [*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]
    for name, batch in zip(names, pixels.split(40), strict=True):
        np.insert(batch.flatten(1).numpy(), 0, 7, axis=1).tofile(folder / f"{name}.bin")
    return folder


@pytest.fixture(scope="session")
def run(cifar, tmp_path_factory):
    """A short run of a narrow compact model on Alamouti 2×2. Tests must not change it."""
    out = tmp_path_factory.mktemp("runs") / "a"
    return stjscc.train(data=cifar, steps=150, width=32, batch_size=16, device="cpu", out=out)
