"""Volumes that are read from disk on demand, one slab at a time."""

import bz2
import math
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from ctlog.io.read_errors import (
    make_corrupt_file_error,
    make_not_a_volume_error,
    translate_read_errors,
    validate_file_size,
)
from ctlog.io.size_limits import validate_shape
from ctlog.utils.decompression import inflate

type Shape = tuple[int, int, int]

_THREAD_COUNT = min(4, os.cpu_count() or 1)
_MAX_DEFLATE_RATIO = 1032  # https://zlib.net/zlib_tech.html


@dataclass(frozen=True)
class LazyVolume:
    """A (slice, row, column) array whose slices can be read in any order, from any thread.

    Attributes
    ----------
    shape
        Number of slices, rows and columns.
    dtype
        Data type, in native byte order.
    read_slab
        Maps (start, stop) to a new array with those slices, which the caller may modify.
    """

    shape: Shape
    dtype: np.dtype[Any]
    read_slab: Callable[[int, int], NDArray[Any]]

    def read_slice(self, index: int) -> NDArray[Any]:
        """Read one (row, column) slice."""
        return np.asarray(self.read_slab(index, index + 1)[0])


def to_volume_shape(path: Path, lengths: tuple[int, ...]) -> Shape:
    """Validate an array shape, and add or remove leading axes of length 1 to make it 3D."""
    while len(lengths) > 3 and lengths[0] == 1:
        lengths = lengths[1:]
    if len(lengths) not in (2, 3):
        raise make_not_a_volume_error(path, f"an array of shape {lengths}")
    validate_shape(path, lengths)
    slice_count, row_count, column_count = (1, *lengths)[-3:]
    return slice_count, row_count, column_count


def to_native_dtype(path: Path, dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Validate that `dtype` is a real number type, and convert it to native byte order."""
    if dtype.kind not in "iuf":
        raise make_not_a_volume_error(path, f"values of type {dtype}")
    return dtype.newbyteorder("=")


def clip_to_dtype(value: float, dtype: np.dtype[Any]) -> float:
    """Return the value of `dtype` that is nearest to `value`."""
    if dtype.kind == "f":
        return value
    return min(max(round(value), np.iinfo(dtype).min), np.iinfo(dtype).max)


def read_into_array(path: Path, stream: IO[bytes], out: NDArray[Any]) -> None:
    """Fill the contiguous array `out` with the next bytes of `stream`."""
    remaining = out.reshape(-1).view(np.uint8).data
    while len(remaining):
        byte_count = stream.readinto(remaining)  # type: ignore[attr-defined]
        if not byte_count:
            raise make_corrupt_file_error(
                path, f"{len(remaining):,} more bytes of voxel data", "a truncated file"
            )
        remaining = remaining[byte_count:]


def create_slice_reader(
    shape: Shape, dtype: np.dtype[Any], read_slice_into: Callable[[int, NDArray[Any]], None]
) -> LazyVolume:
    """Create a volume whose slices are read in parallel by `read_slice_into(index, out)`."""

    def read_slab(start: int, stop: int) -> NDArray[Any]:
        slab = np.empty((stop - start, *shape[1:]), dtype)

        def read_chunk(indices: NDArray[np.intp]) -> None:
            for index in indices.tolist():
                read_slice_into(index, slab[index - start])

        chunks = np.array_split(np.arange(start, stop), max(1, min(_THREAD_COUNT, len(slab))))
        with ThreadPoolExecutor(len(chunks)) as executor:
            list(executor.map(read_chunk, chunks))
        return slab

    return LazyVolume(shape, dtype, read_slab)


def create_raw_reader(
    path: Path, offset_bytes: int, shape: Shape, storage_dtype: np.dtype[Any]
) -> LazyVolume:
    """Create a volume from contiguous uncompressed data that starts at `offset_bytes`.

    A negative `offset_bytes` means that the data ends at the end of the file. The file is not
    memory-mapped, because resident memory would then grow with the length of the log.
    """
    slice_bytes = shape[1] * shape[2] * storage_dtype.itemsize
    if offset_bytes < 0:
        offset_bytes = max(0, path.stat().st_size - shape[0] * slice_bytes)
    validate_file_size(path, offset_bytes + shape[0] * slice_bytes)
    dtype = to_native_dtype(path, storage_dtype)

    def read_slab(start: int, stop: int) -> NDArray[Any]:
        with translate_read_errors(path, "voxel data"), path.open("rb", buffering=0) as stream:
            slab = np.empty((stop - start, *shape[1:]), storage_dtype)
            stream.seek(offset_bytes + start * slice_bytes)
            read_into_array(path, stream, slab)
            return slab.astype(dtype, copy=False)

    return LazyVolume(shape, dtype, read_slab)


def create_cached_reader(
    path: Path, shape: Shape, dtype: np.dtype[Any], load_array: Callable[[], NDArray[Any]]
) -> LazyVolume:
    """Create a volume for data without random access, which is loaded once and cached."""
    lock = threading.Lock()
    cached_array: NDArray[Any] | None = None

    def read_slab(start: int, stop: int) -> NDArray[Any]:
        nonlocal cached_array
        with translate_read_errors(path, "voxel data"):
            with lock:
                if cached_array is None:
                    cached_array = load_array().reshape(shape)
            return cached_array[start:stop].astype(dtype, order="C")

    return LazyVolume(shape, dtype, read_slab)


def create_gzip_reader(
    path: Path, offset_bytes: int, shape: Shape, storage_dtype: np.dtype[Any], skip_bytes: int = 0
) -> LazyVolume:
    """Create a volume from a gzip or zlib stream, skipping `skip_bytes` of decompressed data."""
    total_bytes = skip_bytes + math.prod(shape) * storage_dtype.itemsize
    validate_file_size(path, offset_bytes + total_bytes // _MAX_DEFLATE_RATIO)

    def load_array() -> NDArray[Any]:
        with path.open("rb") as stream:
            stream.seek(offset_bytes)
            return inflate(stream, total_bytes)[skip_bytes:].view(storage_dtype)

    return create_cached_reader(path, shape, to_native_dtype(path, storage_dtype), load_array)


def create_bzip2_reader(
    path: Path, offset_bytes: int, shape: Shape, storage_dtype: np.dtype[Any], skip_bytes: int = 0
) -> LazyVolume:
    """Create a volume from a bzip2 stream, skipping `skip_bytes` of decompressed data."""

    def load_array() -> NDArray[Any]:
        array = np.empty(shape, storage_dtype)
        with path.open("rb") as stream:
            stream.seek(offset_bytes)
            with bz2.open(stream) as decompressed:
                decompressed.seek(skip_bytes)
                for plane in array:  # bz2 allocates a temporary copy of each request
                    read_into_array(path, decompressed, plane)
                if decompressed.read(1):  # reading to the end also verifies the checksum
                    raise ValueError(
                        f"more than the {array.nbytes:,} bytes that its header declares"
                    )
        return array

    return create_cached_reader(path, shape, to_native_dtype(path, storage_dtype), load_array)


def apply_rescale(volume: LazyVolume, slope: float, intercept: float) -> LazyVolume:
    """Return `slope * volume + intercept`, as int16 if that is lossless and otherwise float32."""
    if (slope, intercept) == (1, 0):
        return volume
    dtype: np.dtype[Any] = np.dtype(np.float32)
    if volume.dtype.kind != "f" and slope == 1 and intercept == int(intercept):
        limits = np.iinfo(volume.dtype)
        if limits.min + intercept >= -(2**15) and limits.max + intercept < 2**15:
            dtype = np.dtype(np.int16)

    def read_slice_into(index: int, out: NDArray[Any]) -> None:
        out[...] = volume.read_slice(index) * np.float32(slope) + np.float32(intercept)

    return create_slice_reader(volume.shape, dtype, read_slice_into)
