"""Find the log in a slice's thumbnail: threshold it, fill its holes and remove its supports."""

import numpy as np
from numpy.typing import NDArray

from ctlog.compute.jit import jit_inline_ir, jit_kernel
from ctlog.segment.morphology import (
    Mask,
    apply_chamfer_transform,
    apply_rank_filter,
    fill_holes,
    find_bounding_box,
)

Thumbnail = NDArray[np.float32]

MIN_RADIUS_MM = 20.0

_MIN_DENSITY_KG_M3, _MAX_DENSITY_KG_M3 = 120.0, 1500.0
_THRESHOLD_FRACTION = 0.2  # of the range from air to the densest wood; dry earlywood exceeds it
_MIN_CONTRAST_TO_NOISE = 5.0
_MIN_DISC_FRACTION = 0.45  # of the log's radius; thinner objects are tables, slings and debris
_MAX_NECK_FRACTION = 0.9  # of the smaller of two logs that touch
_EXCLUDED_OBJECT_RADIUS_MM = 32.0
_BIN_COUNT = 512
_PADDING = 3

OUTLINE = np.dtype(
    [
        ("present", np.bool_),
        ("air", np.float64),  # in the scan's unit
        ("wood", np.float64),
        ("mean", np.float64),  # of the samples of the log
        ("foreground_mm2", np.float64),  # of all objects; also set if there is no log
        ("is_constant", np.bool_),  # all samples are equal; also set if there is no log
        ("centre_mm", np.float64, 2),  # relative to the first sample
        ("extent_mm", np.float64),  # from the centre to the furthest side of the bounding box
        ("major_mm", np.float64),  # the semi-axes of the ellipse with the same moments
        ("minor_mm", np.float64),
        ("roundness", np.float64),  # the area divided by that of the ellipse
        ("border_fraction", np.float64),  # of the slice's border that is not air
        ("has_second_log", np.bool_),  # a second piece is thick enough to be a log
        ("has_excluded_object", np.bool_),  # a thinner solid object was excluded from the mask
    ],
    align=True,
)


@jit_kernel
def _replace_padding_with_air(samples: Thumbnail) -> None:
    """If a constant fills the corners outside a circular field, raise it to the level of air."""
    row_count, column_count = samples.shape
    corner_value, min_inside = samples[0, 0], np.float32(np.inf)
    for row in range(row_count):
        for column in range(column_count):
            dy, dx = (2 * row + 1) / row_count - 1, (2 * column + 1) / column_count - 1
            squared_radius = dy**2 + dx**2
            if squared_radius < 0.85:
                min_inside = min(min_inside, samples[row, column])
            elif squared_radius > 1.15 and samples[row, column] != corner_value:
                return
    for row in range(row_count if min_inside > corner_value else 0):
        for column in range(column_count):
            samples[row, column] = max(samples[row, column], min_inside)


@jit_kernel
def _estimate_air_level(samples: Thumbnail) -> float:
    """Return the lowest mean of a 3 × 3 neighbourhood."""
    min_total = np.inf
    for row in range(samples.shape[0] - 2):
        for column in range(samples.shape[1] - 2):
            total = np.float32(0)
            for i in range(9):
                total += samples[row + i // 3, column + i % 3]
            min_total = min(min_total, float(total))
    return min_total / 9


@jit_kernel
def _estimate_contrast(samples: Thumbnail, air: float, min_count: int) -> float:
    """Return the level above `air` that `min_count` samples reach after a 2 × 2 erosion."""
    row_count, column_count = samples.shape
    eroded = np.empty((row_count - 1, column_count - 1), np.float32)
    column_maxima = np.zeros(column_count - 1, np.float32)
    for row in range(row_count - 1):
        upper, lower, out = samples[row], samples[row + 1], eroded[row]
        for x in range(column_count - 1):
            out[x] = min(min(upper[x], upper[x + 1]), min(lower[x], lower[x + 1])) - np.float32(air)
            column_maxima[x] = max(column_maxima[x], out[x])
    max_value = 0.0
    for x in range(column_count - 1):
        max_value = max(max_value, column_maxima[x])
    if max_value <= 0:
        return 0.0
    histogram, bin_scale = np.zeros(_BIN_COUNT + 1, np.int32), np.float32(_BIN_COUNT / max_value)
    for value in eroded.ravel():
        if value * bin_scale >= _BIN_COUNT // 32:
            histogram[int(value * bin_scale)] += 1
    bin_index, cumulative_count = _BIN_COUNT, histogram[_BIN_COUNT]
    while bin_index > 0 and cumulative_count < min_count:
        bin_index -= 1
        cumulative_count += histogram[bin_index]
    return float(bin_index / bin_scale)


@jit_kernel
def _is_noise(samples: Thumbnail, contrast: float) -> bool:
    """Test the median difference between rows, which unlike the mean ignores a steel table."""
    values, column_count = samples.ravel(), samples.shape[1]
    max_difference, outlier_count = np.float32(contrast / _MIN_CONTRAST_TO_NOISE), 0
    for i in range(len(values) - column_count):
        outlier_count += abs(values[i] - values[i + column_count]) >= max_difference
    return 2 * outlier_count > len(values) - column_count


@jit_kernel
def _find_wood_peak(histogram: NDArray[np.int32], sample_count: int) -> float:
    """Return the bin of the densest broad peak. In green softwood, that is the sapwood's."""
    cumulative_count, peak = 0, float(len(histogram))
    while cumulative_count < 0.25 * sample_count:
        peak -= 1
        cumulative_count += histogram[int(peak)]
    for _ in range(4):  # mean shift
        weight_sum = moment = 0.0
        for i in range(int(0.8 * peak), min(int(1.2 * peak) + 1, len(histogram))):
            weight = histogram[i] * max(1 - ((i + 0.5 - peak) / (0.2 * peak + 1)) ** 2, 0)
            weight_sum, moment = weight_sum + weight, moment + weight * (i + 0.5)
        peak = moment / weight_sum if weight_sum else peak
    return peak


@jit_kernel
def _find_min_radius(radii_mm: Thumbnail, y0: int, x0: int, y1: int, x1: int) -> float:
    """Return the minimum of `radii_mm` on the line from (y0, x0) to (y1, x1)."""
    min_radius_mm, step_count = np.inf, max(abs(y1 - y0), abs(x1 - x0), 1)
    for step in range(step_count + 1):
        y, x = y0 + (y1 - y0) * step / step_count, x0 + (x1 - x0) * step / step_count
        min_radius_mm = min(min_radius_mm, radii_mm[int(y + 0.5), int(x + 0.5)])
    return min_radius_mm


@jit_kernel
def _compute_log_mask(
    samples: Thumbnail, threshold: float, row_mm: float, column_mm: float, mask: Mask
) -> tuple[float, float, float]:
    """Set `mask` to the union of the large discs inscribed in the hole-filled foreground.

    Returns the radii of the largest disc, of the largest that a constriction separates from it,
    and of the largest that is excluded from `mask`.
    """
    row_count, column_count = samples.shape
    foreground = np.zeros((row_count + 2 * _PADDING, column_count + 2 * _PADDING), np.uint8)
    for row in range(row_count):
        cells, values = foreground[row + _PADDING, _PADDING:], samples[row]
        for column in range(column_count):
            cells[column] = values[column] > np.float32(threshold)
    # The majority filter removes thin sheets; the dilation then closes splits.
    dilated = apply_rank_filter(apply_rank_filter(foreground, np.int64(5)), np.int64(1))
    top, bottom, left, right = find_bounding_box(dilated)
    if top >= bottom:
        return 0.0, 0.0, 0.0
    top, left = top - 1, left - 1
    height, width = bottom + 1 - top, right + 1 - left
    filled = fill_holes(dilated, top, left, height, width)
    margin_mm = 1.5 * np.sqrt(row_mm * column_mm)  # the dilation, and half a cell to the edge
    radii_mm = np.empty((height, width), np.float32)
    flat_radii = radii_mm.ravel()
    for i in range(len(flat_radii)):
        flat_radii[i] = np.float32(1e6) if filled[i] else np.float32(-margin_mm)
    apply_chamfer_transform(radii_mm, row_mm, column_mm)
    largest = 0
    for i in range(len(flat_radii)):
        if flat_radii[i] > flat_radii[np.uint64(largest)]:
            largest = i
    max_radius_mm, centre_row, centre_column = (
        flat_radii[largest],
        largest // width,
        largest % width,
    )

    distances_mm = np.empty((height, width), np.float32)  # signed, to the nearest large disc
    flat_distances, min_radius_mm = distances_mm.ravel(), _MIN_DISC_FRACTION * max_radius_mm
    for i in range(len(flat_radii)):
        is_large = flat_radii[i] >= np.float32(min_radius_mm)
        flat_distances[i] = -flat_radii[i] if is_large else np.float32(1e6)
    apply_chamfer_transform(distances_mm, row_mm, column_mm)
    second_radius_mm = excluded_radius_mm = 0.0
    for row in range(max(_PADDING - top, 0), min(height, row_count + _PADDING - top)):
        for column in range(max(_PADDING - left, 0), min(width, column_count + _PADDING - left)):
            radius_mm = radii_mm[row, column]
            if distances_mm[row, column] > 0.4 * margin_mm:
                excluded_radius_mm = max(excluded_radius_mm, radius_mm)
                continue
            mask[row + top - _PADDING, column + left - _PADDING] = 1
            dy_mm, dx_mm = (row - centre_row) * row_mm, (column - centre_column) * column_mm
            is_disjoint = dy_mm**2 + dx_mm**2 > (0.9 * max_radius_mm + radius_mm) ** 2
            if radius_mm >= max(min_radius_mm, second_radius_mm) and is_disjoint:
                # A convex piece, such as a half log, also contains disjoint discs.
                neck_mm = _find_min_radius(radii_mm, centre_row, centre_column, row, column)
                if neck_mm < _MAX_NECK_FRACTION * radius_mm:
                    second_radius_mm = radius_mm
    return max_radius_mm, second_radius_mm, excluded_radius_mm


@jit_kernel
def _fit_ellipse(mask: Mask, row_mm: float, column_mm: float, outline: np.void) -> int:
    """Set the position and shape fields of `outline`, and return the area of `mask` in cells."""
    top, bottom, left, right = find_bounding_box(mask)
    area = sum_y = sum_x = sum_yy = sum_xx = sum_xy = 0
    for y in range(top, bottom):
        cells, m0, m1, m2 = mask[y], 0, 0, 0
        for x in range(len(cells)):
            m0, m1, m2 = m0 + cells[x], m1 + cells[x] * x, m2 + cells[x] * x * x
        area, sum_y, sum_yy = area + m0, sum_y + m0 * y, sum_yy + m0 * y * y
        sum_x, sum_xx, sum_xy = sum_x + m1, sum_xx + m2, sum_xy + m1 * y
    mean_y, mean_x = sum_y / area, sum_x / area
    variance_y = (sum_yy / area - mean_y**2) * row_mm**2
    variance_x = (sum_xx / area - mean_x**2) * column_mm**2
    covariance = (sum_xy / area - mean_y * mean_x) * row_mm * column_mm
    anisotropy = np.hypot((variance_y - variance_x) / 2, covariance)
    outline["centre_mm"][0], outline["centre_mm"][1] = mean_y * row_mm, mean_x * column_mm
    outline["major_mm"] = 2 * np.sqrt((variance_y + variance_x) / 2 + anisotropy)
    outline["minor_mm"] = 2 * np.sqrt(max((variance_y + variance_x) / 2 - anisotropy, 0))
    ellipse_mm2 = np.pi * outline["major_mm"] * outline["minor_mm"]
    outline["roundness"] = area * row_mm * column_mm / ellipse_mm2
    extent_y = max(mean_y - top, bottom - 1 - mean_y)
    extent_x = max(mean_x - left, right - 1 - mean_x)
    outline["extent_mm"] = max((extent_y + 0.5) * row_mm, (extent_x + 0.5) * column_mm)
    return area


@jit_kernel
def _compute_border_fraction(samples: Thumbnail, threshold: float) -> float:
    row_count, column_count = samples.shape
    count = 0
    for side in (0, -1):
        for i in range(row_count + column_count):
            value = samples[i, side] if i < row_count else samples[side, i - row_count]
            count += value > threshold
    return count / (2 * (row_count + column_count))


@jit_inline_ir
def _find_outline(
    samples: Thumbnail,
    row_mm: float,
    column_mm: float,
    air: float,
    density_gain: float,
    outline: np.void,
    mask: Mask,
) -> None:
    values, is_inside, is_constant = samples.ravel(), mask.ravel(), True
    for value in values:
        is_constant &= value == values[0]
    outline["is_constant"] = is_constant
    if is_constant:
        return
    if np.isnan(air):
        _replace_padding_with_air(samples)
        air = _estimate_air_level(samples)
    cell_mm2 = row_mm * column_mm
    contrast = _estimate_contrast(samples, air, int(1 + 2 * MIN_RADIUS_MM**2 / cell_mm2))
    if _is_noise(samples, contrast) or 0 < contrast * density_gain < _MIN_DENSITY_KG_M3:
        return
    threshold_offset = _THRESHOLD_FRACTION * contrast
    if density_gain:  # a steel table must not raise the threshold above the wood
        threshold_offset = min(threshold_offset, 2 * _MIN_DENSITY_KG_M3 / density_gain)
        contrast = min(contrast, _MAX_DENSITY_KG_M3 / density_gain)
    threshold, foreground_count = air + threshold_offset, 0
    for value in values:
        foreground_count += int(value > np.float32(threshold))
    outline["foreground_mm2"] = foreground_count * cell_mm2
    radius_mm, second_radius_mm, excluded_radius_mm = _compute_log_mask(
        samples, threshold, row_mm, column_mm, mask
    )
    if radius_mm < MIN_RADIUS_MM:
        return
    area = _fit_ellipse(mask, row_mm, column_mm, outline)

    histogram, bin_scale, solid_count = np.zeros(128, np.int32), 64 / contrast, np.int64(0)
    total = 0.0
    for i in range(len(values)):
        if is_inside[i] and values[i] > threshold:
            histogram[np.uint64(min((values[i] - air) * bin_scale, 127))] += 1
            solid_count, total = solid_count + 1, total + values[i]
    aspect_ratio = outline["major_mm"] / outline["minor_mm"]
    is_table = aspect_ratio > 2.5 and area * cell_mm2 > 3.5 * np.pi * radius_mm**2
    is_empty_sling = solid_count < 0.15 * area
    if is_table or is_empty_sling:
        return
    # A thin, bright table sets `contrast` in a slice of air, whose noise then passes the threshold.
    wood_contrast = _find_wood_peak(histogram, solid_count) / bin_scale
    if not _is_noise(samples, wood_contrast):
        outline["present"], outline["air"], outline["mean"] = True, air, total / solid_count
        outline["wood"] = air + wood_contrast
        is_irregular = aspect_ratio > 1.4 or outline["roundness"] < 0.93
        outline["has_second_log"] = second_radius_mm > 0 and is_irregular
        outline["border_fraction"] = _compute_border_fraction(samples, threshold)
        outline["has_excluded_object"] = excluded_radius_mm >= _EXCLUDED_OBJECT_RADIUS_MM


@jit_kernel
def find_outlines(
    thumbnails: NDArray[np.float32],
    row_mm: float,
    column_mm: float,
    air: float,
    density_gain: float,
    outlines: NDArray[np.void],
    masks: Mask,
) -> None:
    """Fill the zero-initialised `outlines` and `masks`.

    `air` is the value of air and `density_gain` the kg/m³ per unit; for grey values, NaN and 0.
    """
    for i in range(len(thumbnails)):
        _find_outline(thumbnails[i], row_mm, column_mm, air, density_gain, outlines[i], masks[i])
