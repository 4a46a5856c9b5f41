"""Decide whether a candidate pixel is too dense, for its width, to be wood.

A body that is thinner than the slice adds a contrast that is proportional to its cross-section
times its density. Knots of the same contrast are therefore about three times as wide as a nail.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ctlog.segment.foreign_bodies.candidates import WITH_NEXT, WITH_PREVIOUS, SliceStack

RIDGE_RADIUS_MM = 4.0
MAX_WOOD_KG_M3 = 1500.0

# Profiles across a line are sampled at 8 angles, and averaged along the line.
_ANGLES_RAD = np.arange(8) * np.pi / 8
_NORMALS = np.stack([np.sin(_ANGLES_RAD), np.cos(_ANGLES_RAD)])
_TANGENTS = np.stack([np.cos(_ANGLES_RAD), -np.sin(_ANGLES_RAD)])
_ACROSS_MM = np.array([0, 2, -2, 4, -4, 6, -6, 8, -8, 10, -10, 14, -14])
_ALONG_MM = np.array([-2.5, 0, 2.5])
_OFFSETS_MM = (
    _NORMALS[..., None, None] * _ACROSS_MM[:, None] + _TANGENTS[..., None, None] * _ALONG_MM
)
_DISTANCES_MM = np.abs(_ACROSS_MM)
_NARROW_MM = 2
_IS_NARROW, _IS_NEAR = _DISTANCES_MM == _NARROW_MM, _DISTANCES_MM <= RIDGE_RADIUS_MM
_IS_SIDE, _IS_FAR = (_DISTANCES_MM >= RIDGE_RADIUS_MM) & (_DISTANCES_MM <= 10), _DISTANCES_MM > 10

# Contrasts in kg/m³. In 10 mm slices, a steel wire of 2 mm has a line contrast of 450 to 1,200.
_MIN_LINE_CONTRAST, _MIN_THIN_SLICE_LINE_CONTRAST = 420.0, 1100.0
_MIN_LINE_MASS_KG_M3_MM2 = 13_000.0  # the excess per unit length; that wire has 22,000
_MIN_BLOB_CONTRAST, _MIN_DENSE_BLOB_CONTRAST = 950.0, 520.0
_MIN_NARROW_FRACTION, _MIN_DENSE_NARROW_FRACTION = 0.45, 0.3  # of the contrast, within 2 mm
# A pin knot in dry wood is a thin line too. It points at the pith, and is not very dense.
_PIN_KNOT_FACTOR, _MAX_PIN_KNOT_KG_M3, _MAX_PIN_KNOT_SINE = 1.3, 1400.0, 0.45
_MIN_SOLID_FRACTION = 0.55  # of the surrounding wood; edges next to a void overshoot


def get_min_line_contrast(step_mm: float) -> float:
    """Return the contrast in kg/m³ from which a thin line is metal."""
    scaled_contrast = _MIN_LINE_CONTRAST * (10 / step_mm) ** 0.7
    return float(np.clip(scaled_contrast, _MIN_LINE_CONTRAST, _MIN_THIN_SLICE_LINE_CONTRAST))


def classify_candidates(
    stack: SliceStack,
    density_transform: tuple[float, float],
    candidates: NDArray[np.int32],
    pith_px: NDArray[np.float64],
    spacing_mm: tuple[float, float, float],
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Return which of the (row, column, kind) `candidates` are on a nail, and which on a stone."""
    points_px, kinds, pixel_mm = candidates[:, :2], candidates[:, 2], np.array(spacing_mm[1:])
    gain, offset = density_transform
    offsets_px = _OFFSETS_MM / pixel_mm[:, None, None, None]
    coordinates = points_px.T[..., None, None, None] + offsets_px[:, None]
    samples = [
        ndimage.map_coordinates(values, coordinates, np.float32, order=1, mode="nearest")
        for values in stack
    ]
    profiles = np.mean(samples, axis=-1) * gain + offset  # (slices, points, angles, across)
    has_previous, has_next = ((kinds == kind)[:, None, None] for kind in (WITH_PREVIOUS, WITH_NEXT))
    slice_counts = 1 + (has_previous | has_next)
    total = profiles[2] + has_previous * profiles[1] + has_next * profiles[3]
    before = slice_counts * np.where(has_previous, profiles[0], profiles[1])
    after = slice_counts * np.where(has_next, profiles[4], profiles[3])
    density = np.max([values[tuple(points_px.T)] for values in stack[1:4]], axis=0) * gain + offset
    is_dense = density > MAX_WOOD_KG_M3

    # Growth rings have parallel rings beside them, and continue nearby in the outer slices.
    axial_contrast = total[..., 0] - np.maximum(before, after)[..., _IS_NEAR].max(axis=-1)
    line_contrast = np.minimum(total[..., 0] - total[..., _IS_SIDE].max(axis=-1), axial_contrast)
    narrow_fractions = np.where(
        density > _MAX_PIN_KNOT_KG_M3, _MIN_DENSE_NARROW_FRACTION, _MIN_NARROW_FRACTION
    )
    narrow_contrast = total[..., 0] - total[..., _IS_NARROW].max(axis=-1)
    # A sharp line of low contrast, such as latewood, has too little mass to be steel.
    flank_contrast = np.maximum(line_contrast - narrow_contrast, 0)
    line_mass = (line_contrast + 2 * flank_contrast) * _NARROW_MM * max(spacing_mm[0], 5)
    line_contrast = np.minimum(line_contrast, narrow_contrast / narrow_fractions[:, None])
    lowest = np.min([total, before, after], axis=0)[..., _IS_NEAR].min(axis=-1)
    is_solid = lowest > _MIN_SOLID_FRACTION * np.maximum(before, after)[..., 0]
    radial_mm = (points_px - pith_px) * pixel_mm
    sines = np.abs(radial_mm @ _NORMALS) / (np.hypot(*radial_mm.T)[:, None] + 10)
    may_be_knot = (sines < _MAX_PIN_KNOT_SINE) & (density[:, None] < _MAX_PIN_KNOT_KG_M3)
    min_contrast = get_min_line_contrast(spacing_mm[0]) * np.where(may_be_knot, _PIN_KNOT_FACTOR, 1)
    min_contrast = np.maximum(min_contrast, np.ptp(total[..., _IS_SIDE], axis=-1))  # wood texture
    is_nail = (
        is_solid & (line_contrast > min_contrast) & (line_mass > _MIN_LINE_MASS_KG_M3_MM2)
    ).any(axis=1)

    surroundings = np.maximum(total[..., _IS_FAR].max(axis=-1), np.maximum(before, after)[..., 0])
    blob_contrast = total[..., 0].mean(axis=1) - surroundings.max(axis=1)
    thin_slice_factor = get_min_line_contrast(spacing_mm[0]) / _MIN_LINE_CONTRAST
    min_blob_contrast = np.where(is_dense, _MIN_DENSE_BLOB_CONTRAST, _MIN_BLOB_CONTRAST)
    is_stone = blob_contrast > thin_slice_factor * min_blob_contrast
    return is_nail & ~is_stone, is_stone
