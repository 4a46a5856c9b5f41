"""Reader for NumPy .npy files, which store no geometry."""

import math
from pathlib import Path

import numpy as np

from ctlog.io import lazy_volume
from ctlog.io.formats.base import FileReader
from ctlog.io.formats.registry import Format
from ctlog.io.read_errors import translate_read_errors, validate_file_size, validate_signature
from ctlog.io.scan_data import ScanData


class NpyReader(FileReader):
    """Reads .npy arrays of any real type, in C or Fortran order."""

    def read_file(self, path: Path) -> ScanData:
        """Read the array header."""
        validate_signature(path, Format.NPY.signatures, "NumPy")
        with translate_read_errors(path, "a NumPy .npy header"), path.open("rb") as stream:
            if np.lib.format.read_magic(stream) == (1, 0):
                header = np.lib.format.read_array_header_1_0(stream)
            else:
                header = np.lib.format.read_array_header_2_0(stream)
            offset_bytes = stream.tell()
        lengths, is_fortran_order, storage_dtype = header
        shape = lazy_volume.to_volume_shape(path, lengths)
        dtype = lazy_volume.to_native_dtype(path, storage_dtype)
        if is_fortran_order:  # every slice spans the whole file
            validate_file_size(path, offset_bytes + math.prod(shape) * dtype.itemsize)
            volume = lazy_volume.create_cached_reader(path, shape, dtype, lambda: np.load(path))
        else:
            volume = lazy_volume.create_raw_reader(path, offset_bytes, shape, storage_dtype)
        return ScanData("NumPy", volume, (path,))
