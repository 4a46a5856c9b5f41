"""Conversions between scan coordinates and the log's cylindrical coordinates about the pith."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctlog.errors import CtlogError
from ctlog.spatial.log_frame import LogFrame

FloatArray = NDArray[np.float64]


def validate_points(name: str, points_mm: ArrayLike, max_ndim: int = 32) -> FloatArray:
    """Return `points_mm` as a finite (..., 3) array, or raise a `CtlogError` that cites `name`."""
    try:
        points = np.asarray(points_mm, float)
    except (TypeError, ValueError):
        points = np.empty(0)
    if points.shape[-1:] != (3,) or points.ndim > max_ndim or not np.isfinite(points).all():
        raise CtlogError(
            f"Expected {name} as finite slice, row and column in mm, got {points_mm!r:.80}."
        )
    return points


def interpolate_at_heights(
    frame: LogFrame, slice_values: FloatArray, height_mm: ArrayLike
) -> FloatArray:
    """Interpolate per-slice values linearly, skipping NaN slices and clamping at the log's ends."""
    is_valid = np.isfinite(slice_values.reshape(len(slice_values), -1)[:, 0])
    indices = np.flatnonzero(is_valid)[:: frame.height_sign]
    slice_heights_mm = frame.compute_height_mm(indices * frame.spacing_mm[0])
    position = np.interp(np.asarray(height_mm, float), slice_heights_mm, np.arange(len(indices)))
    lower_index = np.nan_to_num(position).astype(int)
    lower = slice_values[indices[lower_index]]
    upper = slice_values[indices[np.minimum(lower_index + 1, len(indices) - 1)]]
    fraction_shape = np.shape(position) + (1,) * (slice_values.ndim - 1)
    return lower + (upper - lower) * np.reshape(position - lower_index, fraction_shape)


def section_to_scan(frame: LogFrame, height_mm: ArrayLike, section_mm: FloatArray) -> FloatArray:
    """Return the scan positions of (..., 2) points in the cross-sections at `height_mm`."""
    slice_mm = frame.height_sign * (np.asarray(height_mm, float) - frame.compute_height_mm(0))
    components = np.broadcast_arrays(slice_mm, section_mm[..., 0], section_mm[..., 1])
    return frame.to_scan(np.stack(components, axis=-1))


def cylindrical_to_scan(
    frame: LogFrame,
    pith_mm: FloatArray,
    height_mm: ArrayLike,
    azimuth_deg: ArrayLike,
    radius_mm: ArrayLike,
) -> FloatArray:
    """Return the (..., 3) scan positions of cylindrical coordinates, which are broadcast."""
    angle_rad = frame.azimuth_sign * np.radians(np.asarray(azimuth_deg, float))
    direction = np.stack([-np.cos(angle_rad), np.sin(angle_rad)], axis=-1)
    offset_mm = np.asarray(radius_mm, float)[..., None] * direction
    origin_mm = interpolate_at_heights(frame, pith_mm, height_mm)
    return section_to_scan(frame, height_mm, origin_mm + offset_mm)


def scan_to_cylindrical(
    frame: LogFrame, pith_mm: FloatArray, points_mm: ArrayLike
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the height, azimuth and radius of (..., 3) scan positions."""
    points = frame.from_scan(validate_points("points", points_mm))
    height_mm = frame.compute_height_mm(points[..., 0])
    offset_mm = points[..., 1:] - interpolate_at_heights(frame, pith_mm, height_mm)
    dy_mm, dx_mm = np.moveaxis(offset_mm, -1, 0)
    return height_mm, frame.compute_azimuth_deg(dy_mm, dx_mm), np.hypot(dy_mm, dx_mm)


def interpolate_outlines(
    frame: LogFrame, outline_mm: FloatArray, height_mm: ArrayLike
) -> FloatArray:
    """Return the (..., rays, 3) scan positions of the outlines at `height_mm`; NaN off the log."""
    heights_mm = np.asarray(height_mm, float)
    section_mm = interpolate_at_heights(frame, outline_mm, heights_mm)
    points_mm = section_to_scan(frame, heights_mm[..., None], section_mm)
    points_mm[~((heights_mm >= 0) & (heights_mm <= frame.length_mm))] = np.nan
    return points_mm


def find_intersecting_boxes(
    boxes_mm: FloatArray, corner_mm: ArrayLike, opposite_corner_mm: ArrayLike
) -> list[int]:
    """Return the indices of the (n, 2, 3) boxes that intersect the box between two corners."""
    corners = [validate_points("a corner", point, 1) for point in (corner_mm, opposite_corner_mm)]
    overlaps = (boxes_mm[:, 0] <= np.maximum(*corners)) & (boxes_mm[:, 1] >= np.minimum(*corners))
    return np.flatnonzero(overlaps.all(axis=1)).tolist()
