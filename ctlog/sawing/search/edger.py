"""Edging and trimming of flitches, with every resulting board graded exactly."""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from ctlog.grading.rules import BELOW
from ctlog.sawing.board_evaluation import evaluate_board
from ctlog.sawing.board_sample import BoardSample
from ctlog.sawing.plan import Board
from ctlog.sawing.search.dynamic_programming import (
    Flitch,
    Stack,
    argmax_median_tie,
    compute_edging_pitches,
    solve_edging,
)
from ctlog.sawing.search.grid import GridLayout
from ctlog.sawing.search.occupancy_grid import OccupancyGrid
from ctlog.sawing.search.pose import SawPose
from ctlog.sawing.search.value_table import PoseValueTables

type _Strip = tuple[int, int]  # first line, and index of the width

_MAX_ROUNDS = 20  # of edging one flitch again, after boards graded below their estimates
_MAX_EXTRA_TRIMS = 3  # per strip that grades below its estimate
_MAX_CENTRE_TRIMS = 12  # a centre board has no other strip to fall back on
# As fractions of length, width and thickness: both ends of a board, then its middle.
_CORNERS = np.array(list(product((0, 1, 0.5), (0, 1), (0, 1))))


class Edger:
    """Converts the flitches of one pose into boards.

    The grid is shifted so that a line coincides with one face of the cant, if there is a cant.
    """

    def __init__(
        self, occupancy: OccupancyGrid, layout: GridLayout, pose: SawPose, stacks: list[Stack]
    ) -> None:
        self._occupancy, self._layout, self._pose = occupancy, layout, pose
        self._shift_mm, self._stride = np.zeros(3), layout.stride
        for stack in stacks:
            if stack.saw == "resaw" and np.isfinite(low_mm := stack.across_mm[0]):
                excess_mm = low_mm - layout.step_mm * round(low_mm / layout.step_mm)
                self._shift_mm = excess_mm * pose.normals[(stack.side + 1) % 4]
                self._stride = 1
        self._tables: dict[tuple[float, float], PoseValueTables] = {}

    def edge_flitch(self, stack: Stack, flitch: Flitch) -> list[Board]:
        """Return the most valuable boards in `flitch`."""
        layout, products = self._layout, self._layout.products[flitch.product]
        pose = self._pose.bend(stack.side, stack.bow_mm)
        if pose.bow_mm not in self._tables:
            grid = layout.step_mm, layout.line_count, self._stride
            shifted = pose.shift(self._shift_mm)
            self._tables[pose.bow_mm] = PoseValueTables(self._occupancy, shifted, *grid)
        table = self._tables[pose.bow_mm].get_table(products, stack.side)
        inner_mm = flitch.inner_mm - self._shift_mm @ pose.normals[stack.side]
        plane = products.find_planes(inner_mm, flitch.thickness, layout.line_count)
        values = table.value[:, :, flitch.thickness, plane].copy()
        trims = table.trim[:, :, flitch.thickness, plane]
        low_mm = layout.positions_mm + self._shift_mm @ pose.normals[(stack.side + 1) % 4]
        margins_mm = np.broadcast_arrays(
            low_mm[:, None] - stack.across_mm[0],
            stack.across_mm[1] - low_mm[:, None] - products.width_mm,
        )
        values *= np.minimum(*margins_mm) > -1e-4
        is_centre = flitch.product == "centre"
        if is_centre:  # it is graded even if the conservative estimate is 0
            is_full_width = np.abs(margins_mm).max(axis=0) < 1e-4
            values = np.where(is_full_width, np.where(values > 0, values, 1e9), 0).astype("f4")
        boards: dict[_Strip, Board | None] = {}
        pitches = compute_edging_pitches(products)
        for _ in range(_MAX_ROUNDS):
            strips = _select_strips(values, pitches)
            estimate = sum(values[strip] for strip in strips)
            for line, width in (strip for strip in strips if strip not in boards):
                boards[line, width], values[line, width] = self._trim_strip(
                    pose, stack.side, flitch, float(low_mm[line]), width,
                    int(trims[line, width]), float(values[line, width]),
                    _MAX_CENTRE_TRIMS if is_centre else _MAX_EXTRA_TRIMS,
                )  # fmt: skip
            if sum(values[strip] for strip in strips) >= estimate * (1 - 1e-5):
                break
        else:
            is_graded = np.zeros(values.shape, bool)
            is_graded[tuple(np.transpose(list(boards)))] = True
            strips = _select_strips(values * is_graded, pitches)
        return [board for strip in strips if (board := boards[strip])]

    def _trim_strip(
        self,
        pose: SawPose,
        side: int,
        flitch: Flitch,
        edge_mm: float,
        width: int,
        first_trim: int,
        estimate: float,
        max_extra_trims: int,
    ) -> tuple[Board | None, float]:
        """Return the best board and its net value, trying other trims if it misses `estimate`."""
        products = self._layout.products[flitch.product]
        upper_bounds = products.grades.value[width, flitch.thickness].max(axis=0, initial=0)
        others = np.flatnonzero(products.length_mm <= products.length_mm[first_trim:][:1])
        others = others[others != first_trim][:max_extra_trims].tolist()
        best_board, best_value = None, 0.0
        for trim in [first_trim, *others] if len(upper_bounds) else ():
            if best_value >= estimate * (1 - 1e-5):
                break
            if upper_bounds[trim] > best_value:
                board = self._create_board(pose, side, flitch, edge_mm, width, trim)
                value = board.value - products.mill.compute_displaced_value(board.sawn_mm)
                if board.value and value > best_value:
                    best_board, best_value = board, value
        return best_board, best_value

    def _create_board(
        self, pose: SawPose, side: int, flitch: Flitch, edge_mm: float, width: int, trim: int
    ) -> Board:
        products, log = self._layout.products[flitch.product], self._occupancy.log
        thickness_mm = float(products.thickness_mm[flitch.thickness])
        width_mm, length_mm = float(products.width_mm[width]), float(products.length_mm[trim])
        start_mm = float(products.start_mm[trim])
        origin_mm = start_mm / pose.along[0], edge_mm, flitch.inner_mm + thickness_mm
        fractions = _CORNERS if any(pose.bow_mm) else _CORNERS[:8]
        local_mm = origin_mm + fractions * (length_mm, width_mm, -thickness_mm)
        corners_mm = log.grain_volume.to_scan(pose.to_volume(side, local_mm))
        nominal_mm = (
            products.product.thicknesses_mm[flitch.thickness],
            products.product.widths_mm[width],
            float(products.nominal_length_mm[trim]),
        )
        board = Board(
            thickness_mm, width_mm, length_mm, nominal_mm, corners_mm,
            start_mm - pose.ends_mm[0], edge_mm, BELOW, 0.0, "", (), flitch.product,
        )  # fmt: skip
        sample = BoardSample(log, corners_mm)
        return evaluate_board(board, sample, products.mill, self._occupancy.foreign_mm)


def _select_strips(values: NDArray[np.float32], pitches: NDArray[np.int64]) -> list[_Strip]:
    """Return the strips of the most valuable edging, from `values[first line, width]`."""
    best = solve_edging(values[..., None].copy(), pitches)[:, 0]
    next_lines = np.minimum(np.arange(len(values))[:, None] + pitches, len(values))
    totals = np.where(values > 0, values + best[next_lines], 0)
    strips, line = [], 0
    while best[line] > 0:
        skipped, width = divmod(argmax_median_tie(totals[line:]), values.shape[1])
        strips.append((line + skipped, width))
        line = next_lines[line + skipped, width]
    return strips
