"""Comparison of two scans of one cross-section, tolerant of noise and sub-pixel motion."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_SMOOTHING_SIGMA_MM = 2.0
_MAX_SHIFT_MM = 1.5  # table sag and repositioning error
_VALUE_TOLERANCE = 0.06  # as a fraction of the contrast between air and wood
_OBJECT_THRESHOLD = 0.25  # likewise
_MIN_OBJECT_FRACTION = 0.02  # of the image
_STD_PER_MAD = 1.4826


def compute_mismatch_fraction(
    first: NDArray[Any], second: NDArray[Any], pixel_mm: tuple[float, float]
) -> float:
    """Compute the area in which two slices differ, as a fraction of the scanned object's area.

    A pixel differs if its smoothed value is outside the range that the other slice has nearby,
    by more than noise and calibration drift explain. The unit of the values does not matter.

    Parameters
    ----------
    first, second
        Slices on the same grid. Pixels that are NaN in either are ignored.
    pixel_mm
        Pixel size along the rows and columns.

    Returns
    -------
    float
        0 for slices that agree, and 1 if they have no valid pixel in common.
    """
    from scipy import ndimage

    is_valid = np.isfinite(first) & np.isfinite(second)
    if not is_valid.any():
        return 1.0
    air_value = np.percentile(first[is_valid], 5)
    slices = np.where(is_valid, [first, second], air_value).astype(np.float32)
    sigma_px = np.maximum(_SMOOTHING_SIGMA_MM / np.array(pixel_mm), 1)
    smoothed = ndimage.gaussian_filter(slices, (0, *sigma_px))
    contrast = np.percentile(smoothed, 99) - air_value
    is_object = smoothed.max(axis=0) >= air_value + _OBJECT_THRESHOLD * contrast

    # The fine detail of the difference image is noise, even if the slices show different objects.
    detail = slices - smoothed
    noise_std = _STD_PER_MAD * np.median(np.abs(detail[0] - detail[1])[is_object])
    smoothed_noise_std = noise_std / (2 * np.sqrt(np.pi * sigma_px.prod()))
    tolerance = _VALUE_TOLERANCE * contrast + 3 * smoothed_noise_std

    radius_px = np.maximum(np.rint(_MAX_SHIFT_MM / np.array(pixel_mm)), 1).astype(int)
    window = (1, *(2 * radius_px + 1))
    is_too_low = smoothed[::-1] < ndimage.minimum_filter(smoothed, window) - tolerance
    is_too_high = smoothed[::-1] > ndimage.maximum_filter(smoothed, window) + tolerance
    mismatch_area = np.count_nonzero((is_too_low | is_too_high).any(axis=0))
    return float(mismatch_area / max(is_object.sum(), _MIN_OBJECT_FRACTION * is_object.size))
