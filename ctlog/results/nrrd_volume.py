"""Reading and writing the NRRD volumes of a result."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from ctlog.geometry import Geometry
from ctlog.io.size_limits import format_shape
from ctlog.utils.atomic_write import atomic_write
from ctlog.utils.decompression import inflate

_SLAB_SLICES = 16  # few enough that transposing a slab stays in the CPU cache
_GZIP_BYTE_FORMATS = {("uint8", "gzip"), ("unsigned char", "gzip")}
_SKIP_FIELDS = {"byte skip", "byteskip", "line skip", "lineskip"}


def write_scan(path: Path, values: NDArray[Any], geometry: Geometry, unit: str | None) -> None:
    """Write a scan atomically, as an NRRD file that records `unit`.

    It is not compressed: noisy values compress poorly, and doing so would dominate the save time.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as temporary_path:
        fields = {"ctlog_unit": unit} if unit else {}
        write_volume(temporary_path, values, geometry, fields, compress=False)


def write_volume(
    path: Path,
    values: NDArray[Any],
    geometry: Geometry,
    fields: Mapping[str, object],
    compress: bool,
) -> None:
    """Write `values` slab by slab, with `fields` as custom key-value pairs.

    pynrrd and SimpleITK would copy the whole volume, and pynrrd also writes a timestamp.
    """
    from isal import igzip  # nine times as fast as gzip on labels

    dtype = np.dtype("<f4") if values.dtype.kind == "f" else values.dtype.newbyteorder("<")
    vectors = [f"({join_numbers(',', step)})" for step in geometry.step_vectors_mm[::-1]]
    header_lines = [
        "NRRD0004",
        f"type: {'float' if dtype.kind == 'f' else dtype.name}",
        "dimension: 3",
        "space: left-posterior-superior",
        f"sizes: {join_numbers(' ', values.shape[::-1])}",
        f"space directions: {' '.join(vectors)}",
        "kinds: domain domain domain",
        "endian: little",
        f"encoding: {'gzip' if compress else 'raw'}",
        'space units: "mm" "mm" "mm"',
        f"space origin: ({join_numbers(',', geometry.origin_xyz_mm)})",
        *(f"{key}:={value}" for key, value in fields.items()),
    ]
    with path.open("wb") as file:
        file.write("\n".join([*header_lines, "\n"]).encode("ascii"))
        with igzip.GzipFile("", "wb", 1, file, mtime=0) if compress else file as stream:
            for start in range(0, len(values), _SLAB_SLICES):
                stream.write(np.ascontiguousarray(values[start : start + _SLAB_SLICES], dtype).data)


def read_volume(path: Path, shape: tuple[int, ...]) -> NDArray[Any]:
    """Read the voxels of `path`. Raises `ValueError` unless they have `shape`."""
    with path.open("rb") as file:
        values, _ = read_nrrd(file, math.prod(shape))
    if values.shape != shape:
        raise ValueError(f"{format_shape(values.shape)} voxels, not {format_shape(shape)}")
    return values


def read_nrrd(file: BinaryIO, max_voxel_count: int) -> tuple[NDArray[Any], dict[str, Any]]:
    """Return the voxels in C order, and the header. Raises `ValueError` for too many voxels."""
    import nrrd

    header = nrrd.read_header(file)
    sizes = header["sizes"].tolist()
    if math.prod(sizes) > max_voxel_count:
        raise ValueError(f"{format_shape(sizes)} voxels, far more than its scan has")
    if header.keys() & {"data file", "datafile"}:
        raise ValueError("a header that points to another file")
    is_gzip_bytes = (header["type"], header["encoding"]) in _GZIP_BYTE_FORMATS
    if is_gzip_bytes and not header.keys() & _SKIP_FIELDS:
        # ctlog and 3D Slicer save labels in this form. pynrrd would make three copies.
        return inflate(file, math.prod(sizes)).reshape(sizes[::-1]), header
    return nrrd.read_data(header, file, index_order="C"), header


def join_numbers(separator: str, numbers: Iterable[Any]) -> str:
    """Format `numbers` for an NRRD header, without loss of precision."""
    return separator.join(repr(float(number)).removesuffix(".0") for number in numbers)
