"""Move a slab along a scan or a stream, so that memory use is independent of the log's length."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctlog.compute.thread_pool import parallel_map_chunks
from ctlog.errors import ScanError
from ctlog.inference.protocols import Indices, PreprocessingBackend, Slices
from ctlog.segment.halo_cache import HaloCache

# The kernels are compiled once for each of these types; others are converted to float32.
_NATIVE_DTYPES = tuple(map(np.dtype, (np.int16, np.uint16, np.uint8, np.float32)))
_BAND_VOXELS = 600_000


@dataclass(frozen=True)
class Slab:
    """Consecutive slices, of which `slices[start:stop]` are to be labelled.

    The others are the halo: `ScanParameters.halo_slice_count` slices on each side, or as many as
    the scan has.
    """

    slices: Slices
    first_index: int  # the index of `slices[0]` in the scan
    start: int
    stop: int
    device_slices: Any = None
    cache: HaloCache | None = None  # shared with the other slabs of the scan

    def to_device(self, backend: PreprocessingBackend) -> "Slab":
        """Return the slab with `device_slices` set."""
        if self.device_slices is not None:
            return self
        return replace(self, device_slices=backend.to_device(self.slices))


def prepare_slices(values: Any, first_index: int, *, copy: bool = False) -> NDArray[Any]:
    """Return `values` as the kernels require them: contiguous, read-only and of a native type.

    Raises
    ------
    ScanError
        If a value is not finite. The message counts slices from `first_index`.
    """
    native_dtype = values.dtype.newbyteorder("=")
    dtype = native_dtype if native_dtype in _NATIVE_DTYPES else np.dtype(np.float32)
    slices: NDArray[Any]
    if not isinstance(values, np.ndarray):  # a CuPy array
        slices = values.astype(dtype, order="C", copy=copy)
    else:
        can_share = not copy and values.dtype == dtype and values[0].flags.c_contiguous
        slices = values.view() if can_share else _convert_slices(values, dtype)
        slices.flags.writeable = False  # Numba compiles writable arrays as a separate type
    if values.dtype.kind == "f":
        parallel_map_chunks(
            lambda indices: _validate_finite(slices, indices, first_index), np.arange(len(slices))
        )
    return slices


def _convert_slices(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Copy in bands of rows, which fit in the cache even if `values` is transposed."""
    out = np.empty(values.shape, dtype)
    band_rows = max(1, _BAND_VOXELS // (len(values) * values.shape[2]))

    def convert_bands(first_rows: Indices) -> None:
        with np.errstate(over="ignore"):  # an overflow is rejected later, as an infinite value
            for top in first_rows.tolist():
                out[:, top : top + band_rows] = values[:, top : top + band_rows]

    parallel_map_chunks(convert_bands, np.arange(0, values.shape[1], band_rows))
    return out


def _validate_finite(slices: NDArray[Any], indices: Indices, first_index: int) -> None:
    for index in indices.tolist():
        if not np.isfinite(slices[index]).all():
            invalid_count = int((~np.isfinite(slices[index])).sum())
            raise ScanError(
                f"Expected finite values, found {invalid_count:,} NaN or infinite ones in "
                f"cross-section {first_index + index}. Export the scan again, or replace them "
                "with the value of air if they only pad the field."
            )


def iter_slabs(
    batches: Iterable[NDArray[Any]],
    halo_slice_count: int,
    min_slice_count: int,
    total_slice_count: int | None = None,
) -> Iterator[Slab]:
    """Yield slabs that label each slice once, as soon as `min_slice_count` have a complete halo."""
    buffer: list[NDArray[Any]] = []
    first_index, start, cache = 0, 0, HaloCache()
    for batch in batches:
        buffer.extend(batch)
        stop = len(buffer) - halo_slice_count
        if stop - start >= min_slice_count and first_index + len(buffer) != total_slice_count:
            yield Slab(buffer, first_index, start, stop, cache=cache)
            discard_count = max(stop - halo_slice_count, 0)
            buffer, first_index = buffer[discard_count:], first_index + discard_count
            start = stop - discard_count
    if len(buffer) > start:
        yield Slab(buffer, first_index, start, len(buffer), cache=cache)
