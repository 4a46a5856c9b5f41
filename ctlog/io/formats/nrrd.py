"""Reader for NRRD files. See https://teem.sourceforge.net/nrrd/format.html.

pynrrd parses the header. It reads only whole volumes, so the voxel data is read here.
"""

import io
import re
from functools import partial
from pathlib import Path
from typing import Any

import nrrd
import numpy as np

from ctlog.errors import ScanError
from ctlog.io import lazy_volume
from ctlog.io.formats import text_header
from ctlog.io.formats.base import FileReader
from ctlog.io.lazy_volume import LazyVolume, Shape
from ctlog.io.read_errors import (
    make_corrupt_file_error,
    make_not_a_volume_error,
    make_wrong_format_error,
)
from ctlog.io.scan_data import ScanData
from ctlog.units import get_mm_per_unit, parse_value_unit

type Header = dict[str, Any]

# The fields that are passed to pynrrd, by their lower-case name without spaces.
_FIELD_NAMES = {
    name.replace(" ", ""): name
    for name in (
        *("dimension", "sizes", "type", "endian", "encoding", "kinds"),
        *("data file", "line skip", "byte skip", "sample units", "ctlog_unit", "segment0_id"),
        *("space", "space directions", "space origin", "space units", "units", "axis mins"),
    )
} | {"spacings": "spacings text"}  # renamed, because pynrrd rejects decimal commas
_TEXT_ENCODINGS = ("text", "txt", "ascii")
_SPATIAL_KINDS = {"domain", "space", "time", "none", "???"}
_SIGNS_TO_LPS = {
    **dict.fromkeys(("right-anterior-superior", "ras"), (-1, -1, 1)),
    **dict.fromkeys(("left-anterior-superior", "las"), (1, -1, 1)),
}


class NrrdReader(FileReader):
    """Reads .nrrd files, and .nhdr headers with detached data."""

    def read_file(self, path: Path) -> ScanData:
        """Read the header."""
        with text_header.translate_header_errors(path, "NRRD", nrrd.NRRDError):
            header, header_bytes = _read_header(path)
            if "segment0_id" in header:
                raise make_not_a_volume_error(path, "the labels of a segmentation")
            sizes = _get_spatial_sizes(path, header)
            shape = lazy_volume.to_volume_shape(path, sizes[::-1])
            data_field = header.get("data file")
            data_paths = text_header.resolve_data_files(path, data_field, header["listed files"])
            open_file = partial(_open_data_file, header, 0 if data_field else header_bytes)
            volume, warnings = text_header.open_data_files(data_paths, shape, open_file)
            scan_data = ScanData(
                "NRRD",
                volume,
                tuple(dict.fromkeys((path, *data_paths))),
                unit=parse_value_unit(header.get("sample units") or header.get("ctlog_unit")),
                warnings=warnings,
            )
            return scan_data if len(sizes) == 2 else _apply_header_geometry(scan_data, header)

    def find_data_file(self, path: Path) -> Path | None:
        """Return the path in the header's "data file" field."""
        name = _read_header(path)[0].get("data file")
        return path.parent / name if name else None


def _read_header(path: Path) -> tuple[Header, int]:
    lines, header_bytes = text_header.read_header_lines(path, lambda line: not line.strip(b"\r\n"))
    if not lines or not lines[0].startswith("NRRD000"):
        raise make_wrong_format_error(path, "NRRD")
    if not lines[-1].endswith("\n") and path.suffix.lower() != ".nhdr":
        raise make_corrupt_file_error(path, "a line break after the last header line", "none")
    # The format allows any letter case and spaces inside vectors, but pynrrd does not.
    normalised_lines, listed_files = [lines[0]], []
    for index, line in enumerate(lines):
        key, _, value = line.partition(":")
        if name := _FIELD_NAMES.get(key.replace(" ", "").lower()):
            if name != "data file":
                value = re.sub(r"\s+(?=[^()]*\))", "", value.lower()).replace(")(", ") (")
            normalised_lines.append(f"{name}:{value}")
            if name == "data file" and text_header.is_file_list(value):
                listed_files = lines[index + 1 :]
                break
    return {**nrrd.read_header(normalised_lines), "listed files": listed_files}, header_bytes


def _get_spatial_sizes(path: Path, header: Header) -> tuple[int, ...]:
    sizes = header["sizes"].tolist()
    if len(sizes) != header["dimension"]:
        raise ValueError(f"{len(sizes)} sizes for dimension {header['dimension']}")
    # Without kinds, a non-spatial axis has the direction "none", which pynrrd parses as NaN.
    steps = header.get("space directions", np.zeros((len(sizes), 1)))
    kinds = header.get("kinds") or ["list" if np.isnan(step).all() else "domain" for step in steps]
    spatial_sizes = []
    for size, kind in zip(sizes, kinds, strict=True):
        if kind in _SPATIAL_KINDS:
            spatial_sizes.append(size)
        elif size > 1:
            raise make_not_a_volume_error(path, f"{size} channels")
    return tuple(spatial_sizes)


def _get_storage_dtype(header: Header) -> np.dtype[Any]:
    # pynrrd does not export its table of type names, so read a one-element array.
    scalar_header = {
        "type": header["type"],
        "encoding": "text",
        "dimension": 1,
        "sizes": np.ones(1, int),
    }
    dtype: np.dtype[Any] = nrrd.read_data(scalar_header, io.BytesIO(b"0")).dtype
    if dtype.itemsize == 1 or header["encoding"] in _TEXT_ENCODINGS:
        return dtype
    return dtype.newbyteorder(header["endian"])


def _open_data_file(
    header: Header, start_bytes: int, path: Path, shape: Shape
) -> tuple[LazyVolume, tuple[str, ...]]:
    dtype, encoding = _get_storage_dtype(header), header["encoding"]
    skip_bytes = header.get("byte skip", 0)
    with path.open("rb") as stream:
        stream.seek(start_bytes)
        for _ in zip(range(header.get("line skip", 0)), stream, strict=False):
            pass
        start_bytes = stream.tell()
    if encoding == "raw":
        offset_bytes = -1 if skip_bytes < 0 else start_bytes + skip_bytes
        return text_header.open_raw_data(path, offset_bytes, shape, dtype)
    skip_bytes = max(skip_bytes, 0)
    if encoding in ("gzip", "gz"):
        return lazy_volume.create_gzip_reader(path, start_bytes, shape, dtype, skip_bytes), ()
    if encoding in ("bzip2", "bz2"):
        return lazy_volume.create_bzip2_reader(path, start_bytes, shape, dtype, skip_bytes), ()
    if encoding in (*_TEXT_ENCODINGS, "hex"):
        offset_bytes, is_hex = start_bytes + skip_bytes, encoding == "hex"
        return text_header.create_text_reader(path, offset_bytes, shape, dtype, is_hex), ()
    raise ScanError(
        f"{path}: expected the NRRD encoding raw, gzip, bzip2, text or hex, found {encoding!r}. "
        "Save the scan with one of these encodings."
    )


def _apply_header_geometry(scan_data: ScanData, header: Header) -> ScanData:
    units = set(filter(None, header.get("space units") or header.get("units", ()))) or {"mm"}
    mm_per_unit = get_mm_per_unit(units.pop()) if len(units) == 1 else None
    origin, directions = np.zeros(3), np.eye(3)
    spacing = None
    if "space directions" in header:
        steps = np.array([step for step in header["space directions"] if not np.isnan(step).all()])
        lengths = np.linalg.norm(steps[:3], axis=-1)
        signs = np.array(_SIGNS_TO_LPS.get(header.get("space", ""), (1, 1, 1)))
        origin = header.get("space origin", origin)[:3] * signs
        if steps[:3, :3].shape == (3, 3) and lengths.all():
            spacing, directions = lengths.tolist(), steps[:3, :3] / lengths[:, np.newaxis] * signs
    elif "spacings text" in header:
        spacing = text_header.parse_spacing(header["spacings text"])
        if spacing and "axis mins" in header:  # the corner of the first voxel
            origin = np.nan_to_num(header["axis mins"][:3] + np.multiply(spacing, 0.5))
    return text_header.apply_geometry(scan_data, spacing, origin, directions, mm_per_unit)
