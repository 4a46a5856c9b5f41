"""Reader for NIfTI-1 and NIfTI-2, as specified by nifti1.h and nifti2.h.

The fixed-size header is unpacked here. SimpleITK rejects axes that are slightly oblique because
of rounding, and substitutes 1 mm if only the sform contains the spacing.
"""

import gzip
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctlog.errors import ScanError
from ctlog.geometry import to_float_triple
from ctlog.io import lazy_volume
from ctlog.io.format_detection import NIFTI_HEADER_SUFFIXES, find_pair_file, strip_format_suffix
from ctlog.io.formats.base import FileReader
from ctlog.io.read_errors import (
    make_not_a_volume_error,
    make_wrong_format_error,
    translate_read_errors,
)
from ctlog.io.scan_data import ScanData

type Header = dict[str, tuple[Any, ...]]

# The offset and struct format of each field, by header size.
_FIELDS_BY_HEADER_SIZE = {
    348: {
        "dim": (40, "8h"),
        "datatype": (70, "h"),
        "pixdim": (76, "4f"),
        "vox_offset": (108, "f"),
        "scl": (112, "2f"),
        "xyzt_units": (123, "B"),
        "form_codes": (252, "2h"),
        "qform": (256, "6f"),
        "sform": (280, "12f"),
        "magic": (344, "2s"),
    },
    540: {
        "magic": (4, "2s"),
        "datatype": (12, "h"),
        "dim": (16, "8q"),
        "pixdim": (104, "4d"),
        "vox_offset": (168, "q"),
        "scl": (176, "2d"),
        "form_codes": (344, "2i"),
        "qform": (352, "6d"),
        "sform": (400, "12d"),
        "xyzt_units": (500, "i"),
    },
}
_DTYPE_BY_CODE = {
    2: "u1",
    4: "i2",
    8: "i4",
    16: "f4",
    64: "f8",
    256: "i1",
    512: "u2",
    768: "u4",
    1024: "i8",
    1280: "u8",
}
_MM_PER_UNIT_CODE = {1: 1000.0, 2: 1.0, 3: 0.001}
_MIN_DATA_OFFSET_BYTES = 352
_RAS_TO_LPS = np.array([[-1], [-1], [1]])


class NiftiReader(FileReader):
    """Reads .nii files and .hdr/.img pairs, including Analyze 7.5, with optional gzip."""

    def read_file(self, path: Path) -> ScanData:
        """Read the header. `path` may be either file of a pair."""
        path = find_pair_file(path, ".hdr") or path
        with translate_read_errors(path, "a NIfTI header"):
            header, byte_order = _read_header(path)
            axis_count, *lengths = header["dim"]
            shape = lazy_volume.to_volume_shape(path, tuple(lengths[:axis_count][::-1]))
            (dtype_code,) = header["datatype"]
            if dtype_code not in _DTYPE_BY_CODE:
                raise make_not_a_volume_error(path, f"NIfTI data type {dtype_code}")
            dtype = np.dtype(byte_order + _DTYPE_BY_CODE[dtype_code])
            data_path = self.find_data_file(path) or path
            if not data_path.is_file():
                raise ScanError(
                    f"{path}: the header's data file, {data_path.name}, is missing. Copy it to "
                    "the directory of the header."
                )
            offset_bytes = max(int(header["vox_offset"][0]), 0)
            if data_path == path:
                offset_bytes = max(offset_bytes, _MIN_DATA_OFFSET_BYTES)
            # An .img file has no signature, so its first voxel could match that of gzip.
            if _is_gzip_file(path) if data_path == path else data_path.suffix.lower() == ".gz":
                volume = lazy_volume.create_gzip_reader(data_path, 0, shape, dtype, offset_bytes)
            else:
                volume = lazy_volume.create_raw_reader(data_path, offset_bytes, shape, dtype)
            slope, intercept = np.nan_to_num(header["scl"], posinf=0, neginf=0).tolist()
            if slope:  # a slope of zero disables rescaling
                volume = lazy_volume.apply_rescale(volume, slope, intercept)
            files = tuple(dict.fromkeys((path, data_path)))
            return _apply_header_geometry(ScanData("NIfTI", volume, files), header)

    def find_data_file(self, path: Path) -> Path | None:
        """Return the .img file of a .hdr file."""
        if not path.name.lower().endswith(NIFTI_HEADER_SUFFIXES):
            return None
        return find_pair_file(path, ".img") or path.with_name(f"{strip_format_suffix(path)}.img")


def _is_gzip_file(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(2) == b"\x1f\x8b"


def _read_header(path: Path) -> tuple[Header, str]:
    """Return the fields, and the byte order in which the header size is valid."""
    with gzip.open(path) if _is_gzip_file(path) else path.open("rb") as stream:
        data = stream.read(max(_FIELDS_BY_HEADER_SIZE))
    for byte_order in "<>":
        if fields := _FIELDS_BY_HEADER_SIZE.get(struct.unpack_from(byte_order + "i", data)[0]):
            header = {
                name: struct.unpack_from(byte_order + field_format, data, offset)
                for name, (offset, field_format) in fields.items()
            }
            if header["magic"][0] not in (b"n+", b"ni"):  # Analyze 7.5 has other data there
                header |= {"form_codes": (0, 0), "xyzt_units": (0,)}
            return header, byte_order
    raise make_wrong_format_error(path, "NIfTI")


def _apply_header_geometry(scan_data: ScanData, header: Header) -> ScanData:
    mm_per_unit = _MM_PER_UNIT_CODE.get(header["xyzt_units"][0] & 7)
    affine = _compute_affine(header) * _RAS_TO_LPS * (mm_per_unit or 1.0)
    steps_mm = affine[:, 2::-1].T
    spacing_mm = np.linalg.norm(steps_mm, axis=1)
    if not (np.isfinite(affine).all() and spacing_mm.all()):
        return scan_data
    slice_axis, row_axis, column_axis = map(to_float_triple, steps_mm / spacing_mm[:, np.newaxis])
    is_default_spacing = header["dim"][0] < 3 or (
        mm_per_unit is None and np.allclose(spacing_mm, 1)
    )
    # Six digits remove the rounding error of float32, which stores 0.8 as 0.800000012.
    rounded_mm = to_float_triple(f"{step_mm:.6g}" for step_mm in spacing_mm)
    return replace(
        scan_data,
        spacing_mm=None if is_default_spacing else rounded_mm,
        origin_xyz_mm=to_float_triple(affine[:, 3]),
        directions=(slice_axis, row_axis, column_axis),
    )


def _compute_affine(header: Header) -> NDArray[np.float64]:
    """Compute the 3 × 4 matrix from (column, row, slice) indices to RAS coordinates."""
    has_qform, has_sform = (code > 0 for code in header["form_codes"])
    if has_sform:
        return np.reshape(header["sform"], (3, 4))
    handedness, *spacing = header["pixdim"]
    if not has_qform:  # align the axes with LPS, as ITK does
        return np.column_stack([np.diag(spacing) * _RAS_TO_LPS, np.zeros(3)])
    b, c, d, *origin = header["qform"]
    a = np.sqrt(max(0.0, 1 - b * b - c * c - d * d))
    cross_matrix = np.array([[0, -d, c], [d, 0, -b], [-c, b, 0]])
    rotation = np.eye(3) + 2 * a * cross_matrix + 2 * cross_matrix @ cross_matrix
    return np.column_stack([rotation * spacing * (1, 1, -1 if handedness < 0 else 1), origin])
