"""Assembly of knot fragments into tracks, each of which follows one branch."""

import numpy as np
from numpy.typing import NDArray

from ctlog.measure.defects.knot_grouping import group_knot_segments
from ctlog.measure.defects.polar_segments import SegmentGroups, group_segments
from ctlog.measure.defects.region_properties import MeasurementContext
from ctlog.measure.refinement.knot_model import KnotModels, fit_knot_models
from ctlog.measure.refinement.neighbours import find_axial_neighbours

_TUBE_SCALE, _TUBE_MARGIN_MM = 1.5, 4.0  # a voxel outside this enlarged model is another object
_MAX_GAP_MM = 70.0  # radial, between two fragments of one knot
_MAX_OVERLAP_MM = 15.0
_MAX_AXIAL_GAP_MM = 150.0
_MAX_LINK_DISTANCE = 2.5  # in standard deviations
_MAX_WIDTH_RATIO = 2.5  # of the shorter fragment to the longer one's model
_LATERAL_ERROR_MM, _LATERAL_ERROR_PER_MM = 1.5, 0.03
_LINK_ROUND_COUNT = 3


def track_knots(groups: SegmentGroups, context: MeasurementContext) -> KnotModels:
    """Regroup connected knot voxels into tracks, and fit a model to each.

    Voxels far from a group's axis, such as a wet zone that touches a knot, become groups of their
    own. Fragments that are located on one axis are then linked.
    """
    models = _detach_outliers(fit_knot_models(groups, context), context)
    for _ in range(_LINK_ROUND_COUNT):
        track_ids = _link_fragments(models)
        if (track_ids == np.arange(len(track_ids))).all():
            break
        segments = models.groups.segments
        order = np.argsort(segments["run_index"], kind="stable")
        groups = group_segments(segments[order], track_ids[models.groups.get_group_ids()[order]])
        models = fit_knot_models(groups, context)
    return models


def _detach_outliers(models: KnotModels, context: MeasurementContext) -> KnotModels:
    spacing_mm, segments = context.frame.spacing_mm, models.groups.segments
    knot_ids, radius_mm = models.groups.get_group_ids(), segments["radius_mm"]
    dz_mm = segments["slice"] * spacing_mm[0] - models.interpolate(models.z_mm, knot_ids, radius_mm)
    limit_mm = _TUBE_SCALE * models.thickness_mm / 2 + spacing_mm[0] + _TUBE_MARGIN_MM
    is_outlier = np.abs(dz_mm) > models.interpolate(limit_mm, knot_ids, radius_mm)
    if not is_outlier.any():
        return models
    detached = segments.compress(is_outlier)
    outliers = group_knot_segments(
        detached[np.argsort(detached["run_index"], kind="stable")], spacing_mm
    )
    inliers = group_segments(segments.compress(~is_outlier), knot_ids[~is_outlier].astype(np.int32))
    groups = SegmentGroups(
        np.concatenate([inliers.segments, outliers.segments]),
        np.concatenate([inliers.starts[:-1], outliers.starts + len(inliers.segments)]),
    )
    return fit_knot_models(groups, context)


def _link_fragments(models: KnotModels) -> NDArray[np.int32]:
    """Return each fragment's track id. A fragment is linked to one other per call at most."""
    regions, profiles = models.regions, models.profiles
    inner_mm, outer_mm = regions["inner_radius_mm"], regions["outer_radius_mm"]
    first, second = find_axial_neighbours(regions, _MAX_AXIAL_GAP_MM)
    gap_mm = np.maximum(inner_mm[first] - outer_mm[second], inner_mm[second] - outer_mm[first])
    is_candidate = (gap_mm > -_MAX_OVERLAP_MM) & (gap_mm < _MAX_GAP_MM)
    is_candidate &= (models.direction[first] * models.direction[second]).sum(axis=1) > 0.7
    first, second, gap_mm = first[is_candidate], second[is_candidate], gap_mm[is_candidate]

    # The longer fragment's model predicts the position of the shorter one's centroid.
    is_first_longer = (outer_mm - inner_mm)[first] >= (outer_mm - inner_mm)[second]
    longer, shorter = np.where(is_first_longer, [first, second], [second, first])
    offset_mm = np.column_stack([regions["dy_mm"], regions["dx_mm"]])[shorter]
    radius_mm = np.hypot(*offset_mm.T)
    z_mm, z_std_mm, lateral_mm, width_mm, thickness_mm = (
        models.interpolate(values, longer, radius_mm)
        for values in (
            models.z_mm, models.z_std_mm, models.lateral_mm, models.width_mm, models.thickness_mm
        )
    )  # fmt: skip
    distance_mm = np.maximum(radius_mm - outer_mm[longer], inner_mm[longer] - radius_mm).clip(0)
    lateral_std_mm = _LATERAL_ERROR_MM + _LATERAL_ERROR_PER_MM * distance_mm + width_mm / 8
    distance = np.hypot(
        ((offset_mm * models.normal[longer]).sum(axis=1) - lateral_mm) / lateral_std_mm,
        (regions["centre_mm"][shorter, 0] - z_mm) / np.hypot(z_std_mm, thickness_mm / 3),
    )
    max_width_mm = profiles.width_mm.max(axis=1)
    is_link = (distance < _MAX_LINK_DISTANCE) & (
        max_width_mm[shorter] < _MAX_WIDTH_RATIO * models.width_mm.max(axis=1)[longer]
    )

    track_ids = np.arange(len(regions), dtype=np.int32)
    is_linked = np.zeros(len(regions), bool)
    links = np.flatnonzero(is_link)
    for link in links[np.argsort((distance + gap_mm.clip(0) / _MAX_GAP_MM)[links])]:
        if not (is_linked[longer[link]] or is_linked[shorter[link]]):
            track_ids[shorter[link]] = longer[link]
            is_linked[[longer[link], shorter[link]]] = True
    return track_ids
