"""Cross-cut optimisation: the cuts that maximise a board's clear length."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ctlog.errors import CtlogError
from ctlog.surface.boards.board import Piece


@dataclass(frozen=True)
class CutRules:
    """Constraints on the clear pieces that are cross-cut from a board.

    Attributes
    ----------
    min_length_mm
        Minimum length of a piece. Ignored if `lengths_mm` is given.
    lengths_mm
        The permitted piece lengths. If empty, any length is permitted.
    margin_mm
        Clear wood required between a defect's bounding box and a piece.
    kerf_mm
        Width of one saw cut.
    allowed
        Defect labels that a piece may contain.

    Raises
    ------
    CtlogError
        If a size is negative or not finite, or one of `lengths_mm` is under 10 mm.
    """

    min_length_mm: float = 100.0
    lengths_mm: Sequence[float] = ()
    margin_mm: float = 5.0
    kerf_mm: float = 4.0
    allowed: Sequence[str] = ()

    def __post_init__(self) -> None:
        sizes_mm = (self.min_length_mm, self.margin_mm, self.kerf_mm)
        if not all(0 <= size_mm < math.inf for size_mm in sizes_mm) or not all(
            10 <= length_mm < math.inf for length_mm in self.lengths_mm
        ):
            raise CtlogError(
                "Expected min_length_mm, margin_mm and kerf_mm of at least 0, and lengths_mm of "
                f"at least 10; got {sizes_mm} and {tuple(self.lengths_mm)}. Specify them in mm."
            )


def find_clear_pieces(
    length_mm: float, defect_spans_mm: Iterable[tuple[float, float]], rules: CutRules
) -> tuple[Piece, ...]:
    """Return the clear pieces of a board, given the (start, end) interval of each defect."""
    pieces = []
    for start_mm, end_mm in _iter_clear_intervals(length_mm, defect_spans_mm, rules):
        if not rules.lengths_mm and end_mm - start_mm >= rules.min_length_mm:
            pieces.append(Piece(start_mm, end_mm))
        for piece_length_mm in _solve_knapsack(end_mm - start_mm, rules):
            pieces.append(Piece(start_mm, start_mm + piece_length_mm))
            start_mm += piece_length_mm + rules.kerf_mm
    return tuple(pieces)


def compute_cut_positions(
    pieces: Sequence[Piece], length_mm: float, kerf_mm: float
) -> tuple[float, ...]:
    """Return the centre of each kerf in mm. The ends of the board need no cut."""
    starts_mm = [piece.start_mm - kerf_mm / 2 for piece in pieces if piece.start_mm > 0]
    ends_mm = [piece.end_mm + kerf_mm / 2 for piece in pieces if piece.end_mm < length_mm]
    return tuple(sorted({round(position_mm, 2) for position_mm in starts_mm + ends_mm}))


def _iter_clear_intervals(
    length_mm: float, defect_spans_mm: Iterable[tuple[float, float]], rules: CutRules
) -> Iterator[tuple[float, float]]:
    start_mm = 0.0
    for defect_start_mm, defect_end_mm in sorted(defect_spans_mm):
        end_mm = min(defect_start_mm - rules.margin_mm, length_mm)
        if end_mm > start_mm:
            yield start_mm, end_mm
        start_mm = max(start_mm, defect_end_mm + rules.margin_mm, end_mm + rules.kerf_mm)
    if length_mm > start_mm:
        yield start_mm, length_mm


def _solve_knapsack(interval_mm: float, rules: CutRules) -> list[float]:
    """Return the multiset of `rules.lengths_mm` with the largest sum that fits, with kerfs."""
    lengths_mm = np.array(sorted(rules.lengths_mm, reverse=True), float)
    if not len(lengths_mm) or interval_mm < lengths_mm[-1]:
        return []
    from scipy.optimize import LinearConstraint, milp

    capacity = LinearConstraint(lengths_mm + rules.kerf_mm, ub=interval_mm + rules.kerf_mm)
    solution = milp(-lengths_mm, integrality=1, constraints=capacity, options={"mip_rel_gap": 0})
    return list(map(float, lengths_mm.repeat(np.rint(solution.x).astype(int))))
