"""The last step of a segmentation, which makes the labels agree with the list of defects."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ctlog.geometry import Geometry, Triple
from ctlog.labels import Label
from ctlog.measure.defects.extraction import MIN_FILTERED_LENGTH_MM, find_candidates
from ctlog.measure.defects.polar_segments import (
    SegmentGroups,
    expand_to_voxels,
    split_runs_to_polar_segments,
)
from ctlog.measure.defects.region_properties import MeasurementContext
from ctlog.measure.pith import estimate_pith
from ctlog.measure.refinement.axial_contrast import DensitySampler
from ctlog.measure.refinement.knot_completion import draw_knots, find_missing_bins
from ctlog.measure.refinement.knot_tracking import track_knots
from ctlog.measure.refinement.plausibility import find_plausible_groups, find_plausible_knots
from ctlog.measure.run_length import encode_labels, find_wood_slices
from ctlog.segmentation_metadata import SegmentationMetadata
from ctlog.spatial.log_frame import LogFrame


def refine_labels(
    sections: NDArray[np.uint8], spacing_mm: Triple, metadata: SegmentationMetadata
) -> SegmentationMetadata:
    """Remove false defects from a model's labels and complete its knots, in place.

    Metal, stone and background are never changed. Neither is a log shorter than 100 mm.

    Parameters
    ----------
    sections, spacing_mm
        Writable, C-contiguous labels with the log's axis first, and their spacing.
    metadata
        Side outputs of the segmentation that produced `sections`.

    Returns
    -------
    SegmentationMetadata
        `metadata` with `is_refined` set.

    Raises
    ------
    ScanError
        If `sections` contains no wood.
    """
    encoded_labels = encode_labels(sections, spacing_mm, metadata.boxes)
    frame = LogFrame(0, Geometry(spacing_mm), find_wood_slices(encoded_labels), None)
    if frame.length_mm < MIN_FILTERED_LENGTH_MM:
        return replace(metadata, is_refined=True)
    pith_mm = estimate_pith(encoded_labels, spacing_mm, metadata.pith_mm)
    candidates = find_candidates(sections, encoded_labels, frame, pith_mm, metadata.patches)
    context, runs = candidates.context, encoded_labels.runs
    sampler = DensitySampler(sections, spacing_mm, pith_mm, metadata)

    rejected = [
        split_runs_to_polar_segments(
            runs, candidates.small_run_indices, pith_mm, spacing_mm, np.inf
        )
    ]
    for kind in sorted(candidates.groups.keys() - {"knot", "foreign"}):
        groups = candidates.groups[kind]
        is_plausible = find_plausible_groups(kind, groups, context, sampler)
        rejected.append(groups.segments.compress(~is_plausible[groups.get_group_ids()]))
    if "knot" in candidates.groups:
        _refine_knots(sections, candidates.groups["knot"], context, sampler)
    for segments in rejected:
        # A false defect inside a knot, such as the knot's own pith, is part of that knot.
        labels = np.where(
            _is_between_knots(sections, segments), Label.KNOT.value, Label.CLEAR.value
        )
        sections[expand_to_voxels(segments)] = labels.repeat(segments["voxel_count"])
    return replace(metadata, is_refined=True)


def _refine_knots(
    sections: NDArray[np.uint8],
    groups: SegmentGroups,
    context: MeasurementContext,
    sampler: DensitySampler,
) -> None:
    spacing_mm = context.frame.spacing_mm
    models = track_knots(groups, context)
    is_knot = find_plausible_knots(models, context, sampler)
    is_missing = find_missing_bins(models, is_knot, sampler, spacing_mm)
    rejected = models.groups.segments.compress(~is_knot[models.groups.get_group_ids()])
    is_core = context.encoded_labels.runs["label"][rejected["run_index"]] == Label.DECAY.value
    sections[expand_to_voxels(rejected.compress(~is_core))] = Label.CLEAR.value
    draw_knots(sections, models, is_missing, context.pith_mm, spacing_mm)


def _is_between_knots(sections: NDArray[np.uint8], segments: NDArray[np.void]) -> NDArray[np.bool_]:
    """Return whether each segment has a knot voxel at both of its ends."""
    columns = np.array([segments["start"] - 1, segments["start"] + segments["voxel_count"]])
    labels = sections[segments["slice"], segments["row"], columns.clip(0, sections.shape[2] - 1)]
    return np.asarray((labels == Label.KNOT.value).all(axis=0))
