"""The patterns of a saw line: a block of centre boards, and side boards from both passes.

The saw limits leave few enough combinations to evaluate them all.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray

from ctlog.sawing.product import FixedPattern, SawLine
from ctlog.sawing.search.dynamic_programming import Flitch, Stack, argmax_median_tie
from ctlog.sawing.search.flitch_values import CANT, CENTRE, SLAB, FlitchEvaluator, FlitchValues
from ctlog.sawing.search.metal import find_unsafe_flitches
from ctlog.sawing.search.patterns import NO_PATTERN, UNBOUNDED_MM, PatternCandidate
from ctlog.sawing.search.pose import Floats
from ctlog.sawing.search.product_tables import ProductTables

type Thicknesses = tuple[int, ...]  # indices into a product's thicknesses


class _Sequences:
    """Sequences of adjacent flitches that start at given faces, as rows of a flitch table.

    `faces_mm` has one row per sequence, or one row for all. `direction` is 1 for sequences that
    run outward from their face and -1 for inward. The first flitch is one kerf from the face.
    """

    def __init__(
        self,
        products: ProductTables,
        line_count: int,
        sequences: Sequence[Thicknesses],
        faces_mm: Floats,
        kerf_mm: float,
        direction: int = 1,
    ) -> None:
        self._name, self._sequences = products.product.name, sequences
        self.counts = np.array([len(sequence) for sequence in sequences])
        faces_mm = np.broadcast_to(faces_mm, (len(sequences), faces_mm.shape[-1]))
        shape = max(self.counts.max(), 1), *faces_mm.shape
        self._inner_mm, self._rows = np.zeros(shape), np.full(shape, -1)  # the last row is zeros
        for index, sequence in enumerate(sequences):
            distance_mm = kerf_mm
            for slot, thickness in enumerate(sequence):
                thickness_mm = products.thickness_mm[thickness]
                offset_mm = distance_mm if direction > 0 else -distance_mm - thickness_mm
                inner_mm = self._inner_mm[slot, index] = faces_mm[index] + offset_mm
                planes = products.find_planes(inner_mm, thickness, line_count)
                self._rows[slot, index] = thickness * line_count + planes
                distance_mm += thickness_mm + kerf_mm

    def sum_values(self, rows: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return the total value by sequence, face and bound."""
        return np.asarray(sum(rows[slot_rows] for slot_rows in self._rows))

    def build_flitches(self, index: int, face: int, values: NDArray[np.float32]) -> list[Flitch]:
        """Return the flitches of one sequence. `values` is one bound's column of the rows."""
        return [
            Flitch(
                float(self._inner_mm[slot, index, face]),
                thickness,
                self._name,
                float(values[self._rows[slot, index, face]]),
            )
            for slot, thickness in enumerate(self._sequences[index])
        ]


class LinePatternSearch:
    """Searches the patterns of `line` on one grid layout, or positions the log's fixed pattern."""

    def __init__(self, evaluator: FlitchEvaluator, line: SawLine, top_diameter_mm: float) -> None:
        fixed = line.find_fixed_pattern(top_diameter_mm)
        self.evaluator, layout = evaluator, evaluator.layout
        centre, side, count = layout.cant_products, layout.edged_products, layout.line_count
        headrig_mm, resaw_mm, _ = layout.mill.kerfs_mm
        blocks, headrig_sides, resaw_sides = _list_sequences(line, fixed)
        offsets_mm = layout.positions_mm[abs(layout.positions_mm) <= line.max_offset_mm]
        heights_mm = np.array(
            [(centre.thickness_mm[[*block]] + resaw_mm).sum() - resaw_mm for block in blocks]
        )
        low_mm = offsets_mm - heights_mm[:, None] / 2  # by block and offset
        high_mm = low_mm + heights_mm[:, None]
        self._offset_count = len(offsets_mm)
        self._blocks = _Sequences(centre, count, blocks, low_mm - resaw_mm, resaw_mm)
        self._resaw_sides = (
            _Sequences(side, count, resaw_sides, low_mm.ravel(), resaw_mm, direction=-1),
            _Sequences(side, count, resaw_sides, high_mm.ravel(), resaw_mm),
        )
        self._cant_faces_mm = evaluator.cant_high_mm, -evaluator.cant_low_mm
        self._headrig_sides = [
            _Sequences(side, count, headrig_sides, faces_mm, headrig_mm)
            for faces_mm in self._cant_faces_mm
        ]
        saw_counts = 2 * self._resaw_sides[0].counts[:, None] + self._blocks.counts + 1
        penalties = np.where(saw_counts <= line.max_resaw_saws, 0, -np.inf).astype(np.float32)
        self._saw_penalties = np.repeat(penalties, len(offsets_mm), axis=1)[..., None]
        if fixed:
            is_allowed = np.take(line.centre.widths_mm, evaluator.cant_widths) == fixed.width_mm
        else:
            diagonals_mm = np.hypot(heights_mm[:, None], centre.width_mm[evaluator.cant_widths])
            min_mm = min(line.min_centre_diagonal * top_diameter_mm, diagonals_mm.max(initial=0))
            is_allowed = np.repeat(diagonals_mm >= min_mm, len(offsets_mm), axis=0)
        self._block_penalties = np.where(is_allowed, 0, -np.inf).astype(np.float32)

    def find_candidates(
        self, sides: Sequence[FlitchValues], metal_mask: NDArray[np.bool_]
    ) -> list[PatternCandidate]:
        """Return the best pattern for each of the four `sides` as the opening face."""
        if not len(self.evaluator.cant_lines):
            return [NO_PATTERN] * 4
        masks = [np.rot90(metal_mask, -side) for side in range(4)]
        return [self._find_best_pattern(sides, masks, side) for side in range(4)]

    def _get_rows(self, values: FlitchValues, name: str, mask: NDArray[np.bool_]) -> np.ndarray:
        """Return a table as (thickness × plane, bound), with a final row of zeros.

        A flitch near metal has no value, and is -inf if one of its own faces is near metal.
        """
        evaluator, layout, table = self.evaluator, self.evaluator.layout, values[name]
        if mask.any():
            products = layout.cant_products if name == CENTRE else layout.edged_products
            first, last = evaluator.cant_lines, layout.find_lines(evaluator.cant_high_mm)
            if name == SLAB:
                first, last = np.array([0]), np.array([layout.line_count - 1])
            table = table * ~find_unsafe_flitches(mask, products, first, last)
            sums = np.pad(mask.cumsum(axis=1), ((0, 0), (1, 0)))
            is_unsafe = sums[:, last + 1] > sums[:, first]
            outer_planes = np.arange(len(mask)) + products.edges.spans[:, None]
            table[is_unsafe | is_unsafe[outer_planes.clip(0, len(mask) - 1)]] = -np.inf
        return np.pad(table.reshape(-1, table.shape[-1]), ((0, 1), (0, 0)))

    def _find_best_pattern(
        self, sides: Sequence[FlitchValues], masks: Sequence[NDArray[np.bool_]], side: int
    ) -> PatternCandidate:
        evaluator, resaw_side, slab_sides = self.evaluator, (side + 3) % 4, (side, (side + 2) % 4)
        centre_rows, cant_rows = (
            self._get_rows(sides[resaw_side], name, masks[resaw_side]) for name in (CENTRE, CANT)
        )
        slab_rows = [self._get_rows(sides[index], SLAB, masks[index]) for index in slab_sides]
        centre_values = self._blocks.sum_values(centre_rows).reshape(-1, centre_rows.shape[1])
        # A line exists to make centre boards, so a block must have a value of its own.
        totals = np.where(centre_values > 0, centre_values, -np.inf) + self._block_penalties
        resaw_values = [
            sequences.sum_values(cant_rows) + self._saw_penalties for sequences in self._resaw_sides
        ]
        slab_values = [
            sequences.sum_values(rows)[..., 0]
            for sequences, rows in zip(self._headrig_sides, slab_rows, strict=True)
        ]
        for values in (*resaw_values, *slab_values):
            totals += values.max(axis=0)
        for index, faces_mm in zip(slab_sides, self._cant_faces_mm, strict=True):
            totals[:, masks[index].any(axis=1)[evaluator.layout.find_lines(faces_mm)]] = -np.inf
        if not totals.max() > 0:
            return NO_PATTERN
        position, cant = divmod(argmax_median_tie(totals), totals.shape[1])
        stacks = []
        for index in (0, 1):
            best = int(slab_values[index][:, cant].argmax())
            flitches = self._headrig_sides[index].build_flitches(best, cant, slab_rows[index][:, 0])
            face_mm = float(self._cant_faces_mm[index][cant])
            stacks.append(Stack(slab_sides[index], "headrig", flitches, face_mm, UNBOUNDED_MM))
        inner, outer = (
            sequences.build_flitches(
                int(values[:, position, cant].argmax()), position, cant_rows[:, cant]
            )
            for sequences, values in zip(self._resaw_sides, resaw_values, strict=True)
        )
        block, offset = divmod(position, self._offset_count)
        centre = self._blocks.build_flitches(block, offset, centre_rows[:, cant])
        across_mm = float(evaluator.cant_low_mm[cant]), float(evaluator.cant_high_mm[cant])
        stacks.append(Stack(resaw_side, "resaw", [*inner[::-1], *centre, *outer], None, across_mm))
        return PatternCandidate(float(totals.max()), "cant", lambda: stacks)


def _list_sequences(
    line: SawLine, fixed: FixedPattern | None
) -> tuple[list[Thicknesses], list[Thicknesses], list[Thicknesses]]:
    """Return the allowed centre blocks, headrig side boards and resaw side boards."""
    centre_mm, side_mm = line.centre.thicknesses_mm, line.side.thicknesses_mm
    if fixed:
        return (
            [tuple(map(centre_mm.index, fixed.centre_mm))],
            [tuple(map(side_mm.index, fixed.headrig_side_mm))],
            [tuple(map(side_mm.index, fixed.resaw_side_mm))],
        )
    min_count, max_count = line.centre_board_counts
    blocks = [
        (thickness,) * count
        for count in range(min_count, min(max_count, line.max_resaw_saws - 1) + 1)
        for thickness in range(len(centre_mm))
    ]
    sides = [  # shortest first, so that a tie has no empty flitch
        sequence
        for count in range(line.max_side_boards + 1)
        for sequence in product(range(len(side_mm)), repeat=count)
    ]
    headrig_sides = [item for item in sides if 2 + 2 * len(item) <= line.max_headrig_saws]
    return blocks, headrig_sides, sides
