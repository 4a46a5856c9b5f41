"""Grouping of knot voxels into knots. The knots of a whorl merge at the pith, and are split."""

import numpy as np
from numpy.typing import NDArray

from ctlog.compute.jit import jit_kernel
from ctlog.geometry import Triple
from ctlog.measure.defects.polar_segments import (
    SECTOR_COUNT,
    SegmentGroups,
    group_segments,
    label_connected_segments,
    wrap_sector,
)

_MAX_VALLEY_RATIO = 0.6  # of the lower peak; a deeper minimum in azimuth separates two knots
_MIN_OUTER_RADIUS_MM = 20.0  # a peak that ends nearer to the pith is not a separate knot


def group_knot_segments(segments: NDArray[np.void], spacing_mm: Triple) -> SegmentGroups:
    """Group polar segments, which are in storage order, into one group per knot."""
    whorls = group_segments(segments, label_connected_segments(segments, spacing_mm))
    return group_segments(whorls.segments, _split_whorls(*whorls))


@jit_kernel
def _split_whorls(segments: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return each segment's knot id, splitting whorls at deep minima of volume by azimuth."""
    knot_ids = np.empty(len(segments), np.int32)
    histogram, smoothed = np.empty(SECTOR_COUNT), np.empty(SECTOR_COUNT)
    max_radius_mm = np.empty(SECTOR_COUNT)
    sector_knot_ids = np.empty(SECTOR_COUNT, np.int32)
    knot_count = 0
    for whorl in range(len(starts) - 1):
        histogram.fill(0.0)
        max_radius_mm.fill(0.0)
        for index in range(starts[whorl], starts[whorl + 1]):
            segment = segments[index]
            half_width = segment.sector_half_width
            weight = segment.voxel_count / (2 * half_width + 1)
            for unwrapped in range(segment.sector - half_width, segment.sector + half_width + 1):
                sector = wrap_sector(unwrapped)
                histogram[sector] += weight
                max_radius_mm[sector] = max(max_radius_mm[sector], np.float64(segment.radius_mm))
        max_sector = 0
        for sector in range(SECTOR_COUNT):
            before, after = histogram[wrap_sector(sector - 1)], histogram[wrap_sector(sector + 1)]
            smoothed[sector] = before + 2 * histogram[sector] + after
            if smoothed[sector] > smoothed[max_sector]:
                max_sector = sector

        # One revolution from the global maximum, splitting at the minimum between two peaks.
        first_id = knot_count
        peak = valley = smoothed[max_sector]
        valley_step = assigned_steps = 0
        for step in range(1, SECTOR_COUNT + 1):
            sector = wrap_sector(max_sector + step)
            value = smoothed[sector]
            is_knot = max_radius_mm[sector] >= _MIN_OUTER_RADIUS_MM or step == SECTOR_COUNT
            if is_knot and valley < _MAX_VALLEY_RATIO * min(peak, value):
                for previous_step in range(assigned_steps, valley_step):
                    sector_knot_ids[wrap_sector(max_sector + previous_step)] = knot_count
                knot_count += 1
                peak, valley, valley_step, assigned_steps = value, value, step, valley_step
            elif is_knot and value > peak:
                peak, valley, valley_step = value, value, step
            elif value < valley:
                valley, valley_step = value, step
        for step in range(assigned_steps, SECTOR_COUNT):  # these belong to the global maximum
            sector_knot_ids[wrap_sector(max_sector + step)] = first_id
        knot_count = max(knot_count, first_id + 1)
        for index in range(starts[whorl], starts[whorl + 1]):
            knot_ids[index] = sector_knot_ids[segments[index].sector]
    return knot_ids
