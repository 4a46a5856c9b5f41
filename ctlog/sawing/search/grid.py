"""The resolution of a search, and the tables that follow from it for one log and one axis."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctlog.grading.rules import CuttingRules
from ctlog.sawing.mill import Mill
from ctlog.sawing.search.occupancy_grid import OccupancyGrid
from ctlog.sawing.search.pose import Floats, SawPose
from ctlog.sawing.search.product_tables import GridSpacing, ProductTables


@dataclass(frozen=True)
class Grid:
    """The resolution of a search.

    Attributes
    ----------
    turns
        The number of rotations per quarter turn.
    step_mm
        The distance between planes, and between the lines across them.
    lines
        The maximum number of lines across the log. A larger log gets a longer step.
    stride
        The number of lines between the positions that are tried for a board's edge.
    trims
        The number of combinations of a length and its position along the log, at most 62.
    """

    turns: int
    step_mm: float
    lines: int
    stride: int = 1
    trims: int = 32

    def compute_step_mm(self, radius_mm: float) -> float:
        """Return the step for a log of this radius."""
        return max(self.step_mm, 2 * radius_mm / self.lines)


@dataclass(frozen=True)
class DefaultGrids:
    """The grids for estimating the skew, for the search over rotation, and for edging."""

    skew: Grid
    search: Grid
    edging: Grid


# The yield of cuttings is slower to estimate than limits on knots, and less sensitive to position.
_CUTTING_GRIDS = DefaultGrids(Grid(2, 8, 55, 2), Grid(18, 4, 92, 2), Grid(1, 3, 130, trims=48))
_LIMIT_GRIDS = DefaultGrids(Grid(2, 4, 55), Grid(18, 2, 125), Grid(1, 1.5, 200, trims=48))


def get_default_grids(mill: Mill) -> DefaultGrids:
    has_cuttings = any(isinstance(product.rules, CuttingRules) for product in mill.products)
    return _CUTTING_GRIDS if has_cuttings else _LIMIT_GRIDS


class GridLayout:
    """A square grid of lines around the axis of `pose`, with the tables of each product."""

    def __init__(self, occupancy: OccupancyGrid, mill: Mill, pose: SawPose, grid: Grid) -> None:
        geometry = occupancy.geometry
        self.mill, self.stride = mill, grid.stride
        extent_mm = geometry.compute_extent_mm(pose)
        self.step_mm = max(grid.compute_step_mm(geometry.radius_mm), extent_mm / grid.lines)
        self.line_count = 2 * math.ceil(extent_mm / self.step_mm) + 1
        self.positions_mm: NDArray[Any] = self.step_mm * (
            np.arange(self.line_count) - self.line_count // 2
        )
        usable_mm = geometry.compute_usable_range_mm(pose)
        spacing = GridSpacing(self.step_mm, occupancy.station_mm, occupancy.station_count)
        has_splits = bool(occupancy.log.volumes_mm3["split"])
        self.products = {
            product.name: ProductTables(mill, product, usable_mm, spacing, grid.trims, has_splits)
            for product in mill.products
        }
        # The product whose widths a cant has, and the product that is edged.
        self.cant_products = self.products[mill.products[0].name]
        self.edged_products = self.products[mill.products[-1].name]

    @property
    def is_log_too_short(self) -> bool:
        return not len(self.cant_products.start_mm)

    def find_lines(self, position_mm: Floats, rounding: np.ufunc = np.ceil) -> NDArray[np.int64]:
        """Return the indices of the lines at these distances from the axis."""
        lines = rounding(position_mm / self.step_mm - 1e-9) + self.line_count // 2
        return np.asarray(np.clip(lines, 0, self.line_count - 1), np.int64)
