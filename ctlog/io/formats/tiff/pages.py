"""Lazy decoding of TIFF pages."""

import struct
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from ctlog.errors import ScanError
from ctlog.io import lazy_volume
from ctlog.io.formats.tiff.photometric import (
    Page,
    convert_samples,
    get_grey_dtype,
    requires_conversion,
)
from ctlog.io.lazy_volume import LazyVolume
from ctlog.io.read_errors import make_corrupt_file_error, translate_read_errors, validate_file_size

_ALPHA_SAMPLES = {tifffile.EXTRASAMPLE.ASSOCALPHA, tifffile.EXTRASAMPLE.UNASSALPHA}


def list_pages(path: Path, tiff: tifffile.TiffFile) -> list[Page]:
    """List the pages, without thumbnails.

    Raises
    ------
    ScanError
        If the file is truncated. tifffile would return the remaining pages without an error.
    """
    pages: list[Page] = list(tiff.pages)
    if not pages:
        raise make_corrupt_file_error(path, "pages", "a file truncated before the first page")
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    if struct.unpack(tiff.tiff.offsetformat, tiff.filehandle.read(tiff.tiff.offsetsize))[0]:
        raise make_corrupt_file_error(
            path, "more pages", f"a file truncated after page {len(pages)}"
        )
    for page in pages:
        if page.compression not in tifffile.TIFF.DECOMPRESSORS:
            raise NotImplementedError(f"TIFF compression {page.compression!r}")
        _ = page.decode, page.colormap  # these may read from the file, which is closed later
    end_offsets = (np.add(page.dataoffsets, page.databytecounts).max() for page in pages)
    validate_file_size(path, int(max(end_offsets)))
    return [page for page in pages if not page.is_reduced] or pages


def has_same_type(page: Page, reference: Page) -> bool:
    """Return whether two pages have the same shape and data type."""
    return bool((page.shape, page.dtype) == (reference.shape, reference.dtype))


def create_page_reader(path: Path, pages: list[Page], declared_slice_count: int = 0) -> LazyVolume:
    """Create a volume with one slice per page.

    `declared_slice_count` is the count in the file's metadata, or 0 if there is none.
    """
    first = pages[0]
    for page in pages:
        if not has_same_type(page, first):
            raise ScanError(
                f"{path}: expected only pages of {first.shape} {first.dtype}, found page "
                f"{page.index + 1} with {page.shape} {page.dtype}. Save the slices without it."
            )
    dtype = lazy_volume.to_native_dtype(path, get_grey_dtype(path, first))
    if len(pages) == 1 and (planes := _read_planes_as_slices(path, first)) is not None:
        return lazy_volume.create_cached_reader(path, planes.shape, dtype, lambda: planes)
    depth = first.imagedepth
    slice_count = max(declared_slice_count, depth * len(pages))
    shape = lazy_volume.to_volume_shape(path, (slice_count, first.imagelength, first.imagewidth))
    if depth * len(pages) < slice_count:  # above 4 GB, ImageJ writes one page and then raw slices
        if len(pages) > 1 or not first.is_final or first.samplesperpixel > 1:
            raise make_corrupt_file_error(path, f"{slice_count} pages", str(len(pages)))
        return create_contiguous_reader(path, first, shape)
    if depth > 1 and len(pages) == 1 and first.is_final and first.samplesperpixel == 1:
        return create_contiguous_reader(path, first, shape)

    def read_slice_into(index: int, out: NDArray[Any]) -> None:
        out[...] = read_page_rows(path, pages[index // depth], 0, shape[1], index % depth)

    if first.tiledepth == 1:
        return lazy_volume.create_slice_reader(shape, dtype, read_slice_into)

    def load_array() -> NDArray[Any]:  # reading by slice would decode each 3D tile many times
        with tifffile.TiffFile(path) as tiff:
            arrays = [tiff.pages[page.index].asarray(squeeze=False)[0] for page in pages]
        return np.array(
            [convert_samples(path, first, plane) for array in arrays for plane in array]
        )

    return lazy_volume.create_cached_reader(path, shape, dtype, load_array)


def create_contiguous_reader(path: Path, page: Page, shape: lazy_volume.Shape) -> LazyVolume:
    """Create a volume from the uncompressed single-sample data that starts at `page`."""
    storage_dtype = page.dtype.newbyteorder(page.parent.byteorder)
    samples = lazy_volume.create_raw_reader(path, page.dataoffsets[0], shape, storage_dtype)
    if not requires_conversion(page):
        return samples

    def read_slice_into(index: int, out: NDArray[Any]) -> None:
        out[...] = convert_samples(path, page, samples.read_slice(index)[..., np.newaxis])

    return lazy_volume.create_slice_reader(shape, get_grey_dtype(path, page), read_slice_into)


def _read_planes_as_slices(path: Path, page: Page) -> NDArray[Any] | None:
    """Read a stack of 3 or 4 slices, which tifffile can store as the colour planes of one page.

    Return None for any other page, including grey values stored as RGB or with an alpha plane.
    """
    is_grey_alpha = page.samplesperpixel == 2 and _ALPHA_SAMPLES.issuperset(page.extrasamples)
    if page.shaped[0] == 1 or is_grey_alpha:
        return None
    lazy_volume.to_volume_shape(path, page.shape)
    planes: NDArray[Any] = page.asarray()
    is_grey_rgb = page.photometric == tifffile.PHOTOMETRIC.RGB and (planes[:3] == planes[0]).all()
    return None if is_grey_rgb else convert_samples(path, page, planes[..., np.newaxis])


def get_segment_height(page: Page) -> int:
    """Return the number of rows per strip or tile."""
    return int(page.tilelength or page.rowsperstrip)


def read_page_rows(
    path: Path, page: Page, start: int, stop: int, depth_index: int = 0
) -> NDArray[Any]:
    """Read rows `start:stop` of a slice, decoding only the strips or tiles that contain them."""
    segment_height = get_segment_height(page)
    segments_per_row = -(-page.imagewidth // (page.tilewidth or page.imagewidth))
    first_segment_row = depth_index * -(-page.imagelength // segment_height)
    first_index = (first_segment_row + start // segment_height) * segments_per_row
    stop_index = (first_segment_row - (-stop // segment_height)) * segments_per_row
    with translate_read_errors(path, "TIFF pixel data"), path.open("rb") as stream:
        rows = np.zeros((stop - start, page.imagewidth, page.shaped[-1]), page.dtype)
        for index in range(first_index, stop_index):
            stream.seek(page.dataoffsets[index])
            data = stream.read(page.databytecounts[index]) or None
            segment, (_, _, top, left, _), _ = page.decode(data, index, jpegtables=page.jpegtables)
            if segment is not None:
                block = segment[0, max(start - top, 0) : stop - top, : page.imagewidth - left]
                rows[max(top - start, 0) :, left:][: len(block), : block.shape[1]] = block
        return convert_samples(path, page, rows)
