"""For every strip of a plane, the mask of the trims that yield each rule's cuttings.

Cuttings are selected greedily for the whole strip, and then clipped to each trim. The yield is
therefore underestimated, except that the reverse face is not checked.
"""

from typing import Any

import numpy as np

from ctlog.compute.jit import jit_inline_llvm, jit_no_alloc
from ctlog.grading.bitmask import AIR, BARK, DECAY, KNOT, SPLIT, make_station_mask
from ctlog.grading.cuttings import find_maximal_rectangles
from ctlog.grading.defect_boxes import LEFT, RIGHT, START, STOP
from ctlog.sawing.search.product_tables import ProductTables, TrimMasks, TrimRanges, YieldLimits

_MAX_CUTTINGS = 9
_MAX_CANDIDATES = 512
# Cuttings are ranked by length × (width - bias × strip width). The first bias favours full-width
# cuttings, which leave no narrow remainders. The second selects the largest area, and is the only
# one used for sound cuttings, whose required yield is low.
_WIDTH_BIASES = (0.75, 0.0)


def filter_trims_by_yield(
    trim_masks: TrimMasks, section: np.ndarray, products: ProductTables, yields: YieldLimits
) -> None:
    """Clear the trims in `trim_masks[plane, first line, width, rule]` with too low a yield."""
    unsound = section[:, :, AIR] | section[:, :, BARK] | section[:, :, DECAY] | section[:, :, SPLIT]
    sound = make_station_mask(len(products.trims.before) - 1) & ~unsound
    passed = np.zeros(trim_masks.shape[:3], np.int64)
    workspace = (
        np.empty((3, _MAX_CANDIDATES + 4, 4), np.float32),
        np.empty((2, _MAX_CUTTINGS, 4), np.float32),
        np.empty((3, len(products.start_mm)), np.float32),
        np.empty(2, np.int64),
    )
    for clear in sorted(set(yields.clear.tolist()), reverse=True):
        min_size = yields.min_cutting_sizes[yields.clear == clear].reshape(-1, 2).min(axis=0)
        sizes = np.array([[*np.ceil(min_size), 1]], np.int64)
        usable = sound & ~section[:, :, KNOT] if clear else sound
        rectangles, offsets = _find_plane_rectangles(usable, sizes)
        _filter_trims(
            rectangles, offsets, clear, products.faces.spans, yields, products.trims,
            tuple(min_size), np.array(_WIDTH_BIASES[0 if clear else 1 :]),
            workspace, passed, trim_masks,
        )  # fmt: skip


def _find_plane_rectangles(usable: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the maximal rectangles of all planes, and the offset of each plane's rectangles."""
    plane_count, line_count, word_count = usable.shape
    concatenated = np.pad(usable, ((0, 0), (0, 1), (0, 0))).reshape(-1, word_count)
    maximal = find_maximal_rectangles(concatenated, sizes)
    rectangles = np.empty((len(maximal), 6), np.float32)
    _convert_rectangles(maximal, concatenated, line_count + 1, rectangles)
    return rectangles, np.searchsorted(
        maximal[:, LEFT] // (line_count + 1), np.arange(plane_count + 1)
    )


@jit_no_alloc
def _convert_rectangles(
    maximal: np.ndarray, usable: np.ndarray, line_count: int, rectangles: np.ndarray
) -> None:
    """Write each rectangle's bounds, and the lines of the defects that terminate its ends.

    In a strip that does not reach those lines, a longer rectangle contains this one.
    """
    for index in range(len(maximal)):
        left, right, output = maximal[index, LEFT], maximal[index, RIGHT], rectangles[index]
        first, last, origin = left, right - 1, left // line_count * line_count
        for station in (maximal[index, START] - 1, maximal[index, STOP]):
            low, high = left, right - 1
            while station >= 0 and low < high and usable[low, station >> 6] >> (station & 63) & 1:
                low += 1
            while station >= 0 and low < high and usable[high, station >> 6] >> (station & 63) & 1:
                high -= 1
            first, last = max(first, low), min(last, high)
        output[0], output[1] = left - origin - 0.5, right - origin - 0.5  # lines are cell centres
        output[2], output[3] = maximal[index, START], maximal[index, STOP]
        output[4], output[5] = first - origin, last - origin


@jit_no_alloc
def _filter_trims(
    rectangles: np.ndarray,
    offsets: np.ndarray,
    clear: bool,
    spans: np.ndarray,
    yields: YieldLimits,
    trims: TrimRanges,
    min_size: tuple[float, float],
    biases: np.ndarray,
    workspace: tuple[np.ndarray, ...],
    passed: np.ndarray,
    trim_masks: np.ndarray,
) -> None:
    """Apply the rules whose `clear` flag matches.

    `passed` contains the trims that passed a higher rule, which lower rules skip.
    """
    line_count, _, width_count, rule_count = trim_masks.shape
    candidate_lists, cuttings, sums, counts = workspace
    for plane in range(line_count):
        plane_rectangles = rectangles[offsets[plane] : offsets[plane + 1]]
        for line in range(line_count):
            candidate_count, low = 0, np.float32(line)
            for width in range(width_count):
                output, passing = trim_masks[plane, line, width], passed[plane, line, width]
                counts[0] = counts[1] = -1
                for rule in range(rule_count):
                    if yields.clear[rule] != clear or not output[rule]:
                        continue
                    for bias in range(
                        0 if yields.is_duplicate[rule] and output[rule - 1] else len(biases)
                    ):
                        if not output[rule] & ~passing:
                            break
                        if counts[0] < 0:
                            candidate_count = _clip_to_strip(
                                plane_rectangles,
                                low,
                                low + np.float32(spans[width]),
                                min_size[0],
                                candidate_lists,
                            )
                        if counts[bias] < 0:
                            width_penalty = np.float32(biases[bias] * spans[width])
                            counts[bias] = _select_cuttings(
                                candidate_lists,
                                candidate_count,
                                width_penalty,
                                min_size,
                                cuttings[bias],
                            )
                        passing |= _find_passing_trims(
                            cuttings[bias], counts[bias], yields.min_cutting_sizes[rule],
                            yields.yield_options[width, rule], trims, sums,
                        )  # fmt: skip
                    output[rule] &= passing
                passed[plane, line, width] = passing


@jit_inline_llvm
def _clip_to_strip(
    rectangles: np.ndarray, low: float, high: float, min_width: float, candidate_lists: np.ndarray
) -> int:
    """Clip `rectangles` to a strip, omitting most non-maximal ones; return the count."""
    list_index, count = np.int64(2), np.int64(0)
    for index in range(len(rectangles)):
        left, right = max(rectangles[index, 0], low), min(rectangles[index, 1], high)
        _write_rectangle(
            candidate_lists,
            list_index,
            count,
            left,
            right,
            rectangles[index, 2],
            rectangles[index, 3],
        )
        is_maximal = (high >= rectangles[index, 4]) & (low <= rectangles[index, 5])
        count += is_maximal & (right - left >= min_width) & (count < _MAX_CANDIDATES)
    return int(count)


@jit_inline_llvm
def _select_cuttings(
    candidate_lists: np.ndarray,
    count: Any,
    bias: float,
    min_size: tuple[float, float],
    cuttings: np.ndarray,
) -> int:
    """Select cuttings greedily from `candidate_lists[2]`, with lists 0 and 1 as double buffer."""
    min_width, min_length = min_size
    for cutting in range(_MAX_CUTTINGS):
        if count == 0:
            return cutting
        old, best, best_score = cutting & 1 if cutting else 2, 0, np.float32(-np.inf)
        for index in range(count):
            width = candidate_lists[old, index, 1] - candidate_lists[old, index, 0]
            weight = max(width - bias, np.float32(0.02) * width)
            score = weight * (candidate_lists[old, index, 3] - candidate_lists[old, index, 2])
            best, best_score = index if score > best_score else best, max(score, best_score)
        for side in range(4):
            cuttings[cutting, side] = candidate_lists[old, best, side]
        cutting_left, cutting_right, cutting_start, cutting_stop = (
            cuttings[cutting, 0],
            cuttings[cutting, 1],
            cuttings[cutting, 2],
            cuttings[cutting, 3],
        )
        previous_count, count, new = count, np.int64(0), 1 - (cutting & 1)
        for index in range(previous_count):
            left, right = candidate_lists[old, index, 0], candidate_lists[old, index, 1]
            start, stop = candidate_lists[old, index, 2], candidate_lists[old, index, 3]
            if count >= _MAX_CANDIDATES:
                break
            if min(right, cutting_right) <= max(left, cutting_left) or min(
                stop, cutting_stop
            ) <= max(start, cutting_start):
                _write_rectangle(candidate_lists, new, count, left, right, start, stop)
                count += 1
                continue
            _write_rectangle(candidate_lists, new, count, left, right, start, cutting_start)
            count += cutting_start - start >= min_length
            _write_rectangle(candidate_lists, new, count, left, right, cutting_stop, stop)
            count += stop - cutting_stop >= min_length
            _write_rectangle(candidate_lists, new, count, left, cutting_left, start, stop)
            count += cutting_left - left >= min_width
            _write_rectangle(candidate_lists, new, count, cutting_right, right, start, stop)
            count += right - cutting_right >= min_width
    return _MAX_CUTTINGS


@jit_inline_llvm
def _write_rectangle(
    candidate_lists: np.ndarray,
    list_index: int,
    index: int,
    left: float,
    right: float,
    start: float,
    stop: float,
) -> None:
    candidate_lists[list_index, index, 0], candidate_lists[list_index, index, 1] = left, right
    candidate_lists[list_index, index, 2], candidate_lists[list_index, index, 3] = start, stop


@jit_inline_llvm
def _find_passing_trims(
    cuttings: np.ndarray,
    count: int,
    min_size: np.ndarray,
    options: np.ndarray,
    trims: TrimRanges,
    sums: np.ndarray,
) -> int:
    """Return the passing trims. `sums` is per trim: the cutting count, and each option's area."""
    zero, infinity = np.float32(0), np.float32(np.inf)
    sums.fill(0)
    for cutting in range(count):
        width, start, stop = (
            cuttings[cutting, 1] - cuttings[cutting, 0],
            cuttings[cutting, 2],
            cuttings[cutting, 3],
        )
        min_length = min(
            min_size[1] if width >= min_size[0] else infinity,
            min_size[3] if width >= min_size[2] else infinity,
        )
        for trim in range(sums.shape[1] if stop - start >= min_length else 0):
            length = min(stop, trims.stop[trim]) - max(start, trims.start[trim])
            area, used_count = width * length if length >= min_length else zero, sums[0, trim]
            sums[1, trim] += area if used_count < options[1, trim] else zero
            sums[2, trim] += area if used_count < options[3, trim] else zero
            sums[0, trim] = used_count + np.float32(length >= min_length)
    passing = 0
    for trim in range(sums.shape[1]):
        passes = (sums[1, trim] >= options[0, trim]) | (sums[2, trim] >= options[2, trim])
        passing |= np.int64(passes) << trim  # type: ignore[assignment]
    return passing
