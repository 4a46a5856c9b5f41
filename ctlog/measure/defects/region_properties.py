"""Properties common to every kind of defect: position, size and confidence."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctlog.compute.jit import jit_kernel
from ctlog.defects import Kind
from ctlog.geometry import Triple
from ctlog.labels import Label
from ctlog.measure.defects.polar_segments import SegmentGroups
from ctlog.measure.run_length import RunLengthLabels
from ctlog.spatial.log_frame import LogFrame
from ctlog.spatial.polar import compute_depth_mm

# Positions have the log's axis first.
REGION_DTYPE = np.dtype(
    [
        ("voxel_count", "f8"),
        ("decay_voxel_count", "f8"),
        ("max_section_voxel_count", "f8"),
        ("centre_mm", "f8", 3),
        ("low_mm", "f8", 3),
        ("high_mm", "f8", 3),
        ("dy_mm", "f8"),  # mean offset from the pith
        ("dx_mm", "f8"),
        ("inner_radius_mm", "f8"),
        ("outer_radius_mm", "f8"),
        ("depth_mm", "f8"),
        ("confidence", "f8"),
    ]
)
_DECAY = int(Label.DECAY)


@dataclass(frozen=True, eq=False)
class MeasurementContext:
    """The inputs against which every defect is measured."""

    encoded_labels: RunLengthLabels
    frame: LogFrame
    pith_mm: NDArray[np.float64]  # (slices, 2), finite in every slice
    run_probabilities: NDArray[np.float64]  # of each run's class; NaN where unknown


def measure_regions(groups: SegmentGroups, context: MeasurementContext) -> NDArray[np.void]:
    """Return one `REGION_DTYPE` record per group."""
    regions = np.zeros(len(groups.starts) - 1, REGION_DTYPE)
    encoded = context.encoded_labels
    _accumulate_regions(
        *groups, encoded.runs, context.run_probabilities, context.pith_mm,
        encoded.centre_mm, encoded.radii_mm, context.frame.spacing_mm, regions,
    )  # fmt: skip
    return regions


def compute_extents_mm(regions: NDArray[np.void]) -> NDArray[np.float64]:
    """Return the (n, 3) side lengths of the bounding boxes, with the log's axis first."""
    return np.asarray(regions["high_mm"] - regions["low_mm"])


def compute_section_diameters_mm(
    regions: NDArray[np.void], spacing_mm: Triple
) -> NDArray[np.float64]:
    """Return the equal-area diameter of each region's largest cross-section."""
    pixel_mm2 = spacing_mm[1] * spacing_mm[2]
    return np.sqrt(regions["max_section_voxel_count"] * (pixel_mm2 * 4 / math.pi))


def build_defect_columns(
    kind: Kind,
    regions: NDArray[np.void],
    frame: LogFrame,
    length_mm: NDArray[np.float64],
    diameter_mm: NDArray[np.float64],
) -> list[list[Any]]:
    """Return one list of values per field of `Defect`, in the order of its fields."""
    centres, low_corners, high_corners = (
        list(map(tuple, frame.to_scan(regions[name]).tolist()))
        for name in ("centre_mm", "low_mm", "high_mm")
    )
    return [
        [kind] * len(regions),
        centres,
        list(zip(low_corners, high_corners, strict=True)),
        (regions["voxel_count"] * math.prod(frame.spacing_mm)).tolist(),
        length_mm.tolist(),
        diameter_mm.tolist(),
        frame.compute_height_mm(regions["centre_mm"][:, 0]).tolist(),
        frame.compute_azimuth_deg(regions["dy_mm"], regions["dx_mm"]).tolist(),
        regions["inner_radius_mm"].tolist(),
        regions["outer_radius_mm"].tolist(),
        regions["depth_mm"].tolist(),
        replace_nan_with_none(regions["confidence"]),
    ]


def replace_nan_with_none(values: NDArray[np.float64]) -> list[float | None]:
    """Return `values` as a list, with None in place of NaN."""
    return [None if math.isnan(value) else value for value in values.tolist()]


@jit_kernel
def _accumulate_regions(
    segments: np.ndarray,
    starts: np.ndarray,
    runs: np.ndarray,
    run_probabilities: np.ndarray,
    pith_mm: np.ndarray,
    centre_mm: np.ndarray,
    radii_mm: np.ndarray,
    spacing_mm: Triple,
    regions: np.ndarray,
) -> None:
    step_mm, row_mm, column_mm = spacing_mm
    half_pixel_mm = (row_mm + column_mm) / 4
    for region_index in range(len(regions)):
        region = regions[region_index]
        index, stop = starts[region_index], starts[region_index + 1]
        top = left = min_radius_mm2 = depth_mm = math.inf
        bottom = right = max_radius_mm2 = -math.inf
        probability_weight = 0.0
        while index < stop:
            # Accumulate one slice, as offsets from the pith of that slice.
            slice_index = segments[index].slice
            pith_y, pith_x = pith_mm[slice_index, 0], pith_mm[slice_index, 1]
            shift_y = pith_y - centre_mm[slice_index, 0]
            shift_x = pith_x - centre_mm[slice_index, 1]
            voxel_count = dy_sum = dx_sum = outer_dy = outer_dx = outer_mm2 = 0.0
            while index < stop and segments[index].slice == slice_index:
                segment = segments[index]
                index += 1
                weight = float(segment.voxel_count)
                dy, dx = np.float64(segment.dy_mm), np.float64(segment.dx_mm)
                half_length = (weight - 1) / 2 * column_mm
                voxel_count += weight
                dy_sum += weight * dy
                dx_sum += weight * dx
                top, bottom = min(top, pith_y + dy), max(bottom, pith_y + dy)
                left = min(left, pith_x + dx - half_length)
                right = max(right, pith_x + dx + half_length)
                min_radius_mm2 = min(min_radius_mm2, dy**2 + max(abs(dx) - half_length, 0.0) ** 2)
                max_radius_mm2 = max(max_radius_mm2, dy**2 + (abs(dx) + half_length) ** 2)
                dy, dx = dy + shift_y, dx + shift_x
                dx += math.copysign(half_length, dx)
                if dy**2 + dx**2 > outer_mm2:
                    outer_dy, outer_dx, outer_mm2 = dy, dx, dy**2 + dx**2
                if runs[segment.run_index].label == _DECAY:
                    region.decay_voxel_count += weight
                if not math.isnan(run_probabilities[segment.run_index]):
                    region.confidence += weight * run_probabilities[segment.run_index]
                    probability_weight += weight
            region.voxel_count += voxel_count
            region.max_section_voxel_count = max(region.max_section_voxel_count, voxel_count)
            region.dy_mm += dy_sum
            region.dx_mm += dx_sum
            region.centre_mm[0] += voxel_count * slice_index * step_mm
            region.centre_mm[1] += voxel_count * pith_y + dy_sum
            region.centre_mm[2] += voxel_count * pith_x + dx_sum
            # NaN in a slice without wood, which counts as depth 0.
            cover_mm = compute_depth_mm(radii_mm[slice_index], outer_dy, outer_dx) - half_pixel_mm
            depth_mm = min(depth_mm, cover_mm if cover_mm > 0 else 0.0)
        for axis in range(3):
            region.centre_mm[axis] /= region.voxel_count
        region.dy_mm /= region.voxel_count
        region.dx_mm /= region.voxel_count
        region.low_mm[0] = (segments[starts[region_index]].slice - 0.5) * step_mm
        region.high_mm[0] = (segments[stop - 1].slice + 0.5) * step_mm
        region.low_mm[1], region.high_mm[1] = top - row_mm / 2, bottom + row_mm / 2
        region.low_mm[2], region.high_mm[2] = left - column_mm / 2, right + column_mm / 2
        region.inner_radius_mm = max(math.sqrt(min_radius_mm2) - half_pixel_mm, 0.0)
        region.outer_radius_mm = math.sqrt(max_radius_mm2) + half_pixel_mm
        region.depth_mm = depth_mm
        region.confidence /= probability_weight
