import hashlib
import http.server
import os
import pickle
import shutil
import tarfile
import threading

import numpy as np
import pytest
import torch
from PIL import Image, ImageCms

from stjscc.training.data import cifar as cifar_source
from stjscc.training.data.pictures import read_photo
from stjscc.training.data.splits import load_split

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
def server(archive, monkeypatch):
    """Serves `server.body` on localhost in place of the official address, and counts requests."""
    whole = archive.read_bytes()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.requests += 1
            self.send_response(200)
            self.send_header("Content-Length", str(len(whole)))
            self.end_headers()
            self.wfile.write(self.server.body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.body, server.requests = whole, 0
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(cifar_source, "URL", f"http://127.0.0.1:{server.server_port}/c.tar.gz")
        monkeypatch.setattr(cifar_source, "SHA256", hashlib.sha256(whole).hexdigest())
        yield server
        server.shutdown()


def test_cifar_by_name_is_downloaded_once(server, pixels):
    for name in ("cifar10", "CIFAR-10"):
        assert torch.equal(load_split(name, "test").items, pixels[200:])
    assert server.requests == 1


@pytest.mark.parametrize("damage", [lambda body: body[:1000], lambda body: body[::-1]])
def test_a_broken_download_leaves_nothing(server, damage, tmp_path):
    server.body = damage(server.body)
    with pytest.raises(OSError, match="could not download CIFAR-10"):
        load_split("cifar10", "test")
    assert not list((tmp_path / "cache").iterdir())


@pytest.fixture
def picture(pixels):
    return Image.fromarray(pixels[3, :, :20].permute(1, 2, 0).numpy())


def test_one_visible_picture_reads_the_same_however_it_is_stored(picture, tmp_path):
    def reads_as(name, image, expected, tolerance=0, **options):
        image.save(tmp_path / name, **options)
        got = read_photo(tmp_path / name).permute(1, 2, 0).numpy().astype(int)
        assert np.abs(got - np.asarray(expected.convert("RGB"))).max() <= tolerance, name

    for name in ("a.png", "Été 1.TIF", "a.bmp", "a.webp"):
        reads_as(name, picture, picture, lossless=True)
    reads_as("rgba.png", picture.convert("RGBA"), picture)
    reads_as("cmyk.tif", picture.convert("CMYK"), picture)
    reads_as("palette.png", picture.quantize(), picture.quantize())
    grey = picture.convert("L")
    reads_as("grey.png", grey, grey)
    reads_as("deep.png", Image.fromarray(np.asarray(grey).astype(np.uint16) * 257), grey)
    reads_as("clear.png", Image.new("RGBA", (4, 4), (9, 9, 9, 0)), Image.new("L", (4, 4), 255))
    exif = Image.Exif()
    exif[0x0112] = 6  # turn clockwise to view
    reads_as("turned.png", picture.transpose(Image.Transpose.ROTATE_90), picture, exif=exif)
    # A profile whose red and blue primaries have changed places.
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profile = srgb.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    reads_as("bgr.png", Image.merge("RGB", picture.split()[::-1]), picture, 1, icc_profile=profile)


def test_a_folder_is_split_by_photo_and_scored_whole(tmp_path):
    folder = tmp_path / "my photos"
    (folder / "trip").mkdir(parents=True)
    for shade, (name, size) in enumerate([("a.PNG", 80), ("b.png", 20), ("trip/c.png", 50)]):
        Image.new("L", (size, size + 3), shade).save(folder / name)
    (folder / "notes.txt").write_text("stray")
    (folder / "._a.png").write_bytes(b"what macOS leaves on a USB stick")
    train, validation, whole = (load_split(folder, split) for split in SPLITS)
    assert train.pixels.shape[1:] == (3, 32, 32)
    assert (train.pixels.unique().tolist(), validation.pixels.unique().tolist()) == ([0, 1], [2])
    assert whole.split == "all"
    assert [image.shape[2] for image in whole.items] == [80, 20, 50]
    os.truncate(folder / "b.png", 50)
    with pytest.raises(ValueError, match=r"cannot read the image .*b\.png"):
        load_split(folder, "train")


def test_arrays_in_either_layout(pixels, tmp_path):
    np.save("first.npy", pixels.numpy())
    np.save("last.npy", pixels.permute(0, 2, 3, 1).contiguous().numpy())
    for data in ("first.npy", "last.npy", pixels, pixels / 255):
        assert torch.equal(load_split(data, "validation").items, pixels[216:])
    np.save("float.npy", pixels.numpy() / 255)
    with pytest.raises(ValueError, match="must hold uint8 images"):
        load_split("float.npy", "train")
