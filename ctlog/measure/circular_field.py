"""Detect where the wood is cut by a circular field of view.

A CT reconstruction often covers only a circle, outside which every voxel has one constant value.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctlog.measure.run_length import RunLengthLabels
from ctlog.segmentation_metadata import SegmentationMetadata
from ctlog.spatial.polar import RAY_DIRECTIONS

_SAMPLED_SLICE_COUNT = 8
_EDGE_TOLERANCE_PX = 2.5  # the nets may label the cut edge as bark or as background


def find_truncated_rays(
    encoded_labels: RunLengthLabels,
    metadata: SegmentationMetadata,
    slice_shape: tuple[int, int],
    pixel_mm: tuple[float, float],
) -> NDArray[np.bool_]:
    """Return (slices, RAY_COUNT): whether the wood ends on the edge of a circular field."""
    is_truncated = np.zeros_like(encoded_labels.is_truncated)
    if metadata.reduced is None:
        return is_truncated
    centre_mm = (np.array(slice_shape) - 1) / 2 * pixel_mm
    rows_mm, columns_mm = (
        np.arange(count) * stride * size_mm - offset_mm
        for count, stride, size_mm, offset_mm in zip(
            metadata.reduced.shape[1:], metadata.strides[1:], pixel_mm, centre_mm, strict=True
        )
    )
    tolerance_mm = _EDGE_TOLERANCE_PX * max(pixel_mm)
    sample_radii_mm = np.hypot(rows_mm[:, None], columns_mm)
    log_radius_mm = float(np.nanmedian(encoded_labels.radii_mm.mean(axis=1)))
    radius_mm = _estimate_field_radius_mm(
        metadata.reduced, sample_radii_mm, log_radius_mm, tolerance_mm
    )
    if radius_mm is not None:
        offsets_mm = encoded_labels.radii_mm[..., None] * RAY_DIRECTIONS
        outline_mm = encoded_labels.centre_mm[:, None] + offsets_mm - centre_mm
        is_truncated |= np.hypot(outline_mm[..., 0], outline_mm[..., 1]) > radius_mm - tolerance_mm
    return is_truncated


def _estimate_field_radius_mm(
    values: NDArray[Any],
    sample_radii_mm: NDArray[np.float64],
    log_radius_mm: float,
    tolerance_mm: float,
) -> float | None:
    """Return the radius of the centred circle outside which `values` is constant, if any."""
    values = values[:: -(-len(values) // _SAMPLED_SLICE_COUNT)]
    has_data = (values != values[0, 0, 0]).any(axis=0)
    if not has_data.any():
        return None
    radius_mm = float(sample_radii_mm[has_data].max())
    if radius_mm > sample_radii_mm.max() - 2 * tolerance_mm:
        return None
    inscribed_mm = min(sample_radii_mm[0].min(), sample_radii_mm[:, 0].min())
    if abs(radius_mm - inscribed_mm) < tolerance_mm:
        return radius_mm
    # If air is clipped to the constant too, the data ends at the log's surface. A field of another
    # size is therefore accepted only if it is filled with data, and includes air around the log.
    is_inside = sample_radii_mm <= radius_mm
    is_filled = has_data[is_inside & (sample_radii_mm > radius_mm - 2 * tolerance_mm)].mean() > 0.9
    return radius_mm if is_filled and radius_mm > log_radius_mm + 2 * tolerance_mm else None
