"""Logic that NRRD and MetaImage share: a text header with attached or detached voxel data."""

import io
import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctlog.errors import ScanError
from ctlog.geometry import to_float_triple
from ctlog.io import lazy_volume
from ctlog.io.lazy_volume import LazyVolume, Shape
from ctlog.io.read_errors import translate_read_errors, validate_file_size
from ctlog.io.scan_data import ScanData
from ctlog.io.size_limits import MAX_HEADER_BYTES, validate_file_count
from ctlog.utils.number_parsing import parse_decimal
from ctlog.utils.text_decoding import decode_text

_MAX_TRAILING_BYTES = 512
_NUMBERED_FILES_PATTERN = re.compile(r"(.*%\d*d.*?)\s+(-?\d+)\s+(-?\d+)\s+(-?\d+)(?:\s+\d+)?")

# Maps a data file and the shape of its content to a volume and any warnings.
type DataFileOpener = Callable[[Path, Shape], tuple[LazyVolume, tuple[str, ...]]]


@contextmanager
def translate_header_errors(
    path: Path, format_name: str, *error_types: type[Exception]
) -> Iterator[None]:
    """Report a missing or invalid field as such, since text headers are often edited by hand."""
    field_error_types: tuple[type[Exception], ...] = (KeyError, ValueError, *error_types)
    with translate_read_errors(path, f"a valid {format_name} header"):
        try:
            yield
        except field_error_types as error:
            actual = f"no valid {error}" if isinstance(error, KeyError) else error
            raise ScanError(
                f"{path}: expected a valid {format_name} header, found an invalid one: {actual}. "
                "Correct the header, or export the scan again."
            ) from error


def read_header_lines(
    path: Path, is_last_line: Callable[[bytes], bool], start_bytes: int = 0
) -> tuple[list[str], int]:
    """Read the header lines, with line endings, and return them with their length in bytes."""
    header = bytearray()
    with path.open("rb") as stream:
        stream.seek(start_bytes)
        while line := stream.readline(MAX_HEADER_BYTES - len(header)):
            header += line
            if is_last_line(line):
                break
    return io.StringIO(decode_text(bytes(header))).readlines(), len(header)


def parse_spacing(text: str) -> list[float] | None:
    """Parse at least three numbers, allowing decimal commas, or return None. "nan" is skipped."""
    try:
        spacing = [parse_decimal(token.rstrip(",")) for token in text.split() if token != "nan"]
    except ValueError:
        return None
    return spacing[:3] if len(spacing) >= 3 else None


def is_file_list(field: str) -> bool:
    """Return whether the data file field announces file names on the following lines."""
    return field.split()[:1] == ["LIST"]


def resolve_data_files(
    header_path: Path, field: str | None, listed_names: Sequence[str]
) -> list[Path]:
    """Return the files that contain the voxels, in order.

    Parameters
    ----------
    field
        None for attached data, a file name, "LIST", or a printf pattern followed by the first
        number, the last number and the step.
    listed_names
        The lines after "LIST".
    """
    if field is None:
        return [header_path]
    names = [field]
    if is_file_list(field):
        names = [name.strip() for name in listed_names if name.strip()]
    elif match := _NUMBERED_FILES_PATTERN.fullmatch(field):
        first, last, step = map(int, match.groups()[1:])
        numbers = range(first, last + (1 if step > 0 else -1), step)
        validate_file_count(header_path, len(numbers))
        names = [match[1] % number for number in numbers]
    for name in names:
        if not (header_path.parent / name).is_file():
            raise ScanError(
                f"{header_path}: the header's data file, {name}, is missing. Copy it to the "
                "directory of the header."
            )
    return [header_path.parent / name for name in names]


def open_data_files(
    paths: list[Path], shape: Shape, open_file: DataFileOpener
) -> tuple[LazyVolume, tuple[str, ...]]:
    """Create a volume from files with an equal number of slices, and return any warnings."""
    if not paths or shape[0] % len(paths):
        raise ValueError(f"{len(paths)} data files for {shape[0]} slices")
    depth = shape[0] // len(paths)
    volumes, warnings = zip(*(open_file(path, (depth, *shape[1:])) for path in paths), strict=True)
    if len(paths) == 1:
        return volumes[0], warnings[0]

    def read_slice_into(index: int, out: NDArray[Any]) -> None:
        out[...] = volumes[index // depth].read_slice(index % depth)

    volume = lazy_volume.create_slice_reader(shape, volumes[0].dtype, read_slice_into)
    return volume, next(filter(None, warnings), ())


def open_raw_data(
    path: Path, offset_bytes: int, shape: Shape, storage_dtype: np.dtype[Any]
) -> tuple[LazyVolume, tuple[str, ...]]:
    """Open uncompressed data. Warn if more data follows it, which suggests wrong sizes."""
    volume = lazy_volume.create_raw_reader(path, offset_bytes, shape, storage_dtype)
    trailing_bytes = path.stat().st_size - offset_bytes - math.prod(shape) * storage_dtype.itemsize
    if offset_bytes < 0 or trailing_bytes < _MAX_TRAILING_BYTES:
        return volume, ()
    return volume, (
        f"{path.name} contains {trailing_bytes:,} bytes more than its header declares. "
        "Check the sizes and the data type in the header.",
    )


def create_text_reader(
    path: Path, offset_bytes: int, shape: Shape, storage_dtype: np.dtype[Any], is_hex: bool = False
) -> LazyVolume:
    """Create a volume from decimal numbers, or from the hexadecimal digits of binary data."""
    voxel_count, dtype = math.prod(shape), storage_dtype.newbyteorder("=")
    validate_file_size(path, offset_bytes + voxel_count)

    def load_array() -> NDArray[Any]:
        text = path.read_bytes()[offset_bytes:].decode("ascii")
        if is_hex:
            return np.frombuffer(bytes.fromhex(text), storage_dtype, voxel_count)
        return np.fromstring(text.replace(",", " "), dtype, sep=" ")[:voxel_count]

    return lazy_volume.create_cached_reader(path, shape, dtype, load_array)


def apply_geometry(
    scan_data: ScanData,
    spacing: list[float] | None,
    origin: NDArray[np.float64],
    directions: NDArray[np.float64],
    mm_per_unit: float | None,
) -> ScanData:
    """Add geometry to `scan_data`, from header values in (column, row, slice) order.

    Parameters
    ----------
    spacing, origin
        Lengths in the header's unit. `spacing` is None if the header omits it. A negative
        spacing reverses the direction of its axis.
    directions
        One unit vector per row, in LPS coordinates.
    mm_per_unit
        None if the header's unit is not a length.
    """
    signs = np.where(np.less(spacing or [1] * 3, 0), -1, 1)[:3, np.newaxis]
    column_axis, row_axis, slice_axis = map(to_float_triple, directions[:3, :3] * signs)
    spacing_mm = None
    if spacing and mm_per_unit:
        spacing_mm = to_float_triple(np.abs(spacing[2::-1]) * mm_per_unit)
    return replace(
        scan_data,
        spacing_mm=spacing_mm,
        origin_xyz_mm=to_float_triple(origin[:3] * (mm_per_unit or 1.0)),
        directions=(slice_axis, row_axis, column_axis),
    )
