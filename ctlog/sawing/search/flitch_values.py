"""The value of every flitch after optimal edging, and its mean over the positioning errors.

The edger sees each flitch as it comes out, so the mean value of a plan is the sum of the mean
values of its flitches. A pattern search on averaged tables thus maximizes the expected value.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ctlog.sawing.search.dynamic_programming import (
    compute_edging_pitches,
    solve_bounded_edging,
    solve_edging,
)
from ctlog.sawing.search.grid import GridLayout
from ctlog.sawing.search.occupancy_grid import OccupancyGrid
from ctlog.sawing.search.pose import Floats, SawPose
from ctlog.sawing.search.value_table import PoseValueTables

# The tables of one side by name, each indexed by thickness, inner plane and bound. A bound is one
# choice of the sawn sides that limit the flitch: a first line for SLAB, and a cant for the others.
type FlitchValues = dict[str, NDArray[np.float32]]
SLAB = "slab"  # from the headrig
CANT = "cant"  # edged boards from the resaw, which follows the sweep if the mill can
STRAIGHT_CANT = "straight cant"  # for grade sawing in a mill that otherwise saws curves
CENTRE = "centre"  # the centre boards of a line

_MAX_AXIS_DISTANCE_MM = 20.0  # from the axis to a cant that does not contain it
_MAX_CANT_OFFSET = (40.0, 0.3)  # of its middle, without grade sawing: in mm, or of the radius


class FlitchEvaluator:
    """Computes and averages the `FlitchValues` on one grid layout."""

    def __init__(self, layout: GridLayout) -> None:
        self.layout, mill = layout, layout.mill
        low_mm = layout.positions_mm[:, None]
        high_mm = low_mm + layout.cant_products.width_mm
        is_cant = (low_mm < _MAX_AXIS_DISTANCE_MM) & (high_mm > -_MAX_AXIS_DISTANCE_MM)
        is_cant &= high_mm < low_mm[-1]
        if mill.line:
            is_cant &= abs(low_mm + high_mm) / 2 <= max(mill.line.max_offset_mm, layout.step_mm / 2)
        elif "grade" not in mill.patterns:
            max_offset_mm = max(_MAX_CANT_OFFSET[0], _MAX_CANT_OFFSET[1] * low_mm[-1, 0])
            is_cant &= abs(low_mm + high_mm) / 2 <= max_offset_mm
        self.cant_lines, self.cant_widths = np.nonzero(is_cant & (mill.patterns != ("live",)))
        self.cant_low_mm = layout.positions_mm[self.cant_lines]
        self.cant_high_mm = high_mm[self.cant_lines, self.cant_widths]
        self.slab_lines = np.arange(layout.line_count if "grade" in mill.patterns else 1)

    def compute_values(self, occupancy: OccupancyGrid, pose: SawPose) -> list[FlitchValues]:
        """Return the values for each of the four sides of `pose`."""
        layout, mill = self.layout, self.layout.mill
        grid = layout.step_mm, layout.line_count, layout.stride
        straight = PoseValueTables(occupancy, pose, *grid)
        sides: list[FlitchValues] = [{} for _ in range(4)]
        for axis in (0, 1):
            bow_mm = occupancy.geometry.compute_bow_mm(pose.normals[axis], mill.min_curve_radius_m)
            curved = straight
            if bow_mm:
                curved = PoseValueTables(occupancy, pose.bend(axis, bow_mm), *grid)
            for side in (axis, axis + 2):
                values = sides[side]
                values[SLAB] = self._edge_slabs(straight, side)
                if len(self.cant_lines):
                    values[CANT] = self._edge_cants(curved, side)
                    if mill.min_curve_radius_m and "grade" in mill.patterns:
                        values[STRAIGHT_CANT] = self._edge_cants(straight, side)
                    if mill.line:
                        table = self._fill_stride(
                            curved.get_table(layout.cant_products, side).value
                        )
                        values[CENTRE] = _move_bounds_last(table[self.cant_lines, self.cant_widths])
        return sides

    def average_values(
        self, samples: Sequence[tuple[float, FlitchValues]], offset_error_mm: float
    ) -> FlitchValues:
        """Return the weighted mean of `samples`, also averaged over a normal error of offset."""
        positions_mm = self.layout.positions_mm
        averaged = {}
        for name in samples[0][1]:
            table = np.zeros_like(samples[0][1][name])
            for weight, values in samples:
                table += np.float32(weight) * values[name]
            if offset_error_mm:
                if name == SLAB:
                    bound_weights = _compute_weights(positions_mm[self.slab_lines], offset_error_mm)
                else:  # cants of different widths are too far apart to be mixed
                    separated_mm = self.cant_low_mm + 1e5 * self.cant_widths
                    bound_weights = _compute_weights(separated_mm, offset_error_mm)
                table = _compute_weights(positions_mm, offset_error_mm) @ table @ bound_weights.T
            averaged[name] = table
        return averaged

    def _edge_slabs(self, tables: PoseValueTables, side: int) -> NDArray[np.float32]:
        products = self.layout.edged_products
        value = tables.get_table(products, side).value
        best = solve_edging(value.reshape(*value.shape[:2], -1), compute_edging_pitches(products))
        return _move_bounds_last(best[self.slab_lines].reshape(-1, *value.shape[2:]))

    def _edge_cants(self, tables: PoseValueTables, side: int) -> NDArray[np.float32]:
        products, step_mm = self.layout.edged_products, self.layout.step_mm
        value = self._fill_stride(tables.get_table(products, side).value)
        best = solve_bounded_edging(
            value.reshape(*value.shape[:2], -1),
            products.width_mm / step_mm,
            compute_edging_pitches(products),
        ).reshape(value.shape)
        # On a line, the widest side board that fits may be narrower than the cant.
        cant_width_mm = self.cant_high_mm - self.cant_low_mm
        widths = np.searchsorted(products.width_mm, cant_width_mm + 1e-6) - 1
        margins = np.rint((cant_width_mm - products.width_mm[widths]) / (2 * step_mm)).astype(int)
        lines = np.clip(self.cant_lines + margins, 0, len(best) - 1)
        return _move_bounds_last(best[lines, widths] * (widths >= 0)[:, None, None])

    def _fill_stride(self, value: NDArray[np.float32]) -> NDArray[np.float32]:
        """Interpolate the first lines that the stride skips, since a cant may start at any line."""
        stride = self.layout.stride
        filled = value.copy() if stride > 1 else value
        for shift in range(1, stride):
            weight = np.float32(1 - shift / stride)
            filled[shift:] += weight * value[:-shift]
            filled[:-shift] += weight * value[shift:]
        return filled


def _move_bounds_last(values: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.ascontiguousarray(values.transpose(1, 2, 0), np.float32)


def _compute_weights(positions_mm: Floats, sigma_mm: float) -> NDArray[np.float32]:
    """Return the normalized Gaussian weights of all positions, with one row per position."""
    scores = np.abs(positions_mm[:, None] - positions_mm) / sigma_mm
    weights = np.where(scores < 3, np.exp(-0.5 * np.minimum(scores, 3) ** 2), 0)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)
