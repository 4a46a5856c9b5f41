"""For every strip of every plane, the mask of the trims that meet each rule's side limits.

These are fast, conservative estimates. The boards of the final plan are graded exactly.
"""

from typing import NamedTuple

import numpy as np

from ctlog.compute.jit import jit_inline_ir, jit_inline_llvm, jit_no_alloc
from ctlog.grading.defect_boxes import (
    ENCASED,
    KIND,
    LEFT,
    RIGHT,
    START,
    STOP,
    UNSOUND,
    compute_knot_size_mm,
)
from ctlog.sawing.search.cumulative_limits import filter_trims_by_cumulative_limits
from ctlog.sawing.search.occupancy_grid import DILATION_MM
from ctlog.sawing.search.product_tables import (
    MEAN_DIAMETER,
    WIDTH,
    ProductTables,
    SideLimits,
    TrimMasks,
    TrimRanges,
)


class _GridSpacing(NamedTuple):
    step_mm: float
    station_mm: float
    stride: int


class _Workspace(NamedTuple):
    strips: TrimMasks  # (rules, first lines), for one plane and one size
    sizes_mm: np.ndarray  # of one knot, indexed by its overlap with a strip in lines
    counted: np.ndarray  # per knot: kind, start, stop, and the first lines that count it
    knots: np.ndarray  # the counted knots of one strip
    changes: np.ndarray  # first lines at which the set of counted knots changes
    count_masks: TrimMasks  # (rules,) cached since the last change


def compute_side_masks(
    wane: TrimMasks,
    boxes: np.ndarray,
    offsets: np.ndarray,
    limits: SideLimits,
    products: ProductTables,
    stride: int,
) -> TrimMasks:
    """Return `[plane, first line, size, rule]` trim masks, for every `stride`-th first line.

    `wane` is indexed by plane, wane fraction and line.
    """
    line_count, (size_count, rule_count) = len(wane), limits.wane_lines.shape
    trim_masks = np.zeros((line_count, line_count, size_count, rule_count), np.int64)
    capacity = int(np.diff(offsets).max()) + 1
    workspace = _Workspace(
        strips=np.empty((rule_count, line_count), np.int64),
        sizes_mm=np.empty(line_count + 1, np.float32),
        counted=np.empty((capacity, 5), np.int64),
        knots=np.empty((capacity, 5), np.int64),
        changes=np.empty(line_count + 1, np.bool_),
        count_masks=np.empty(rule_count, np.int64),
    )
    grid = _GridSpacing(products.step_mm, products.station_mm, stride)
    _apply_limits(wane, boxes, offsets, limits, products.trims, grid, workspace, trim_masks)
    filter_trims_by_cumulative_limits(trim_masks, boxes, offsets, limits, products)
    return trim_masks


@jit_no_alloc
def _apply_limits(
    wane: np.ndarray,
    boxes: np.ndarray,
    offsets: np.ndarray,
    limits: SideLimits,
    trims: TrimRanges,
    grid: _GridSpacing,
    workspace: _Workspace,
    trim_masks: np.ndarray,
) -> None:
    line_count, _, size_count, rule_count = trim_masks.shape
    strips = workspace.strips
    for plane in range(line_count):
        plane_boxes = boxes[offsets[plane] : offsets[plane + 1]]
        for size in range(size_count):
            low, high = _apply_wane_limits(wane[plane], limits, size, strips)
            low = -(-low // grid.stride) * grid.stride
            if low >= high:
                continue
            count = _apply_knot_size_limits(
                plane_boxes, limits, size, low, high, trims, grid, workspace
            )
            _apply_knot_count_limits(
                count, limits.knots_per_m[size], low, high, trims, grid, workspace
            )
            for left in range(low, high, grid.stride):
                for rule in range(rule_count):
                    trim_masks[plane, left, size, rule] = strips[rule, left]


@jit_inline_ir
def _apply_wane_limits(
    wane: np.ndarray, limits: SideLimits, size: int, strips: TrimMasks
) -> tuple[int, int]:
    """Initialize `strips`, and return the range of first lines that have any trim."""
    span, low, high = limits.spans[size], strips.shape[1], np.int64(0)
    count = strips.shape[1] - span
    for rule in range(len(strips) if count > 0 else 0):
        within_length, inset = (
            wane[limits.wane_fraction_index[size, rule]],
            limits.wane_lines[size, rule],
        )
        output, far_within_length, wane_free, far_wane_free = (
            strips[rule],
            within_length[span:],
            wane[-1, inset:],
            wane[-1, span - inset :],
        )
        for left in range(count):
            output[left] = (
                within_length[left]
                & far_within_length[left]
                & wane_free[left]
                & far_wane_free[left]
            )
        first, last = 0, count
        while first < min(low, count) and not output[first]:
            first += 1
        while last > high and not output[last - 1]:
            last -= 1
        low, high = min(low, first), max(high, last)
    return low, int(high)


@jit_inline_ir
def _apply_knot_size_limits(
    boxes: np.ndarray,
    limits: SideLimits,
    size: int,
    low: int,
    high: int,
    trims: TrimRanges,
    grid: _GridSpacing,
    workspace: _Workspace,
) -> int:
    """Clear the trims that contain an oversized knot; return the number of counted knots."""
    span, side_mm, sizes_mm = limits.spans[size], limits.sizes_mm[size], workspace.sizes_mm
    exempt_stations, count = int(limits.exempt_mm / grid.station_mm), 0
    for index in range(len(boxes)):
        kind, left, right = boxes[index, KIND], boxes[index, LEFT], boxes[index, RIGHT]
        start, stop = boxes[index, START], boxes[index, STOP]
        if kind > UNSOUND:
            break
        if right <= low or left >= high + span:
            continue
        max_overlap, ignored_overlap = min(right - left, span + 1), 0
        for overlap in range(max_overlap):  # the knot's lines within the strip, minus 1
            across_mm = min(max((overlap + 1) * grid.step_mm - DILATION_MM, 0.0), side_mm)
            across_mm = side_mm if overlap == span else across_mm
            mean_mm = compute_knot_size_mm(
                across_mm, (stop - start) * grid.station_mm, grid.station_mm - 2
            )
            sizes_mm[overlap] = (
                across_mm
                if limits.knot_measure == WIDTH
                else mean_mm
                if limits.knot_measure == MEAN_DIAMETER
                else min(across_mm, 2 * mean_mm - across_mm)
            )
            ignored_overlap += (kind < ENCASED) & (mean_mm <= limits.ignored_knot_mm)
        if ignored_overlap == max_overlap:
            continue
        knot = workspace.counted[count]
        knot[0], knot[1], knot[2] = kind, start, stop
        knot[3], knot[4] = (
            max(left + ignored_overlap - span, low),
            min(right - ignored_overlap, high),
        )
        count += knot[3] < knot[4]
        for rule in range(len(workspace.strips)):
            limits_mm = limits.knot_mm[size, rule, kind]
            allowed_trim_count = len(limits_mm)  # longer trims come first and allow larger knots
            for overlap in range(
                ignored_overlap, max_overlap if sizes_mm[max_overlap - 1] > limits_mm[-1] else 0
            ):
                if allowed_trim_count and sizes_mm[overlap] > limits_mm[allowed_trim_count - 1]:
                    allowed_trim_count = 0
                    while sizes_mm[overlap] <= limits_mm[allowed_trim_count]:
                        allowed_trim_count += 1
                    allowed = trims.before[min(start + exempt_stations, len(trims.before) - 1)]
                    allowed |= (
                        trims.after[max(stop - exempt_stations, 0)] | (1 << allowed_trim_count) - 1
                    )
                    strips = workspace.strips[
                        rule, max(left + overlap - span, low) : right - overlap
                    ]
                    for strip in range(len(strips)):
                        strips[strip] &= allowed
    return count


@jit_inline_ir
def _apply_knot_count_limits(
    count: int,
    limits_per_metre: np.ndarray,
    low: int,
    high: int,
    trims: TrimRanges,
    grid: _GridSpacing,
    workspace: _Workspace,
) -> None:
    """Apply the knots-per-metre limits. Adjacent strips with the same knots reuse one result."""
    counted, knots, changes = workspace.counted, workspace.knots, workspace.changes
    min_limit = np.inf
    for rule in range(len(limits_per_metre)):
        min_limit = min(min_limit, limits_per_metre[rule, 0], limits_per_metre[rule, 1])
    if count <= min_limit:
        return
    changes.fill(False)
    for index in range(count):
        changes[counted[index, 3]] = changes[counted[index, 4]] = True
    stations_per_metre, knot_count, poor_count, cached_rules = (
        1000 / grid.station_mm,
        np.int64(0),
        0,
        0,
    )
    for left in range(low, high):
        if changes[left]:
            knot_count, poor_count, cached_rules = np.int64(0), 0, 0
            for index in range(count):
                for column in range(3):
                    knots[knot_count, column] = counted[index, column]
                is_counted = (counted[index, 3] <= left) & (left < counted[index, 4])
                knot_count, poor_count = (
                    knot_count + is_counted,
                    poor_count + (is_counted & (counted[index, 0] >= ENCASED)),
                )
        for rule in range(len(limits_per_metre)):
            if not workspace.strips[rule, left]:
                continue
            if not cached_rules >> rule & 1:
                cached_rules, allowed = cached_rules | 1 << rule, -1
                for limit_index in range(2):
                    if (poor_count if limit_index else knot_count) > limits_per_metre[
                        rule, limit_index
                    ]:
                        max_count = int(limits_per_metre[rule, limit_index])
                        allowed &= _exclude_knot_clusters(
                            knots,
                            knot_count,
                            limit_index * ENCASED,
                            max_count,
                            stations_per_metre,
                            trims,
                        )
                workspace.count_masks[rule] = allowed
            workspace.strips[rule, left] &= workspace.count_masks[rule]


@jit_inline_llvm
def _exclude_knot_clusters(
    knots: np.ndarray,
    count: int,
    min_kind: int,
    max_count: int,
    stations_per_metre: float,
    trims: TrimRanges,
) -> int:
    """Return the trims that exclude an end knot of every cluster of over `max_count` knots."""
    allowed, first, knot_count = -1, 0, 0
    for last in range(count):
        knot_count += knots[last, 0] >= min_kind
        if knot_count > max_count:
            while knots[first, 0] < min_kind:
                first += 1
            if (
                knots[last, 1] + knots[last, 2] - knots[first, 1] - knots[first, 2]
                <= 2 * stations_per_metre
            ):
                allowed &= trims.after[knots[first, 2]] | trims.before[knots[last, 1]]
            first, knot_count = first + 1, knot_count - 1
    return allowed
