"""Reader for MetaImage files. See https://docs.itk.org/en/latest/learn/metaio.html.

The "Key = value" header is parsed here. SimpleITK does not report the data file, offset, byte
order or compression, which are required to read a slab, nor whether the spacing is missing.
"""

from functools import partial
from pathlib import Path

import numpy as np

from ctlog.io import lazy_volume
from ctlog.io.formats import text_header
from ctlog.io.formats.base import FileReader
from ctlog.io.lazy_volume import LazyVolume, Shape
from ctlog.io.read_errors import (
    make_not_a_volume_error,
    make_wrong_format_error,
)
from ctlog.io.scan_data import ScanData
from ctlog.units import get_mm_per_unit
from ctlog.utils.number_parsing import parse_decimal

type Header = dict[str, str]

_DATA_FILE_KEY = "ElementDataFile"
_BYTE_ORDER_KEYS = ("BinaryDataByteOrderMSB", "ElementByteOrderMSB")
_DTYPE_BY_ELEMENT_TYPE = {
    "MET_CHAR": "i1",
    "MET_UCHAR": "u1",
    "MET_SHORT": "i2",
    "MET_USHORT": "u2",
    "MET_INT": "i4",
    "MET_UINT": "u4",
    "MET_LONG": "i4",
    "MET_ULONG": "u4",
    "MET_LONG_LONG": "i8",
    "MET_ULONG_LONG": "u8",
    "MET_FLOAT": "f4",
    "MET_DOUBLE": "f8",
}


class MetaImageReader(FileReader):
    """Reads .mha files, and .mhd headers with detached data."""

    def read_file(self, path: Path) -> ScanData:
        """Read the header."""
        with text_header.translate_header_errors(path, "MetaImage"):
            header, header_bytes = _read_header(path)
            if (channel_count := int(header.get("ElementNumberOfChannels", 1))) != 1:
                raise make_not_a_volume_error(path, f"{channel_count} channels")
            axis_count = int(header["NDims"])
            sizes = tuple(int(size) for size in header["DimSize"].split()[:axis_count])
            if len(sizes) != axis_count:
                raise ValueError(f"{len(sizes)} sizes for NDims = {axis_count}")
            shape = lazy_volume.to_volume_shape(path, sizes[::-1])
            data_field, listed_files = _get_data_file_name(header), list[str]()
            if data_field and text_header.is_file_list(data_field):
                listed_files, _ = text_header.read_header_lines(path, lambda _: False, header_bytes)
            data_paths = text_header.resolve_data_files(path, data_field, listed_files)
            open_file = partial(_open_data_file, header, 0 if data_field else header_bytes)
            volume, warnings = text_header.open_data_files(data_paths, shape, open_file)
            files = tuple(dict.fromkeys((path, *data_paths)))
            scan_data = ScanData("MetaImage", volume, files, warnings=warnings)
            if axis_count == 2:
                return scan_data
            return _apply_header_geometry(scan_data, header, axis_count)

    def find_data_file(self, path: Path) -> Path | None:
        """Return the path in the header's ElementDataFile field."""
        name = _get_data_file_name(_read_header(path)[0])
        return path.parent / name if name else None


def _read_header(path: Path) -> tuple[Header, int]:
    lines, header_bytes = text_header.read_header_lines(
        path, lambda line: line.lstrip().startswith(_DATA_FILE_KEY.encode())
    )
    fields = (line.partition("=") for line in lines)
    header = {key.strip(): value.strip() for key, _, value in fields if value.strip()}
    if _DATA_FILE_KEY not in header:
        raise make_wrong_format_error(path, "MetaImage")
    return header, header_bytes


def _open_data_file(
    header: Header, start_bytes: int, path: Path, shape: Shape
) -> tuple[LazyVolume, tuple[str, ...]]:
    is_big_endian = any(_get_bool(header, key) for key in _BYTE_ORDER_KEYS)
    dtype = np.dtype(_DTYPE_BY_ELEMENT_TYPE[header["ElementType"].removesuffix("_ARRAY")])
    dtype = dtype.newbyteorder(">" if is_big_endian else "<")
    offset_bytes = int(header.get("HeaderSize", 0)) or start_bytes
    if not _get_bool(header, "BinaryData", default=True):
        return text_header.create_text_reader(path, max(offset_bytes, 0), shape, dtype), ()
    if _get_bool(header, "CompressedData"):
        return lazy_volume.create_gzip_reader(path, max(offset_bytes, 0), shape, dtype), ()
    return text_header.open_raw_data(path, offset_bytes, shape, dtype)


def _get_bool(header: Header, key: str, default: bool = False) -> bool:
    return header[key].startswith(("T", "t", "1")) if key in header else default


def _get_data_file_name(header: Header) -> str | None:
    return None if header[_DATA_FILE_KEY].upper() == "LOCAL" else header[_DATA_FILE_KEY]


def _get_numbers(header: Header, *synonyms: str) -> list[float]:
    text = next((header[key] for key in synonyms if key in header), "")
    return [parse_decimal(token.rstrip(",")) for token in text.split()]


def _apply_header_geometry(scan_data: ScanData, header: Header, axis_count: int) -> ScanData:
    spacing_text = header.get("ElementSpacing") or header.get("ElementSize", "")
    origin = np.array(_get_numbers(header, "Origin", "Offset", "Position") or [0.0] * 3)
    matrix = _get_numbers(header, "TransformMatrix", "Rotation", "Orientation")
    return text_header.apply_geometry(
        scan_data,
        text_header.parse_spacing(spacing_text),
        origin,
        np.reshape(matrix, (axis_count, axis_count)) if any(matrix) else np.eye(3),
        get_mm_per_unit(header.get("DistanceUnits", "mm")),
    )
