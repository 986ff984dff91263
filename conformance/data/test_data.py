import hashlib
import http.server
import io
import os
import pickle
import shutil
import tarfile
import threading

import numpy as np
import pytest
import torch
from PIL import Image

from stjscc.training.data import cifar as cifar_source
from stjscc.training.data import kodak
from stjscc.training.data.splits import load_prior, load_split

SPLITS = ("train", "validation", "test")


def fingerprints(images):
    return {image.numpy().tobytes() for image in images}


@pytest.fixture
def archive(cifar, tmp_path):
    with tarfile.open(tmp_path / "cifar-10-binary.tar.gz", "w:gz") as file:
        file.add(cifar, cifar.name)
    return tmp_path / "cifar-10-binary.tar.gz"


@pytest.fixture
def pickles(pixels, tmp_path):
    folder = tmp_path / "torchvision" / "cifar-10-batches-py"
    folder.mkdir(parents=True)
    names = [*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]
    for protocol, (name, batch) in enumerate(zip(names, pixels.split(40), strict=True)):
        content = {"data": batch.flatten(1).numpy(), "labels": [7] * 40}
        (folder / name).write_bytes(pickle.dumps(content, protocol))
    return folder


def test_every_layout_of_cifar_gives_the_same_disjoint_splits(pixels, cifar, archive, pickles):
    expected = pixels.split([180, 20, 40])
    for source in (cifar, cifar.parent, archive, pickles, pickles.parent):
        for split, images in zip(SPLITS, expected, strict=True):
            loaded = load_split(source, split)
            assert loaded.split == split
            assert torch.equal(loaded.items, images)


def test_bundled_splits_share_no_crop():
    train, validation, test = (fingerprints(load_split("bundled", s).pixels) for s in SPLITS)
    assert min(len(train) // 10, len(validation), len(test)) > 1000
    assert not (train & validation)
    assert not (train & test)
    assert not (validation & test)


def test_damaged_cifar_is_named(cifar, archive, tmp_path):
    batch = shutil.copytree(cifar, tmp_path / "copy") / "data_batch_3.bin"
    for size, message in [(3073 * 7, r"data_batch_3 is cut short"), (5000, r"3\.bin is damaged")]:
        os.truncate(batch, size)
        with pytest.raises(ValueError, match=message):
            load_split(batch.parent, "train")
    batch.unlink()
    with pytest.raises(ValueError, match="lacks data_batch_3"):
        load_split(batch.parent, "train")
    os.truncate(archive, archive.stat().st_size // 2)
    with pytest.raises(ValueError, match="damaged archive"):
        load_split(archive, "train")


def test_a_pickle_cannot_run_code(pickles, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (pickles / "test_batch").write_bytes(pickle.dumps({"data": MakesFolder()}))
    with pytest.raises(ValueError, match="mkdir, which is not a NumPy array"):
        load_split(pickles, "test")
    assert not (tmp_path / "ran").exists()


@pytest.fixture
def server(monkeypatch):
    """Serves `server.files` on localhost, and counts requests."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.requests += 1
            if (body := self.server.files.get(self.path[1:])) is None:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Length", str(self.server.promised or len(body)))
            self.end_headers()
            return self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests, server.promised = {}, 0, None
        server.url = f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


@pytest.fixture
def cifar_server(server, archive, monkeypatch):
    whole = server.files["c.tar.gz"] = archive.read_bytes()
    server.promised = len(whole)
    monkeypatch.setattr(cifar_source, "URL", server.url + "c.tar.gz")
    monkeypatch.setattr(cifar_source, "SHA256", hashlib.sha256(whole).hexdigest())
    return server


@pytest.fixture
def kodak_server(server, pixels, monkeypatch):
    """Three small pictures stand in for the photos."""
    arrays = pixels[:3].permute(0, 2, 3, 1).numpy()
    for number, array in enumerate(arrays, 1):
        Image.fromarray(array).save(file := io.BytesIO(), "PNG")
        server.files[f"kodim{number:02}.png"] = file.getvalue()
    monkeypatch.setattr(kodak, "URL", server.url)
    monkeypatch.setattr(kodak, "DIGESTS", [hashlib.sha256(a.tobytes()).hexdigest() for a in arrays])
    return server


def test_kodak_is_downloaded_once_and_mended(kodak_server, pixels, tmp_path, monkeypatch):
    for name, requests in (("kodak", 3), ("Kodak", 3), ("kodak", 4)):
        if requests == 4:
            os.truncate(tmp_path / "cache/kodak/kodim02.png", 500)
        images = load_split(name, "test")
        assert torch.equal(torch.stack(list(images.items)), pixels[:3])
        assert (images.data, images.split, kodak_server.requests) == ("kodak", "test", requests)
    monkeypatch.setattr("stjscc.training.data.splits.bundled_photos", lambda split: pixels[:1])
    assert load_prior(images, None).data == "bundled"
    with pytest.raises(ValueError, match="kodak is for scoring only"):
        load_split("kodak", "train")


@pytest.mark.parametrize("fault", ["another photo", "a web page", "absent"])
def test_a_wrong_kodak_photo_is_not_kept(kodak_server, fault, tmp_path):
    wrong = {"another photo": kodak_server.files["kodim03.png"], "a web page": b"<html>"}
    kodak_server.files["kodim02.png"] = wrong.get(fault)
    with pytest.raises(OSError, match=r"could not download Kodak's photos.*kodim02\.png"):
        load_split("kodak", "test")
    assert [path.name for path in (tmp_path / "cache/kodak").iterdir()] == ["kodim01.png"]


def test_cifar_by_name_is_downloaded_once(cifar_server, pixels):
    for name in ("cifar10", "CIFAR-10"):
        assert torch.equal(load_split(name, "test").items, pixels[200:])
    assert cifar_server.requests == 1


@pytest.mark.parametrize("damage", [lambda body: body[:1000], lambda body: body[::-1]])
def test_a_broken_download_leaves_nothing(cifar_server, damage, tmp_path):
    cifar_server.files["c.tar.gz"] = damage(cifar_server.files["c.tar.gz"])
    with pytest.raises(OSError, match="could not download CIFAR-10"):
        load_split("cifar10", "test")
    assert not list((tmp_path / "cache").iterdir())


def test_arrays_in_either_layout(pixels, tmp_path):
    np.save("first.npy", pixels.numpy())
    np.save("last.npy", pixels.permute(0, 2, 3, 1).contiguous().numpy())
    for data in ("first.npy", "last.npy", pixels, pixels / 255):
        assert torch.equal(load_split(data, "validation").items, pixels[216:])
    np.save("float.npy", pixels.numpy() / 255)
    with pytest.raises(ValueError, match="must hold uint8 images"):
        load_split("float.npy", "train")
