"""The grid lines that a saw must avoid because of metal or stone."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ctlog.sawing.mill import Mill
from ctlog.sawing.search.grid import GridLayout
from ctlog.sawing.search.occupancy_grid import OccupancyGrid
from ctlog.sawing.search.pose import SawPose
from ctlog.sawing.search.product_tables import ProductTables

_ERROR_SIGMAS = 2.0  # the clearance is kept for positioning errors up to this size
_DRIFT_MM = 3.0  # maximum distance of a stack's exact saw lines from the search's


def compute_metal_mask(
    occupancy: OccupancyGrid, layout: GridLayout, pose: SawPose, mill: Mill
) -> NDArray[np.bool_]:
    """Return, by plane and line of side 0, where a cut could come too near to metal or stone."""
    count, step_mm = layout.line_count, layout.step_mm
    mask = np.zeros((count, count), bool)
    if not len(occupancy.foreign_mm):
        return mask
    poses = [pose]
    for side in (0, 1):
        if bow_mm := occupancy.geometry.compute_bow_mm(pose.normals[side], mill.min_curve_radius_m):
            poses.append(pose.bend(side, bow_mm))
    points_mm = np.concatenate([item.project(occupancy.foreign_mm) for item in poses])
    points = np.unique(np.rint(points_mm / step_mm * 2) @ [0.5, 0.5j])
    max_angle = math.radians(_ERROR_SIGMAS * mill.turner_error_deg)
    for angle in np.linspace(-max_angle, max_angle, 2 * math.ceil(max_angle * count / 4) + 1):
        turned = points * np.exp(1j * angle)
        indices = np.rint([turned.real, turned.imag]).astype(int) + count // 2
        mask[tuple(indices.clip(0, count - 1))] = True
    margin_mm = mill.metal_clearance_mm + max(mill.kerfs_mm) + _DRIFT_MM + step_mm
    margin_mm += _ERROR_SIGMAS * mill.offset_error_mm
    return np.asarray(ndimage.maximum_filter(mask, 2 * math.ceil(margin_mm / step_mm) + 1))


def find_unsafe_flitches(
    mask: NDArray[np.bool_],
    products: ProductTables,
    first_lines: NDArray[np.int64],
    last_lines: NDArray[np.int64],
) -> NDArray[np.bool_]:
    """Return, by thickness, inner plane and bound, which flitches intersect `mask`."""
    count = len(mask)
    sums = np.pad(mask.cumsum(axis=0).cumsum(axis=1), ((1, 0), (1, 0)))
    planes = np.arange(count)
    outer_planes = np.minimum(planes + products.edges.spans[:, None] + 1, count)
    by_line = sums[outer_planes] - sums[planes]
    return np.asarray(by_line[..., np.minimum(last_lines + 1, count)] > by_line[..., first_lines])
