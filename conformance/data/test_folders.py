"""Finding the pictures in a folder."""

import os
from pathlib import Path

import pytest
from PIL import Image

from stjscc.training.data.folders import PhotoFiles
from stjscc.training.data.splits import load_split
from stjscc.training.loop.folder import RunFolder


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "my photos").mkdir()
    return tmp_path / "my photos"


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def listed(folder):
    return [path.relative_to(folder).as_posix() for path in PhotoFiles.under(folder).paths]


def test_a_folder_is_split_by_photo_and_scored_whole(folder):
    (folder / "trip").mkdir()
    for shade, (name, size) in enumerate([("a.PNG", 80), ("b.png", 20), ("trip/c.png", 50)]):
        Image.new("L", (size, size + 3), shade).save(folder / name)
    (folder / "notes.txt").write_text("stray")
    (folder / "._a.png").write_bytes(b"what macOS leaves on a USB stick")
    train, validation, whole = (load_split(folder, s) for s in ("train", "validation", "test"))
    assert train.pixels.shape[1:] == (3, 32, 32)
    assert (train.pixels.unique().tolist(), validation.pixels.unique().tolist()) == ([0, 1], [2])
    assert whole.split == "all"
    assert [image.shape[2] for image in whole.items] == [80, 20, 50]
    os.truncate(folder / "b.png", 50)
    with pytest.raises(ValueError, match=r"cannot read the image .*b\.png"):
        load_split(folder, "train")


def test_every_format_is_found_in_the_order_of_the_names(folder, caplog):
    names = ["a/z.jfif", "a b/c.HEIC", "a.avif", "b.gif", "c.png/d.ppm", "e10.jpg", "e9.jpg"]
    make(folder, *reversed(names), ".cache/a.png", ".DS_Store")
    assert listed(folder) == names
    assert not caplog.records


def test_linked_folders_are_read_and_loops_end(folder, tmp_path):
    make(tmp_path, "my photos/a.png", "elsewhere/b.png", "beside/c.png")
    for link, target in [
        ("my photos/more", "elsewhere"),
        ("my photos/same", "my photos"),
        ("my photos/up", "."),
        ("my photos/self", "my photos/self"),
        ("elsewhere/back", "my photos"),
    ]:
        (tmp_path / link).symlink_to(tmp_path / target)
    assert listed(folder) == ["a.png", "more/b.png"]


def test_a_file_with_several_names_is_listed_under_its_own(folder):
    make(folder, "m.png", "z/b.png")
    (folder / "a").symlink_to("z")
    (folder / "b.png").symlink_to("m.png")
    os.link(folder / "m.png", folder / "n.png")
    assert listed(folder) == ["m.png", "z/b.png"]


def test_only_a_runs_own_plots_are_left_out(folder):
    run = RunFolder(Path("runs/a"))
    make(folder, run.config, run.learning_curve, run.psnr_curve, run.reconstructions)
    make(folder, "config.json", "a.png", "b/reconstructions.png")
    assert listed(folder) == ["a.png", "b/reconstructions.png"]


def test_skipped_files_are_counted_once(folder, caplog):
    make(folder, "a.png", "notes.txt", "raw/a.cr3")
    (folder / "b.png").symlink_to("a.png")
    (folder / "c.png").symlink_to("gone.png")
    assert listed(folder) == listed(folder) == ["a.png"]
    message = f"skipped 4 files in {folder}: 1 listed already, 2 of another kind, 1 unreadable."
    assert [(r.levelname, r.getMessage()) for r in caplog.records] == [("WARNING", message)]


def test_a_folder_without_pictures_is_refused(folder):
    make(folder, "a.svg")
    with pytest.raises(ValueError, match=r"my photos holds neither CIFAR-10 nor images \(\.png"):
        PhotoFiles.under(folder)
