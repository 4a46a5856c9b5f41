"""Conversion of stored DICOM values to modality values, such as HU."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ctlog.io.formats.dicom.frames import DicomFrame
from ctlog.io.padding import MAX_NOISE_KG_M3, select_edge_runs
from ctlog.units import AIR_BY_UNIT

_INT16_LIMITS = np.iinfo(np.int16)


def select_output_dtype(frames: Sequence[DicomFrame]) -> np.dtype[Any]:
    """Select the smallest data type for the modality values of `frames`.

    Integer HU always use int16. Larger values can only be metal, and saturate.
    """
    encodings = {
        (np.dtype(np.uint16), 16, 1.0, 0.0, frame.unit)
        if frame.lut
        else (
            frame.pixel_data.dtype,
            frame.pixel_data.bits_stored,
            frame.slope,
            frame.intercept,
            frame.unit,
        )
        for frame in frames
    }
    dtypes = {_select_frame_dtype(*encoding) for encoding in encodings}
    return dtypes.pop() if len(dtypes) == 1 else np.dtype(np.float32)


def read_frame(
    frame: DicomFrame, padding_value: float | None = None, dtype: DTypeLike = np.float32
) -> NDArray[Any]:
    """Read the modality values of one frame into a new array. See `read_frame_into`."""
    values = np.empty(frame.shape, dtype)
    read_frame_into(frame, values, padding_value)
    return values


def read_frame_into(frame: DicomFrame, out: NDArray[Any], padding_value: float | None) -> None:
    """Read the modality values of one frame, in place if the item sizes are equal.

    Declared padding is replaced with `padding_value`, unless that is None.
    """
    pixel_data = frame.pixel_data
    is_in_place = pixel_data.dtype.isnative and pixel_data.dtype.itemsize == out.itemsize
    stored = out.view(pixel_data.dtype) if is_in_place else np.empty(out.shape, pixel_data.dtype)
    pixel_data.read_stored_values(frame.index, stored)
    low, high = stored.min().item(), stored.max().item()
    is_padding = None if padding_value is None else _find_padding(frame, stored, low, high)
    if stored.dtype.kind != "f":
        min_valid, max_valid = _get_stored_range(stored.dtype, pixel_data.bits_stored)
        if low < min_valid or high > max_valid:  # unused bits are undefined (PS3.5 section 8.1.1)
            unused_bit_count = 8 * stored.itemsize - pixel_data.bits_stored
            stored <<= unused_bit_count
            stored >>= unused_bit_count
            low, high = stored.min().item(), stored.max().item()
            if padding_value is not None and is_padding is None:
                is_padding = _find_padding(frame, stored, low, high)

    if frame.lut:
        stored, is_in_place = frame.lut.map_values(stored), False
    if out.dtype.kind == "f":
        out[...] = stored * np.float64(frame.slope) + frame.intercept
    else:
        limits = np.iinfo(out.dtype)
        extremes = (low + frame.intercept, high + frame.intercept, frame.intercept)
        is_representable = limits.min <= min(extremes) and max(extremes) <= limits.max
        if is_in_place and frame.slope == 1 and is_representable:
            if frame.intercept:
                out += int(frame.intercept)  # modular addition is correct for either stored sign
        else:
            values = stored * np.float64(frame.slope) + frame.intercept
            out[...] = values.clip(limits.min, limits.max)
    if is_padding is not None:
        out[is_padding] = padding_value


def _find_padding(
    frame: DicomFrame, stored: NDArray[Any], low: float, high: float
) -> NDArray[np.bool_] | None:
    """Return the mask of declared padding, or None if there is none. `stored` spans low to high."""
    if frame.pixel_data.padding_range is None:
        return None
    min_padding, max_padding = frame.pixel_data.padding_range
    if np.isnan(min_padding):
        return np.isnan(stored)
    if low > max_padding or high < min_padding:
        return None
    is_padding = (stored >= min_padding) & (stored <= max_padding)
    if low < min_padding:
        if frame.unit in AIR_BY_UNIT and not frame.lut:  # lossy compression adds noise to padding
            min_air_value = AIR_BY_UNIT[frame.unit] - MAX_NOISE_KG_M3
            is_padding |= stored * frame.slope + frame.intercept < min_air_value
        # Wood, metal or a streak can also have these values, so require contact with an edge.
        is_padding = select_edge_runs(is_padding) | select_edge_runs(is_padding.T).T
    return is_padding if is_padding.any() else None


def _select_frame_dtype(
    storage_dtype: np.dtype[Any], bits_stored: int, slope: float, intercept: float, unit: str | None
) -> np.dtype[Any]:
    if storage_dtype.kind != "f" and slope == int(slope) and intercept == int(intercept):
        low, high = sorted(
            limit * slope + intercept for limit in _get_stored_range(storage_dtype, bits_stored)
        )
        if storage_dtype.itemsize == 1 and low >= 0 and high <= 255:
            return np.dtype(np.uint8)
        if unit == "HU" or (low >= _INT16_LIMITS.min and high <= _INT16_LIMITS.max):
            return np.dtype(np.int16)
        if low >= 0 and high < 2**16:
            return np.dtype(np.uint16)
    return np.dtype(np.float32)


def _get_stored_range(storage_dtype: np.dtype[Any], bits_stored: int) -> tuple[int, int]:
    if storage_dtype.kind == "i":
        return -(2 ** (bits_stored - 1)), 2 ** (bits_stored - 1) - 1
    return 0, 2**bits_stored - 1
