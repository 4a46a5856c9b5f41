"""Rules that separate defects from false positives, by their shape and their axial contrast."""

import numpy as np
from numpy.typing import NDArray

from ctlog.defects import Kind
from ctlog.measure.defects.confidence import PITH_RADIUS_MM, SPLIT_CONFIDENCE_OFFSET
from ctlog.measure.defects.polar_segments import SegmentGroups
from ctlog.measure.defects.region_properties import (
    MeasurementContext,
    compute_extents_mm,
    compute_section_diameters_mm,
    measure_regions,
)
from ctlog.measure.refinement.axial_contrast import DensitySampler
from ctlog.measure.refinement.knot_model import KnotModels
from ctlog.measure.refinement.neighbours import find_axial_neighbours, label_connected_pairs
from ctlog.spatial.coordinates import FloatArray

# Knots: a logistic model of the odds that a track is real.
_KNOT_BIAS = -2.0
_Z_SCORE_WEIGHT, _CONTRAST_WEIGHT, _LENGTH_WEIGHT, _CONFIDENCE_WEIGHT = 1.0, 1.2, 1.5, 15.0
_CONTRAST_RANGE = (0.03, 0.3)
_TYPICAL_CONFIDENCE = 0.78
_MIN_CERTAIN_BIN_COUNT = 7  # nothing but a knot is this long and narrow along a radius
_MIN_ASPECT_RATIO = 3.0
_MAX_START_FRACTION = 0.4  # of the log's radius
_MIN_PATCH_WIDTH_MM = 14.0
_MAX_AXIAL_RATIO = 4.0  # of axial extent to radial extent + width; a rise of 76°

# Other defects.
_MAX_CHAIN_GAP_MM = 20.0  # along the log, between the pieces of one intermittently labelled defect
_MIN_CHAIN_OVERLAP = 0.3  # of the larger piece's bounding box, in the cross-section
_MIN_POCKET_LENGTH_MM = 40.0
_MIN_UNCERTAIN_DECAY_LENGTH_MM = 100.0  # shorter ones are mostly dry patches in wet sapwood
_MIN_SHORT_POCKET_CONFIDENCE = 0.85
_MIN_POCKET_LENGTH_RATIO = 0.4  # to the diameter; decay spreads fastest along the grain
_MIN_HOLE_CONTRAST = 0.3
_MAX_NICK_DIAMETER_MM = 10.0  # a smaller hole at the cambium is roughness of the surface
_MIN_KNOT_CONTACT_FRACTION = 0.4  # of the boundary of a knot's rotten core
_MIN_SPLIT_LENGTH_MM = 30.0
_MIN_UNCERTAIN_SPLIT_AREA_MM2 = 8000.0
_MIN_SPLIT_SCORE_MM2 = 300.0  # area × (confidence − SPLIT_CONFIDENCE_OFFSET)


def find_plausible_knots(
    models: KnotModels, context: MeasurementContext, sampler: DensitySampler
) -> NDArray[np.bool_]:
    """Return a mask of the tracks that are knots."""
    regions, profiles = models.regions, models.profiles
    thickness_mm, width_mm = (
        (values * profiles.voxel_counts).sum(axis=1) / regions["voxel_count"]
        for values in (models.thickness_mm, models.width_mm)
    )
    contrast = sampler.measure_contrast(models.groups, thickness_mm)
    bin_counts = profiles.is_present.sum(axis=1)
    log_odds = (
        _KNOT_BIAS
        + _Z_SCORE_WEIGHT * np.log1p(np.abs(np.nan_to_num(contrast.z_score)))
        + _CONTRAST_WEIGHT * np.log(np.abs(np.nan_to_num(contrast.relative)).clip(*_CONTRAST_RANGE))
        + _LENGTH_WEIGHT * np.log(bin_counts)
        + _CONFIDENCE_WEIGHT * np.nan_to_num(regions["confidence"] - _TYPICAL_CONFIDENCE)
    )
    radial_mm = regions["outer_radius_mm"] - regions["inner_radius_mm"]
    is_certain = bin_counts >= _MIN_CERTAIN_BIN_COUNT
    is_certain &= radial_mm >= _MIN_ASPECT_RATIO * width_mm
    # A knot moves outwards along the log, whereas a wet zone keeps its position.
    axial_mm = compute_extents_mm(regions)[:, 0]
    is_stationary = axial_mm > np.maximum(_MAX_AXIAL_RATIO * (radial_mm + width_mm), thickness_mm)
    is_plausible = (is_certain | (log_odds > 0)) & ~is_stationary
    # A softwood's knots start at the pith, and are conspicuous in its heartwood. A wide region
    # that starts far from the pith is a wet patch in drying sapwood.
    log_radius_mm = float(np.nanmean(context.encoded_labels.radii_mm))
    if sampler.has_wet_sapwood(log_radius_mm):
        is_outer = regions["inner_radius_mm"] > _MAX_START_FRACTION * log_radius_mm
        max_width_mm = np.maximum(radial_mm / _MIN_ASPECT_RATIO, _MIN_PATCH_WIDTH_MM)
        is_plausible &= ~is_outer | (profiles.width_mm.max(axis=1) <= max_width_mm)
    return np.asarray(is_plausible)


def find_plausible_groups(
    kind: Kind, groups: SegmentGroups, context: MeasurementContext, sampler: DensitySampler
) -> NDArray[np.bool_]:
    """Return a mask of the groups that are real decay, splits or bark pockets."""
    regions, spacing_mm = measure_regions(groups, context), context.frame.spacing_mm
    extents_mm = compute_extents_mm(regions)
    length_mm = _compute_chain_lengths_mm(regions, spacing_mm[0])
    wood_slices = context.frame.wood_slices
    is_at_end = regions["low_mm"][:, 0] < wood_slices.start * spacing_mm[0]
    is_at_end |= regions["high_mm"][:, 0] > (wood_slices.stop - 1) * spacing_mm[0]
    confidence = np.nan_to_num(regions["confidence"], nan=1.0)
    if kind == "split":  # a split is a sheet along the grain, of which a log's end shows a part
        length_mm = length_mm * np.where(is_at_end, 2, 1)
        area_mm2 = length_mm * np.hypot(extents_mm[:, 1], extents_mm[:, 2])
        is_sheet = area_mm2 * (confidence - SPLIT_CONFIDENCE_OFFSET) >= _MIN_SPLIT_SCORE_MM2
        is_sheet |= area_mm2 >= _MIN_UNCERTAIN_SPLIT_AREA_MM2
        is_sheet &= length_mm >= max(_MIN_SPLIT_LENGTH_MM, 1.5 * spacing_mm[0])
        return np.asarray(is_sheet & (regions["outer_radius_mm"] > PITH_RADIUS_MM))

    diameter_mm = compute_section_diameters_mm(regions, spacing_mm)
    is_confident = confidence >= _MIN_SHORT_POCKET_CONFIDENCE
    is_flat = length_mm < _MIN_POCKET_LENGTH_RATIO * diameter_mm
    is_long = ~is_flat & (length_mm >= _MIN_POCKET_LENGTH_MM)
    if kind == "decay":
        is_long &= is_confident | (length_mm >= _MIN_UNCERTAIN_DECAY_LENGTH_MM)
    # An insect gallery or a rotten knot is short, but differs from the wood above and below it.
    # So does the partly filled last slice of a log, which is flat.
    contrast = sampler.measure_contrast(groups, extents_mm[:, 0]).relative
    is_hole = is_confident & (np.abs(np.nan_to_num(contrast, nan=1.0)) >= _MIN_HOLE_CONTRAST)
    is_hole &= ~(is_flat & is_at_end)
    is_hole &= (regions["depth_mm"] > 0) | (diameter_mm > _MAX_NICK_DIAMETER_MM)
    if kind == "bark_pocket":  # only the deep part of a seam or fissure is a candidate
        return np.asarray(is_long | (is_hole & (diameter_mm > _MAX_NICK_DIAMETER_MM)))
    contact_counts = context.encoded_labels.runs["knot_contact_count"][groups.segments["run_index"]]
    contact_fraction = np.bincount(groups.get_group_ids(), contact_counts) / (
        2 * np.diff(groups.starts)
    )
    return np.asarray(is_long | is_hole | (contact_fraction >= _MIN_KNOT_CONTACT_FRACTION))


def _compute_chain_lengths_mm(regions: NDArray[np.void], step_mm: float) -> FloatArray:
    """Return each region's length along the log, plus that of the regions that continue it."""
    first, second = find_axial_neighbours(regions, max(_MAX_CHAIN_GAP_MM, 1.5 * step_mm))
    low_mm, high_mm = regions["low_mm"], regions["high_mm"]
    overlap_mm = np.minimum(high_mm[first], high_mm[second]) - np.maximum(
        low_mm[first], low_mm[second]
    )
    extents_mm = compute_extents_mm(regions)
    areas_mm2 = extents_mm[:, 1] * extents_mm[:, 2]
    is_link = overlap_mm[:, 1:].clip(0).prod(axis=1) >= _MIN_CHAIN_OVERLAP * np.maximum(
        areas_mm2[first], areas_mm2[second]
    )
    is_link &= overlap_mm[:, 0] < step_mm / 2
    chain_ids = label_connected_pairs(len(regions), first[is_link], second[is_link])
    return np.bincount(chain_ids, extents_mm[:, 0])[chain_ids]
