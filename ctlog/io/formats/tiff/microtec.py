"""MiCROTEC TIFF files, whose last page contains the scan settings as text.

The layout is the one that https://github.com/vis-florum/mito2nrrd reads.
"""

import re
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from ctlog.errors import ScanError
from ctlog.geometry import Triple
from ctlog.io import lazy_volume
from ctlog.io.formats.tiff.pages import (
    create_contiguous_reader,
    create_page_reader,
    get_segment_height,
    has_same_type,
    read_page_rows,
)
from ctlog.io.formats.tiff.photometric import Page
from ctlog.io.lazy_volume import LazyVolume
from ctlog.io.scan_data import ScanData
from ctlog.utils.number_parsing import parse_decimal
from ctlog.utils.text_decoding import decode_text

_MAX_SINOGRAM_SETTINGS_BYTES = 12
# Element names of the row, column and slice spacing, for the root elements CT and logInfo.
_SPACING_ELEMENT_PATTERNS = (
    ("Voxel[ _]Dim[ _]X", "Voxel[ _]Dim[ _]Y", "Voxel[ _]Dim[ _]Z"),
    (r"dimVox\[?0\]?", r"dimVox\[?1\]?", r"dimVox\[?2\]?"),
)


def has_settings_page(pages: list[Page]) -> bool:
    """Return whether the last page, unlike the first, is a single row of bytes."""
    return _is_text_page(pages[-1]) and not _is_text_page(pages[0])


def read_microtec(path: Path, pages: list[Page]) -> ScanData:
    """Open a volume that is stored as one page per slice, or as one page of stacked slices."""
    first = pages[0]
    spacing_mm = _parse_spacing_mm(path, pages[-1].asarray().tobytes().rstrip(b"\0"))
    # A trajectory page may follow the slices.
    slice_count = 1 + max(index for index, page in enumerate(pages) if has_same_type(page, first))
    if slice_count > 1:
        volume = create_page_reader(path, pages[:slice_count])
    else:
        volume = _create_stacked_page_reader(path, first)
    return ScanData("MiCROTEC TIFF", volume, (path,), spacing_mm)


def _is_text_page(page: Page) -> bool:
    return bool(page.imagelength == page.samplesperpixel == 1 and page.bitspersample == 8)


def _parse_spacing_mm(path: Path, settings: bytes) -> Triple | None:
    """Search the settings, which are not valid XML: element names contain spaces and brackets."""
    if len(settings) <= _MAX_SINOGRAM_SETTINGS_BYTES:
        raise ScanError(
            f"{path}: expected MiCROTEC scan settings on the last page, found none, which "
            "indicates a sinogram. Pass the reconstructed volume."
        )
    text = decode_text(settings)
    for patterns in _SPACING_ELEMENT_PATTERNS:
        matches = [re.search(rf"<{name}(?: ?\[mm\])?>\s*([^<\s]+)\s*<", text) for name in patterns]
        if all(matches):
            row_mm, column_mm, slice_mm = (parse_decimal(match[1]) for match in matches if match)
            return slice_mm, row_mm, column_mm
    return None


def _create_stacked_page_reader(path: Path, page: Page) -> LazyVolume:
    row_count, slice_count = page.tags.valueof("PageNumber", (0, 0))
    if (row_count, slice_count) == (0, 1):
        row_count = page.imagelength
    if row_count * slice_count != page.imagelength:
        raise ScanError(
            f"{path}: expected a page of {slice_count} slices × {row_count} rows, as its "
            f"PageNumber tag declares, found {page.imagelength} rows. Export the scan again."
        )
    shape = lazy_volume.to_volume_shape(path, (slice_count, row_count, page.imagewidth))
    dtype = lazy_volume.to_native_dtype(path, page.dtype)
    if page.is_final:
        return create_contiguous_reader(path, page, shape)
    if get_segment_height(page) > 2 * row_count:  # avoid decoding a strip once per slice
        return lazy_volume.create_cached_reader(
            path, shape, dtype, lambda: read_page_rows(path, page, 0, page.imagelength)
        )

    def read_slice_into(index: int, out: NDArray[Any]) -> None:
        out[...] = read_page_rows(path, page, index * row_count, (index + 1) * row_count)

    return lazy_volume.create_slice_reader(shape, dtype, read_slice_into)
