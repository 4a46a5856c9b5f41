"""Validation of the spacing, origin and directions that a reader returns."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ctlog.errors import ScanError
from ctlog.geometry import Geometry, to_float_triple
from ctlog.io.lazy_volume import Shape
from ctlog.io.scan_data import ScanData

_MAX_SKEW_DEG = 0.5  # the error of direction cosines that are rounded to two decimals
_FIELD_OF_VIEW_RANGE_MM = (5, 10_000)


def validate_geometry(
    path: Path, scan_data: ScanData, spacing_override_mm: Sequence[float] | None
) -> tuple[Geometry, list[str]]:
    """Build the geometry of a scan, and return it with any warnings.

    Raises
    ------
    ScanError
        If neither the file nor `spacing_override_mm` gives a spacing, or the axes are sheared.
    """
    spacing_mm: Any = scan_data.spacing_mm if spacing_override_mm is None else spacing_override_mm
    warnings = []
    if spacing_override_mm is None:
        if spacing_mm is None or not all(0 < step_mm < np.inf for step_mm in spacing_mm):
            raise ScanError(
                f"{path}: expected the spacing (voxel size) along all three axes, but the file "
                "does not state it. Pass it in mm, with --spacing SLICE,ROW,COL."
            )
        if spacing_mm == (1, 1, 1):
            warnings.append(
                "The file's spacing is exactly 1 mm, which programs also write as a default. "
                "If it is wrong, pass --spacing."
            )

    directions = np.array(scan_data.directions, float)
    if not np.isfinite([*scan_data.directions, scan_data.origin_xyz_mm]).all():
        raise ScanError(
            f"{path}: expected a finite origin and directions, found NaN. Export the scan again."
        )
    max_cosine = np.abs(directions @ directions.T - np.eye(3)).max()
    skew_deg = np.degrees(np.arcsin(min(max_cosine, 1)))
    if skew_deg > _MAX_SKEW_DEG:
        raise ScanError(
            f"{path}: expected orthogonal axes, found them sheared by {skew_deg:.1f}°, as "
            "with gantry tilt. Reconstruct or resample the scan without tilt."
        )
    if max_cosine > 1e-9:  # use the nearest orthonormal matrix, because ITK reads no other
        left_vectors, _, right_vectors = np.linalg.svd(directions)
        directions = left_vectors @ right_vectors
    # Adding 0.0 converts -0.0 to 0.0.
    slice_axis, row_axis, column_axis = map(to_float_triple, directions + 0.0)
    geometry = Geometry(spacing_mm, scan_data.origin_xyz_mm, (slice_axis, row_axis, column_axis))
    return geometry, warnings + _check_field_of_view(scan_data.volume.shape, geometry)


def _check_field_of_view(shape: Shape, geometry: Geometry) -> list[str]:
    """Warn if no log fits the field of view, which suggests a spacing in another unit."""
    # The median is one of the two extents across the log, whichever axis the log lies along.
    extent_mm = float(np.median(np.multiply(shape, geometry.spacing_mm)))
    min_mm, max_mm = _FIELD_OF_VIEW_RANGE_MM
    if min_mm <= extent_mm <= max_mm:
        return []
    unit_name, mm_per_unit = ("metres", 1000) if extent_mm < min_mm else ("micrometres", 0.001)
    spacing_text = ",".join(f"{step * mm_per_unit:.6g}" for step in geometry.spacing_mm)
    return [
        f"The field of view is {extent_mm:.4g} mm wide, so the spacing is probably in {unit_name}, "
        f"not mm. If so, pass --spacing {spacing_text}."
    ]
