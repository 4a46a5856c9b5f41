"""One fast pass over a slice, which finds the few pixels that need a closer analysis."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctlog.compute.jit import jit_inline_llvm, jit_no_alloc
from ctlog.compute.simd import LANES, has_zero_lane, load, prefetch
from ctlog.labels import Label

# Five slices of the scan: two before, the centre, and two after.
SliceStack = tuple[NDArray[Any], NDArray[Any], NDArray[Any], NDArray[Any], NDArray[Any]]

# A candidate is within its own slice, or shared with the previous or next one, or needs no
# further test: it is as dense as steel, or is the end of a dense body in an adjacent slice.
SINGLE, WITH_PREVIOUS, WITH_NEXT, CERTAIN = range(4)
MAX_CANDIDATES, FLAG_PADDING = 4096, LANES

_BACKGROUND, _BARK, _FOREIGN = int(Label.BACKGROUND), int(Label.BARK), int(Label.FOREIGN)
_PREFETCH_ROWS = 5
_DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))
_MIN_OWN_FRACTION = 0.3  # of the contrast of a pair of slices


@jit_no_alloc
def _find_side_level(
    first: NDArray[Any], second: NDArray[Any], y: int, x: int, dy: int, dx: int
) -> float:
    """Return the maximum of `first + second` on both sides of (y, x), in its lowest direction."""
    lowest = np.inf
    for unit_y, unit_x in _DIRECTIONS:
        highest = -np.inf
        for distance in (-2, -1, 1, 2):
            row, column = y + distance * unit_y * dy, x + distance * unit_x * dx
            highest = max(highest, np.float64(first[row, column]) + second[row, column])
        lowest = min(lowest, highest)
    return lowest


@jit_no_alloc
def _find_local_maximum(
    first: NDArray[Any], second: NDArray[Any], y: int, x: int, dy: int, dx: int
) -> float:
    """Return the maximum of both images on a cross around (y, x)."""
    highest = -np.inf
    for unit_y, unit_x in ((0, 0), (0, 1), (0, -1), (1, 0), (-1, 0)):
        row, column = y + unit_y * dy, x + unit_x * dx
        highest = max(highest, np.float64(max(first[row, column], second[row, column])))
    return highest


@jit_inline_llvm
def _classify_pixel(
    stack: SliceStack, y: int, x: int, dy: int, dx: int, limits: tuple[float, float, float, float]
) -> int:
    """Return the kind of candidate that (y, x) is, or -1."""
    far_before, before, centre, after, far_after = stack
    min_contrast, max_wood_value, foreign_value, steel_value = limits
    value, is_previous = np.float64(centre[y, x]), before[y, x] > after[y, x]
    partner, opposite = (before, after) if is_previous else (after, before)
    far = far_before if is_previous else far_after
    if value > steel_value:  # the nets may have labelled it as a void
        return CERTAIN
    if partner[y, x] > foreign_value and value - opposite[y, x] > min_contrast:
        return CERTAIN
    total = value + partner[y, x]
    single_contrast = value - partner[y, x]
    pair_contrast = total - 2.0 * max(opposite[y, x], far[y, x])
    if value - opposite[y, x] < _MIN_OWN_FRACTION * pair_contrast:
        pair_contrast = 0.0
    if max(value, partner[y, x]) <= max_wood_value:  # only a thin line or a small blob qualifies
        if single_contrast > min_contrast:
            base = _find_local_maximum(before, after, y, x, dy // 2, dx // 2)
            single_contrast = value - max(base, _find_side_level(centre, centre, y, x, dy, dx) / 2)
        if pair_contrast > min_contrast:
            base = 2 * _find_local_maximum(opposite, far, y, x, dy // 2, dx // 2)
            pair_contrast = total - max(base, _find_side_level(centre, partner, y, x, dy, dx))
    if max(single_contrast, pair_contrast) <= min_contrast:
        return -1
    if single_contrast >= pair_contrast:
        return SINGLE
    return WITH_PREVIOUS if is_previous else WITH_NEXT


@jit_no_alloc
def _flag_row(
    values: NDArray[Any],
    before: NDArray[Any],
    after: NDArray[Any],
    labels: NDArray[np.uint8],
    min_contrast: np.float32,
    dense_values: tuple[np.float32, np.float32],
    flags: NDArray[np.uint8],
) -> None:
    """Flag wood that exceeds an adjacent slice or steel, and dense background."""
    foreign_value, steel_value = dense_values
    for i in range(len(values)):
        value, label = np.float32(values[i]), labels[i]
        contrast = value - np.float32(min(before[i], after[i]))
        is_wood = (label != _BACKGROUND) & (label != _BARK) & (label != _FOREIGN)
        is_dense_background = (label == _BACKGROUND) & (value > foreign_value)
        flags[i] = (
            is_wood & ((contrast > min_contrast) | (value > steel_value)) | is_dense_background
        )


@jit_no_alloc
def _is_between_wood(labels: NDArray[np.uint8], y: int, x: int, dy: int, dx: int) -> bool:
    """Test whether there is wood on both sides of (y, x), in at least two directions."""
    direction_count = 0
    for unit_y, unit_x in _DIRECTIONS:
        first = labels[y - unit_y * dy, x - unit_x * dx]
        second = labels[y + unit_y * dy, x + unit_x * dx]
        direction_count += min(first, second) != _BACKGROUND and first != _BARK and second != _BARK
    return direction_count >= 2


@jit_no_alloc
def _find_maximum(values: NDArray[Any]) -> Any:
    maximum = values[0]
    for i in range(len(values)):
        maximum = max(maximum, values[i])
    return maximum


@jit_no_alloc
def find_candidates(
    stack: SliceStack,
    labels: NDArray[np.uint8],
    box: NDArray[np.int64],
    radii_px: tuple[int, int],
    limits: tuple[float, float, float, float],
    flags: NDArray[np.uint8],
    out: NDArray[np.int32],
) -> tuple[int, bool, float, int]:
    """List wood pixels that exceed both their axial and their in-plane neighbours.

    `radii_px` is the distance to the in-plane neighbours. `limits` is the minimum contrast, the
    highest value of wood, and the lowest values of a foreign body and of steel, all in the scan's
    unit. `flags` is scratch memory for a row plus `FLAG_PADDING`. `out` receives one
    (row, column, kind) per candidate.

    Returns the candidate count; whether `labels` contains a foreign pixel; and the maximum value
    in `box`, with the number of pixels that have it.
    """
    _, before, centre, after, _ = stack
    top, bottom, left, right = box
    (dy, dx), (row_count, column_count) = radii_px, centre.shape
    min_own_contrast = np.float32(limits[0] / 2)
    dense_values = np.float32(limits[2]), np.float32(limits[3])
    count, max_label, max_value, max_count = 0, np.uint8(0), centre[top, left], 0
    for y in range(top, bottom):
        values, row_labels = centre[y, left:right], labels[y, left:right]
        for column in range(left, right, 64 // centre.itemsize):
            prefetch(after, (y + _PREFETCH_ROWS) * column_count + column)
            prefetch(labels, (y + _PREFETCH_ROWS) * column_count + column)
        row_max, max_label = _find_maximum(values), max(max_label, _find_maximum(row_labels))
        if row_max > max_value:
            max_value, max_count = row_max, 0
        for i in range(len(values) if row_max == max_value else 0):
            max_count += values[i] == max_value
        if not 2 * dy <= y < row_count - 2 * dy:
            continue
        lows, highs = before[y, left:right], after[y, left:right]
        _flag_row(values, lows, highs, row_labels, min_own_contrast, dense_values, flags)
        for start in range(0, len(values), LANES):
            if not has_zero_lane(load(flags, start, 0, 1, 1) ^ 1):
                continue
            stop = min(left + start + LANES, right, column_count - 2 * dx)
            for x in range(max(left + start, 2 * dx), stop):
                if flags[x - left] and count < len(out):
                    if labels[y, x] != _BACKGROUND:
                        kind = _classify_pixel(stack, y, x, dy, dx, limits)
                    else:  # the nets may label a nail as a channel of air
                        kind = CERTAIN if _is_between_wood(labels, y, x, 2 * dy, 2 * dx) else -1
                    out[count, 0], out[count, 1], out[count, 2] = y, x, kind
                    count += kind >= 0
    return count, max_label == _FOREIGN, max_value, max_count
