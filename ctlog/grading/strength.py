"""Visual strength grading after DIN 4074-1, for joists (Kantholz) and for boards and planks."""

import math
from collections.abc import Iterator, Sequence
from itertools import product

from ctlog.grading.board_side import BoardSide, DefectBox
from ctlog.grading.limits import (
    EPSILON,
    format_excess,
    format_fraction_excess,
    iter_through_split_violations,
    measure_union_length,
)
from ctlog.grading.result import Grading
from ctlog.grading.rules import BELOW, StrengthGrade, StrengthLimits, StrengthRules

_CLUSTER_LENGTH_MM = 150.0

_KnotOnSide = tuple[BoardSide, DefectBox]


def is_graded_as_joist(rules: StrengthRules, thickness_mm: float, width_mm: float) -> bool:
    """Return whether this nominal cross-section has the limits of joists or those of boards."""
    is_compact = width_mm <= rules.joist_max_aspect * thickness_mm * (1 + 1e-6)
    return rules.on_edge or (thickness_mm > rules.board_max_thickness_mm and is_compact)


def get_strength_limits(
    rules: StrengthRules, grade: StrengthGrade, thickness_mm: float, width_mm: float
) -> StrengthLimits:
    """Return the limits of `grade` for this nominal cross-section."""
    return grade.joist if is_graded_as_joist(rules, thickness_mm, width_mm) else grade.board


def grade_by_strength(
    sides: Sequence[BoardSide],
    rules: StrengthRules,
    pith_mm: float,
    section_mm: tuple[float, float],
    ring_width_mm: float = 0,
    grain_slope: float = 0,
) -> Grading:
    """Return the first grade that the board meets. `section_mm` is its thickness and width."""
    knots = [
        (side, knot)
        for side in sides
        for knot in side.knots
        if side.compute_diameter_mm(knot) >= rules.ignored_knot_mm
    ]
    reasons: dict[str, str] = {}
    for grade in rules.ordered_grades:
        limits = get_strength_limits(rules, grade, *section_mm)
        violations = [
            *_iter_growth_violations(limits, pith_mm, section_mm, ring_width_mm, grain_slope),
            *_iter_side_violations(sides, limits),
        ]
        violation = next(iter(violations), None) or next(
            _iter_knot_violations(sides, knots, limits, section_mm[0]), None
        )
        if violation is None:
            return Grading(grade.name, reasons)
        reasons[grade.name] = violation
    return Grading(BELOW, reasons)


def _iter_growth_violations(
    limits: StrengthLimits,
    pith_mm: float,
    section_mm: tuple[float, float],
    ring_width_mm: float,
    grain_slope: float,
) -> Iterator[str]:
    if pith_mm and min(section_mm) <= limits.pith_min_thickness_mm:
        yield f"it contains {pith_mm:.0f} mm of pith"
    if ring_width_mm > limits.ring_width_mm + EPSILON:
        yield f"its ring width is {format_excess(ring_width_mm, limits.ring_width_mm, ' mm', 1)}"
    if grain_slope > limits.grain_slope + EPSILON:
        yield f"its slope of grain is {format_fraction_excess(grain_slope, limits.grain_slope)}"


def _iter_side_violations(sides: Sequence[BoardSide], limits: StrengthLimits) -> Iterator[str]:
    for side in sides:
        if (wane := side.section_wane_mm / side.width_mm) > limits.wane + EPSILON:
            yield f"{side.title} has wane across {format_fraction_excess(wane, limits.wane)}"
        if side.decay_mm2 / (side.length_mm * side.width_mm) > limits.decay_area + EPSILON:
            yield f"{side.title} has {side.decay_mm2:,.0f} mm² of decay"
    for violation in iter_through_split_violations(
        sides, limits.end_split_widths, limits.through_split_length
    ):
        yield f"it has {violation}"


def _iter_knot_violations(
    sides: Sequence[BoardSide],
    knots: Sequence[_KnotOnSide],
    limits: StrengthLimits,
    thickness_mm: float,
) -> Iterator[str]:
    for side, knot in knots:
        # The smallest diameter. The mean is below the width only if the knot is shorter than wide.
        size_mm = min(knot.width_mm, 2 * side.compute_diameter_mm(knot) - knot.width_mm)
        if size_mm / side.width_mm > limits.knot + EPSILON:
            excess = format_excess(size_mm, limits.knot * side.width_mm, " mm")
            yield f"{side.title} has a knot of {excess}"
    if min(limits.single_knot, limits.edge_knot, limits.knot_cluster) == math.inf:
        return
    width_mm = sides[0].width_mm
    for group in _group_knots(knots, width_mm, thickness_mm):
        ratio = sum(knot.width_mm for _, knot in group) / (2 * width_mm)
        if ratio > limits.single_knot + EPSILON:
            yield f"it has a single knot ratio of {format_excess(ratio, limits.single_knot, '', 2)}"
    for _, first in knots:
        stop_mm = first.start_mm + _CLUSTER_LENGTH_MM
        cluster = [
            (side, knot)
            for side, knot in knots
            if knot.stop_mm > first.start_mm and knot.start_mm < stop_mm
        ]
        ratio = _measure_cluster_mm(sides, cluster) / (2 * width_mm)
        if ratio > limits.knot_cluster + EPSILON:
            excess = format_excess(ratio, limits.knot_cluster, "", 2)
            yield f"it has a knot cluster ratio of {excess}"
        ratio = _measure_edge_knot_depth_mm(knots, first) / width_mm
        if ratio > limits.edge_knot + EPSILON:
            yield f"it has an edge knot ratio of {format_excess(ratio, limits.edge_knot, '', 2)}"


def _share_arris(face: _KnotOnSide, edge: _KnotOnSide) -> bool:
    """Return whether a face knot and an edge knot meet at the arris between their sides."""
    (face_side, face_knot), (edge_side, edge_knot) = face, edge
    if not face_side.is_face or edge_side.is_face or face_knot.get_gap_along_mm(edge_knot) > 0:
        return False

    def reaches_border(side: BoardSide, knot: DefectBox, is_first_border: bool) -> bool:
        gap_mm = knot.left_mm if is_first_border else side.width_mm - knot.right_mm
        return gap_mm < side.pixel_mm[1] / 2

    return reaches_border(face_side, face_knot, edge_side.name == "left") and reaches_border(
        edge_side, edge_knot, face_side.name == "front"
    )


def _group_knots(
    knots: Sequence[_KnotOnSide], width_mm: float, thickness_mm: float
) -> list[list[_KnotOnSide]]:
    """Group the appearances of each knot on the four sides."""
    pairs = list(product(range(len(knots)), repeat=2))
    links = [
        (first, second) for first, second in pairs if _share_arris(knots[first], knots[second])
    ]
    # A knot that passes through the board: each front knot matches the nearest free back knot.
    candidates = []
    for first, second in pairs:
        (first_side, front), (second_side, back) = knots[first], knots[second]
        if (first_side.name, second_side.name) == ("front", "back"):
            gaps_mm = front.get_gap_along_mm(back), front.get_gap_across_mm(back)
            if gaps_mm[0] <= thickness_mm and gaps_mm[1] <= min(2 * thickness_mm, width_mm / 2):
                candidates.append((sum(gaps_mm), first, second))
    matched: set[int] = set()
    for _, first, second in sorted(candidates):
        if not matched & {first, second}:
            matched |= {first, second}
            links.append((first, second))
    group_ids = list(range(len(knots)))
    for first, second in links:
        old_id, new_id = group_ids[second], group_ids[first]
        group_ids = [new_id if group_id == old_id else group_id for group_id in group_ids]
    groups: dict[int, list[_KnotOnSide]] = {}
    for group_id, knot in zip(group_ids, knots, strict=True):
        groups.setdefault(group_id, []).append(knot)
    return list(groups.values())


def _measure_cluster_mm(sides: Sequence[BoardSide], cluster: Sequence[_KnotOnSide]) -> float:
    """Return the sum of the knot widths on all sides. Overlaps on one side count once."""
    return sum(
        measure_union_length(
            [(knot.left_mm, knot.right_mm) for knot_side, knot in cluster if knot_side is side]
        )
        for side in sides
    )


def _measure_edge_knot_depth_mm(knots: Sequence[_KnotOnSide], section: DefectBox) -> float:
    """Return how far the edge knots that overlap `section` extend into the width, in total."""
    depths_mm = {"left": 0.0, "right": 0.0}
    for edge in knots:
        if not edge[0].is_face and edge[1].get_gap_along_mm(section) < 0:
            widths_mm = [face[1].width_mm for face in knots if _share_arris(face, edge)]
            depths_mm[edge[0].name] = max([depths_mm[edge[0].name], *widths_mm])
    return sum(depths_mm.values())
