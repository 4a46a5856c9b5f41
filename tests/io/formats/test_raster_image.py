import struct
import zlib

import numpy as np
import png
import pytest
import tifffile
from PIL import Image

import ctlog
from tests.helpers.scan_files import (
    HU,
    SPACING_MM,
    assert_scan_equal,
    assert_scan_error,
    truncate_file,
)

DENSITY = HU + np.int16(1000)
GREY = (DENSITY // 4).astype(np.uint8)


def write_images(directory, name, planes=GREY, mode=None, first=8):
    for number, plane in enumerate(planes, first):
        image = Image.fromarray(plane)
        (image.convert(mode) if mode else image).save(directory / name.format(number))
    return directory


@pytest.mark.parametrize(
    ("name", "mode"), [("{}.png", "L"), ("{}.png", "RGBA"), ("{}.BMP", "P"), ("s7_{}.tif", "RGB")]
)
def test_read_scan_numbered_images_gives_grey(tmp_path, name, mode):
    write_images(tmp_path, name, mode=mode)
    Image.new("RGB", (9, 9), "red").save(tmp_path / "photo.jpg")
    assert_scan_equal(tmp_path, GREY, "grey", spacing_mm=SPACING_MM)
    assert_scan_error(tmp_path, "--spacing")


def test_read_scan_16_bit_png_keeps_bit_depth(tmp_path):
    write_images(tmp_path, "{}.png", DENSITY.astype(np.uint16))
    assert_scan_equal(tmp_path, DENSITY, "grey", spacing_mm=SPACING_MM)


def test_read_scan_colour_image_raises(tmp_path):
    Image.new("RGB", (40, 40), "peru").save(tmp_path / "a.jpg")
    assert_scan_error(tmp_path / "a.jpg", "colour", spacing_mm=SPACING_MM)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda directory: (directory / "log1_10.png").unlink(), "missing"),
        (lambda directory: truncate_file(directory / "log1_14.png", 0), "incomplete"),
        (lambda directory: truncate_file(directory / "log1_9.png", 0.7), "incomplete"),
        (lambda directory: write_images(directory, "log2_{}.png", GREY + 1), "several"),
        (lambda directory: write_images(directory, "log1_{}.png", GREY[:1, 1:]), "different size"),
        (lambda directory: (directory / "log1_15.png.part").write_text("x"), "still being copied"),
    ],
)
def test_read_scan_invalid_slice_directory_raises(tmp_path, corrupt, message):
    corrupt(write_images(tmp_path, "log1_{}.png"))
    assert_scan_error(tmp_path, message, spacing_mm=SPACING_MM)


def test_read_scan_copies_and_previews_skips_them(tmp_path):
    for number, plane in enumerate(HU):
        tifffile.imwrite(tmp_path / f"{5 * number}.tif", plane)
    for number in (1, 2):
        tifffile.imwrite(tmp_path / f"{5 * number} (1).tif", HU[number])
    np.save(tmp_path / "angles.npy", np.arange(9))
    assert_scan_equal(write_images(tmp_path, "preview{}.jpg"), spacing_mm=SPACING_MM)


@pytest.mark.parametrize("mode", ["LA;16", "RGB;16", "RGBA;16"])
def test_read_scan_16_bit_multichannel_png_keeps_bit_depth(tmp_path, mode):
    channel_count = mode.index(";")
    for index, plane in enumerate(DENSITY.astype(np.uint16)):
        channels = plane[..., np.newaxis].repeat(channel_count, axis=2)
        if "A" in mode:
            channels[..., -1] = 65535
        png.from_array(channels.reshape(len(plane), -1).tolist(), mode).save(
            tmp_path / f"{index}.png"
        )
    assert_scan_equal(tmp_path, DENSITY, "grey", spacing_mm=SPACING_MM)


def test_read_scan_image_above_pillow_limit_follows_ctlog_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    path = write_images(tmp_path, "{}.png", GREY[:1]) / "8.png"
    np.testing.assert_array_equal(ctlog.read_scan(path, SPACING_MM).values, GREY[:1])
    data = bytearray(path.read_bytes())
    struct.pack_into(">2I", data, 16, 20000, 20000)
    struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    path.write_bytes(data)
    assert_scan_error(path, "too large", spacing_mm=SPACING_MM)
