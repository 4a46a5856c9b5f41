"""The estimated value of every board in one pose, by plane, thickness, edge line and width."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctlog.compute.jit import jit_no_alloc
from ctlog.compute.simd import trailing_zeros
from ctlog.grading.defect_boxes import find_defect_boxes
from ctlog.sawing.search.cumulative_limits import compute_wane_masks
from ctlog.sawing.search.cutting_yield import filter_trims_by_yield
from ctlog.sawing.search.occupancy_grid import OccupancyGrid
from ctlog.sawing.search.pose import SawPose
from ctlog.sawing.search.product_tables import GradeTables, ProductTables, TrimMasks, pack_bitmasks
from ctlog.sawing.search.side_limits import compute_side_masks

_PITH_POINT_COUNT = 64
_PITH_MARGIN_MM = 2.0


class BoardValueTable(NamedTuple):
    """The best trim and its value, indexed by first line, width, thickness and inner plane.

    Planes count outward along one side's normal, and lines along the next side's, clockwise.
    """

    value: NDArray[np.float32]
    trim: NDArray[np.int8]


class PoseValueTables:
    """The tables of the four sides of a pose, computed on demand.

    Only every `stride`-th line is tried as a board's first line.
    """

    def __init__(
        self, occupancy: OccupancyGrid, pose: SawPose, step_mm: float, line_count: int, stride: int
    ) -> None:
        self._occupancy, self._pose = occupancy, pose
        self._step_mm, self._line_count, self._stride = step_mm, line_count, stride
        self._wane_masks: dict[ProductTables, TrimMasks] = {}
        self._boxes: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._tables: dict[tuple[ProductTables, int], BoardValueTable] = {}

    def get_table(self, products: ProductTables, side: int) -> BoardValueTable:
        """Return the table of the boards of `products` whose faces are parallel to `side`."""
        if (products, side % 4) not in self._tables:
            axis = side % 2
            tables = self._compute_tables(products, axis)
            self._tables[products, axis], self._tables[products, axis + 2] = tables
        return self._tables[products, side % 4]

    @cached_property
    def _sections(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The planes that are normal to side 0, and to side 1."""
        section = self._occupancy.sample_section(self._pose, self._step_mm, self._line_count)
        return section, np.ascontiguousarray(section.swapaxes(0, 1))

    def _compute_tables(self, products: ProductTables, axis: int) -> list[BoardValueTable]:
        line_count = self._line_count
        shape = line_count, len(products.width_mm), len(products.thickness_mm), line_count
        tables = [
            BoardValueTable(np.zeros(shape, np.float32), np.zeros(shape, np.int8)) for _ in range(2)
        ]
        if not len(products.start_mm):  # the log is too short for this product
            return tables
        pith_mm = self._occupancy.log.grain_volume.pith_mm
        pith_mm = pith_mm[:: max(len(pith_mm) // _PITH_POINT_COUNT, 1)]
        pith = self._pose.project(pith_mm) / self._step_mm + line_count // 2
        _combine_side_masks(
            self._compute_masks(products, axis, is_edge=False),
            self._compute_masks(products, 1 - axis, is_edge=True),
            *_compute_pith_masks(
                pith_mm[:, 0], pith[:, axis], pith[:, 1 - axis], products, line_count
            ),
            products.faces.spans, products.edges.spans, products.grades, axis == 1, *tables,
        )  # fmt: skip
        return tables

    def _compute_masks(self, products: ProductTables, axis: int, is_edge: bool) -> TrimMasks:
        """Return `[plane, first line, size, rule]` masks for the planes normal to side `axis`."""
        if products not in self._wane_masks:
            self._wane_masks[products] = compute_wane_masks(self._sections[0], products)
        wane = np.ascontiguousarray(self._wane_masks[products].transpose(axis, 2, 1 - axis))
        if is_edge and products.yields is not None:  # these rules limit only an edge's wane
            boxes, offsets = np.empty((0, 6), np.int64), np.zeros(self._line_count + 1, np.int64)
        else:
            if axis not in self._boxes:
                self._boxes[axis] = find_defect_boxes(self._sections[axis], 0)
            boxes, offsets = self._boxes[axis]
        if is_edge:
            return compute_side_masks(wane, boxes, offsets, products.edges, products, 1)
        masks = compute_side_masks(wane, boxes, offsets, products.faces, products, self._stride)
        if products.yields is not None:
            filter_trims_by_yield(masks, self._sections[axis], products, products.yields)
        return masks


def _compute_pith_masks(
    along_mm: np.ndarray,
    planes: np.ndarray,
    across: np.ndarray,
    products: ProductTables,
    line_count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return, per flitch, the line range of its pith, and the trims that may contain it."""
    margin = _PITH_MARGIN_MM / products.step_mm
    depth = planes - np.arange(line_count)[:, None]
    inside = (depth > -margin) & (depth < products.edges.spans[:, None, None] + margin)
    line_ranges = np.stack(
        [
            np.where(inside, across - margin, np.inf).min(axis=-1),
            np.where(inside, across + margin, -np.inf).max(axis=-1),
        ],
        axis=-1,
    )
    from_start_mm = along_mm[:, None] - products.start_mm
    spacing_mm = np.ptp(along_mm) / max(len(along_mm) - 1, 1)
    in_trim = (from_start_mm > -spacing_mm) & (from_start_mm < products.length_mm + spacing_mm)
    has_pith = inside.any(axis=-1)
    pith_length_mm = inside[has_pith] @ (in_trim * spacing_mm)
    trim_masks = np.zeros((*has_pith.shape, *products.pith_mm.shape[:2]), np.int64)
    trim_masks[has_pith] = pack_bitmasks(pith_length_mm[:, None, None] <= products.pith_mm)
    return line_ranges, trim_masks


@jit_no_alloc
def _combine_side_masks(
    faces: np.ndarray,
    edges: np.ndarray,
    pith_lines: np.ndarray,
    pith_masks: np.ndarray,
    widths: np.ndarray,
    thicknesses: np.ndarray,
    grades: GradeTables,
    mirror: bool,
    table: BoardValueTable,
    opposite: BoardValueTable,
) -> None:
    """Write the best value and trim that the four sides and the pith of each board allow."""
    line_count = len(faces)
    for left in range(line_count):
        for inner in range(line_count):
            for width in range(len(widths)):
                right, inner_masks, any_trims = left + widths[width], faces[inner, left, width], 0
                for rule in range(len(inner_masks)):
                    any_trims |= inner_masks[rule]
                for thickness in range(len(thicknesses) if any_trims else 0):
                    outer = inner + thicknesses[thickness]
                    if outer >= line_count:
                        break
                    outer_masks = faces[outer, left, width]
                    has_pith = pith_lines[thickness, inner, 0] <= right
                    has_pith &= pith_lines[thickness, inner, 1] >= left
                    best, best_trim = np.float32(0), 0
                    for grade in range(len(grades.rules)):
                        if grades.upper_bound[width, thickness, grade, 0] <= best:
                            continue
                        better, poor = grades.rules[grade, 0], grades.rules[grade, 1]
                        allowed = (
                            inner_masks[better] & outer_masks[poor]
                            | inner_masks[poor] & outer_masks[better]
                        )
                        if not allowed:
                            continue
                        allowed &= edges[left, inner, thickness, grades.rules[grade, 2]]
                        allowed &= edges[right, inner, thickness, grades.rules[grade, 2]]
                        allowed &= pith_masks[thickness, inner, width, grade] if has_pith else -1
                        while allowed:
                            trim = trailing_zeros(allowed)
                            if grades.upper_bound[width, thickness, grade, trim] <= best:
                                break
                            if grades.value[width, thickness, grade, trim] > best:
                                best = grades.value[width, thickness, grade, trim]
                                best_trim = trim
                            allowed &= allowed - 1
                    if best:
                        line, mirrored = left, line_count - 1 - right
                        line, mirrored = (mirrored, line) if mirror else (line, mirrored)
                        table.value[line, width, thickness, inner] = best
                        table.trim[line, width, thickness, inner] = best_trim
                        opposite.value[mirrored, width, thickness, line_count - 1 - outer] = best
                        opposite.trim[mirrored, width, thickness, line_count - 1 - outer] = (
                            best_trim
                        )
