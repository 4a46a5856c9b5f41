"""Limits on quantities that accumulate along a trim: wane, decay, bark pockets and cracks."""

import numpy as np

from ctlog.compute.jit import jit_inline_ir, jit_inline_llvm, jit_no_alloc
from ctlog.grading.bitmask import AIR, BARK, find_runs
from ctlog.grading.defect_boxes import DECAY_PATCH, KIND, LEFT, PIXEL_COUNT, RIGHT, START, STOP
from ctlog.sawing.search.occupancy_grid import DILATION_MM
from ctlog.sawing.search.product_tables import ProductTables, SideLimits, TrimMasks, TrimRanges

_ROUNDING = 1.0  # mm or mm²; exceeds the rounding error of the float32 prefix sums


def compute_wane_masks(section: np.ndarray, products: ProductTables) -> TrimMasks:
    """Return `[plane, line, fraction]` masks of the trims within each wane length fraction.

    The last entry of each line is the mask of the trims that have no wane.
    """
    missing = section[:, :, AIR] | section[:, :, BARK]
    trim_masks = np.zeros((*missing.shape[:2], len(products.wane_fractions) + 1), np.int64)
    boundaries, wane_lengths = (
        np.empty(64 * missing.shape[2], np.int64),
        np.empty_like(products.trims.start),
    )
    _fill_wane_masks(
        missing,
        products.trims,
        np.array(products.wane_fractions, np.float32),
        boundaries,
        wane_lengths,
        trim_masks,
    )
    return trim_masks


def filter_trims_by_cumulative_limits(
    trim_masks: TrimMasks,
    boxes: np.ndarray,
    offsets: np.ndarray,
    limits: SideLimits,
    products: ProductTables,
) -> None:
    """Clear the trims in `trim_masks[plane, first line, size, rule]` that exceed a limit."""
    line_count, trim_count = len(trim_masks), len(products.start_mm)
    _filter_trims(
        boxes, offsets, limits.spans, limits.cumulative_limits, products.trims,
        products.step_mm, products.station_mm,
        np.empty((3, 2, line_count + 1, trim_count), np.float32),
        np.empty((3, 2, line_count + 1), np.float32),
        np.empty(trim_count, np.float32), trim_masks,
    )  # fmt: skip


@jit_no_alloc
def _fill_wane_masks(
    missing: np.ndarray,
    trims: TrimRanges,
    fractions: np.ndarray,
    boundaries: np.ndarray,
    wane_lengths: np.ndarray,
    trim_masks: np.ndarray,
) -> None:
    count, last = len(trims.start), len(trims.before) - 1
    for plane in range(len(trim_masks)):
        for line in range(len(trim_masks)):
            run_count = find_runs(missing[plane, line], boundaries)
            if run_count and boundaries[1] - boundaries[0] == last:
                continue
            wane_free = (1 << count) - 1
            wane_lengths.fill(0)
            for run in range(run_count):
                start, stop = boundaries[2 * run], boundaries[2 * run + 1]
                wane_free &= trims.before[start] | trims.after[stop]
                _add_overlap(trims, start, stop, 1.0, wane_lengths)
            trim_masks[plane, line, -1] = wane_free
            for index in range(len(fractions)):
                allowed = wane_free
                for trim in range(count if run_count else 0):
                    limit = fractions[index] * (trims.stop[trim] - trims.start[trim])
                    allowed |= np.int64(wane_lengths[trim] <= limit) << trim  # type: ignore[assignment]
                trim_masks[plane, line, index] = allowed


@jit_inline_llvm
def _add_overlap(trims: TrimRanges, start: int, stop: int, weight: float, sums: np.ndarray) -> None:
    low, high, weight_f32 = np.float32(start), np.float32(stop), np.float32(weight)
    for trim in range(len(sums)):
        overlap = min(high, trims.stop[trim]) - max(low, trims.start[trim])
        sums[trim] += weight_f32 * max(overlap, np.float32(0))


@jit_no_alloc
def _filter_trims(
    boxes: np.ndarray,
    offsets: np.ndarray,
    spans: np.ndarray,
    limits: np.ndarray,
    trims: TrimRanges,
    step_mm: float,
    station_mm: float,
    sums: np.ndarray,
    totals: np.ndarray,
    quantities: np.ndarray,
    trim_masks: np.ndarray,
) -> None:
    """Compute each strip's total as a difference of two prefix sums, and apply the limits."""
    line_count, _, size_count, rule_count = trim_masks.shape
    for plane in range(line_count):
        plane_boxes = boxes[offsets[plane] : offsets[plane + 1]]
        kind_mask = _accumulate_quantities(plane_boxes, trims, step_mm, station_mm, sums, totals)
        for kind in range(3):
            for size in range(size_count if kind_mask >> kind & 1 else 0):
                for left in range(line_count - spans[size]):
                    end_line, output, is_summed = (
                        left + spans[size] + 1,
                        trim_masks[plane, left, size],
                        False,
                    )
                    total = totals[kind, 0, end_line] - totals[kind, 1, left] - _ROUNDING
                    for rule in range(rule_count if total > 0 else 0):
                        if not output[rule] or total <= limits[size, rule, kind, -1]:
                            continue
                        started, ended = sums[kind, 0, end_line], sums[kind, 1, left]
                        for trim in range(0 if is_summed else len(quantities)):
                            quantities[trim] = started[trim] - ended[trim] - np.float32(_ROUNDING)
                        output[rule] &= _pack_within_limits(quantities, limits[size, rule, kind])
                        is_summed = True


@jit_inline_ir
def _accumulate_quantities(
    boxes: np.ndarray,
    trims: TrimRanges,
    step_mm: float,
    station_mm: float,
    sums: np.ndarray,
    totals: np.ndarray,
) -> int:
    """Fill the prefix sums of the boxes that start, and that end, before each line.

    `sums` is per trim and `totals` is for the whole length. Returns a bit mask of the defect kinds
    that occur in the plane.
    """
    kind_mask = 0
    for index in range(len(boxes)):
        kind, left, right = (
            boxes[index, KIND] - DECAY_PATCH,
            boxes[index, LEFT],
            boxes[index, RIGHT],
        )
        start, stop = boxes[index, START], boxes[index, STOP]
        if kind < 0:
            continue
        if not kind_mask >> kind & 1:
            kind_mask |= 1 << kind
            sums[kind].fill(0)
            totals[kind].fill(0)
        weight, part_count = station_mm, 1
        if kind == 0:  # decay is measured by area, and the other kinds by length
            part_count = right - left
            across_mm = max(part_count * step_mm - DILATION_MM, 0.0) / part_count
            weight *= across_mm * boxes[index, PIXEL_COUNT] / (part_count * (stop - start))
        for part in range(2 * part_count):
            has_ended = part & 1
            line = right - part // 2 if has_ended else left + 1 + part // 2
            _add_overlap(trims, start, stop, weight, sums[kind, has_ended, line])
            totals[kind, has_ended, line] += weight * (stop - start)
    for kind in range(3):
        for has_ended in range(2 * (kind_mask >> kind & 1)):
            for line in range(1, sums.shape[2]):
                totals[kind, has_ended, line] += totals[kind, has_ended, line - 1]
                output, previous = sums[kind, has_ended, line], sums[kind, has_ended, line - 1]
                for trim in range(len(output)):
                    output[trim] += previous[trim]
    return kind_mask


@jit_inline_llvm
def _pack_within_limits(quantities: np.ndarray, limits: np.ndarray) -> int:
    allowed = 0
    for trim in range(len(quantities)):
        allowed |= np.int64(quantities[trim] <= limits[trim]) << trim  # type: ignore[assignment]
    return allowed
