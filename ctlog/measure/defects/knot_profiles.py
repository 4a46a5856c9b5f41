"""Position and width of each knot as functions of the distance from the pith."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ctlog.compute.jit import jit_kernel
from ctlog.geometry import Triple
from ctlog.measure.defects.polar_segments import SegmentGroups
from ctlog.spatial.log_frame import LogFrame

BIN_WIDTH_MM = 10.0

_MIN_ANISOTROPY = 0.6  # difference over sum of the principal variances; an aspect ratio of 2


@dataclass(frozen=True, eq=False)
class KnotProfiles:
    """Statistics of each knot's voxels in radial bins. Arrays have the shape (knots, bins).

    Attributes
    ----------
    radius_mm
        (bins,) distance of each bin's centre from the pith.
    voxel_counts
        0 where the knot has no voxels, in which case the other values are 0 too.
    width_mm
        Largest width within one slice.
    is_at_end
        Whether the bin has voxels in the log's first or last slice.
    z_mm, dy_mm, dx_mm
        Centroid, as slice index × spacing and as row and column offsets from the pith.
    """

    radius_mm: NDArray[np.float64]
    voxel_counts: NDArray[np.float64]
    width_mm: NDArray[np.float64]
    is_at_end: NDArray[np.bool_]
    z_mm: NDArray[np.float64]
    dy_mm: NDArray[np.float64]
    dx_mm: NDArray[np.float64]

    @property
    def is_present(self) -> NDArray[np.bool_]:
        """Whether the knot has voxels in the bin."""
        return self.voxel_counts > 0


def compute_knot_profiles(
    groups: SegmentGroups, regions: NDArray[np.void], frame: LogFrame, max_radius_mm: float = 0.0
) -> KnotProfiles:
    """Return the profile of each group, with bins up to `max_radius_mm` at least."""
    bin_count = int(regions["outer_radius_mm"].max(initial=max_radius_mm) / BIN_WIDTH_MM) + 1
    profiles = np.zeros((6, len(regions), bin_count))
    end_slices = frame.wood_slices.start, frame.wood_slices.stop - 1
    _accumulate_profiles(*groups, regions, frame.spacing_mm, end_slices, profiles)
    voxel_counts, width_mm, is_at_end = profiles[:3]
    radius_mm = (np.arange(bin_count) + 0.5) * BIN_WIDTH_MM
    centroids_mm = profiles[3:] / np.maximum(voxel_counts, 1)
    return KnotProfiles(radius_mm, voxel_counts, width_mm, is_at_end > 0, *centroids_mm)


@jit_kernel
def _compute_direction_rad(segments: np.ndarray, region: np.void) -> float:
    """Return the angle of a knot from the row axis, in the cross-section.

    An elongated knot uses its principal axis, which is robust to an error in the pith. Any other
    uses the direction from the pith to its centroid.
    """
    moment_yy = moment_xx = moment_xy = 0.0
    for segment in segments:
        dy, dx = segment.dy_mm - region["dy_mm"], segment.dx_mm - region["dx_mm"]
        moment_yy += segment.voxel_count * dy**2
        moment_xx += segment.voxel_count * dx**2
        moment_xy += segment.voxel_count * dy * dx
    radial_rad = math.atan2(region["dx_mm"], region["dy_mm"])
    principal_rad = math.atan2(2 * moment_xy, moment_yy - moment_xx) / 2
    anisotropy = math.hypot(moment_yy - moment_xx, 2 * moment_xy)
    is_elongated = anisotropy > _MIN_ANISOTROPY * (moment_yy + moment_xx)
    is_radial = abs(math.cos(principal_rad - radial_rad)) > 0.5
    return principal_rad if is_elongated and is_radial else radial_rad


@jit_kernel
def _accumulate_profiles(
    segments: np.ndarray,
    starts: np.ndarray,
    regions: np.ndarray,
    spacing_mm: Triple,
    end_slices: tuple[int, int],
    profiles: np.ndarray,
) -> None:
    """Fill `profiles[:, knot, bin]`: voxel count, width, end flag, and sums of z, dy and dx.

    The width is measured within a slice, perpendicular to the knot, where neither the slice
    thickness nor the knot's rise enlarges it. It is the width of a uniform strip with the same
    variance, which is insensitive to an irregular boundary.
    """
    step_mm, row_mm, column_mm = spacing_mm
    bin_count = profiles.shape[2]
    moments = np.zeros((bin_count, 3))  # of orders 0, 1 and 2, within one slice
    for knot in range(len(regions)):
        angle_rad = _compute_direction_rad(segments[starts[knot] : starts[knot + 1]], regions[knot])
        cosine, sine = math.cos(angle_rad), math.sin(angle_rad)
        for index in range(starts[knot], starts[knot + 1]):
            segment = segments[index]
            weight = segment.voxel_count
            bin_index = min(int(segment.radius_mm * (1 / BIN_WIDTH_MM)), bin_count - 1)
            lateral_mm = segment.dx_mm * cosine - segment.dy_mm * sine
            variance_mm2 = ((weight * column_mm * cosine) ** 2 + (row_mm * sine) ** 2) / 12
            profiles[4, knot, bin_index] += weight * segment.dy_mm
            profiles[5, knot, bin_index] += weight * segment.dx_mm
            moments[bin_index, 0] += weight
            moments[bin_index, 1] += weight * lateral_mm
            moments[bin_index, 2] += weight * (lateral_mm**2 + variance_mm2)
            if index + 1 < starts[knot + 1] and segments[index + 1].slice == segment.slice:
                continue
            for bin_index in range(bin_count):
                count, sum_mm, sum_mm2 = moments[bin_index]
                if count:
                    width_mm = math.sqrt(12 * (sum_mm2 / count - (sum_mm / count) ** 2))
                    profiles[0, knot, bin_index] += count
                    profiles[3, knot, bin_index] += count * step_mm * segment.slice
                    profiles[1, knot, bin_index] = max(profiles[1, knot, bin_index], width_mm)
                    if segment.slice <= end_slices[0] or segment.slice >= end_slices[1]:
                        profiles[2, knot, bin_index] = 1
            moments.fill(0.0)
