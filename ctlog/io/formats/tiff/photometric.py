"""Conversion of TIFF samples to grey values, by their PhotometricInterpretation."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, PHOTOMETRIC

from ctlog.io.formats.raster_image import convert_to_grey
from ctlog.io.read_errors import make_not_a_volume_error

type Page = Any  # tifffile.TiffPage, whose attributes are nearly all annotated as optional

_GREY_INTERPRETATIONS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.PALETTE)


def get_grey_dtype(path: Path, page: Page) -> np.dtype[Any]:
    """Return the data type of the grey values. Raise `NotAVolumeError` for CMYK, Lab and others."""
    is_decoded_to_rgb = (
        page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
    )
    if page.photometric not in (*_GREY_INTERPRETATIONS, PHOTOMETRIC.RGB) and not is_decoded_to_rgb:
        raise make_not_a_volume_error(path, "a colour image")
    dtype: np.dtype[Any] = _get_palette(page).dtype if _uses_palette(page) else page.dtype
    return dtype


def requires_conversion(page: Page) -> bool:
    """Return whether the grey values differ from the stored samples."""
    return _uses_palette(page) or _is_inverted(page) or page.shaped[-1] > 1


def convert_samples(path: Path, page: Page, samples: NDArray[Any]) -> NDArray[Any]:
    """Convert (row, column, sample) data to grey values in which dense material is high."""
    if _uses_palette(page):
        return convert_to_grey(path, _get_palette(page)[samples[..., 0]])
    grey = convert_to_grey(path, samples)
    if not _is_inverted(page):
        return grey
    if grey.dtype.kind == "u":
        return np.asarray(2**page.bitspersample - 1 - grey)
    return ~grey if grey.dtype.kind == "i" else -grey


def _has_display_lut(page: Page) -> bool:
    """ImageJ stores its display lookup table in these tags, and measures the stored values."""
    return bool(page.parent.is_imagej)


def _is_inverted(page: Page) -> bool:
    # tifffile also reports MINISWHITE if the tag is absent.
    is_declared = (
        page.photometric == PHOTOMETRIC.MINISWHITE and "PhotometricInterpretation" in page.tags
    )
    return is_declared and not _has_display_lut(page)


def _uses_palette(page: Page) -> bool:
    return page.photometric == PHOTOMETRIC.PALETTE and not _has_display_lut(page)


def _get_palette(page: Page) -> NDArray[Any]:
    """Return the (index, RGB) table, as uint8 if its 16-bit entries are scaled 8-bit values."""
    palette: NDArray[Any] = page.colormap.T
    if page.bitspersample <= 8:
        for scale in (257, 256, 1):
            if not (palette % scale).any() and palette.max() // scale <= 255:
                return np.asarray(palette // scale, np.uint8)
    return palette
