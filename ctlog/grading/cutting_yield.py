"""Grading by the yield of cuttings, following the NHLA rules."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ctlog.grading import bitmask, defect_boxes
from ctlog.grading.board_side import BoardSide, DefectBox
from ctlog.grading.cuttings import UsableAreaMask
from ctlog.grading.limits import EPSILON, format_excess, format_fraction_excess
from ctlog.grading.result import Cutting, Grading
from ctlog.grading.rules import BELOW, CuttingGrade, CuttingRules, FaceRule
from ctlog.labels import Label
from ctlog.reslice.grain_volume import DEAD_KNOT

INCH_MM, FOOT_MM = 25.4, 304.8
UNIT_MM2 = INCH_MM * FOOT_MM

_ROUNDING_MM = (5.0, 0.5)  # tolerance along and across, at most half a pixel
_UNITS_PER_HOLE_ALLOWANCE = 12


@dataclass(frozen=True)
class BoardSize:
    """The rule quantities that depend only on a board's size."""

    width_in: float
    length_ft: float

    @property
    def surface_measure(self) -> int:
        return math.floor(self.width_in * math.floor(self.length_ft) / 12 + 0.5)

    def meets_min_size(self, grade: CuttingGrade) -> bool:
        return (
            self.width_in >= grade.min_size_in_ft[0] and self.length_ft >= grade.min_size_in_ft[1]
        )

    def iter_yield_options(self, rule: FaceRule) -> Iterator[tuple[float, int, bool]]:
        """Yield the required units, the maximum cutting count, and whether they span the width."""
        offset, divisor, max_count = rule.count
        surface_measure = self.surface_measure
        count = min(max(int((surface_measure + offset) / divisor), 1), max_count)
        for option in rule.yield_options:
            if (
                option.surface_measure[0] <= surface_measure <= option.surface_measure[1]
                and self.width_in >= option.min_width_in
            ):
                allowed = option.full_width_cuttings or count + option.extra_cuttings
                yield surface_measure * option.twelfths, allowed, option.full_width_cuttings > 0

    def get_pith_limit_in(self, rule: FaceRule) -> float:
        return min(
            self.surface_measure * rule.pith_in_per_sm, 12 * self.length_ft * rule.pith_length
        )

    def get_knot_limit_in(self, rule: FaceRule) -> float:
        return self.surface_measure * rule.knot_in_per_sm

    def get_split_limit_in(self, rule: FaceRule) -> float:
        return max(self.surface_measure * rule.split_in_per_sm, rule.short_split_in)

    def get_wane_width_limit(self, rule: FaceRule) -> float:
        """Return the fraction of the width that the wane of both edges may occupy."""
        is_narrow = self.width_in < rule.narrow_in
        return min(rule.wane_width, rule.narrow_wane_width) if is_narrow else rule.wane_width


def grade_by_cuttings(
    faces: Sequence[BoardSide], rules: CuttingRules, pith_mm: float, max_steps: int
) -> Grading:
    """Return the grading of a board with these `faces`. A single face represents both."""
    evaluator = _FaceEvaluator(faces, pith_mm, rules.sound_hole_in, max_steps)
    size, front, back = evaluator.size, faces[0], faces[-1]
    reasons: dict[str, str] = {}
    poor_face = None
    for grade in rules.ordered_grades:
        if not size.meets_min_size(grade):
            reasons[grade.name] = (
                f"the board is {front.width_mm / INCH_MM:.2f} in × {front.length_mm / FOOT_MM:.2f}"
                " ft, under {:g} in × {:g} ft".format(*grade.min_size_in_ft)
            )
            continue
        violations = []
        for better, poor in [(front, back), (back, front)][: 1 + (grade.better != grade.poor)]:
            better_result = evaluator(better, grade.better, grade.sound_backs)
            if isinstance(better_result, str):
                violations.append(better_result)
                continue
            poor_result = evaluator(poor, grade.poor, grade.sound_backs)
            if isinstance(poor_result, str):
                violations.insert(0, poor_result)
                poor_face = poor.name
                continue
            if grade.better != grade.poor and poor is not better:
                poor_face = poor.name
            cuttings = tuple(dict.fromkeys(better_result + poor_result))
            return Grading(grade.name, reasons, cuttings=cuttings, poor_face=poor_face)
        if grade.better == grade.poor and isinstance(better_result, str):
            is_only_front = not isinstance(evaluator(back, grade.poor, grade.sound_backs), str)
            poor_face = front.name if is_only_front else poor_face
        reasons[grade.name] = violations[0]
    return Grading(BELOW, reasons, poor_face=poor_face)


class _FaceEvaluator:
    """Evaluates a face against a rule, and returns its cuttings or the first violation."""

    def __init__(
        self, faces: Sequence[BoardSide], pith_mm: float, hole_in: float, max_steps: int
    ) -> None:
        self._hole_mm = hole_in * INCH_MM
        self._faces, self._pith_in, self._max_steps = faces, pith_mm / INCH_MM, max_steps
        face = faces[0]
        along_mm, across_mm = self._tolerance_mm = [
            min(0.499 * pixel_mm, rounding_mm)
            for pixel_mm, rounding_mm in zip(face.pixel_mm, _ROUNDING_MM, strict=True)
        ]
        self.size = BoardSize(
            _snap_to_whole_units(face.width_mm, INCH_MM, across_mm),
            _snap_to_whole_units(face.length_mm, FOOT_MM, along_mm),
        )
        self._cache: dict[object, tuple[Cutting, ...] | str] = {}

    def __call__(
        self, face: BoardSide, rule: FaceRule, sound_back: bool
    ) -> tuple[Cutting, ...] | str:
        key = face.name, rule.name, sound_back
        if key not in self._cache:
            violation = next(self._iter_violations(face, rule), None)
            self._cache[key] = violation or self._check_yield(face, rule, sound_back)
        return self._cache[key]

    def _iter_violations(self, face: BoardSide, rule: FaceRule) -> Iterator[str]:
        size = self.size
        if self._pith_in > (limit_in := size.get_pith_limit_in(rule)):
            yield f"it contains pith along {format_excess(self._pith_in, limit_in, ' in')}"
        widths_mm, lengths_mm = zip(*face.wane_mm, strict=True)
        wane = (sum if size.width_in < rule.narrow_in else max)(lengths_mm) / face.length_mm
        if wane > rule.wane_length + EPSILON:
            yield f"{face.title} has wane along {format_fraction_excess(wane, rule.wane_length)}"
        wane, limit = sum(widths_mm) / face.width_mm, size.get_wane_width_limit(rule)
        if wane > limit + EPSILON:
            yield f"{face.title} has wane across {format_fraction_excess(wane, limit)}"
        if rule.end_foot_clear or rule.end_foot_unsound < 1:
            yield from self._iter_end_violations(face, rule)
        if min(rule.knot_in_per_sm, rule.split_in_per_sm, rule.split_slope) < math.inf:
            yield from self._iter_defect_violations(face, rule)

    def _iter_end_violations(self, face: BoardSide, rule: FaceRule) -> Iterator[str]:
        foot_px = max(round(FOOT_MM / face.pixel_mm[0]), 1)
        for end in (face.lines[:, :foot_px], face.lines[:, -foot_px:]):
            clear = np.count_nonzero(end == Label.CLEAR.value) / end.size
            if clear < max(rule.end_foot_clear, 1 - rule.end_foot_unsound):
                knots = np.count_nonzero((end == Label.KNOT.value) | (end == DEAD_KNOT))
                unsound, limit = 1 - clear - knots / end.size, rule.end_foot_unsound
                location = f"an end foot of {face.title}"
                if unsound > limit + EPSILON:
                    excess = format_fraction_excess(unsound, limit)
                    yield f"the unsound wood in {location} is {excess}"
                if clear < rule.end_foot_clear:
                    percent = math.floor(100 * clear)
                    yield f"{location} is {percent}% clear, under {rule.end_foot_clear:.0%}"

    def _iter_defect_violations(self, face: BoardSide, rule: FaceRule) -> Iterator[str]:
        def is_in_end_foot(box: DefectBox) -> bool:
            return min(box.stop_mm, face.length_mm - box.start_mm) <= FOOT_MM + 1e-6

        limit_in = self.size.get_knot_limit_in(rule)
        for name, boxes in (("knot", face.knots), ("hole", face.holes)):
            for box in boxes:
                diameter_in = face.compute_diameter_mm(box) / INCH_MM
                if diameter_in > limit_in + EPSILON and not is_in_end_foot(box):
                    excess = format_excess(diameter_in, limit_in, " in", 2)
                    yield f"{face.title} has a {name} of {excess}"
        # A split within an end foot is limited by the end foot's rule only.
        splits = [box for box in face.get_boxes(defect_boxes.CRACK) if not is_in_end_foot(box)]
        for split in splits:
            slope = (split.width_mm - split.area_mm2 / split.length_mm) / split.length_mm
            is_long = split.length_mm > rule.short_split_in * INCH_MM + 1e-6
            if is_long and slope > rule.split_slope + EPSILON:
                yield f"{face.title} has a split that slants 1 in {1 / slope:.1f}"
        total_in = sum(split.length_mm for split in splits) / INCH_MM
        if total_in > (limit_in := self.size.get_split_limit_in(rule)) + EPSILON:
            yield f"{face.title} has splits totalling {format_excess(total_in, limit_in, ' in', 1)}"

    def _check_yield(
        self, face: BoardSide, rule: FaceRule, sound_back: bool
    ) -> tuple[Cutting, ...] | str:
        """Search with all admissible holes, and with worm holes only if that admits too many."""
        faces = self._faces if sound_back else [face]
        options = tuple(self.size.iter_yield_options(rule))
        for max_weight in (2, 0):
            usable = face.clear if rule.clear else self._get_sound_mask(face, max_weight)
            for other in faces:
                usable = usable & self._get_sound_mask(other, max_weight)
            # The usable area is usually the same with and without sound backs.
            key = face.name, rule.cuttings_in_ft, rule.cutting_sq_in, options, usable.tobytes()
            if key not in self._cache:
                self._cache[key] = self._search_cuttings(face, rule, usable, options)
            result = self._cache[key]
            if isinstance(result, str) or all(
                self._has_allowed_holes(cutting, faces) for cutting in result
            ):
                break
        return result

    def _weigh_hole(self, face: BoardSide, hole: DefectBox) -> float:
        """Return 0 for a worm hole, 1 at the rules' hole size, 2 up to twice that, or infinity."""
        diameter_mm, tolerance_mm = face.compute_diameter_mm(hole), _ROUNDING_MM[1]
        if diameter_mm < self._hole_mm - tolerance_mm:
            return 0
        weights = (n for n in (1, 2) if diameter_mm <= n * self._hole_mm + tolerance_mm)
        return next(weights, math.inf)

    def _get_sound_mask(self, face: BoardSide, max_weight: float) -> NDArray[np.int64]:
        holes = [hole for hole in face.holes if self._weigh_hole(face, hole) <= max_weight]
        if not holes:
            return face.sound
        return face.sound | face.make_box_mask(holes) & face.bits[:, bitmask.AIR]

    def _has_allowed_holes(self, cutting: Cutting, faces: Sequence[BoardSide]) -> bool:
        """Apply the hole count of a sound cutting, which admits holes on one face only."""
        box = DefectBox(0, *cutting.along_mm, *cutting.across_mm, 0)
        weights = [
            sum(
                self._weigh_hole(face, hole)
                for hole in face.holes
                if max(box.get_gap_along_mm(hole), box.get_gap_across_mm(hole)) < -1e-6
                and self._weigh_hole(face, hole) < math.inf
            )
            for face in faces
        ]
        units = box.length_mm * box.width_mm / UNIT_MM2
        allowance = max(2 * (units // _UNITS_PER_HOLE_ALLOWANCE), 1)
        return sum(weights) == max(weights) <= allowance

    def _search_cuttings(
        self,
        face: BoardSide,
        rule: FaceRule,
        usable: np.ndarray,
        options: Sequence[tuple[float, int, bool]],
    ) -> tuple[Cutting, ...] | str:
        along_mm, across_mm = face.pixel_mm
        sizes = [
            (
                max(math.ceil((width_in * INCH_MM - self._tolerance_mm[1]) / across_mm), 1),
                max(math.ceil((length_ft * FOOT_MM - self._tolerance_mm[0]) / along_mm), 1),
            )
            for width_in, length_ft in rule.cuttings_in_ft
        ]
        pixel_mm2 = along_mm * across_mm
        usable_area = UsableAreaMask(
            usable, sizes, math.ceil(rule.cutting_sq_in * INCH_MM**2 / pixel_mm2 - 1e-6)
        )
        for units, count, is_full_width in options:
            area = min(units * UNIT_MM2 / pixel_mm2 - 1e-6, face.lines.size)
            source = usable_area
            if is_full_width:
                full_width = np.broadcast_to(np.bitwise_and.reduce(usable), usable.shape)
                source = UsableAreaMask(full_width.copy(), [(len(usable), 1)])
            rectangles = source.find_cuttings(count, area, self._max_steps)
            if rectangles is not None:
                return tuple(
                    Cutting(
                        face.name,
                        (start * along_mm, stop * along_mm),
                        (left * across_mm, right * across_mm),
                    )
                    for _, left, right, start, stop, _ in rectangles.tolist()
                )
        if not options:
            return f"its surface measure is only {self.size.surface_measure}"
        kind = "clear" if rule.clear else "sound"
        requirements = " nor ".join(
            f"{units:g} units in {_format_cutting_count(count, kind)}"
            for units, count, spans_width in options
            if not spans_width
        )
        return f"{face.title} does not yield {requirements or 'enough in full-width cuttings'}"


def _snap_to_whole_units(size_mm: float, unit_mm: float, tolerance_mm: float) -> float:
    """Convert to inches or feet, rounding to an integer if within `tolerance_mm` of one."""
    rounded = round(size_mm / unit_mm)
    return rounded if abs(rounded * unit_mm - size_mm) <= tolerance_mm else size_mm / unit_mm


def _format_cutting_count(count: int, kind: str) -> str:
    return f"{kind} cuttings" if count > 99 else f"{count} {kind} cutting{'s' * (count > 1)}"
