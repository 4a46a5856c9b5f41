"""OME-TIFF datasets, in one file or several.

See https://ome-model.readthedocs.io/en/stable/ome-tiff/specification.html.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import tifffile
from numpy.typing import NDArray

from ctlog.errors import ScanError
from ctlog.geometry import Triple, to_float_triple
from ctlog.io.formats.registry import Format
from ctlog.io.formats.tiff.pages import create_page_reader, list_pages
from ctlog.io.lazy_volume import LazyVolume, create_slice_reader, to_volume_shape
from ctlog.io.read_errors import (
    make_corrupt_file_error,
    make_not_a_volume_error,
    translate_read_errors,
)
from ctlog.io.scan_data import ScanData
from ctlog.units import get_mm_per_unit
from ctlog.utils.number_parsing import parse_decimal

COMPANION_SUFFIX = ".ome"

type Element = ElementTree.Element
type PageReference = tuple[Path, int]


def read_ome(path: Path, xml: str | bytes, own_volume: LazyVolume | None) -> ScanData:
    """Open the complete dataset that a file belongs to.

    Parameters
    ----------
    path, xml
        A TIFF file or a companion file, and its OME-XML.
    own_volume
        The pages of `path`, or None for a companion file.
    """
    root, metadata_path = ElementTree.fromstring(xml), path
    if (reference := root.find("{*}BinaryOnly")) is not None:
        metadata_path = _resolve_file(
            path, reference.get("MetadataFile"), reference.get("UUID"), {}
        )
        root = ElementTree.fromstring(_read_xml(metadata_path))
    images = root.findall(".//{*}Pixels")
    if len(images) != 1 or sum(count > 1 for count in _get_plane_counts(images[0])) > 1:
        raise make_not_a_volume_error(path, "several images, channels or time points")
    pixels = images[0]
    spacing_mm, slice_count = _parse_spacing_mm(pixels), max(_get_plane_counts(pixels))

    @cache
    def open_volume(file_path: Path) -> LazyVolume:
        return own_volume if own_volume and file_path == path else _open_pages(file_path)

    pages = _map_slices_to_pages(metadata_path, root, pixels, open_volume)
    if own_volume and {file_path for file_path, _ in pages.values()} <= {path}:
        is_single_slice = own_volume.shape[0] == 1 and len(pages) <= 1
        if is_single_slice or not pages:  # numbered slices are joined by their file names
            return ScanData("TIFF", own_volume, (path,), spacing_mm)
    if missing := next((index + 1 for index in range(slice_count) if index not in pages), None):
        raise ScanError(
            f"{metadata_path}: expected the {slice_count} slices that its OME-XML declares, but "
            f"slice {missing} is missing. Export the scan again."
        )
    references = [pages[index] for index in range(slice_count)]
    files = tuple(dict.fromkeys([*(file_path for file_path, _ in references), metadata_path]))
    return ScanData("TIFF", _concatenate_pages(references, open_volume), files, spacing_mm)


def _read_xml(path: Path) -> str | bytes:
    with translate_read_errors(path, "OME-XML"):
        if path.suffix.lower() in (COMPANION_SUFFIX, ".xml"):
            return path.read_bytes()
        with tifffile.TiffFile(path) as tiff:
            return tiff.ome_metadata or "<OME/>"


def _open_pages(path: Path) -> LazyVolume:
    with translate_read_errors(path, "a valid TIFF file"), tifffile.TiffFile(path) as tiff:
        return create_page_reader(path, list_pages(path, tiff))


def _get_plane_counts(pixels: Element) -> tuple[int, int, int]:
    """Return the number of planes along Z, C and T. The samples of an RGB plane count once."""
    z_count, sample_count, t_count = (int(pixels.get(f"Size{axis}", 1)) for axis in "ZCT")
    return z_count, len(pixels.findall("{*}Channel")) or sample_count, t_count


def _parse_spacing_mm(pixels: Element) -> Triple | None:
    spacing_mm = [
        abs(parse_decimal(step)) * scale
        for axis in "ZYX"
        if (step := pixels.get(f"PhysicalSize{axis}"))
        and (scale := get_mm_per_unit(pixels.get(f"PhysicalSize{axis}Unit", "µm")))
    ]
    return to_float_triple(spacing_mm) if len(spacing_mm) == 3 else None


def _resolve_file(
    referrer: Path, name: str | None, uuid: str | None, paths_by_uuid: dict[str, Path]
) -> Path:
    """Find a file of the dataset by its name or, if it was renamed, by its UUID.

    `paths_by_uuid` caches the UUIDs of the directory between calls.
    """
    if name and (referrer.parent / name).is_file():
        return referrer.parent / name
    if not paths_by_uuid:
        for path in sorted(referrer.parent.glob("[!.]*")):
            if path.suffix.lower() in Format.TIFF.suffixes:
                paths_by_uuid[ElementTree.fromstring(_read_xml(path)).get("UUID", "")] = path
    if not uuid or uuid not in paths_by_uuid:
        raise ScanError(
            f"{referrer}: the OME-TIFF dataset includes {name or uuid}, which is missing. "
            "Copy all files of the dataset to one directory."
        )
    return paths_by_uuid[uuid]


def _map_slices_to_pages(
    metadata_path: Path, root: Element, pixels: Element, open_volume: Callable[[Path], LazyVolume]
) -> dict[int, PageReference]:
    """Return the file and page index of each slice, from the TiffData elements."""
    pages: dict[int, PageReference] = {}
    paths_by_uuid: dict[str, Path] = {}
    for block in pixels.findall("{*}TiffData"):
        path, uuid = metadata_path, block.find("{*}UUID")
        if uuid is not None and (uuid_text := (uuid.text or "").strip()) != root.get("UUID"):
            path = _resolve_file(metadata_path, uuid.get("FileName"), uuid_text, paths_by_uuid)
        page_count, first_page = open_volume(path).shape[0], int(block.get("IFD", 0))
        plane_count = int(block.get("PlaneCount", 1 if "IFD" in block.attrib else page_count))
        if first_page + plane_count > page_count:
            raise make_corrupt_file_error(
                path, f"{first_page + plane_count} pages", str(page_count)
            )
        first_slice = sum(int(block.get(f"First{axis}", 0)) for axis in "ZCT")
        for index in range(plane_count):
            pages[first_slice + index] = path, first_page + index
    return pages


def _concatenate_pages(
    references: list[PageReference], open_volume: Callable[[Path], LazyVolume]
) -> LazyVolume:
    first_path = references[0][0]
    first = open_volume(first_path)
    for path, _ in references:
        volume = open_volume(path)
        if (volume.shape[1:], volume.dtype) != (first.shape[1:], first.dtype):
            raise ScanError(
                f"{path}: expected slices of {first.shape[1:]} {first.dtype} like "
                f"{first_path.name}, found {volume.shape[1:]} {volume.dtype}. "
                "Export the scan again."
            )

    def read_slice_into(index: int, out: NDArray[Any]) -> None:
        path, page_index = references[index]
        out[...] = open_volume(path).read_slice(page_index)

    shape = to_volume_shape(first_path, (len(references), *first.shape[1:]))
    return create_slice_reader(shape, first.dtype, read_slice_into)
