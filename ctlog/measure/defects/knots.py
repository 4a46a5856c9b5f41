"""Diameter, axis and state of each knot."""

import numpy as np
from numpy.typing import NDArray

from ctlog.defects import Knot
from ctlog.measure.defects.knot_profiles import BIN_WIDTH_MM, compute_knot_profiles
from ctlog.measure.defects.polar_segments import SegmentGroups
from ctlog.measure.defects.region_properties import (
    MeasurementContext,
    build_defect_columns,
    compute_extents_mm,
    measure_regions,
    replace_nan_with_none,
)
from ctlog.measure.statistics import compute_nan_quantile

_MAX_WHORL_RADIUS_MM = 20.0  # nearer to the pith, the knots of a whorl are merged
_MAX_WIDTH_RATIO = 1.1  # to the wider neighbour; the last full bin of a cone stays below it
_BULGE_QUANTILE, _MAX_BULGE_RATIO = 0.85, 1.07  # a cone exceeds that quantile by about this much
_MIN_ROTTEN_FRACTION = 0.03
_FULL_WIDTH_FRACTION = 0.9  # of the largest diameter; at this width a knot has stopped widening
_MIN_DEAD_FRACTION = 0.35  # of the outer radius; a live knot's widening slows over less than this
_MAX_SURFACE_DEPTH_MM = 8.0  # a knot that ends this near to the cambium reaches it
_MIN_PROFILE_BIN_COUNT = 4  # needed to determine whether a knot widens


def measure_knots(
    groups: SegmentGroups, context: MeasurementContext, is_refined: bool
) -> list[Knot]:
    """Return one knot per group. The diameter of refined labels ignores a local bulge."""
    frame = context.frame
    regions = measure_regions(groups, context)
    outer_radius_mm = regions["outer_radius_mm"]
    profiles = compute_knot_profiles(groups, regions, frame)
    radius_mm, is_present = profiles.radius_mm, profiles.is_present
    height_mm = frame.compute_height_mm(profiles.z_mm)
    width_mm = _limit_spikes(profiles.width_mm, is_present)

    # Near the pith, a knot's sector also contains wood of its neighbours.
    whorl_radius_mm = outer_radius_mm[:, None] / 3
    is_outside_whorl = radius_mm + BIN_WIDTH_MM / 2 > whorl_radius_mm
    diameter_mm = np.where(is_outside_whorl, width_mm, 0).max(axis=1)
    if is_refined:
        outer_width_mm = np.where(is_outside_whorl & is_present, width_mm, np.nan)
        diameter_mm = np.fmin(
            diameter_mm, _MAX_BULGE_RATIO * compute_nan_quantile(outer_width_mm, _BULGE_QUANTILE)
        )
        width_mm = np.where(is_outside_whorl, np.minimum(width_mm, diameter_mm[:, None]), width_mm)

    is_complete = is_present & ~profiles.is_at_end
    is_on_axis = is_complete & (radius_mm > np.minimum(whorl_radius_mm, _MAX_WHORL_RADIUS_MM))
    slope, pith_height_mm = _fit_axes(radius_mm, height_mm, is_on_axis)
    radial_extent_mm = outer_radius_mm - regions["inner_radius_mm"]
    length_mm = np.minimum(
        radial_extent_mm * np.hypot(1, np.nan_to_num(slope)),
        np.hypot(radial_extent_mm, compute_extents_mm(regions)[:, 0]),
    )

    is_full_width = is_outside_whorl & (width_mm >= _FULL_WIDTH_FRACTION * diameter_mm[:, None])
    sound_radius_mm = radius_mm[is_full_width.argmax(axis=1)]
    has_profile = is_complete.sum(axis=1) >= _MIN_PROFILE_BIN_COUNT
    is_dead = has_profile & (sound_radius_mm < (1 - _MIN_DEAD_FRACTION) * outer_radius_mm)
    states = np.select(
        [
            regions["decay_voxel_count"] >= _MIN_ROTTEN_FRACTION * regions["voxel_count"],
            is_dead,
            has_profile & (regions["depth_mm"] <= _MAX_SURFACE_DEPTH_MM),
        ],
        ["rotten", "dead", "sound"],
        "unknown",
    )

    columns = np.broadcast_to(radius_mm, is_present.shape), height_mm, width_mm
    points = list(zip(*(column[is_present].tolist() for column in columns), strict=True))
    stops = np.cumsum(is_present.sum(axis=1)).tolist()
    return list(
        map(
            Knot,
            *build_defect_columns("knot", regions, frame, length_mm, diameter_mm),
            states.tolist(),
            replace_nan_with_none(pith_height_mm),
            replace_nan_with_none(np.degrees(np.arctan(slope))),
            replace_nan_with_none(np.where(is_dead, sound_radius_mm, np.nan)),
            [tuple(points[start:stop]) for start, stop in zip([0, *stops], stops, strict=False)],
        )
    )


def _limit_spikes(
    width_mm: NDArray[np.float64], is_present: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """Cap each bin's width relative to its two neighbours, in profiles with enough bins."""
    padded_mm = np.pad(
        np.where(is_present, width_mm, np.inf), [(0, 0), (1, 1)], constant_values=np.inf
    )
    limit_mm = _MAX_WIDTH_RATIO * np.maximum(padded_mm[:, :-2], padded_mm[:, 2:])
    is_long = is_present.sum(axis=1, keepdims=True) > _MIN_PROFILE_BIN_COUNT
    return np.where(is_long, np.minimum(width_mm, limit_mm), width_mm)


def _fit_axes(
    radius_mm: NDArray[np.float64], height_mm: NDArray[np.float64], is_valid: NDArray[np.bool_]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return each knot's slope and its height at the pith; NaN with fewer than two valid bins."""
    bin_counts = np.where(is_valid.sum(axis=1) >= 2, is_valid.sum(axis=1), np.nan)
    offset_mm = is_valid * (radius_mm - (is_valid @ radius_mm / bin_counts)[:, None])
    slope = (offset_mm * height_mm).sum(axis=1) / (offset_mm**2).sum(axis=1)
    # Knots are curved, so the height is extrapolated from the innermost valid bin.
    first_bin = is_valid.argmax(axis=1)
    first_height_mm = height_mm[np.arange(len(first_bin)), first_bin]
    return slope, first_height_mm - slope * radius_mm[first_bin]
