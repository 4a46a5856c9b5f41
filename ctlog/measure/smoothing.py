"""Smoothing of per-slice values along a log."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

_MIN_OUTLIER_DISTANCE_MM = 2.0
# At its ends, a sloped line deviates from the window's median by slope × half width / 2.
_SLOPE_TOLERANCE = 0.05


def compute_window_sums(
    values: NDArray[np.float64], weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Correlate each column of `values` with the odd-length window `weights`, zero-padded."""
    half_width = len(weights) // 2
    sums = [np.correlate(column, weights, "full") for column in values.T]
    return np.stack(sums, axis=1)[half_width : half_width + len(values)]


def make_triangular_window(half_width: int) -> NDArray[np.float64]:
    """Return a triangular window of length `2 * half_width + 1` with a peak of 1."""
    return 1 - np.abs(np.arange(-half_width, half_width + 1)) / (half_width + 1)


def smooth_polyline(
    points_mm: NDArray[np.float64], step_mm: float, half_width_mm: float
) -> NDArray[np.float64]:
    """Smooth one point per slice by local linear regression, ignoring outliers.

    Unlike a moving average, the regression leaves the ends of a sloped line unbiased.

    Parameters
    ----------
    points_mm
        (slices, 2) row and column; NaN where missing. At least one point must be finite.
    step_mm
        Slice spacing.
    half_width_mm
        Half width of the regression window.

    Returns
    -------
    ndarray
        (slices, 2) finite points. Missing points and outliers are interpolated.
    """
    indices = np.flatnonzero(np.isfinite(points_mm).all(axis=1))
    half_width = min(max(round(half_width_mm / step_mm), 2), len(indices) - 1)
    points = points_mm[indices]
    if len(indices) >= 3:
        padded = np.pad(points, [(half_width, half_width), (0, 0)], "reflect")
        windows = sliding_window_view(padded, 2 * half_width + 1, axis=0)
        residual_mm = np.hypot(*(points - np.sort(windows)[..., half_width]).T)
        min_threshold_mm = _MIN_OUTLIER_DISTANCE_MM + _SLOPE_TOLERANCE * half_width_mm
        is_inlier = residual_mm <= max(4 * np.median(residual_mm), min_threshold_mm)
        indices, points = indices[is_inlier], points[is_inlier]

        terms = np.zeros((len(points_mm), 3))
        terms[indices, 0], terms[indices, 1:] = 1, points
        offsets = np.arange(-half_width, half_width + 1)
        weights = make_triangular_window(half_width)
        moment0, moment1 = (
            compute_window_sums(terms, weights * offsets**power)[indices] for power in (0, 1)
        )
        moment2 = compute_window_sums(terms[:, :1], weights * offsets**2)[indices] + 1e-9
        points = (moment2 * moment0[:, 1:] - moment1[:, :1] * moment1[:, 1:]) / (
            moment2 * moment0[:, :1] - moment1[:, :1] ** 2
        )
    all_indices = np.arange(len(points_mm))
    return np.stack([np.interp(all_indices, indices, column) for column in points.T], axis=1)
