"""Bit-packed occupancy grid of a log, which can be resampled cheaply at any rotation and skew."""

import copy
import math
from collections.abc import Iterable
from itertools import pairwise, product

import numpy as np
from numpy.typing import NDArray

from ctlog.compute.jit import jit_no_alloc
from ctlog.compute.thread_pool import parallel_map
from ctlog.defects import Defect
from ctlog.grading import bitmask
from ctlog.grading.bitmask import AIR, BARK, CLASS_COUNT, DEAD, DECAY, KNOT, SPLIT
from ctlog.log import Log
from ctlog.sawing.board_sample import get_foreign_points_mm
from ctlog.sawing.search.log_geometry import LogGeometry
from ctlog.sawing.search.pose import SawPose

DILATION_MM = 2.0  # by which the cells enlarge a defect

_CELL_MM = 2.0
_FOOTPRINT_MM = 4.0  # a cell covers this width, so no defect falls between lines
_STATION_MM = 10.0
_INTERNAL_CLASSES = {"knot": (KNOT, DEAD), "decay": (DECAY,), "split": (SPLIT,)}


class OccupancyGrid:
    """The defect classes of a log in cells of about 4 mm, with one bit per station.

    Splits are dilated by 3/4 of `step_mm`, which is the maximum distance from a face to its grid
    plane. A split within that distance could otherwise cover a whole face without being sampled.
    """

    def __init__(self, log: Log, geometry: LogGeometry, step_mm: float) -> None:
        self.log, self.geometry, volume = log, geometry, log.grain_volume
        self.foreign_mm = get_foreign_points_mm(log)
        slice_mm, *pixel_mm = volume.spacing_mm.tolist()
        *section_shape, step_count = volume.labels.shape
        steps_per_station = max(round(_STATION_MM / slice_mm), 1)
        self.station_mm = steps_per_station * slice_mm
        self.station_count = math.ceil(step_count / steps_per_station)

        cell_px = [max(round(_CELL_MM / size_mm), 1) for size_mm in pixel_mm]
        self._cell_mm = np.multiply(cell_px, pixel_mm)
        spans = np.array([max(round(_FOOTPRINT_MM / size_mm), 1) for size_mm in self._cell_mm])
        self._padding = spans / 2 + 0.5
        # Pad with air, so that clamped lookups outside the labels return air.
        shape = np.ceil(np.divide(section_shape, cell_px)).astype(int) + 2 * spans
        word_count = bitmask.count_words(self.station_count)
        self._cells = cells = np.zeros((*shape, CLASS_COUNT, word_count), np.int64)
        cells[:, :, AIR] = bitmask.make_station_mask(self.station_count)
        inner = cells[spans[0] : -spans[0], spans[1] : -spans[1]]
        inner[:, :, AIR] = 0

        def pack_row(row: int) -> None:
            for row_labels in volume.labels[row * cell_px[0] : (row + 1) * cell_px[0]]:
                bitmask.pack_labels(row_labels, cell_px[1], steps_per_station, inner[row])

        parallel_map(pack_row, range(len(inner)))
        for defect_class in (BARK, KNOT, DECAY, SPLIT):
            _remove_isolated_bits(cells[:, :, defect_class])
        cells[:, :, DEAD] &= cells[:, :, KNOT]
        split_radii = np.ceil(0.75 * step_mm / self._cell_mm - spans / 2).clip(0).astype(int)
        self._margin_cells = spans + split_radii
        for axis in (0, 1):
            rows = cells.swapaxes(0, axis)
            _dilate_rows(rows, spans[axis] - 1)
            if log.volumes_mm3["split"]:
                _dilate_rows(rows[:, :, SPLIT], split_radii[axis])
                _dilate_rows(rows[::-1, :, SPLIT], split_radii[axis])

    def remove_defects(self, defects: Iterable[Defect]) -> "OccupancyGrid":
        """Return a copy that has no knot, decay or split within the box of such a defect."""
        grid = copy.copy(self)
        grid._cells = self._cells.copy()
        for defect in defects:
            corners_mm = self.log.grain_volume.from_scan([*product(*np.transpose(defect.box_mm))])
            low_mm, high_mm = corners_mm.min(axis=0), corners_mm.max(axis=0)
            stations = np.zeros(self._cells.shape[-1], np.int64)
            start = max(math.floor(low_mm[0] / self.station_mm), 0)
            stop = min(math.ceil(high_mm[0] / self.station_mm), self.station_count)
            bitmask.set_bit_range(stations, start, stop)
            low = (low_mm[1:] / self._cell_mm + self._padding - self._margin_cells).clip(0)
            high = high_mm[1:] / self._cell_mm + self._padding + self._margin_cells + 1
            box = grid._cells[int(low[0]) : int(high[0]), int(low[1]) : int(high[1])]
            for defect_class in _INTERNAL_CLASSES.get(defect.kind, ()):
                box[:, :, defect_class] &= ~stations
        return grid

    def sample_section(self, pose: SawPose, step_mm: float, line_count: int) -> NDArray[np.int64]:
        """Return (first normal, second normal, class, word) bits of a grid around the saw lines."""
        word_count, length_mm = self._cells.shape[-1], pose.ends_mm[1] - pose.ends_mm[0]
        max_slope = math.hypot(*pose.along[1:]) + 4 * math.hypot(*pose.bow_mm) / length_mm
        # A word is divided into segments that each drift sideways by at most one cell.
        drift_cells = max_slope * 64 * self.station_mm / _CELL_MM
        segment_count = 2 ** min(math.ceil(math.log2(max(drift_cells, 1))), 4)
        segment_mm = 64 / segment_count * self.station_mm
        local_mm = np.zeros((word_count * segment_count, 3))
        local_mm[:, 0] = (np.arange(len(local_mm)) + 0.5) * segment_mm / pose.along[0]
        axis = pose.to_volume(0, local_mm)[:, 1:] / self._cell_mm + self._padding
        steps = pose.normals[:2, 1:] * step_mm / self._cell_mm
        section = np.zeros((line_count, line_count, CLASS_COUNT, word_count), np.int64)
        _gather_cells(self._cells, axis - (line_count - 1) / 2 * steps.sum(axis=0), steps, section)
        return section


def _remove_isolated_bits(bits: NDArray[np.int64]) -> None:
    """Clear each bit of (rows, columns, words) that has none of its 26 neighbours set."""
    words = bits.view(np.uint64)
    one, last = np.uint64(1), np.uint64(63)
    neighbours = words << one | words >> one
    neighbours[..., 1:] |= words[..., :-1] >> last
    neighbours[..., :-1] |= words[..., 1:] << last
    padded = np.pad(neighbours | words, ((1, 1), (1, 1), (0, 0)))
    for row, column in product(range(3), repeat=2):
        if (row, column) != (1, 1):
            neighbours |= padded[row : row + words.shape[0], column : column + words.shape[1]]
    words &= neighbours


def _dilate_rows(cells: np.ndarray, count: int) -> None:
    """OR each row with the next `count` rows, in place; a vectorized OR would copy the array."""
    for _ in range(count):
        for row, next_row in pairwise(cells):
            row |= next_row


@jit_no_alloc
def _gather_cells(
    cells: np.ndarray, corners: np.ndarray, steps: np.ndarray, section: np.ndarray
) -> None:
    row_count, column_count, _, word_count = cells.shape
    segment_count = len(corners) // word_count
    station_count = 64 // segment_count
    for plane in range(len(section)):
        for line in range(len(section)):
            row_offset = plane * steps[0, 0] + line * steps[1, 0]
            column_offset = plane * steps[0, 1] + line * steps[1, 1]
            for word in range(word_count):
                for segment in range(segment_count):
                    corner = word * segment_count + segment
                    row = min(max(int(corners[corner, 0] + row_offset), 0), row_count - 1)
                    column = min(max(int(corners[corner, 1] + column_offset), 0), column_count - 1)
                    mask = ~(-2 << station_count - 1) << segment * station_count
                    for kind in range(CLASS_COUNT):
                        section[plane, line, kind, word] |= cells[row, column, kind, word] & mask
