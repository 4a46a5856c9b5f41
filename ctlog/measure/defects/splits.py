"""Measurement of splits. The arms of a star check are separated, although they meet at the pith."""

import math

import numpy as np
from numpy.typing import NDArray

from ctlog.compute.jit import jit_kernel
from ctlog.defects import Split
from ctlog.geometry import Triple
from ctlog.measure.defects.polar_segments import (
    SECTOR_COUNT,
    SegmentGroups,
    group_segments,
    label_connected_segments,
    wrap_sector,
)
from ctlog.measure.defects.region_properties import (
    MeasurementContext,
    build_defect_columns,
    compute_extents_mm,
    compute_section_diameters_mm,
    measure_regions,
)

_CORE_RADIUS_MM = 15.0  # within this radius, connectivity cannot separate the arms of a star
_MAX_CORE_GAP_MM = 10.0  # an arm that starts this near to the core continues into it
_MAX_OPEN_DEPTH_MM = 5.0  # a split that ends this near to the cambium is open
_MIN_RING_SHAKE_RATIO = 1.5  # of tangential to radial extent


def group_split_segments(
    segments: NDArray[np.void], component_ids: NDArray[np.int32], spacing_mm: Triple
) -> SegmentGroups:
    """Group polar segments into splits. `component_ids` has the 3D component of every run."""
    split_ids = label_connected_segments(segments, spacing_mm, _CORE_RADIUS_MM)
    component_split_ids = np.full(len(component_ids), -1, np.int32)
    _assign_core_segments(segments, component_ids, component_split_ids, split_ids)
    return group_segments(segments, split_ids)


def measure_splits(groups: SegmentGroups, context: MeasurementContext) -> list[Split]:
    """Return one split per group."""
    frame = context.frame
    _, row_mm, column_mm = spacing_mm = frame.spacing_mm
    regions = measure_regions(groups, context)

    radial_mm, tangential_mm, reach_mm, total_mm = spans_mm = np.zeros((4, len(regions)))
    _measure_spans(*groups, regions, row_mm, column_mm, spans_mm)
    starts_at_pith = regions["inner_radius_mm"] <= _CORE_RADIUS_MM
    is_open = regions["depth_mm"] <= _MAX_OPEN_DEPTH_MM
    is_ring = tangential_mm > _MIN_RING_SHAKE_RATIO * radial_mm
    is_ring &= regions["outer_radius_mm"] > _CORE_RADIUS_MM
    forms = np.select(
        [is_ring, starts_at_pith & is_open, starts_at_pith, is_open],
        ["ring", "through", "heart", "surface"],
        "inner",
    )
    length_mm = compute_extents_mm(regions)[:, 0]
    diameter_mm = compute_section_diameters_mm(regions, spacing_mm)
    return list(
        map(
            Split,
            *build_defect_columns("split", regions, frame, length_mm, diameter_mm),
            forms.tolist(),
            (regions["voxel_count"] * row_mm * column_mm / total_mm).tolist(),
            reach_mm.tolist(),
        )
    )


@jit_kernel
def _assign_core_segments(
    segments: np.ndarray,
    component_ids: np.ndarray,
    component_split_ids: np.ndarray,
    split_ids: np.ndarray,
) -> None:
    """Assign each segment in the core to the arm of its slice with the nearest azimuth.

    In a slice without arms, it is assigned to an arm of its 3D component. A component that is
    entirely inside the core is a separate split.
    """
    for index in range(len(segments)):
        component = component_ids[segments[index].run_index]
        if segments[index].radius_mm >= _CORE_RADIUS_MM and component_split_ids[component] < 0:
            component_split_ids[component] = split_ids[index]
    sector_split_ids = np.empty(SECTOR_COUNT, np.int32)
    start = 0
    while start < len(segments):
        sector_split_ids.fill(-1)
        stop, has_arms = start, False
        while stop < len(segments) and segments[stop].slice == segments[start].slice:
            if _CORE_RADIUS_MM <= segments[stop].radius_mm < _CORE_RADIUS_MM + _MAX_CORE_GAP_MM:
                sector_split_ids[segments[stop].sector], has_arms = split_ids[stop], True
            stop += 1
        for index in range(start, stop):
            segment = segments[index]
            if segment.radius_mm >= _CORE_RADIUS_MM:
                continue
            component = component_ids[segment.run_index]
            if has_arms:
                split_id, sector, offset = -1, segment.sector, 0
                while split_id < 0:
                    split_id = max(
                        sector_split_ids[wrap_sector(sector - offset)],
                        sector_split_ids[wrap_sector(sector + offset)],
                    )
                    offset += 1
                split_ids[index] = split_id
            elif component_split_ids[component] >= 0:
                split_ids[index] = component_split_ids[component]
            else:
                component_split_ids[component] = split_ids[index]
        start = stop


@jit_kernel
def _measure_spans(
    segments: np.ndarray,
    starts: np.ndarray,
    regions: np.ndarray,
    row_mm: float,
    column_mm: float,
    spans_mm: np.ndarray,
) -> None:
    """Measure the extent of each split within its slices.

    The rows of `spans_mm` receive the sum of the radial extents, the sum of the tangential
    extents, and the maximum and the sum of the larger extent of each slice.
    """
    pixel_mm = (row_mm + column_mm) / 2
    for split in range(len(regions)):
        mean_angle = math.atan2(regions[split].dx_mm, -regions[split].dy_mm)
        opposite_sector = wrap_sector(
            int(mean_angle * (SECTOR_COUNT / math.tau) + SECTOR_COUNT / 2)
        )
        index, stop = starts[split], starts[split + 1]
        while index < stop:
            slice_index = segments[index].slice
            min_radius = min_arc = math.inf
            max_radius = max_arc = -math.inf
            while index < stop and segments[index].slice == slice_index:
                segment = segments[index]
                index += 1
                radius = np.float64(segment.radius_mm)
                half_length = (segment.voxel_count - 1.0) / 2 * column_mm
                half_span = half_length * abs(segment.dx_mm) / radius
                min_radius = min(min_radius, radius - half_span)
                max_radius = max(max_radius, radius + half_span)
                sector_offset = wrap_sector(segment.sector - opposite_sector) - SECTOR_COUNT / 2
                arc = radius * sector_offset * (math.tau / SECTOR_COUNT)
                min_arc, max_arc = min(min_arc, arc), max(max_arc, arc)
            radial, tangential = max_radius - min_radius + pixel_mm, max_arc - min_arc + pixel_mm
            spans_mm[0, split] += radial
            spans_mm[1, split] += tangential
            spans_mm[2, split] = max(spans_mm[2, split], radial, tangential)
            spans_mm[3, split] += max(radial, tangential)
