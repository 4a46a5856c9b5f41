import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

from ctlog.surface.common.image_io import PhotoError, find_photos, read_photo, stitch_frames
from tests.helpers.wood_photos import create_empty_files, render_board

PIXELS = render_board((40, 24), [(4, 4, 14, 12)])
GREY = PIXELS[..., 1]


@pytest.mark.parametrize(
    ("orientation", "file_pixels"),
    [(3, np.rot90(PIXELS, 2)), (6, np.rot90(PIXELS)), (8, np.rot90(PIXELS, -1))],
)
@pytest.mark.parametrize("suffix", [".png", ".JPG", ".tif"])
def test_read_photo_with_exif_orientation_applies_it(tmp_path, orientation, file_pixels, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    options = {"quality": 98, "subsampling": 0} if suffix == ".JPG" else {}
    Image.fromarray(file_pixels).save(tmp_path / f"a{suffix}", exif=exif, **options)
    np.testing.assert_allclose(read_photo(tmp_path / f"a{suffix}").astype(int), PIXELS, atol=10)


@pytest.mark.parametrize("white_level", [255, 4095, 65535])
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_read_photo_with_16_bit_grey_rescales_to_8_bits(tmp_path, white_level, suffix):
    path = tmp_path / f"a{suffix}"
    Image.fromarray(np.rint(GREY / 255 * white_level).astype(np.uint16)).save(path)
    np.testing.assert_array_equal(read_photo(path), np.dstack([GREY] * 3))


def test_read_photo_with_16_bit_colour_rescales_to_8_bits(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", PIXELS.astype(np.uint16) * 257)
    np.testing.assert_array_equal(read_photo(tmp_path / "a.tif"), PIXELS)


def test_read_photo_with_alpha_makes_transparent_pixels_black(tmp_path):
    alpha = np.full(GREY.shape, 200, np.uint8)
    alpha[:, :5] = 0
    Image.fromarray(np.dstack([PIXELS, alpha])).save(tmp_path / "alpha.png")
    actual = read_photo(tmp_path / "alpha.png")
    assert not actual[:, :5].any() and (actual[:, 5:] == PIXELS[:, 5:]).all()


@pytest.mark.parametrize("size_px", [13_000, 60_000])
def test_read_photo_with_oversized_header_raises(tmp_path, size_px):
    Image.fromarray(GREY).save(tmp_path / "large.png")
    content = bytearray((tmp_path / "large.png").read_bytes())
    content[16:24] = struct.pack(">II", size_px, size_px)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "large.png").write_bytes(content)
    with pytest.raises(PhotoError, match=r"large\.png.*150 megapixels"):
        read_photo(tmp_path / "large.png")


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".webp", ".bmp"])
def test_read_photo_with_truncated_file_names_the_file(tmp_path, suffix):
    path = tmp_path / f"partial{suffix}"
    Image.fromarray(PIXELS).save(path)
    content = path.read_bytes()
    for fraction in (0, 0.02, 0.5, 0.9):
        path.write_bytes(content[: int(fraction * len(content))])
        with pytest.raises(PhotoError, match="partial"):
            read_photo(path)


@pytest.mark.parametrize("array", [PIXELS / 255, GREY[0], PIXELS[:0], PIXELS[..., :2]])
def test_read_photo_with_invalid_array_raises(array):
    with pytest.raises(PhotoError, match="uint8"):
        read_photo(array)


def test_find_photos_skips_system_files_and_sorts_naturally(tmp_path):
    names = ("f10.JPG", "f2.jpeg", "z.HEIC", "._f2.jpeg", "Thumbs.db", "__MACOSX/f.jpg")
    create_empty_files(tmp_path, *names)
    assert [path.name for path in find_photos([tmp_path])] == ["f2.jpeg", "f10.JPG", "z.HEIC"]


def test_stitch_frames_pads_similar_widths_and_rejects_others(tmp_path):
    for name, pixels in {"a": PIXELS, "b": PIXELS[:, :38], "c": PIXELS[:, :20]}.items():
        Image.fromarray(pixels).save(tmp_path / f"{name}.png")
    paths = find_photos([tmp_path])
    expected = np.vstack([PIXELS[:, :38]] * 2)
    np.testing.assert_array_equal(stitch_frames(paths[:2], "y")[:, :38], expected)
    assert stitch_frames(paths, "x").shape == (24, 98, 3)
    with pytest.raises(PhotoError, match=r"c\.png.*equal width"):
        stitch_frames(paths, "y")
