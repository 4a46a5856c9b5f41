"""Locate the pith in one slice: first from the context net's heatmap, then from growth rings.

The net's grid is too coarse to resolve fine rings. Each block of pixels near the first estimate
therefore contributes the local ring normal, and the estimate moves to the intersection of those
normals, by iteratively reweighted least squares over a shrinking disc.
"""

import numpy as np
from numpy.typing import NDArray

from ctlog.compute.jit import jit_kernel
from ctlog.inference.cpu.gemm import Int32Array
from ctlog.inference.cpu.preprocessing import MARGIN_COLUMNS, MARGIN_ROWS, Plane
from ctlog.model import GRID_CELLS, ONE, PITH_CHANNEL, PITH_SHARPNESS

SEARCH_RADIUS_MM = 60.0

_BLOCK_MM, _MIN_BLOCK_PX = 4.0, 3
_ITERATION_RADII_MM = (SEARCH_RADIUS_MM, 45.0, 32.0, 24.0, 18.0, 14.0, 12.0)
_MIN_RADIUS_BLOCKS = 3.0
_MIN_ALIGNMENT = 0.25  # the mean cosine of twice the angle between normal and ray; noise gives 0


@jit_kernel
def estimate_pith_from_heatmap(
    context: Int32Array, plane_size: int, parameters: np.void
) -> tuple[float, float]:
    """Return the row and column of the centroid of the pith channel's highest peak."""
    heatmap, pitch = context[PITH_CHANNEL // 2 * plane_size :], GRID_CELLS + 1
    int32_min = np.int32(-(2**31))
    peak = int32_min
    for i in range(GRID_CELLS * pitch):  # the low half carries the index; padding is 0
        peak = max(peak, np.int32(heatmap[i] & -0x10000 | i) if heatmap[i] else int32_min)
    peak_row, peak_column = divmod(int(peak & 0xFFFF), pitch)
    total = row_sum = column_sum = 1e-30
    for row in range(max(peak_row - 3, 0), min(peak_row + 4, GRID_CELLS)):
        for column in range(max(peak_column - 3, 0), min(peak_column + 4, GRID_CELLS)):
            difference = (heatmap[row * pitch + column] >> 16) - (peak >> 16)
            weight = np.exp(difference * PITH_SHARPNESS / ONE)
            total += weight
            row_sum, column_sum = row_sum + weight * row, column_sum + weight * column
    return (
        parameters["top"] + (row_sum / total + 0.5) * parameters["height"] / GRID_CELLS - 0.5,
        parameters["left"] + (column_sum / total + 0.5) * parameters["width"] / GRID_CELLS - 0.5,
    )


@jit_kernel
def _compute_ring_normals(
    plane: Plane, top: int, left: int, row_count: int, column_count: int, block: int, aspect: float
) -> NDArray[np.float32]:
    """Return the cosine and sine of twice each block's gradient angle, times its coherence."""
    normals = np.empty((2, row_count, column_count), np.float32)
    structure_tensor = np.empty((3, column_count * block), np.float32)
    sums_yy, sums_xx, sums_xy = structure_tensor[0], structure_tensor[1], structure_tensor[2]
    for row in range(row_count):
        for x in range(column_count * block):
            sums_yy[x] = sums_xx[x] = sums_xy[x] = 0
        for y in range(top + row * block + MARGIN_ROWS, top + (row + 1) * block + MARGIN_ROWS):
            upper, lower = plane[y, left + MARGIN_COLUMNS :], plane[y + 1, left + MARGIN_COLUMNS :]
            for x in range(column_count * block):  # 2 × 2 differences resolve the finest rings
                diagonal = np.float32(lower[x + 1]) - np.float32(upper[x])
                antidiagonal = np.float32(lower[x]) - np.float32(upper[x + 1])
                dy, dx = diagonal + antidiagonal, (diagonal - antidiagonal) * np.float32(aspect)
                sums_yy[x] += dy * dy
                sums_xx[x] += dx * dx
                sums_xy[x] += dy * dx
        for column in range(column_count):
            yy = xx = xy = np.float32(0)
            for x in range(np.uint64(column * block), np.uint64((column + 1) * block)):
                yy, xx, xy = yy + sums_yy[x], xx + sums_xx[x], xy + sums_xy[x]
            scale = np.float32(1) / (yy + xx + np.float32(1))
            normals[0, row, column], normals[1, row, column] = (yy - xx) * scale, 2 * xy * scale
    return normals


@jit_kernel
def refine_pith_from_rings(
    plane: Plane, box: NDArray[np.int64], row: float, column: float, row_mm: float, column_mm: float
) -> tuple[float, float]:
    """Return a refined `row` and `column`, or the given ones if no rings are visible."""
    block = max(int(_BLOCK_MM / max(row_mm, column_mm) + 0.5), _MIN_BLOCK_PX)
    row_radius, column_radius = SEARCH_RADIUS_MM / row_mm, SEARCH_RADIUS_MM / column_mm
    top, left = max(int(row - row_radius), box[0]), max(int(column - column_radius), box[2])
    row_count = max(min(int(row + row_radius), box[1] - 1) - top, 0) // block
    column_count = max(min(int(column + column_radius), box[3] - 1) - left, 0) // block
    aspect = row_mm / column_mm
    normals = _compute_ring_normals(plane, top, left, row_count, column_count, block, aspect)
    height_mm, width_mm = block * row_mm, block * column_mm
    y_mm, x_mm = (row - top - block / 2) * row_mm, (column - left - block / 2) * column_mm
    mean_alignment = 0.0
    for iteration_radius_mm in _ITERATION_RADII_MM:
        radius_mm = max(iteration_radius_mm, _MIN_RADIUS_BLOCKS * height_mm)
        yy = xx = xy = rhs_y = rhs_x = alignment_sum = coherence_sum = 1e-9
        for i in range(
            max(int((y_mm - radius_mm) / height_mm), 0),
            min(int((y_mm + radius_mm) / height_mm) + 1, row_count),
        ):
            for j in range(
                max(int((x_mm - radius_mm) / width_mm), 0),
                min(int((x_mm + radius_mm) / width_mm) + 1, column_count),
            ):
                dy, dx = i * height_mm - y_mm, j * width_mm - x_mm
                distance_mm2 = dy * dy + dx * dx
                proximity = 1 - distance_mm2 / radius_mm**2
                if proximity <= 0:
                    continue
                cosine, sine = normals[0, i, j], normals[1, i, j]
                coherence = np.sqrt(cosine * cosine + sine * sine)
                regularised_mm2 = distance_mm2 + (0.3 * radius_mm) ** 2
                alignment = (cosine * (dy * dy - dx * dx) + 2 * sine * dy * dx) / regularised_mm2
                alignment_sum += proximity * alignment
                coherence_sum += proximity * coherence
                # Rays and checks are perpendicular to the rings, and receive zero weight.
                weight = (
                    proximity * (coherence + alignment) ** 2 / (coherence * regularised_mm2 + 1e-9)
                )
                # [[a, c], [c, b]] projects onto the ring's tangent.
                a, b = weight * (coherence - cosine), weight * (coherence + cosine)
                c = -weight * sine
                yy, xx, xy = yy + a, xx + b, xy + c
                rhs_y, rhs_x = rhs_y + a * dy + c * dx, rhs_x + c * dy + b * dx
        damping = 0.02 * (yy + xx)  # parallel rings do not constrain the distance to the pith
        determinant = (yy + damping) * (xx + damping) - xy * xy
        y_mm += ((xx + damping) * rhs_y - xy * rhs_x) / determinant
        x_mm += ((yy + damping) * rhs_x - xy * rhs_y) / determinant
        mean_alignment = alignment_sum / coherence_sum
    if mean_alignment < _MIN_ALIGNMENT or coherence_sum < 1e-3:
        return row, column
    return y_mm / row_mm + top + block / 2, x_mm / column_mm + left + block / 2
