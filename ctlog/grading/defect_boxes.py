"""Bounding boxes of the defects on a board side, each with its kind."""

import numpy as np

from ctlog.compute.jit import jit_inline_llvm, jit_kernel, jit_no_alloc
from ctlog.compute.union_find import union_sets
from ctlog.grading.bitmask import AIR, BARK, DEAD, DECAY, KNOT, SPLIT, find_runs

# Columns of a box. It covers lines LEFT to RIGHT and stations START to STOP, ends excluded.
KIND, LEFT, RIGHT, START, STOP, PIXEL_COUNT = range(6)

SOUND_STATE, DEAD_STATE, ENCASED, UNSOUND, DECAY_PATCH, BARK_POCKET, CRACK, SPECK = range(8)
KNOT_STATES = ("sound", "dead", "encased", "unsound")  # names of the first four kinds


@jit_kernel
def find_defect_boxes(faces: np.ndarray, max_speck_px: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the defect boxes of all `faces` in one array, and the offset of each face's boxes.

    Per face, knots are listed first and sorted along the grain, followed by decay, bark pockets and
    cracks. A defect located on a knot sets that knot's state and is not listed. Wane is not listed.
    A defect of at most `max_speck_px` pixels has the kind `SPECK`, and sets no state.
    """
    _, line_count, _, word_count = faces.shape
    layers, boundaries = (
        np.empty((5, line_count, word_count), np.int64),
        np.empty(64 * word_count, np.int64),
    )
    boxes, offsets = np.empty((0, 6), np.int64), np.empty(len(faces) + 1, np.int64)
    offsets[0] = 0
    for face in range(len(faces)):
        run_count, count = _fill_layers(faces[face], layers), offsets[face]
        boxes = ensure_capacity(boxes, count, run_count)
        offsets[face + 1] = count + _extract_boxes(
            layers, boundaries, np.empty(run_count, np.int64), max_speck_px, boxes[count:]
        )
    return boxes[: offsets[-1]], offsets


@jit_kernel
def ensure_capacity(rows: np.ndarray, count: int, extra_count: int) -> np.ndarray:
    """Return an array that starts with `rows[:count]` and has `extra_count` more rows."""
    if count + extra_count <= len(rows):
        return rows
    resized = np.empty((2 * count + extra_count, 6), np.int64)
    for index in range(count):
        copy_row(rows[index], resized[index])
    return resized


@jit_no_alloc
def _fill_layers(bits: np.ndarray, layers: np.ndarray) -> int:
    """Separate knots, dead knot wood, decay, pockets and cracks; return a run count bound."""
    line_count, _, word_count = bits.shape
    run_count = 0
    for word in range(word_count):
        wane = -1
        for line in range(line_count):
            wane &= bits[line, AIR, word] | bits[line, BARK, word]
            layers[3, line, word] = ~wane
        wane = -1
        for line in range(line_count - 1, -1, -1):
            wane &= bits[line, AIR, word] | bits[line, BARK, word]
            interior = layers[3, line, word] & ~wane
            layers[0, line, word] = bits[line, KNOT, word]
            layers[1, line, word] = bits[line, DEAD, word]
            layers[2, line, word] = bits[line, DECAY, word] | bits[line, AIR, word] & interior
            layers[3, line, word] = bits[line, BARK, word] & interior
            layers[4, line, word] = bits[line, SPLIT, word]
            for layer in range(5):
                starts = layers[layer, line, word] & ~(layers[layer, line, word] << 1)
                while starts:
                    starts &= starts - 1
                    run_count += 1
    return run_count


@jit_no_alloc
def _extract_boxes(
    layers: np.ndarray,
    boundaries: np.ndarray,
    parents: np.ndarray,
    max_speck_px: int,
    boxes: np.ndarray,
) -> int:
    count = knot_count = 0
    for layer, kind in enumerate((SOUND_STATE, DEAD_STATE, DECAY_PATCH, BARK_POCKET, CRACK)):
        component_count = _label_components(layers[layer], kind, boundaries, parents, boxes[count:])
        if kind == SOUND_STATE:
            count = knot_count = component_count
            continue
        first = count
        for index in range(first, first + component_count):
            box, knots = boxes[index], boxes[:knot_count]
            if kind != DEAD_STATE and box[PIXEL_COUNT] <= max_speck_px:
                box[KIND] = SPECK
            elif (
                (kind == DECAY_PATCH and _merge_rotten_knot(box, knots))
                or _assign_to_knot(box, knots)
                or kind == DEAD_STATE
            ):
                continue
            copy_row(box, boxes[count])
            count += 1
    # Drop the rim fragments that were merged into another knot.
    total_count, first_other, count = count, knot_count, 0
    for index in range(total_count):
        if boxes[index, PIXEL_COUNT]:
            copy_row(boxes[index], boxes[count])
            if index < first_other and boxes[count, PIXEL_COUNT] <= max_speck_px:
                boxes[count, KIND] = SPECK
            count += 1
        else:
            knot_count -= 1
    for index in range(1, knot_count):
        while index and _get_doubled_centre(boxes[index]) < _get_doubled_centre(boxes[index - 1]):
            swap_rows(boxes[index], boxes[index - 1])
            index -= 1
    return count


@jit_inline_llvm
def compute_knot_size_mm(across_mm: float, along_mm: float, uncertainty_mm: float) -> float:
    """Return the mean of a knot's two diameters.

    Thick slices make `along_mm` uncertain, so it is moved towards `across_mm` by up to
    `uncertainty_mm`.
    """
    return (
        across_mm + min(max(across_mm, along_mm - uncertainty_mm), along_mm + uncertainty_mm)
    ) / 2


@jit_no_alloc
def copy_row(row: np.ndarray, output: np.ndarray) -> None:
    """Copy `row` to `output`. Slice assignment takes Numba seconds to compile."""
    for column in range(len(row)):
        output[column] = row[column]


@jit_no_alloc
def swap_rows(first: np.ndarray, second: np.ndarray) -> None:
    for column in range(len(first)):
        first[column], second[column] = second[column], first[column]


@jit_no_alloc
def _get_doubled_centre(box: np.ndarray) -> int:
    return box[START] + box[STOP]


@jit_no_alloc
def _label_components(
    layer: np.ndarray, kind: int, boundaries: np.ndarray, parents: np.ndarray, boxes: np.ndarray
) -> int:
    """Write one box per 8-connected component of `layer`, and return the component count."""
    count = previous_run = 0
    for line in range(len(layer)):
        first = count
        for run in range(find_runs(layer[line], boundaries)):
            start, stop, box = boundaries[2 * run], boundaries[2 * run + 1], boxes[count]
            box[KIND], box[LEFT], box[RIGHT] = kind, line, line + 1
            box[START], box[STOP], box[PIXEL_COUNT] = start, stop, stop - start
            parents[count] = count
            while previous_run < first and boxes[previous_run, STOP] < start:
                previous_run += 1
            other = previous_run
            while other < first and boxes[other, START] <= stop:
                union_sets(parents, other, count)
                other += 1
            count += 1
        previous_run = first
    component_count = 0
    for run in range(count):  # a parent precedes its run, so it is already renumbered
        if parents[run] == run:
            copy_row(boxes[run], boxes[component_count])
            parents[run] = component_count
            component_count += 1
        else:
            parents[run] = parents[parents[run]]
            _merge_box(boxes[parents[run]], boxes[run])
    return component_count


@jit_no_alloc
def _merge_box(box: np.ndarray, other: np.ndarray) -> None:
    box[LEFT], box[RIGHT] = min(box[LEFT], other[LEFT]), max(box[RIGHT], other[RIGHT])
    box[START], box[STOP] = min(box[START], other[START]), max(box[STOP], other[STOP])
    box[PIXEL_COUNT] += other[PIXEL_COUNT]


@jit_no_alloc
def _is_adjacent(box: np.ndarray, knot: np.ndarray) -> bool:
    across = min(box[RIGHT], knot[RIGHT]) >= max(box[LEFT], knot[LEFT])
    along = min(box[STOP], knot[STOP]) >= max(box[START], knot[START])
    return bool(across and along and knot[PIXEL_COUNT] > 0)


@jit_no_alloc
def _merge_rotten_knot(decay: np.ndarray, knots: np.ndarray) -> bool:
    """Merge `decay` and the adjacent knot fragments into one unsound knot, if they form one.

    They do if the fragments are a rim: at least half as long as the decay, with a sixth of its
    area. Merged fragments are left with a pixel count of 0.
    """
    first, rim_px, start, stop = -1, 0, decay[STOP], decay[START]
    for index in range(len(knots)):
        if _is_adjacent(decay, knots[index]):
            first = index if first < 0 else first
            rim_px += knots[index, PIXEL_COUNT]
            start, stop = min(start, knots[index, START]), max(stop, knots[index, STOP])
    if 6 * rim_px < decay[PIXEL_COUNT] or 2 * (stop - start) < decay[STOP] - decay[START]:
        return False
    for index in range(first + 1, len(knots)):
        if _is_adjacent(decay, knots[index]):
            _merge_box(knots[first], knots[index])
            knots[index, PIXEL_COUNT] = 0
    _merge_box(knots[first], decay)
    knots[first, KIND] = UNSOUND
    return True


@jit_no_alloc
def _assign_to_knot(box: np.ndarray, knots: np.ndarray) -> bool:
    """Update the state of a knot whose box, dilated by a pixel, contains half of `box`."""
    box_area = (box[RIGHT] - box[LEFT]) * (box[STOP] - box[START])
    for index in range(len(knots)):
        knot = knots[index]
        overlap_width = min(box[RIGHT], knot[RIGHT] + 1) - max(box[LEFT], knot[LEFT] - 1)
        overlap_length = min(box[STOP], knot[STOP] + 1) - max(box[START], knot[START] - 1)
        if (
            knot[PIXEL_COUNT]
            and overlap_width > 0
            and 2 * overlap_width * overlap_length >= box_area
        ):
            if box[KIND] == DECAY_PATCH:
                knot[KIND] = UNSOUND
            elif box[KIND] == BARK_POCKET:
                knot[KIND] = max(knot[KIND], ENCASED)
            elif box[KIND] == DEAD_STATE and 2 * box[PIXEL_COUNT] >= knot[PIXEL_COUNT]:
                knot[KIND] = DEAD_STATE
            return True
    return False
