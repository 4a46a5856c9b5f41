"""Detection of a tilted log, and its resampling along its own axis."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ctlog.geometry import Geometry, Triple, to_float_triple
from ctlog.measure.pith import estimate_pith
from ctlog.measure.run_length import RunLengthLabels, find_wood_slices
from ctlog.measure.shape import compute_diameters_mm
from ctlog.segmentation_metadata import SegmentationMetadata
from ctlog.spatial.coordinates import FloatArray
from ctlog.spatial.polar import RAY_DIRECTIONS
from ctlog.spatial.shear_rotation import ShearRotation

_MIN_TILT_DEG = 3.0  # below this, lengths and diameters are within 0.2%
_MIN_DRIFT_MM = 25.0  # a smaller one may be the crook of a short piece
_MIN_FIT_LENGTH_MM = 100.0
_END_FRACTION = 0.45  # of the diameter; the length of an end face at a tilt of 25°
_MAX_EXTENSION_MM = 1000.0
_MARGIN_MM = 60.0  # around the outlines, for bark, branch stubs and protruding metal


def estimate_slope(encoded_labels: RunLengthLabels, step_mm: float) -> FloatArray | None:
    """Return the row and column slope of the log's centre line, or None if it is not tilted."""
    indices = _find_complete_slices(encoded_labels, step_mm)
    if len(indices) < max(_MIN_FIT_LENGTH_MM / step_mm, 3):
        return None
    slope = np.polyfit(indices * step_mm, encoded_labels.centre_mm[indices], 1)[0]
    drift_mm = math.hypot(*slope) * len(indices) * step_mm
    is_tilted = math.degrees(math.atan(math.hypot(*slope))) >= _MIN_TILT_DEG
    return slope if is_tilted and drift_mm >= _MIN_DRIFT_MM else None


def create_alignment(
    encoded_labels: RunLengthLabels, spacing_mm: Triple, slope: FloatArray
) -> ShearRotation:
    """Return the mapping to a grid along `slope` that contains the outlines and all defects."""
    indices = np.flatnonzero(np.isfinite(encoded_labels.centre_mm[:, 0]))
    radii_mm = (encoded_labels.radii_mm + encoded_labels.bark_mm)[indices, :, None]
    outline_mm = encoded_labels.centre_mm[indices, None] + radii_mm * RAY_DIRECTIONS
    z_mm = np.repeat(indices * spacing_mm[0], len(RAY_DIRECTIONS))
    runs = encoded_labels.runs
    points_mm = [
        np.column_stack([z_mm, outline_mm.reshape(-1, 2)]),
        *(
            np.column_stack([runs["slice"], runs["row"], runs[end]]) * spacing_mm
            for end in ("start", "stop")
        ),
    ]
    return ShearRotation.from_slope(slope, spacing_mm, np.concatenate(points_mm), _MARGIN_MM)


def align_geometry(geometry: Geometry, alignment: ShearRotation) -> Geometry:
    """Return the geometry of the aligned grid, from that of the scan's stack of cross-sections."""
    first, second, third = map(to_float_triple, alignment.rotation @ np.array(geometry.directions))
    origin_xyz_mm = to_float_triple(geometry.to_xyz_mm(alignment.origin_mm))
    return Geometry(alignment.spacing_mm, origin_xyz_mm, (first, second, third))


def align_metadata(
    metadata: SegmentationMetadata,
    alignment: ShearRotation,
    encoded_labels: RunLengthLabels,
    spacing_mm: Triple,
) -> SegmentationMetadata:
    """Return the pith estimates and the subsampled scan of `metadata` on the aligned grid."""
    pith_mm = reduced = None
    if metadata.pith_mm is not None:
        indices = _find_complete_slices(encoded_labels, spacing_mm[0])
        line_mm = estimate_pith(encoded_labels, spacing_mm, metadata.pith_mm)[indices]
        line_mm = np.column_stack([indices * spacing_mm[0], line_mm]) - alignment.origin_mm
        z_mm = np.arange(alignment.shape[0]) * alignment.spacing_mm[0]
        pith_mm = _interpolate_line(line_mm @ alignment.rotation.T, z_mm.astype(np.float64))
    if metadata.reduced is not None:
        grid = np.ix_(*map(np.arange, (0, 0, 0), alignment.shape, metadata.strides))
        source_indices = [
            ((index + stride // 2) // stride).clip(0, size - 1)
            for index, stride, size in zip(
                alignment.to_source_indices(*grid),
                metadata.strides,
                metadata.reduced.shape,
                strict=True,
            )
        ]
        reduced = metadata.reduced[tuple(source_indices)]
    return replace(metadata, pith_mm=pith_mm, boxes=None, patches=None, reduced=reduced)


def copy_truncation(
    source: RunLengthLabels, aligned: RunLengthLabels, alignment: ShearRotation, step_mm: float
) -> RunLengthLabels:
    """Return `aligned` with the truncated rays of `source`, since its own border is padding."""
    z_mm = np.arange(alignment.shape[0]) * alignment.spacing_mm[0]
    centre_mm = np.column_stack([z_mm, np.nan_to_num(aligned.centre_mm)])
    source_z_mm = centre_mm @ alignment.rotation[:, 0] + alignment.origin_mm[0]
    indices = np.rint(source_z_mm / step_mm).astype(np.intp).clip(0, len(source.is_truncated) - 1)
    return replace(aligned, is_truncated=source.is_truncated[indices])


def project_pith(pith_mm: FloatArray, alignment: ShearRotation, z_mm: FloatArray) -> FloatArray:
    """Return where the aligned grid's `pith_mm` line intersects the scan's slices at `z_mm`."""
    indices = np.flatnonzero(np.isfinite(pith_mm[:, 0]))
    line_mm = np.column_stack([indices * alignment.spacing_mm[0], pith_mm[indices]])
    # A slice through an end face may meet only the extension of the line.
    line_mm = np.vstack(
        [line_mm[0] - (_MAX_EXTENSION_MM, 0, 0), line_mm, line_mm[-1] + (_MAX_EXTENSION_MM, 0, 0)]
    )
    return _interpolate_line(line_mm @ alignment.rotation + alignment.origin_mm, z_mm)


def find_end_faces(encoded_labels: RunLengthLabels, step_mm: float) -> slice:
    """Return the range of slices between the points at which the log's axis meets its end faces.

    The end face of a resampled log is stepped, so its outermost slices are less than half full.
    """
    wood_slices = find_wood_slices(encoded_labels)
    areas = encoded_labels.voxel_counts[wood_slices].sum(axis=1)
    end_count = int(_END_FRACTION * 2 * np.nanmax(encoded_labels.radii_mm) / step_mm) + 2
    first, last = (
        int(np.argmax(end_areas >= end_areas[:end_count].max() / 2))
        for end_areas in (areas, areas[::-1])
    )
    return slice(wood_slices.start + first, wood_slices.stop - last)


def _find_complete_slices(encoded_labels: RunLengthLabels, step_mm: float) -> NDArray[np.intp]:
    """Return the slices that are not truncated, and too far from the ends to cross an end face."""
    wood_slices = find_wood_slices(encoded_labels)
    diameters_mm = compute_diameters_mm(encoded_labels)
    indices = np.flatnonzero(np.isfinite(diameters_mm))
    end_count = _END_FRACTION * np.median(diameters_mm[indices]) / step_mm if len(indices) else 0
    return indices[
        (indices >= wood_slices.start + end_count) & (indices < wood_slices.stop - end_count)
    ]


def _interpolate_line(line_mm: FloatArray, z_mm: FloatArray) -> FloatArray:
    return np.column_stack([np.interp(z_mm, line_mm[:, 0], line_mm[:, axis]) for axis in (1, 2)])
