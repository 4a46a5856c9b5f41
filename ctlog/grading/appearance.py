"""Appearance grading after EN 1611-1: limits that every side of a board must meet."""

import math
from collections.abc import Iterator, Sequence

from ctlog.grading.board_side import BoardSide
from ctlog.grading.defect_boxes import BARK_POCKET, CRACK, ENCASED, KNOT_STATES
from ctlog.grading.limits import (
    EPSILON,
    format_excess,
    format_fraction_excess,
    iter_length_violations,
    iter_through_split_violations,
    measure_union_length,
)
from ctlog.grading.result import Grading, SideName
from ctlog.grading.rules import BELOW, AppearanceGrade, AppearanceRules


def compute_face_knot_limits(
    rules: AppearanceRules, grade: AppearanceGrade, width_mm: float
) -> tuple[list[float], float]:
    """Return the maximum face knot size per state, and the maximum knot count per metre."""
    base_mm = rules.knot_width_fraction * width_mm
    factor = rules.wide_board_count if width_mm > rules.wide_board_mm else 1
    sizes_mm = [base_mm + allowance_mm for allowance_mm in grade.face_knot_mm]
    return sizes_mm, grade.face_knots_per_m * factor


def compute_edge_knot_limits(
    rules: AppearanceRules, grade: AppearanceGrade, thickness_mm: float, width_mm: float
) -> list[float]:
    """Return the maximum edge knot size per state."""
    sizes_mm = [fraction * thickness_mm for fraction in grade.edge_knot_fraction]
    if not rules.caps_edge_knots:
        return sizes_mm
    face_sizes_mm = compute_face_knot_limits(rules, grade, width_mm)[0]
    # A state that is barred on the faces, but allowed on the edges, has the cap of sound knots.
    caps_mm = [size_mm if size_mm > -math.inf else face_sizes_mm[0] for size_mm in face_sizes_mm]
    return list(map(min, sizes_mm, caps_mm))


def grade_by_appearance(
    sides: Sequence[BoardSide], rules: AppearanceRules, pith_mm: float, width_mm: float
) -> Grading:
    """Return the first grade that all `sides` meet. Knot limits use the nominal `width_mm`."""
    reasons: dict[str, str] = {}
    poor_face = None
    for grade in rules.ordered_grades:
        violation = next(_iter_board_violations(sides, rules, grade, pith_mm, width_mm), None)
        if violation is None:
            return Grading(grade.name, reasons, poor_face=poor_face)
        reasons[grade.name], poor_face = violation
    return Grading(BELOW, reasons, poor_face=poor_face)


def _iter_board_violations(
    sides: Sequence[BoardSide],
    rules: AppearanceRules,
    grade: AppearanceGrade,
    pith_mm: float,
    width_mm: float,
) -> Iterator[tuple[str, SideName | None]]:
    """Yield each violation, with the face that causes it."""
    if pith_mm / sides[0].length_mm > grade.pith_length + EPSILON:
        yield f"it contains {pith_mm:.0f} mm of pith", None
    for side in sides:
        for violation in _iter_side_violations(side, rules, grade, width_mm):
            yield f"{side.title} has {violation}", side.name if side.is_face else None
    for violation in iter_through_split_violations(
        sides, grade.end_split_widths, grade.through_split_length
    ):
        yield f"it has {violation}", None


def _iter_side_violations(
    side: BoardSide, rules: AppearanceRules, grade: AppearanceGrade, width_mm: float
) -> Iterator[str]:
    for wane_mm, length_mm in side.wane_mm:
        if wane_mm > grade.wane_mm + EPSILON:
            yield f"wane with a width of {format_excess(wane_mm, grade.wane_mm, ' mm')}"
        yield from iter_length_violations("wane", length_mm, side, grade.wane_length)
    yield from _iter_knot_violations(side, rules, grade, width_mm)
    fraction = side.decay_mm2 / (side.length_mm * side.width_mm)
    if fraction > grade.decay_area + EPSILON:
        excess = format_fraction_excess(fraction, grade.decay_area)
        yield f"{side.decay_mm2:,.0f} mm² of decay, which is {excess}"
    for name, kind, max_fraction in (
        ("splits", CRACK, grade.split_length),
        ("bark pockets", BARK_POCKET, grade.bark_pocket_length),
    ):
        # EN 1310 measures overlapping defects as one group, and adds the groups.
        intervals = [(box.start_mm, box.stop_mm) for box in side.get_boxes(kind)]
        yield from iter_length_violations(name, measure_union_length(intervals), side, max_fraction)


def _iter_knot_violations(
    side: BoardSide, rules: AppearanceRules, grade: AppearanceGrade, width_mm: float
) -> Iterator[str]:
    if side.is_face:
        limits_mm, max_count = compute_face_knot_limits(rules, grade, width_mm)
    else:
        limits_mm = compute_edge_knot_limits(rules, grade, side.width_mm, width_mm)
        max_count = grade.edge_knots_per_m
    counted_mm, poor_mm = [], []
    for knot in side.knots:
        diameter_mm, is_poor = side.compute_diameter_mm(knot), knot.kind >= ENCASED
        if not is_poor and diameter_mm <= rules.ignored_knot_mm:
            continue
        size_mm, limit_mm = diameter_mm if side.is_face else knot.width_mm, limits_mm[knot.kind]
        if size_mm > limit_mm + EPSILON:
            name = f"{'an' if is_poor else 'a'} {KNOT_STATES[knot.kind]} knot"
            if limit_mm > 0:
                yield f"{name} of {format_excess(size_mm, limit_mm, ' mm')}"
            else:
                yield f"{name} of {size_mm:.0f} mm, which is not allowed"
        counted_mm.append((knot.start_mm + knot.stop_mm) / 2)
        if is_poor:
            poor_mm.append(counted_mm[-1])
    for name, positions_mm, limit in (
        ("knots", counted_mm, max_count),
        ("encased or unsound knots", poor_mm, grade.poor_knots_per_m),
    ):
        if len(positions_mm) > limit and (count := _count_max_per_metre(positions_mm)) > limit:
            yield f"{count} {name} in one metre, over {limit:g}"


def _count_max_per_metre(positions_mm: Sequence[float]) -> int:
    max_count = first = 0
    for last, position_mm in enumerate(positions_mm):
        while position_mm - positions_mm[first] >= 1000:
            first += 1
        max_count = max(max_count, last - first + 1)
    return max_count
