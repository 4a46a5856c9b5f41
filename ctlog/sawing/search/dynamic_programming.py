"""Dynamic programming over saw lines: the edging of a flitch, and the stacking of flitches."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctlog.compute.jit import jit_kernel
from ctlog.grading.defect_boxes import copy_row
from ctlog.sawing.search.product_tables import ProductTables


class Flitch(NamedTuple):
    """A piece between two parallel cuts."""

    inner_mm: float  # of its inner face from the axis
    thickness: int  # index into the thicknesses of its product
    product: str = ""
    expected_value: float = 0.0


class Stack(NamedTuple):
    """The flitches that one saw removes from one side of the remaining piece."""

    side: int  # quarter turns from the pose's opening face
    saw: str
    flitches: list[Flitch]  # from the inside out
    inner_mm: float | None  # the face that a headrig must leave, or that a resaw's piece has
    across_mm: tuple[float, float]  # the piece's sawn sides; infinite where there are none
    bow_mm: float = 0.0


def compute_edging_pitches(products: ProductTables) -> NDArray[np.int64]:
    """Return, per width, the lines from a board's first line to the next board's."""
    pitch_mm = products.width_mm + products.mill.kerfs_mm.edger
    return np.ceil(pitch_mm / products.step_mm - 1e-9).astype(np.int64)


@jit_kernel
def solve_edging(value: np.ndarray, pitches: np.ndarray) -> np.ndarray:
    """Return `best[line, flitch]`, the maximum value of the boards from that line on."""
    line_count, width_count, flitch_count = value.shape
    best = np.zeros((line_count + 1, flitch_count), np.float32)
    for line in range(line_count - 1, -1, -1):
        output = best[line]
        copy_row(best[line + 1], output)
        for width in range(width_count):
            current, remainder = value[line, width], best[min(line + pitches[width], line_count)]
            for flitch in range(flitch_count):
                output[flitch] = max(output[flitch], current[flitch] + remainder[flitch])
    return best


@jit_kernel
def solve_bounded_edging(value: np.ndarray, spans: np.ndarray, pitches: np.ndarray) -> np.ndarray:
    """Return `best[line, width, flitch]`, the maximum value of a cant's flitch, whole or edged.

    `spans` are the board widths in fractional lines.
    """
    line_count, width_count, flitch_count = value.shape
    best = value.copy()
    for line in range(line_count - 1, -1, -1):
        for width in range(1, width_count):
            output = best[line, width]
            for shift in range(min(int(spans[width] - spans[width - 1]) + 1, line_count - line)):
                narrower = best[line + shift, width - 1]
                for flitch in range(flitch_count):
                    output[flitch] = max(output[flitch], narrower[flitch])
            remainder = width
            for first in range(width):  # ripped in two
                while remainder >= 0 and pitches[first] + spans[remainder] > spans[width]:
                    remainder -= 1
                if remainder >= 0 and line + pitches[first] < line_count:
                    current, remainder_values = (
                        value[line, first],
                        best[line + pitches[first], remainder],
                    )
                    for flitch in range(flitch_count):
                        output[flitch] = max(
                            output[flitch], current[flitch] + remainder_values[flitch]
                        )
    return best


class SawPositionSolver:
    """Stacks flitches on a position grid that is fine enough to represent their exact pitch."""

    def __init__(self, products: ProductTables, line_count: int, kerf_mm: float) -> None:
        self.kerf_mm, self._pitch_mm = kerf_mm, products.thickness_mm + kerf_mm
        units_mm = np.linspace(1, 0.5, 501)
        counts = self._pitch_mm / units_mm[:, None]
        self._unit_mm = float(units_mm[np.abs(np.rint(counts) / counts - 1).max(axis=1).argmin()])
        self._pitches = np.rint(self._pitch_mm / self._unit_mm).astype(np.int64)
        self._low_mm = -(line_count // 2) * products.step_mm
        inner_mm = np.arange(0, -2 * self._low_mm, self._unit_mm)[:, None]
        thicknesses = np.arange(len(self._pitches))
        self._planes = products.find_planes(inner_mm + self._low_mm, thicknesses, line_count)

    def get_index(self, inner_mm: NDArray[np.float64]) -> NDArray[np.int64]:
        position = np.rint((inner_mm - self._low_mm) / self._unit_mm)
        return np.clip(position, 0, len(self._planes)).astype(np.int64)

    def solve_stacks(self, flitches: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return `best[position, bound]`, the value of the best stack outward of each position.

        `flitches` is indexed by thickness, plane and bound. A bound is one choice of the sawn sides
        that limit the width of the piece.
        """
        return _solve_stacks(flitches, self._planes, self._pitches)

    def backtrack_stack(
        self, flitches: NDArray[np.float32], best: NDArray[np.float32], inner_mm: float | None
    ) -> list[Flitch]:
        """Return one bound's stack from the inside out, starting at `inner_mm` if it is given."""
        stack = []
        position = (
            argmax_median_tie(best) if inner_mm is None else int(self.get_index(np.array(inner_mm)))
        )
        exact_mm = self._low_mm + position * self._unit_mm if inner_mm is None else inner_mm
        thicknesses = np.arange(len(self._pitches))
        while best[position] > 0:
            planes, next_positions = (
                self._planes[position],
                np.minimum(position + self._pitches, len(best) - 1),
            )
            current = flitches[thicknesses, planes]
            thickness = int(np.where(current > 0, current + best[next_positions], 0).argmax())
            if (
                current[thickness] > 0
                and current[thickness] + best[next_positions[thickness]] >= best[position]
            ):
                stack.append(Flitch(float(exact_mm), thickness, "", float(current[thickness])))
                position, exact_mm = (
                    next_positions[thickness],
                    exact_mm + float(self._pitch_mm[thickness]),
                )
            else:
                position = next_positions[0] + argmax_median_tie(best[next_positions[0] :])
                exact_mm = self._low_mm + position * self._unit_mm
        return stack


def argmax_median_tie(values: NDArray[np.float32]) -> int:
    """Return the median index of the tied maxima, which is the most tolerant of label errors."""
    best = np.flatnonzero(values.ravel() >= values.max() * (1 - 1e-6))
    return int(best[len(best) // 2])


@jit_kernel
def _solve_stacks(flitches: np.ndarray, planes: np.ndarray, pitches: np.ndarray) -> np.ndarray:
    """Waste is allowed between flitches if it is at least as thick as the thinnest flitch."""
    position_count, bound_count = len(planes), flitches.shape[2]
    best, running_max = (
        np.zeros((position_count + 1, bound_count), np.float32),
        np.zeros(bound_count, np.float32),
    )
    for position in range(position_count - 1, -1, -1):
        output, after_waste = best[position], best[min(position + pitches[0], position_count)]
        for bound in range(bound_count):
            output[bound] = running_max[bound] = max(running_max[bound], after_waste[bound])
        for thickness in range(len(pitches)):
            current = flitches[thickness, planes[position, thickness]]
            remainder = best[min(position + pitches[thickness], position_count)]
            for bound in range(bound_count):
                output[bound] = max(output[bound], current[bound] + remainder[bound])
    return best
