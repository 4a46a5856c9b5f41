"""Reader for headerless voxel data."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from ctlog.errors import ScanError
from ctlog.io.formats.base import FileReader
from ctlog.io.lazy_volume import create_raw_reader, to_volume_shape
from ctlog.io.scan_data import RawLayout, ScanData
from ctlog.io.size_limits import format_shape


class RawReader(FileReader):
    """Reads files whose shape and data type the user supplies."""

    def read_file(self, path: Path) -> ScanData:
        """Check that the file size matches `raw_layout` exactly."""
        layout = self.raw_layout
        if layout.shape is None or layout.dtype is None:
            raise ScanError(
                f"{path}: raw data has no header, so its shape and data type are unknown. "
                "Pass --shape SLICES,ROWS,COLS and --dtype, such as --dtype uint16."
            )
        shape = to_volume_shape(path, tuple(int(length) for length in layout.shape))
        dtype = _parse_storage_dtype(layout)
        expected_bytes = layout.header_bytes + math.prod(shape) * dtype.itemsize
        actual_bytes = path.stat().st_size
        if actual_bytes != expected_bytes or layout.header_bytes < 0:
            raise ScanError(
                f"{path}: expected {expected_bytes:,} bytes for {format_shape(shape)} voxels of "
                f"{dtype.name}, found {actual_bytes:,}. Check --shape, --dtype and --header-bytes; "
                "if they are correct, the file is incomplete."
            )
        return ScanData("raw", create_raw_reader(path, layout.header_bytes, shape, dtype), (path,))


def _parse_storage_dtype(layout: RawLayout) -> np.dtype[Any]:
    try:
        dtype: np.dtype[Any] = np.dtype(layout.dtype)
        return dtype.newbyteorder(layout.byte_order) if layout.byte_order else dtype
    except (TypeError, ValueError) as error:
        raise ScanError(
            "Expected a dtype such as int16, uint16 or float32, and a byte_order of little or "
            f"big, got {layout.dtype!r} and {layout.byte_order!r}."
        ) from error
