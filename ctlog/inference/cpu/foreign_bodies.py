"""Detect metal and stone in a classified slice."""

import numpy as np

from ctlog.compute.jit import jit_no_alloc
from ctlog.compute.simd import LANES, has_zero_lane, load, minimum
from ctlog.inference.cpu.preprocessing import MARGIN_COLUMNS, MARGIN_ROWS, Plane
from ctlog.inference.packed_labels import CERTAIN, LABEL_MASK, PackedLabels
from ctlog.labels import Label
from ctlog.model import ONE

# How far bark, and other labels, may extend into a table that touches the log.
BARK_SUPPORT_RADIUS_PX, SUPPORT_RADIUS_PX = 6, 2
AIR_THRESHOLD = ONE // 4


@jit_no_alloc
def _is_support(
    plane: Plane, parameters: np.void, packed_labels: PackedLabels, row: int, column: int
) -> bool:
    """Test whether a dense pixel is on the edge of a dense object outside the log."""
    top, bottom, left, right = parameters["box"]
    threshold = parameters["foreign_threshold"] * 3 // 4  # a thin sheet has partial volume
    is_bark = packed_labels[row, column] & LABEL_MASK == Label.BARK.value
    radius = BARK_SUPPORT_RADIUS_PX if is_bark else SUPPORT_RADIUS_PX
    for y in range(max(row - radius, 0), min(row + radius + 1, bottom - top)):
        for x in range(max(column - radius, 0), min(column + radius + 1, right - left)):
            is_dense = plane[top + y + MARGIN_ROWS, left + x + MARGIN_COLUMNS] > threshold
            if is_dense and packed_labels[y, x] & LABEL_MASK == Label.BACKGROUND.value:
                return True
    return False


@jit_no_alloc
def _is_adjacent_to_air(plane: Plane, row: int, column: int) -> bool:
    for i in range(9):
        y, x = row + MARGIN_ROWS + i // 3 - 1, column + MARGIN_COLUMNS + i % 3 - 1
        if plane[y, x] < AIR_THRESHOLD:
            return True
    return False


@jit_no_alloc
def mark_foreign_bodies(plane: Plane, parameters: np.void, packed_labels: PackedLabels) -> None:
    """Label the pixels of the log that exceed `foreign_threshold` as foreign."""
    top, bottom, left, right = parameters["box"]
    min_value = parameters["foreign_threshold"] + 1
    for row in range(bottom - top):
        start = (top + row + MARGIN_ROWS) * plane.shape[1] + left + MARGIN_COLUMNS
        for strip in range(0, right - left, LANES):
            values = load(plane, start + strip, 0, 1, 1)
            if not has_zero_lane(minimum(values, min_value) - min_value):
                continue
            for column in range(strip, min(strip + LANES, right - left)):
                label = packed_labels[row, column] & LABEL_MASK
                value = plane[top + row + MARGIN_ROWS, left + column + MARGIN_COLUMNS]
                if value < min_value or label == Label.BACKGROUND.value:
                    continue
                # A sharp reconstruction overshoots on thin, dense bark, especially next to air.
                fifths = 6 if label == Label.BARK.value else 5
                fifths = 7 if _is_adjacent_to_air(plane, top + row, left + column) else fifths
                if value <= parameters["foreign_threshold"] * fifths // 5:
                    continue
                if not _is_support(plane, parameters, packed_labels, row, column):
                    packed_labels[row, column] = CERTAIN | Label.FOREIGN.value
