"""Interpolation of the density at arbitrary positions, in a result's reduced scan."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctlog.errors import CtlogError
from ctlog.segmentation_metadata import SegmentationMetadata
from ctlog.spatial.coordinates import validate_points
from ctlog.spatial.log_frame import LogFrame


def sample_density_kg_m3(
    metadata: SegmentationMetadata,
    frame: LogFrame,
    section_shape: tuple[int, ...],
    points_mm: ArrayLike,
) -> NDArray[np.float64]:
    """Return the trilinear density at (..., 3) scan positions; NaN outside `section_shape`."""
    from scipy import ndimage

    if metadata.reduced is None or metadata.density_transform is None:
        actual = "no scan values" if metadata.reduced is None else "uncalibrated values"
        raise CtlogError(
            f"Expected a log from a calibrated scan, got one with {actual}. Segment a scan in HU "
            "or kg/m3, or give a calibration."
        )
    points = validate_points("points_mm", points_mm)
    indices = frame.from_scan(points.reshape(-1, 3)) / frame.spacing_mm
    values = ndimage.map_coordinates(
        metadata.reduced, (indices / metadata.strides).T, np.float64, order=1, mode="nearest"
    )
    is_inside = ((indices >= -0.5) & (indices < np.subtract(section_shape, 0.5))).all(axis=1)
    gain, offset = metadata.density_transform
    return np.where(is_inside, gain * values + offset, np.nan).reshape(points.shape[:-1])
