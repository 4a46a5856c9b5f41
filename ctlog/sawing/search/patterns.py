"""Live, cant and grade sawing, each as stacks of flitches on the four sides of a log.

Live sawing has one stack through the whole log. Cant sawing removes a stack from the opening face
and one from the opposite face, and resaws the cant between them. Grade sawing removes a stack from
three faces in turn, each bounded by the previous face, and resaws the remainder from the fourth.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctlog.sawing.search.dynamic_programming import (
    Flitch,
    SawPositionSolver,
    Stack,
    argmax_median_tie,
)
from ctlog.sawing.search.flitch_values import (
    CANT,
    SLAB,
    STRAIGHT_CANT,
    FlitchEvaluator,
    FlitchValues,
)
from ctlog.sawing.search.metal import find_unsafe_flitches
from ctlog.sawing.search.pose import Floats

UNBOUNDED_MM = (-np.inf, np.inf)

_MIN_GAIN_PER_TURN = 1e-4  # a pattern with more turns must gain this fraction


class PatternCandidate(NamedTuple):
    """The best pattern for one opening face."""

    value: float
    pattern: str
    build_stacks: Callable[[], list[Stack]]  # in the order of sawing


NO_PATTERN = PatternCandidate(0.0, "", list)


class PatternSearch:
    """Searches the patterns of a mill with one product, on one grid layout."""

    def __init__(self, evaluator: FlitchEvaluator) -> None:
        self.evaluator, layout = evaluator, evaluator.layout
        self.headrig, self.resaw = (
            SawPositionSolver(layout.edged_products, layout.line_count, kerf_mm)
            for kerf_mm in layout.mill.kerfs_mm[:2]
        )

    def find_candidates(
        self, sides: Sequence[FlitchValues], metal_mask: NDArray[np.bool_]
    ) -> list[PatternCandidate]:
        """Return the best pattern for each of the four `sides` as the opening face."""
        solver = _PoseSolver(self, sides, metal_mask)
        return [solver.find_best_pattern(side) for side in range(4)]


class _StackTable:
    """The best stacks of one side, for every bound."""

    def __init__(self, solver: SawPositionSolver, flitch_values: NDArray[np.float32]) -> None:
        self._solver, self._flitch_values = solver, flitch_values
        self.best = solver.solve_stacks(flitch_values)

    def backtrack(self, bound: int, inner_mm: float | None) -> list[Flitch]:
        values = self._flitch_values[..., bound]
        return self._solver.backtrack_stack(values, self.best[:, bound], inner_mm)


class _PoseSolver:
    def __init__(
        self, search: PatternSearch, sides: Sequence[FlitchValues], metal_mask: NDArray[np.bool_]
    ) -> None:
        self._headrig, self._resaw, self._sides = search.headrig, search.resaw, sides
        self._evaluator, self._layout = search.evaluator, search.evaluator.layout
        self._low_mm, self._high_mm = self._evaluator.cant_low_mm, self._evaluator.cant_high_mm
        self._metal_masks = [np.rot90(metal_mask, -side) for side in range(4)]
        self._tables: dict[tuple[str, int], _StackTable] = {}

    def find_best_pattern(self, side: int) -> PatternCandidate:
        solvers = {"live": self._solve_live, "cant": self._solve_cant, "grade": self._solve_grade}
        best = NO_PATTERN
        for name in self._layout.mill.patterns:
            if name == "live" or len(self._low_mm):
                candidate = solvers[name](side)
                if candidate.value > best.value * (1 + _MIN_GAIN_PER_TURN):
                    best = candidate
        return best

    def _get_table(self, name: str, side: int) -> _StackTable:
        side %= 4
        if (name, side) not in self._tables:
            evaluator, layout, values = self._evaluator, self._layout, self._sides[side][name]
            if (mask := self._metal_masks[side]).any():
                if name == SLAB:
                    first = evaluator.slab_lines
                    last = np.full_like(first, layout.line_count)
                else:
                    first, last = evaluator.cant_lines, layout.find_lines(self._high_mm)
                values = values * ~find_unsafe_flitches(mask, layout.edged_products, first, last)
            solver = self._headrig if name == SLAB else self._resaw
            self._tables[name, side] = _StackTable(solver, values)
        return self._tables[name, side]

    def _get_slab_values(self, side: int, face_mm: Floats, bounds: np.ndarray | int) -> np.ndarray:
        """Return the value of the stack outside each face, or -inf if that face is near metal."""
        positions = self._headrig.get_index(face_mm + self._headrig.kerf_mm)
        values = self._get_table(SLAB, side).best[positions, bounds]
        is_plane_unsafe = np.asarray(self._metal_masks[side % 4].any(axis=1))
        return np.where(is_plane_unsafe[self._layout.find_lines(face_mm, np.rint)], -np.inf, values)

    def _build_slab_stack(self, side: int, face_mm: float, low_mm: float = -np.inf) -> Stack:
        bound = int(self._layout.find_lines(np.array(low_mm)))
        flitches = self._get_table(SLAB, side).backtrack(bound, face_mm + self._headrig.kerf_mm)
        return Stack(side % 4, "headrig", flitches, face_mm, (low_mm, np.inf))

    def _build_cant_stack(self, name: str, side: int, cant: int, inner_mm: float | None) -> Stack:
        across_mm = float(self._low_mm[cant]), float(self._high_mm[cant])
        flitches = self._get_table(name, side).backtrack(cant, inner_mm)
        return Stack(side % 4, "resaw", flitches, inner_mm, across_mm)

    def _solve_live(self, side: int) -> PatternCandidate:
        table = self._get_table(SLAB, side)

        def build_stacks() -> list[Stack]:
            return [Stack(side, "headrig", table.backtrack(0, None), None, UNBOUNDED_MM)]

        return PatternCandidate(float(table.best[:, 0].max()), "live", build_stacks)

    def _solve_cant(self, side: int) -> PatternCandidate:
        values = (
            self._get_table(CANT, side + 3).best.max(axis=0)
            + self._get_slab_values(side, self._high_mm, 0)
            + self._get_slab_values(side + 2, -self._low_mm, 0)
        )

        def build_stacks() -> list[Stack]:
            cant = argmax_median_tie(values)
            return [
                self._build_slab_stack(side, float(self._high_mm[cant])),
                self._build_slab_stack(side + 2, float(-self._low_mm[cant])),
                self._build_cant_stack(CANT, side + 3, cant, None),
            ]

        return PatternCandidate(float(values.max()), "cant", build_stacks)

    def _solve_grade(self, side: int) -> PatternCandidate:
        layout, name = self._layout, STRAIGHT_CANT if STRAIGHT_CANT in self._sides[0] else CANT
        second_mm = layout.positions_mm[layout.line_count // 2 :, None]
        values = (
            self._get_slab_values(side, self._high_mm, 0)
            + self._get_slab_values(side + 1, second_mm, layout.find_lines(-self._high_mm))
            + self._get_slab_values(side + 2, -self._low_mm, layout.find_lines(-second_mm))
            + self._get_table(name, side + 3).best[self._resaw.get_index(-second_mm[:, 0])]
        )

        def build_stacks() -> list[Stack]:
            second, cant = divmod(argmax_median_tie(values), len(self._low_mm))
            first_mm, face_mm = float(self._high_mm[cant]), float(second_mm[second, 0])
            return [
                self._build_slab_stack(side, first_mm),
                self._build_slab_stack(side + 1, face_mm, -first_mm),
                self._build_slab_stack(side + 2, float(-self._low_mm[cant]), -face_mm),
                self._build_cant_stack(name, side + 3, cant, -face_mm),
            ]

        return PatternCandidate(float(values.max()), "grade", build_stacks)
