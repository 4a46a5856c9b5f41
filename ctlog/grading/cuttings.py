"""Search for cuttings: non-overlapping rectangles with given minimum sizes.

A depth-first search selects maximal rectangles from the remaining usable area. Early passes skip
near-duplicate rectangles, and find most solutions quickly. The last pass also shrinks each
rectangle to its minimum size, which leaves more area for its neighbours. All sizes are in pixels.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ctlog.compute.jit import jit_kernel, jit_no_alloc
from ctlog.grading.bitmask import find_runs, set_bit_range
from ctlog.grading.defect_boxes import (
    LEFT,
    RIGHT,
    START,
    STOP,
    copy_row,
    ensure_capacity,
    swap_rows,
)

AREA, _VISITED = 0, 5  # the other columns are those of a defect box

_MAX_CANDIDATES = 160  # rectangles per depth; the smallest are discarded
_MAX_DEPTH = 64  # cuttings, if the rules set no limit
# Per pass: the overlap fraction with a larger rectangle at which a candidate is skipped, at the
# root and among siblings, and whether rectangles are shrunk.
_PASSES = ((0.85, 0.5, False), (0.95, 0.8, False), (0.99, 0.95, False), (2, 2, False), (2, 2, True))


class UsableAreaMask:
    """The area of a face that is usable for cuttings, as (lines, words) bits."""

    def __init__(
        self, usable: NDArray[np.int64], sizes: Sequence[tuple[int, int]], min_area: int = 1
    ):
        """Each cutting needs the width and length of one of `sizes`, and `min_area` pixels."""
        self._sizes = np.array([(*size, min_area) for size in sizes], np.int64)
        rectangles = find_maximal_rectangles(np.ascontiguousarray(usable), self._sizes)
        self._rectangles = rectangles[np.argsort(-rectangles[:, AREA], kind="stable")]
        self._covered = np.zeros(usable.shape, np.int64)
        _rasterize_rectangles(rectangles, self._covered)

    def find_cuttings(
        self, max_count: int, min_area: float, max_steps: int
    ) -> NDArray[np.int64] | None:
        """Return up to `max_count` rectangles totalling `min_area`, or None if none are found."""
        if np.bitwise_count(self._covered.view(np.uint64)).sum() < min_area:
            return None
        selected = np.empty((min(max_count, _MAX_DEPTH), 6), np.int64)
        for root_overlap, sibling_overlap, shrink in _PASSES:
            settings = float(root_overlap), float(sibling_overlap), shrink, max_steps
            if count := _run_search_pass(
                self._rectangles, self._sizes, float(min_area), *settings, selected
            ):
                return selected[:count]
        return None


@jit_kernel
def find_maximal_rectangles(usable: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return all maximal rectangles that meet one of `sizes`, in one sweep across the lines."""
    line_count, word_count = usable.shape
    min_length = 64 * word_count
    for size in range(len(sizes)):
        min_length = min(min_length, sizes[size, 1])
    boundaries = np.empty(64 * word_count, np.int64)
    capacity = 2 * (
        64 * word_count + line_count
    )  # active intervals are nested, which bounds their count
    active, next_active = np.empty((capacity, 6), np.int64), np.empty((capacity, 6), np.int64)
    rectangles = np.empty((capacity, 6), np.int64)
    count, active_count = np.int64(0), 0
    for line in range(line_count + 1):
        run_count = 0
        if line < line_count:
            is_unchanged = line > 0
            for word in range(word_count):
                is_unchanged = is_unchanged and usable[line, word] == usable[line - 1, word]
            if is_unchanged:
                continue
            for run in range(find_runs(usable[line], boundaries)):
                if boundaries[2 * run + 1] - boundaries[2 * run] >= min_length:
                    boundaries[2 * run_count], boundaries[2 * run_count + 1] = (
                        boundaries[2 * run],
                        boundaries[2 * run + 1],
                    )
                    run_count += 1
        rectangles = ensure_capacity(rectangles, count, active_count + 1)
        new = active[active_count]  # starts on this line, and is ordered last
        new[LEFT], new[START], new[STOP] = line, 0, 64 * word_count
        next_count = 0
        for index in range(active_count + 1):
            old = active[index]
            continues = False
            for run in range(run_count):
                start, stop = (
                    max(old[START], boundaries[2 * run]),
                    min(old[STOP], boundaries[2 * run + 1]),
                )
                if stop - start < min_length:
                    continue
                continues |= stop - start == old[STOP] - old[START]
                other = 0
                while other < next_count and (
                    next_active[other, START] != start or next_active[other, STOP] != stop
                ):
                    other += 1
                if other == next_count:
                    next_active[other, LEFT] = old[LEFT]
                    next_active[other, START], next_active[other, STOP] = start, stop
                    next_count += 1
            if not continues:
                count += _write_if_large_enough(
                    rectangles[count], old[LEFT], line, old[START], old[STOP], sizes
                )
        active, next_active, active_count = next_active, active, next_count
    return rectangles[:count]


@jit_no_alloc
def _write_if_large_enough(
    output: np.ndarray, left: int, right: int, start: int, stop: int, sizes: np.ndarray
) -> bool:
    """Write the rectangle to `output` if it meets one of `sizes`; return whether it does."""
    width, length = right - left, stop - start
    for size in range(len(sizes)):
        if (
            width >= sizes[size, 0]
            and length >= sizes[size, 1]
            and width * length >= sizes[size, 2]
        ):
            output[LEFT], output[RIGHT], output[START], output[STOP] = left, right, start, stop
            output[AREA], output[_VISITED] = width * length, 0
            return True
    return False


@jit_no_alloc
def _rasterize_rectangles(rectangles: np.ndarray, covered: np.ndarray) -> None:
    for index in range(len(rectangles)):
        for line in range(rectangles[index, LEFT], rectangles[index, RIGHT]):
            set_bit_range(covered[line], rectangles[index, START], rectangles[index, STOP])


@jit_no_alloc
def _compute_max_overlap(rectangles: np.ndarray, count: int, rectangle: np.ndarray) -> int:
    """Return the largest overlap area of `rectangle` with any of `rectangles[:count]`."""
    max_overlap = 0
    for index in range(count):
        width = min(rectangle[RIGHT], rectangles[index, RIGHT]) - max(
            rectangle[LEFT], rectangles[index, LEFT]
        )
        length = min(rectangle[STOP], rectangles[index, STOP]) - max(
            rectangle[START], rectangles[index, START]
        )
        max_overlap = max(max_overlap, max(width, 0) * length)
    return max_overlap


@jit_kernel
def _run_search_pass(
    rectangles: np.ndarray,
    sizes: np.ndarray,
    min_area: float,
    root_overlap: float,
    sibling_overlap: float,
    shrink: bool,
    remaining_steps: int,
    selected: np.ndarray,
) -> int:
    """Run one search pass; return the number of rows of `selected` that reach `min_area`, or 0."""
    max_count = len(selected)
    candidate_lists = np.empty((max_count + 1, _MAX_CANDIDATES + 1, 6), np.int64)
    state = np.zeros((max_count + 1, 3), np.int64)  # per depth: length, next choice, area
    for index in range(len(rectangles)):
        rectangle, count = rectangles[index], state[0, 0]
        if (
            count < _MAX_CANDIDATES
            and _compute_max_overlap(candidate_lists[0], count, rectangle)
            < root_overlap * rectangle[AREA]
        ):
            copy_row(rectangle, candidate_lists[0, count])
            state[0, 0] += 1
    variant_count = 9 * len(sizes) if shrink else 1
    depth = 0
    while depth >= 0 and remaining_steps > 0:
        candidates, count, total = candidate_lists[depth], state[depth, 0], state[depth, 2]
        index, variant = divmod(state[depth, 1], variant_count)
        state[depth, 1] += 1
        if index >= count:
            depth -= 1
            continue
        if index and not variant and not candidates[index - 1, _VISITED]:
            candidates[index - 1, _VISITED] = 1  # selecting it later would repeat that branch
        rectangle, cutting, remaining_depth = (
            candidates[index],
            selected[depth],
            max_count - depth - 1,
        )
        if total + rectangle[AREA] + remaining_depth * candidates[0, AREA] < min_area:
            depth -= 1
            continue
        remaining_steps -= 1 + index
        if rectangle[_VISITED] or not _write_variant(rectangle, variant, sizes, cutting):
            continue
        total += cutting[AREA]
        if total >= min_area:
            return depth + 1
        if (
            remaining_depth == 0
            or _compute_max_overlap(candidates, index, rectangle)
            >= sibling_overlap * rectangle[AREA]
        ):
            continue
        remainder = candidate_lists[depth + 1]
        remainder_count = _subtract_rectangle(candidates[:count], cutting, sizes, remainder)
        remaining_steps -= 8 * count + count * remainder_count
        if total + _compute_area_bound(remainder[:remainder_count], remaining_depth) >= min_area:
            depth += 1
            state[depth, 0], state[depth, 1], state[depth, 2] = remainder_count, 0, total
    return 0


@jit_no_alloc
def _write_variant(
    rectangle: np.ndarray, variant: int, sizes: np.ndarray, output: np.ndarray
) -> bool:
    """Write `rectangle`, either unchanged or shrunk to a minimum width or length from one side."""
    size, across, along = variant // 9, variant % 3, variant // 3 % 3
    left, right, start, stop = rectangle[LEFT], rectangle[RIGHT], rectangle[START], rectangle[STOP]
    excess_width, excess_length = right - left - sizes[size, 0], stop - start - sizes[size, 1]
    is_duplicate = size > 0 and across == along == 0
    if (across and excess_width <= 0) or (along and excess_length <= 0) or is_duplicate:
        return False
    left, right = left + excess_width * (across == 1), right - excess_width * (across == 2)
    start, stop = start + excess_length * (along == 1), stop - excess_length * (along == 2)
    return _write_if_large_enough(output, left, right, start, stop, sizes)


@jit_no_alloc
def _subtract_rectangle(
    candidates: np.ndarray, cutting: np.ndarray, sizes: np.ndarray, remainder: np.ndarray
) -> int:
    """Write the maximal rectangles that remain after removing `cutting`, largest first."""
    count = 0
    for index in range(len(candidates)):
        old = candidates[index]
        left, right, start, stop = old[LEFT], old[RIGHT], old[START], old[STOP]
        intersects = min(right, cutting[RIGHT]) > max(left, cutting[LEFT])
        intersects &= min(stop, cutting[STOP]) > max(start, cutting[START])
        for side in range(4 if intersects else 1):
            new = remainder[count]
            if not intersects:
                copy_row(old, new)
            elif not _write_if_large_enough(
                new,
                cutting[RIGHT] if side == 0 else left,
                cutting[LEFT] if side == 1 else right,
                cutting[STOP] if side == 2 else start,
                cutting[START] if side == 3 else stop,
                sizes,
            ):
                continue
            position = count
            while position and remainder[position, AREA] > remainder[position - 1, AREA]:
                swap_rows(remainder[position], remainder[position - 1])
                position -= 1
            count = min(count + 1, _MAX_CANDIDATES)
    unique_count = np.int64(0)
    for index in range(count):
        if _compute_max_overlap(remainder, unique_count, remainder[index]) < remainder[index, AREA]:
            copy_row(remainder[index], remainder[unique_count])
            unique_count += 1
    return int(unique_count)


@jit_no_alloc
def _compute_area_bound(rectangles: np.ndarray, max_count: int) -> int:
    """Return an upper bound on the total area of `max_count` cuttings from `rectangles`."""
    largest = union = 0
    for index in range(len(rectangles)):
        largest += rectangles[index, AREA] * (index < max_count)
        union += rectangles[index, AREA] - _compute_max_overlap(
            rectangles, index, rectangles[index]
        )
    return min(largest, union)
