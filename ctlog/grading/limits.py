"""Limit checks that several grading methods share, and the formatting of their violations."""

import math
from collections.abc import Iterator, Sequence

from ctlog.grading.board_side import BoardSide, DefectBox
from ctlog.grading.defect_boxes import CRACK

EPSILON = 1e-9  # a defect exactly at its limit passes

_END_TOLERANCE_MM = 25.0  # a split that starts within this distance of an end is an end split
_MAX_SPLIT_SHIFT_MM = 50.0  # across the board, between the two faces of one through split


def format_excess(value: float, limit: float, unit: str, min_decimals: int = 0) -> str:
    """Return "VALUE UNIT, over LIMIT UNIT", with enough decimals to distinguish the two."""
    decimals = next((n for n in range(min_decimals, 4) if round(value, n) > round(limit, n)), 4)
    return f"{value:.{decimals}f}{unit}, over {limit:.{decimals}f}{unit}"


def format_fraction_excess(fraction: float, limit: float) -> str:
    """Return `format_excess` in percent."""
    return format_excess(100 * fraction, 100 * limit, "%")


def iter_length_violations(
    name: str, length_mm: float, side: BoardSide, max_fraction: float
) -> Iterator[str]:
    """Yield a violation if `length_mm` exceeds `max_fraction` of the length of `side`."""
    if length_mm / side.length_mm > max_fraction + EPSILON:
        yield f"{name} along {format_excess(length_mm, max_fraction * side.length_mm, ' mm')}"


def is_end_split(split: DefectBox, length_mm: float) -> bool:
    """Return whether `split` reaches an end of a side that is `length_mm` long."""
    return min(split.start_mm, length_mm - split.stop_mm) <= _END_TOLERANCE_MM


def measure_union_length(intervals: Sequence[tuple[float, float]]) -> float:
    """Return the total length of the union of (start, stop) intervals."""
    total, covered_to = 0.0, -math.inf
    for start, stop in sorted(intervals):
        total += max(stop - max(start, covered_to), 0)
        covered_to = max(covered_to, stop)
    return total


def iter_through_split_violations(
    sides: Sequence[BoardSide], max_end_split_widths: float, max_length_fraction: float
) -> Iterator[str]:
    """Yield the violations by splits that show at the same position on both faces.

    Together they are limited to `max_length_fraction` of the board's length. One that reaches an
    end is limited separately, to that length or to `max_end_split_widths` board widths.
    """
    if len(sides) < 2 or sides[1].name != "back":
        return
    front, back = sides[:2]
    splits = [
        first._replace(
            start_mm=max(first.start_mm, second.start_mm),
            stop_mm=min(first.stop_mm, second.stop_mm),
        )
        for first in front.get_boxes(CRACK)
        for second in back.get_boxes(CRACK)
        if first.get_gap_along_mm(second) < 0
        and first.get_gap_across_mm(second) <= _MAX_SPLIT_SHIFT_MM
    ]
    end_limit_mm = max_length_fraction * front.length_mm
    if max_end_split_widths < math.inf:
        end_limit_mm = max(end_limit_mm, max_end_split_widths * front.width_mm)
    intervals = []
    for split in splits:
        if not is_end_split(split, front.length_mm):
            intervals.append((split.start_mm, split.stop_mm))
        elif split.length_mm > end_limit_mm + EPSILON:
            yield f"an end split of {format_excess(split.length_mm, end_limit_mm, ' mm')}"
    yield from iter_length_violations(
        "through splits", measure_union_length(intervals), front, max_length_fraction
    )
