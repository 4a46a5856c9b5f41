"""Extraction of a log's list of defects from its run-length encoded labels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ctlog.compute.thread_pool import parallel_map
from ctlog.defects import Defect, Kind
from ctlog.labels import Label
from ctlog.measure.defects.confidence import compute_run_probabilities
from ctlog.measure.defects.connected_components import label_connected_runs
from ctlog.measure.defects.knot_grouping import group_knot_segments
from ctlog.measure.defects.knots import measure_knots
from ctlog.measure.defects.polar_segments import (
    MAX_SEGMENT_LENGTH_MM,
    SegmentGroups,
    group_segments,
    split_runs_to_polar_segments,
)
from ctlog.measure.defects.region_properties import (
    MeasurementContext,
    build_defect_columns,
    compute_extents_mm,
    compute_section_diameters_mm,
    measure_regions,
)
from ctlog.measure.defects.splits import group_split_segments, measure_splits
from ctlog.measure.run_length import RunLengthLabels
from ctlog.spatial.log_frame import LogFrame

MIN_FILTERED_LENGTH_MM = 100.0  # a shorter log contains too little of a defect to reject it

KIND_LABELS: dict[Kind, Label] = {
    "knot": Label.KNOT,
    "split": Label.SPLIT,
    "decay": Label.DECAY,
    "bark_pocket": Label.BARK,
    "foreign": Label.FOREIGN,
}
# Smaller components are not listed.
_MIN_VOXEL_COUNT = 3
_MIN_AREA_MM2 = 5.0
_MIN_LENGTH_MM = 5.0  # or the length of the log, for a single thin slice
_MIN_CORE_CONTACT_FRACTION = 0.4  # of its boundary; decay with more knot contact is a knot's core
_MAX_CORE_WIDTH_MM = 20.0  # wider decay with knot on both sides may separate two knots
_MIN_PARALLEL_RUN_COUNT = 10_000


@dataclass(frozen=True, eq=False)
class DefectCandidates:
    """The grouped voxels of a log's defect classes.

    Attributes
    ----------
    context
        The inputs against which the groups are measured.
    groups
        One group per candidate, for each kind that occurs. A rotten core is in the group of its
        knot, and in a group of decay.
    small_run_indices
        The runs of components that are too small to be candidates.
    min_volume_mm3
        The volume below which a defect is not listed.
    """

    context: MeasurementContext
    groups: dict[Kind, SegmentGroups]
    small_run_indices: NDArray[np.intp]
    min_volume_mm3: float


def find_candidates(
    sections: NDArray[np.uint8],
    encoded_labels: RunLengthLabels,
    frame: LogFrame,
    pith_mm: NDArray[np.float64],
    patches: NDArray[np.float32] | None,
) -> DefectCandidates:
    """Group the defect runs of a log into candidates.

    Parameters
    ----------
    sections, encoded_labels, frame
        The labels with the log's axis first, their encoding, and the log's frame.
    pith_mm
        (slices, 2) pith position, finite in every slice.
    patches
        The model's probabilities, as in `SegmentationMetadata.patches`, or None.

    Returns
    -------
    DefectCandidates
    """
    runs, spacing_mm = encoded_labels.runs, frame.spacing_mm
    patch_ids, component_ids = label_connected_runs(runs)
    probabilities = compute_run_probabilities(sections, runs, patch_ids, patches)

    voxel_mm3 = math.prod(spacing_mm)
    min_volume_mm3 = max(
        _MIN_AREA_MM2 * min(_MIN_LENGTH_MM, frame.length_mm), _MIN_VOXEL_COUNT * voxel_mm3
    )
    # Small components are removed first, or they would be merged into knots and widen them.
    volumes_mm3 = np.bincount(component_ids, runs["stop"] - runs["start"]) * voxel_mm3
    is_small = (volumes_mm3 < min_volume_mm3)[component_ids] & (
        runs["label"] != Label.FOREIGN.value
    )
    run_labels = np.where(is_small, Label.BACKGROUND.value, runs["label"])
    run_indices = {
        kind: indices
        for kind, label in KIND_LABELS.items()
        if len(indices := np.flatnonzero(run_labels == label.value))
    }
    if "knot" in run_indices and "decay" in run_indices:
        core_runs = _find_knot_core_runs(runs, run_indices["decay"], component_ids, spacing_mm[2])
        run_indices["knot"] = np.sort(
            np.concatenate([run_indices["knot"], core_runs]), kind="stable"
        )

    def group_runs(kind: Kind) -> SegmentGroups:
        max_length_mm = MAX_SEGMENT_LENGTH_MM if kind in ("knot", "split") else math.inf
        indices = run_indices[kind]
        segments = split_runs_to_polar_segments(runs, indices, pith_mm, spacing_mm, max_length_mm)
        if kind == "knot":
            return group_knot_segments(segments, spacing_mm)
        if kind == "split":
            return group_split_segments(segments, component_ids, spacing_mm)
        return group_segments(segments, component_ids[indices])

    map_function = parallel_map if len(runs) > _MIN_PARALLEL_RUN_COUNT else map
    return DefectCandidates(
        MeasurementContext(encoded_labels, frame, pith_mm, probabilities),
        dict(zip(run_indices, map_function(group_runs, run_indices), strict=True)),
        np.flatnonzero(is_small),
        min_volume_mm3,
    )


def measure_candidates(
    candidates: DefectCandidates, is_refined: bool
) -> list[tuple[Defect, NDArray[np.void]]]:
    """Return each candidate of a sufficient volume with its segments, from the butt to the top."""
    results = [
        (defect, groups.segments[start:stop])
        for kind, groups in candidates.groups.items()
        for defect, (start, stop) in zip(
            _measure_groups(kind, groups, candidates.context, is_refined),
            pairwise(groups.starts.tolist()),
            strict=True,
        )
        # Splitting a whorl can leave small fragments.
        if kind == "foreign" or defect.volume_mm3 >= candidates.min_volume_mm3
    ]
    return sorted(results, key=lambda result: result[0].height_mm)


def _measure_groups(
    kind: Kind, groups: SegmentGroups, context: MeasurementContext, is_refined: bool
) -> Sequence[Defect]:
    """Return one defect of `kind` per group."""
    if kind == "knot":
        return measure_knots(groups, context, is_refined)
    if kind == "split":
        return measure_splits(groups, context)
    frame, regions = context.frame, measure_regions(groups, context)
    length_mm = compute_extents_mm(regions)[:, 0]
    diameter_mm = compute_section_diameters_mm(regions, frame.spacing_mm)
    if kind == "foreign":  # a nail has any orientation, most often radial
        radial_extent_mm = regions["outer_radius_mm"] - regions["inner_radius_mm"]
        length_mm = np.maximum(compute_extents_mm(regions).max(axis=1), radial_extent_mm)
        volume_mm3 = regions["voxel_count"] * math.prod(frame.spacing_mm)
        diameter_mm = np.sqrt(volume_mm3 / length_mm * 4 / math.pi)
    return list(map(Defect, *build_defect_columns(kind, regions, frame, length_mm, diameter_mm)))


def _find_knot_core_runs(
    runs: NDArray[np.void],
    decay_runs: NDArray[np.intp],
    component_ids: NDArray[np.int32],
    column_mm: float,
) -> NDArray[np.intp]:
    """Return the decay runs inside knots, including those connected to decay in the stem."""
    contact_counts, components = runs["knot_contact_count"][decay_runs], component_ids[decay_runs]
    min_contact_counts = _MIN_CORE_CONTACT_FRACTION * 2 * np.bincount(components)
    is_enclosed = np.bincount(components, contact_counts) >= min_contact_counts
    length_mm = (runs["stop"][decay_runs] - runs["start"][decay_runs]) * column_mm
    is_between_knots = (contact_counts == 2) & (length_mm <= _MAX_CORE_WIDTH_MM)
    return decay_runs[is_enclosed[components] | is_between_knots]
