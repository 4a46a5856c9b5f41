"""Area opening of one slice: small or low-probability patches take their surrounding label.

A patch is a 2D connected component of one label. Unlike a morphological opening by a disc, an
area opening preserves a long split that is one pixel wide.
"""

import numpy as np
from numpy.typing import NDArray

from ctlog.compute.jit import jit_kernel, jit_no_alloc
from ctlog.compute.simd import find_byte_transitions, trailing_zeros
from ctlog.compute.union_find import label_sets, union_sets
from ctlog.inference.packed_labels import (
    LABEL_BITS,
    LABEL_MASK,
    MARGIN_SHIFT,
    MAX_MARGIN,
    PackedLabels,
)
from ctlog.labels import Label
from ctlog.model import ONE

_BACKGROUND, _CLEAR, _BARK, _KNOT, _DECAY, _SPLIT, _FOREIGN = map(int, Label)

_MIN_ISOLATED_AREA_MM2 = 150.0  # for a patch that is adjacent only to air
_MAX_SPLIT_WIDTH_MM = 4.0  # a wider void in the wood is a cavity
# A split with more than this fraction of its perimeter on bark or air is air under lifted bark.
_MAX_BARK_CONTACT_FRACTION = 0.4

# Probabilities are integers, so that their sum does not depend on the order of addition.
_PROBABILITY_SCALE = 128
_MARGIN_LOGITS = (np.arange(MAX_MARGIN + 2) + 0.5) * 2**MARGIN_SHIFT / ONE
MARGIN_PROBABILITIES = np.rint(_PROBABILITY_SCALE / (1 + np.exp(-_MARGIN_LOGITS))).astype(np.int32)

RUN = np.dtype([("start", np.int32), ("stop", np.int32), ("label", np.int32)])
PATCH = np.dtype(
    [
        *((name, np.int32) for name in ("label", "area", "top", "bottom", "left", "right")),
        ("seed_column", np.int32),  # of its first pixel, in the row `top`
        ("probability_sum", np.int32),
        ("touches_border", np.bool_),  # of the slice's box
        ("contacts", np.int32, len(Label)),  # the length of its boundary with each label
    ],
    align=True,
)


@jit_kernel
def _encode_runs(
    packed_labels: PackedLabels, row_count: int, column_count: int, runs: NDArray[np.void]
) -> NDArray[np.int64]:
    """Run-length encode each row into `runs`, and return the index of each row's first run."""
    row_starts, run_count = np.empty(row_count + 1, np.int64), 0
    for row in range(row_count):
        row_starts[row], start = run_count, 0
        for block in range(1, column_count + 1, 64):
            offset = row * packed_labels.shape[1] + block
            transitions = find_byte_transitions(packed_labels, offset, LABEL_MASK)
            if column_count - block < 64:  # the end of the row terminates its last run
                end_bit = 1 << (column_count - block)
                transitions = transitions & (end_bit - 1) | end_bit
            while transitions:
                run, stop = runs[np.uint64(run_count)], block + trailing_zeros(transitions)
                run["start"], run["stop"] = start, stop
                run["label"] = packed_labels[row, np.uint64(start)] & LABEL_MASK
                start, run_count, transitions = stop, run_count + 1, transitions & (transitions - 1)
    row_starts[row_count] = run_count
    return row_starts


@jit_kernel
def _label_patches(runs: NDArray[np.void], row_starts: NDArray[np.int64]) -> NDArray[np.int32]:
    """Return each run's patch index, with 8-connectivity."""
    parents = np.empty(row_starts[-1], np.int32)
    for index in range(len(parents)):
        parents[index] = index
    for row in range(1, len(row_starts) - 1):
        first_above = row_starts[row - 1]
        for index in range(row_starts[row], row_starts[row + 1]):
            run = runs[index]
            while runs[first_above]["stop"] < run["start"]:
                first_above += 1
            above = first_above
            while above < row_starts[row] and runs[above]["start"] <= run["stop"]:
                if runs[above]["label"] == run["label"] and parents[above] != parents[index]:
                    if parents[index] == index:
                        parents[index] = parents[above]
                    else:
                        union_sets(parents, index, above)
                above += 1
    patch_indices: NDArray[np.int32] = label_sets(parents)
    return patch_indices


@jit_kernel
def _measure_patches(
    packed_labels: PackedLabels,
    runs: NDArray[np.void],
    row_starts: NDArray[np.int64],
    patch_indices: NDArray[np.int32],
) -> NDArray[np.void]:
    patches, last_row = np.zeros(patch_indices.max() + 1, PATCH), len(row_starts) - 2
    for row in range(last_row + 1):
        first, last = row_starts[row], row_starts[row + 1] - 1
        for index in range(first, last + 1):
            start, stop, label = runs[index]["start"], runs[index]["stop"], runs[index]["label"]
            patch, length, middle = patches[patch_indices[index]], stop - start, (start + stop) // 2
            if patch["area"] == 0:
                patch["label"], patch["top"] = label, row
                patch["left"] = patch["seed_column"] = start
            patch["area"] += length
            patch["bottom"] = row + 1
            patch["left"], patch["right"] = min(patch["left"], start), max(patch["right"], stop)
            patch["touches_border"] |= (
                (index == first) | (index == last) | (row == 0) | (row == last_row)
            )
            patch["contacts"][runs[max(index - 1, first)]["label"]] += 1
            patch["contacts"][runs[min(index + 1, last)]["label"]] += 1
            patch["contacts"][packed_labels[max(row - 1, 0), middle] & LABEL_MASK] += length
            patch["contacts"][packed_labels[min(row + 1, last_row), middle] & LABEL_MASK] += length
            if label > _BARK:
                for column in range(start, stop):
                    margin = packed_labels[row, column] >> LABEL_BITS
                    patch["probability_sum"] += MARGIN_PROBABILITIES[margin]
            elif label != _CLEAR:  # these runs are long, so only their middle pixel is sampled
                margin = packed_labels[row, middle] >> LABEL_BITS
                patch["probability_sum"] += length * MARGIN_PROBABILITIES[margin]
    return patches


@jit_no_alloc
def _select_patch_label(
    patch: np.void, thresholds: np.void, row_mm: float, column_mm: float
) -> int:
    """Return the new label of `patch`, ignoring changes to the other patches."""
    label, contacts = patch["label"], patch["contacts"]
    area_mm2 = patch["area"] * row_mm * column_mm
    length_mm = np.hypot(
        (patch["bottom"] - patch["top"]) * row_mm, (patch["right"] - patch["left"]) * column_mm
    )
    is_short = length_mm < thresholds["min_split_length_mm"]
    contacts[label] = 0
    surrounding_label, perimeter = _CLEAR, 0
    for other_label in range(_FOREIGN):
        perimeter += contacts[other_label]
        if contacts[other_label] > contacts[surrounding_label]:
            surrounding_label = other_label
    if label == _FOREIGN or perimeter == 0:
        return label
    if label == _BACKGROUND:
        if patch["touches_border"] or contacts[_BARK]:
            return label
        if surrounding_label in (_DECAY, _SPLIT) or is_short:
            return surrounding_label
        return _SPLIT if area_mm2 < _MAX_SPLIT_WIDTH_MM * length_mm else _DECAY
    outer_contact = contacts[_BARK] + contacts[_BACKGROUND]
    if label == _SPLIT and outer_contact > _MAX_BARK_CONTACT_FRACTION * perimeter:
        return _BACKGROUND
    min_isolated_mm2 = _MIN_ISOLATED_AREA_MM2 if label != _BARK else _MIN_ISOLATED_AREA_MM2 / 10
    if contacts[_BACKGROUND] == perimeter and area_mm2 < min_isolated_mm2:
        return _BACKGROUND
    is_small = is_short if label == _SPLIT else area_mm2 < thresholds["min_area_mm2"][label]
    is_defect = label > _BARK or (label == _BARK and contacts[_BACKGROUND] == 0)
    min_sum = thresholds["min_probability"][label] * _PROBABILITY_SCALE * patch["area"]
    is_large = area_mm2 >= thresholds["large_area_mm2"]
    is_improbable = is_defect and not is_large and patch["probability_sum"] < min_sum
    if not (is_small or is_improbable):
        return label
    # A removed patch next to a split must not widen the split.
    return _CLEAR if surrounding_label == _SPLIT and label != _DECAY else surrounding_label


@jit_no_alloc
def _touches_label(
    patch: np.void, label: int, patches: NDArray[np.void], candidates: NDArray[np.int32]
) -> bool:
    """Test whether the box of `patch` touches that of one of `patches[candidates]` with `label`."""
    for index in candidates:
        other = patches[index]
        rows_touch = other["top"] <= patch["bottom"] and patch["top"] <= other["bottom"]
        columns_touch = other["left"] <= patch["right"] and patch["left"] <= other["right"]
        if rows_touch and columns_touch and other["label"] == label:
            return True
    return False


@jit_kernel
def resolve_patch_labels(
    patches: NDArray[np.void],
    box: NDArray[np.int64],
    thresholds: np.void,
    row_mm: float,
    column_mm: float,
) -> NDArray[np.float32]:
    """Set each patch's final label.

    Returns one row per patch of bark or of a defect: the row and column of one of its pixels, its
    area in pixels, and its mean probability.
    """
    table, row_count = np.empty((len(patches), 4), np.float32), 0
    new_labels = np.empty(len(patches), np.int32)
    retained_defects, retained_count = np.empty(len(patches), np.int32), 0
    for index, patch in enumerate(patches):
        new_labels[index] = _select_patch_label(patch, thresholds, row_mm, column_mm)
        if new_labels[index] == patch["label"] > _BARK:
            retained_defects[retained_count], retained_count = index, retained_count + 1
    for index, patch in enumerate(patches):
        label = new_labels[index]
        merges_into_defect = label > _BARK and label != patch["label"] != _BACKGROUND
        if merges_into_defect and not _touches_label(
            patch, label, patches, retained_defects[:retained_count]
        ):  # the surrounding defect is removed too
            label = _CLEAR
        if label > _CLEAR and patch["label"] in (label, _BACKGROUND):
            table[row_count, 0] = box[0] + patch["top"]
            table[row_count, 1] = box[2] + patch["seed_column"]
            table[row_count, 2] = patch["area"]
            table[row_count, 3] = patch["probability_sum"] / patch["area"] / _PROBABILITY_SCALE
            row_count += 1
        patch["label"] = label
    return table[:row_count]


@jit_kernel
def postprocess_slice(
    packed_labels: PackedLabels,
    box: NDArray[np.int64],
    thresholds: np.void,
    row_mm: float,
    column_mm: float,
    runs: NDArray[np.void],
    labels: NDArray[np.uint8],
) -> NDArray[np.float32]:
    """Write `box` of the zero-initialised `labels`; return the table of `resolve_patch_labels`."""
    top, bottom, left, right = box
    row_starts = _encode_runs(packed_labels, bottom - top, right - left, runs)
    patch_indices = _label_patches(runs, row_starts)
    patches = _measure_patches(packed_labels, runs, row_starts, patch_indices)
    table: NDArray[np.float32] = resolve_patch_labels(patches, box, thresholds, row_mm, column_mm)
    for row in range(bottom - top):
        row_labels = labels[top + row, left:]
        for i in range(row_starts[row], row_starts[row + 1]):
            label = np.uint8(patches[patch_indices[i]]["label"])
            if label:
                for column in range(np.uint64(runs[i]["start"]), np.uint64(runs[i]["stop"])):
                    row_labels[column] = label
    return table
