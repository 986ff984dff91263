"""Reading, converting and writing one picture."""

import logging
import os
import runpy
import struct
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
import pyvips
import tifffile
import torch
from PIL import Image, ImageCms
from skimage import data as skimage_data

from stjscc.training.data.pictures import (
    LOSSLESS,
    as_pixels,
    check_images,
    check_writable,
    read_photo,
    write_photo,
)
from stjscc.training.evaluation.metrics import to_pixels

ROWS, COLUMNS = np.mgrid[:24, :40]
RGB = np.dstack([30 + 5 * COLUMNS, 40 + 7 * ROWS, 220 - 2 * COLUMNS - 3 * ROWS]).astype(np.uint8)
GREY = (4 * COLUMNS + 3 * ROWS).astype(np.uint8)
ALPHA = np.where(COLUMNS < 10, 0, 255).astype(np.uint8)
ON_WHITE = np.where(ALPHA[..., None], RGB, 255)
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
# A profile whose red and blue primaries have changed places.
BGR = SRGB.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")


def assert_shows(pixels, expected, tolerance=0):
    expected = np.atleast_3d(expected).astype(int)
    assert (pixels.dtype, pixels.shape) == (torch.uint8, (3, *expected.shape[:2]))
    assert np.abs(pixels.permute(1, 2, 0).numpy() - expected).max() <= tolerance


def assert_reads(name, expected, tolerance=0):
    """The file shows the picture, and its Pillow image, loaded or not, gives the same pixels."""
    pixels = read_photo(Path(name))
    assert_shows(pixels, expected, tolerance)
    with Image.open(name) as unloaded, Image.open(name) as loaded:
        loaded.load()
        assert torch.equal(as_pixels(unloaded), pixels)
        assert torch.equal(as_pixels(loaded), pixels)


def refusal(name):
    with pytest.raises(ValueError, match=f"^cannot read the image {name}: [^\n]+\\Z") as caught:
        read_photo(Path(name))
    return str(caught.value)


def save(array, name, **options):
    Image.fromarray(array).save(name, **options)
    return name


def deep(array):
    return array.astype(np.uint16) * 257


def turn(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


def insert_chunk(name, at, kind, content):
    png, chunk = Path(name).read_bytes(), kind + content
    chunk = struct.pack(">I", len(content)) + chunk + struct.pack(">I", zlib.crc32(chunk))
    Path(name).write_bytes(png[:at] + chunk + png[at:])


@pytest.fixture
def picture(pixels):
    return Image.fromarray(pixels[3, :, :20].permute(1, 2, 0).numpy())


def test_one_visible_picture_reads_the_same_however_it_is_stored(picture):
    def reads_as(name, image, expected, tolerance=0, **options):
        image.save(name, **options)
        assert_reads(name, expected.convert("RGB"), tolerance)

    for name in ("a.png", "Été 1.TIF", "a.bmp", "a.webp", "a.ppm"):
        reads_as(name, picture, picture, lossless=True)
    reads_as("rgba.png", picture.convert("RGBA"), picture)
    reads_as("cmyk.tif", picture.convert("CMYK"), picture)
    reads_as("cmyk.jpg", picture.convert("CMYK"), picture, 3, quality=100)
    for name in ("palette.png", "palette.gif", "palette.bmp", "palette.tif"):
        reads_as(name, picture.quantize(), picture.quantize())
    grey = picture.convert("L")
    reads_as("grey.png", grey, grey)
    for name in ("deep.png", "deep.tif", "deep.pgm"):
        reads_as(name, Image.fromarray(deep(np.asarray(grey))), grey)
    reads_as("clear.png", Image.new("RGBA", (4, 4), (9, 9, 9, 0)), Image.new("L", (4, 4), 255))
    reads_as("half.png", Image.new("LA", (4, 4), (55, 51)), Image.new("L", (4, 4), 215))
    reads_as("turned.png", picture.transpose(Image.Transpose.ROTATE_90), picture, exif=turn(6))
    for name in ("bgr.png", "bgr.tif", "bgr.webp"):
        swapped = Image.merge("RGB", picture.split()[::-1])
        reads_as(name, swapped, picture, 1, icc_profile=BGR, lossless=True)


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("subsampling", ["4:4:4", "4:2:2", "4:2:0"])
def test_jpeg_decodes_to_the_very_pixels_that_stored_checksums_cover(subsampling, progressive):
    photo = skimage_data.coffee()[100:203, 200:351]
    with Image.open(save(photo, "a.jpg", subsampling=subsampling, progressive=progressive)) as file:
        assert_reads("a.jpg", np.asarray(file))


@pytest.mark.parametrize("name", ["photo.jfif", "photo.avif"])
def test_lossy_formats(name):
    with Image.open(save(RGB, name, quality=100, subsampling="4:4:4")) as image:
        assert_shows(read_photo(Path(name)), RGB, 4)
        assert_shows(as_pixels(image), RGB, 4)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1)])
def test_a_side_of_one_pixel(shape):
    for array in (GREY[: shape[0], : shape[1]], RGB[: shape[0], : shape[1]]):
        assert_reads(save(array, "a.png"), array)


@pytest.mark.parametrize(
    ("orientation", "store"),
    [
        (1, np.asarray),
        (2, np.fliplr),
        (3, lambda a: np.rot90(a, 2)),
        (4, np.flipud),
        (5, lambda a: a.swapaxes(0, 1)),
        (6, np.rot90),
        (7, lambda a: np.rot90(a, 2).swapaxes(0, 1)),
        (8, lambda a: np.rot90(a, -1)),
    ],
)
def test_every_orientation(orientation, store):
    for name in ("a.png", "a.tif", "a.webp"):
        for array, expected in ((GREY, GREY), (np.dstack([RGB, ALPHA]), ON_WHITE)):
            assert_reads(save(store(array), name, exif=turn(orientation), lossless=True), expected)


def test_16_bit_layouts():
    planes = deep(RGB).transpose(2, 0, 1)
    tifffile.imwrite("planar.tif", planes, photometric="rgb", planarconfig="separate")
    assert_reads("planar.tif", RGB)
    tifffile.imwrite("negative.tif", 65_535 - deep(GREY), photometric="miniswhite")
    assert_shows(read_photo(Path("negative.tif")), GREY)
    with Image.open("negative.tif") as image, pytest.raises(ValueError, match="Give its path"):
        as_pixels(image)
    assert_reads(save(deep(GREY), "a.png", transparency=12 * 257), np.where(GREY == 12, 255, GREY))


def test_16_bit_grey_is_rounded_and_colour_keeps_its_high_byte():
    tifffile.imwrite("grey.tif", np.full((2, 2), 200, np.uint16))
    tifffile.imwrite("rgb.tif", np.full((2, 2, 3), 200, np.uint16), photometric="rgb")
    assert_reads("grey.tif", np.ones((2, 2)))
    assert_reads("rgb.tif", np.zeros((2, 2)))


def test_rare_kinds_of_tiff_are_refused():
    for compression in ("lzma", "zstd"):
        assert compression.upper() in refusal(save(RGB, "a.tif", compression=compression))
    Image.fromarray(RGB).convert("YCbCr").save("ycbcr.tif", compression="tiff_lzw")
    assert "YCbCr" in refusal("ycbcr.tif")
    Image.fromarray(RGB).convert("LAB").save("lab.tif")
    assert "channels of lab" in refusal("lab.tif")
    tifffile.imwrite("spare.tif", np.dstack([RGB, ALPHA]), photometric="rgb", extrasamples=[0])
    assert "spare channel" in refusal("spare.tif")


def test_tiff_with_jpeg_compression_or_private_tags():
    Image.fromarray(RGB).convert("YCbCr").save("jpeg.tif", compression="jpeg", quality=100)
    assert_shows(read_photo(Path("jpeg.tif")), RGB, 6)
    tifffile.imwrite("private.tif", RGB, extratags=[(65_000, "s", 0, "scanner", True)])
    assert_reads("private.tif", RGB)


def test_partial_transparency_and_plain_cmyk_give_pillows_pixels():
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 4), np.uint8)
    image, white = Image.fromarray(noise), Image.new("RGB", (64, 64), "white")
    assert_reads(save(noise, "a.png"), Image.composite(image.convert("RGB"), white, image))
    inks = Image.frombytes("CMYK", (64, 64), noise.tobytes())
    for profile in (None, SRGB):
        inks.save("a.tif", icc_profile=profile)
        assert_reads("a.tif", inks.convert("RGB"))


def test_a_jpeg_with_a_gain_map_gives_pillows_pixels():
    pyvips.Image.new_from_array(RGB, interpretation="srgb").colourspace("scrgb").uhdrsave("a.jpg")
    with Image.open("a.jpg") as image:
        assert torch.equal(read_photo(Path("a.jpg")), as_pixels(image))


def test_damaged_metadata_does_not_hide_the_picture():
    fine = {"quality": 100, "subsampling": 0}
    assert_reads(save(RGB, "cut-profile.jpg", icc_profile=BGR[:200], **fine), RGB, 4)
    assert_reads(save(RGB, "no-exif.jpg", exif=b"Exif\0\0not a directory", **fine), RGB, 4)
    # The orientation, then a resolution that is text.
    tags = struct.pack("<HHHII", 2, 0x0112, 3, 1, 6) + struct.pack(
        "<HHI4sI", 0x011A, 2, 3, b"72", 0
    )
    exif = b"Exif\0\0II*\0\x08\0\0\0" + tags
    assert_reads(save(np.rot90(RGB), "mistyped.jpg", exif=exif, **fine), RGB, 4)


def test_png_metadata_that_libpng_drops():
    insert_chunk(save(np.rot90(RGB), "late.png"), -12, b"eXIf", turn(6).tobytes()[6:])
    assert_reads("late.png", RGB)
    odd_intent = BGR[:64] + b"\1\0\0\0" + BGR[68:]
    assert_reads(save(RGB[..., ::-1], "a.png", icc_profile=odd_intent), RGB, 1)


def test_heic_is_turned_once_and_needs_the_extra(monkeypatch):
    import pillow_heif  # here, since a GPU machine may lack the extra

    stored = pillow_heif.from_bytes("RGB", (24, 40), np.rot90(RGB[..., ::-1]).tobytes())
    stored.save("a.heic", quality=-1, chroma=444, exif=turn(6).tobytes(), icc_profile=BGR)
    assert_shows(read_photo(Path("a.heic")), RGB, 4)
    os.truncate("a.heic", Path("a.heic").stat().st_size - 100)
    assert "end of file" in refusal("a.heic")
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    assert "pip install 'stjscc[hevc]'" in refusal("a.heic")


def test_samples_without_a_known_white_are_refused():
    for dtype in (np.float32, np.int16, np.uint32):
        tifffile.imwrite("a.tif", GREY.astype(dtype))
        assert "no agreed white" in refusal("a.tif")
    tifffile.imwrite("12-bit.tif", deep(GREY))
    with tifffile.TiffFile("12-bit.tif", mode="r+") as file:
        file.pages[0].tags["BitsPerSample"].overwrite(12)
    assert "not a whole number of bytes" in refusal("12-bit.tif")
    with Image.open("12-bit.tif") as image:
        image.load()
        with pytest.raises(ValueError, match="12 bits"):
            as_pixels(image)


def test_only_raster_formats_are_opened():
    svg = b'<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>'
    for content in (svg, b"%PDF-1.4\n", b"1,2\n3,4\n", b""):
        Path("a.png").write_bytes(content)
        assert "it is none of PNG, JPEG" in refusal("a.png")
    assert "No such file" in refusal("missing.png")


def test_a_name_is_plain_text():
    save(GREY, "a.jpg")
    for name in ("a.jpg[shrink=2]", "b[1].png", " c.png"):
        assert_reads(save(RGB, name, format="PNG"), RGB)


def test_a_changed_file_is_read_anew():
    for name in ("a.png", "a.tif", "a.webp"):
        for array in (RGB, 255 - RGB):
            assert_reads(save(array, name, lossless=True), array)


@pytest.mark.parametrize(
    "kind", ["png", "jpg", "webp", "tif", "gif", "bmp", "ppm", "avif", "tiles"]
)
def test_a_truncated_file_is_refused_without_warnings(kind, caplog, capfd, recwarn):
    photo, name = skimage_data.coffee()[:96, :96], f"a.{kind}"
    if kind == "tiles":
        tifffile.imwrite(name, photo, tile=(32, 32))
    else:
        save(photo, name)
    caplog.set_level(logging.INFO)
    os.truncate(name, Path(name).stat().st_size * 9 // 10)
    assert "truncated" in refusal(name).lower()
    assert (caplog.text, capfd.readouterr().err, recwarn.list) == ("", "", [])


def test_the_pixel_limit_lies_above_cameras_and_is_checked_first():
    def claim(width, height):
        content = bytearray(Path(save(skimage_data.coffee()[:50], "a.png")).read_bytes())
        content[16:24] = struct.pack(">II", width, height)
        content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
        Path("huge.png").write_bytes(content[:200])
        return refusal("huge.png")

    pillows = Image.MAX_IMAGE_PIXELS
    assert "huge.png: 20000×20000 is past 256,000,000 pixels" in claim(20_000, 20_000)
    assert "truncated" in claim(16_320, 12_240)
    Path("huge.ppm").write_bytes(b"P6\n20000 20000\n255\n")
    assert "20000×20000 is past 256,000,000 pixels" in refusal("huge.ppm")
    assert pillows == Image.MAX_IMAGE_PIXELS


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
def test_decoders_are_imported_only_to_read_a_file(monkeypatch):
    for name in ("pyvips", "pillow_heif"):
        monkeypatch.setitem(sys.modules, name, None)
    assert_shows(runpy.run_module(as_pixels.__module__)["as_pixels"](RGB), RGB)


def test_paths(monkeypatch, tmp_path):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    for path in (save(RGB, "a.png"), Path("a.png"), "~/a.png"):
        assert_shows(as_pixels(path), RGB)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_tensors_are_rounded_as_a_models_output_is(dtype, device):
    image = torch.rand(3, 40, 50).to(device, dtype).requires_grad_()
    before, expected = image.detach().clone(), to_pixels(image.detach()[None])[0]
    assert torch.equal(as_pixels(image), expected.cpu())
    assert torch.equal(as_pixels(expected), expected.cpu())
    assert torch.equal(image, before)


@pytest.mark.parametrize("dtype", ["u1", "<u2", ">u2", "f2", "f4", "f8"])
def test_arrays_in_every_layout(dtype):
    white = np.iinfo(dtype).max if "u" in dtype else 1
    for layout, expected in [
        (RGB, RGB),
        (RGB.transpose(2, 0, 1), RGB),
        (GREY, GREY),
        (GREY[..., None], GREY),
        (np.dstack([RGB, ALPHA]), ON_WHITE),
    ]:
        array = (np.flip(layout).astype(float) * white / 255).astype(dtype)
        array.flags.writeable = False
        assert_shows(as_pixels(np.flip(array)), expected)


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.zeros((3, 8, 3)), "is ambiguous"),
        (np.zeros((3, 8, 4)), "is ambiguous"),
        (np.zeros((1, 8, 8, 3)), r"not \(1, 8, 8, 3\)"),
        (np.zeros((0, 8, 3)), r"not \(0, 8, 3\)"),
        (RGB.astype(np.int64), "not int64"),
        (RGB.astype(float), "not from 30 to 225"),
        (np.full((8, 8), np.nan), "not from nan"),
        (torch.zeros(8, 8, 3), r"\(3, H, W\), not \(8, 8, 3\)"),
        (torch.zeros(3, 8, 8, dtype=torch.int32), "not int32"),
        (-torch.ones(3, 8, 8).half(), "not from -1 to -1"),
        (Image.new("F", (8, 8)), "no agreed white"),
        (Image.new("RGB", (0, 8)), "no pixels"),
    ],
)
def test_a_picture_that_could_be_misread_is_refused(image, message):
    with pytest.raises(ValueError, match=message):
        as_pixels(image)


def test_a_pillow_image_counts_with_its_edits():
    with Image.open(save(RGB, "a.tif")) as image:
        image.paste((255, 255, 255), (0, 0, 10, 24))
        assert_shows(as_pixels(image), ON_WHITE)
    with Image.open(save(RGB, "a.png")) as closed:
        pass
    with pytest.raises(ValueError, match=r"a\.png: its file was closed"):
        as_pixels(closed)


def test_a_batch_is_checked_for_layout_and_range():
    check_images(torch.full((1, 3, 2, 2), 1.0005))
    check_images(torch.full((1, 3, 2, 2), 2.0), values=False)
    for images, message in [
        (torch.zeros(3, 2, 2), r"not of shape \(3, 2, 2\)"),
        (torch.zeros(1, 3, 2, 2).byte(), "not torch.uint8"),
        (torch.full((1, 3, 2, 2), 2.0), "not from 2 to 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            check_images(images)


@pytest.mark.parametrize("suffix", LOSSLESS)
def test_writing_loses_nothing(suffix, pixels):
    write_photo(Path(f"a{suffix.upper()}"), pixels[0])
    assert torch.equal(read_photo(Path(f"a{suffix.upper()}")), pixels[0])


def test_a_size_that_the_format_cannot_hold_is_refused():
    write_photo(Path("a.webp"), torch.zeros(3, 1, 16_383, dtype=torch.uint8))
    assert_shows(read_photo(Path("a.webp")), np.zeros((1, 16_383)))
    check_writable("a.png", (40_000, 40_000))
    for name, size, message in [
        ("a.WEBP", (1, 16_384), "a.WEBP cannot hold 16384×1 pixels: WebP ends at 16,383"),
        ("a.webp", (16_384, 1), "16,383"),
        ("a.bmp", (40_000, 40_000), "4 GiB"),
        ("a.tif", (40_000, 40_000), "4 GiB"),
        ("a.png", (1, 2**31), "2,147,483,647"),
        ("a.jpg", (8, 8), "ends in .png"),
    ]:
        with pytest.raises(ValueError, match=message):
            check_writable(name, size)
