"""A product's sizes, prices and grading limits, tabulated for one log and one search grid.

A trim is one board length at one position along the log. There are at most 62 trims, longest first,
so any set of trims is one integer mask, and rules are combined with `&`.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctlog.grading.appearance import compute_edge_knot_limits, compute_face_knot_limits
from ctlog.grading.cutting_yield import FOOT_MM, INCH_MM, UNIT_MM2, BoardSize
from ctlog.grading.rules import AppearanceRules, CuttingRules, FaceRule, StrengthRules
from ctlog.grading.strength import get_strength_limits
from ctlog.sawing.mill import Mill
from ctlog.sawing.product import Product
from ctlog.sawing.search.pose import Floats

TrimMasks = NDArray[np.int64]  # one bit per trim

MAX_TRIMS = 62
MEAN_DIAMETER, WIDTH, MIN_DIAMETER = range(3)  # the measures of a knot's size

_END_MM = 15.0  # trimmed from each end of the log, if the length allows
_SHIFT_MM = 60.0  # minimum distance between two positions of one length
_MIN_CUTTING_MM = 300.0  # shorter cuttings are ignored by the search


class TrimRanges(NamedTuple):
    """Trim ranges in stations. `before[s]` masks those that end by s, `after[s]` start from s."""

    start: NDArray[np.float32]
    stop: NDArray[np.float32]
    before: NDArray[np.int64]
    after: NDArray[np.int64]


class SideLimits(NamedTuple):
    """Limits on a board side, indexed by its size, the rule and the trim."""

    sizes_mm: NDArray[np.float64]
    spans: NDArray[np.int64]  # (sizes,) lines from one long edge to the other
    wane_lines: NDArray[np.int64]  # (sizes, rules)
    wane_fraction_index: NDArray[np.int64]  # (sizes, rules), into `ProductTables.wane_fractions`
    knot_mm: NDArray[np.float32]  # (sizes, rules, states, trims)
    knots_per_m: NDArray[np.float32]  # (sizes, rules, 2): all knots, and poor knots
    cumulative_limits: NDArray[np.float32]  # (sizes, rules, 3, trims): decay, pockets, cracks
    ignored_knot_mm: float
    exempt_mm: float  # knots within this distance of an end have no size limit
    knot_measure: int


class YieldLimits(NamedTuple):
    """The cuttings that a face must yield. Areas are in lines × stations."""

    clear: NDArray[np.bool_]  # (rules,)
    is_duplicate: NDArray[np.bool_]  # (rules,): same requirements as the previous rule
    min_cutting_sizes: NDArray[np.float32]  # (rules, 4): two sizes, in lines and stations
    yield_options: NDArray[np.float32]  # (widths, rules, 4, trims): two pairs of area and count


class GradeTables(NamedTuple):
    """The rules and values of each grade. A value is net of the chips that a board displaces."""

    rules: NDArray[np.int64]  # (grades, 3): for the better face, the poor face and the edges
    value: NDArray[np.float32]  # (widths, thicknesses, grades, trims)
    upper_bound: NDArray[np.float32]  # maximum of `value` over this and all later trims


class GridSpacing(NamedTuple):
    """The resolution of the search across the log, and along it."""

    step_mm: float
    station_mm: float
    station_count: int


class ProductTables:
    """The sawn sizes, trims, limits and values of one product.

    Each side is estimated separately, so limits that involve several sides are approximated.
    """

    def __init__(
        self,
        mill: Mill,
        product: Product,
        usable_mm: tuple[float, float],
        spacing: GridSpacing,
        trim_count: int,
        has_splits: bool = False,
    ) -> None:
        self.mill, self.product, self._has_splits = mill, product, has_splits
        self.step_mm, self.station_mm = float(spacing.step_mm), spacing.station_mm
        self.thickness_mm = self._compute_sawn_sizes_mm(0, product.thicknesses_mm)
        self.width_mm = self._compute_sawn_sizes_mm(1, product.widths_mm)
        self._sawn_lengths_mm = self._compute_sawn_sizes_mm(2, product.lengths_mm)
        self._length_indices, self.start_mm = _generate_trims(
            self._sawn_lengths_mm, usable_mm, trim_count
        )
        self.nominal_length_mm = np.take(product.lengths_mm, self._length_indices)
        self.length_mm = self._sawn_lengths_mm[self._length_indices]
        start, stop = np.array([self.start_mm, self.start_mm + self.length_mm]) / self.station_mm
        boundaries = np.arange(spacing.station_count + 1)[:, None]
        self.trims = TrimRanges(
            start.astype(np.float32),
            stop.astype(np.float32),
            pack_bitmasks(stop <= boundaries + 1e-3),
            pack_bitmasks(start >= boundaries - 1e-3),
        )
        self.wane_fractions: list[float] = []
        self.yields: YieldLimits | None = None
        self.pith_mm = np.full((len(self.width_mm), len(product.grades), len(start)), np.inf)
        value = self._tabulate_values()
        if isinstance(product.rules, CuttingRules):
            rule_indices = self._tabulate_cuttings(product.rules, value)
        elif isinstance(product.rules, AppearanceRules):
            rule_indices = self._tabulate_appearance(product.rules)
        else:
            assert isinstance(product.rules, StrengthRules)
            rule_indices = self._tabulate_strength(product.rules)
        upper_bound = np.maximum.accumulate(value[..., ::-1], axis=-1)[..., ::-1].copy()
        self.grades = GradeTables(np.array(rule_indices, np.int64), value, upper_bound)

    def find_planes(self, inner_mm: Any, thickness: Any, line_count: int) -> NDArray[np.int64]:
        """Return the inner grid planes that represent flitches, given their thickness indices."""
        middle = (inner_mm + self.thickness_mm[thickness] / 2) / self.step_mm + line_count // 2
        planes = np.rint(middle - self.edges.spans[thickness] / 2)
        return np.asarray(np.clip(planes, 0, line_count - 1), np.int64)

    def _compute_sawn_sizes_mm(self, dimension: int, nominal_mm: Sequence[float]) -> Floats:
        return np.array([self.mill.compute_sawn_size_mm(dimension, size) for size in nominal_mm])

    def _tabulate_values(self) -> NDArray[np.float32]:
        product = self.product
        nominal_mm = np.meshgrid(product.thicknesses_mm, product.widths_mm, self.nominal_length_mm)
        price = np.zeros((len(product.grades), *nominal_mm[0].shape))
        for row in product.prices:
            for grade, per_m3 in row.per_m3.items():
                price[product.grades.index(grade)][row.covers(nominal_mm)] = per_m3
        sawn_mm = np.meshgrid(self.thickness_mm, self.width_mm, self.length_mm)
        value = price * np.prod(nominal_mm, 0) / 1e9 - self.mill.compute_displaced_value(sawn_mm)
        return np.ascontiguousarray(np.moveaxis(value.clip(0) * (price > 0), 0, 2), np.float32)

    def _create_limits(
        self, is_edge: bool, rule_count: int, knot_measure: int, ignored_mm: float, exempt_mm: float
    ) -> SideLimits:
        """Return limits that only have the product's wane limit."""
        sizes_mm = self.thickness_mm if is_edge else self.width_mm
        shape, trim_count = (len(sizes_mm), rule_count), len(self.start_mm)
        spans = np.maximum(np.rint(sizes_mm / self.step_mm), 1).astype(np.int64)
        wane_mm = sizes_mm * (self.product.wane.thickness if is_edge else self.product.wane.width)
        wane_lines = np.minimum(wane_mm / self.step_mm, spans).astype(np.int64)
        return SideLimits(
            sizes_mm,
            spans,
            np.repeat(wane_lines[:, None], rule_count, axis=1),
            np.full(shape, self._register_wane_fraction(1), np.int64),
            np.full((*shape, 4, trim_count), np.inf, np.float32),
            np.full((*shape, 2), np.inf, np.float32),
            np.full((*shape, 3, trim_count), np.inf, np.float32),
            float(ignored_mm),
            float(exempt_mm),
            knot_measure,
        )

    def _register_wane_fraction(self, fraction: float) -> int:
        fraction = min(fraction, self.product.wane.length)
        if fraction not in self.wane_fractions:
            self.wane_fractions.append(fraction)
        return self.wane_fractions.index(fraction)

    def _set_wane_limit(
        self, limits: SideLimits, index: tuple[int, ...], max_width_mm: float, fraction: float
    ) -> None:
        """Set the wane limit to the stricter of the grade's and the product's."""
        limits.wane_lines[index] = min(max_width_mm / self.step_mm, limits.wane_lines[index])
        limits.wane_fraction_index[index] = self._register_wane_fraction(fraction)

    def _create_side_limits(self, face_measure: int, edge_measure: int, ignored_mm: float) -> None:
        """Create a rule per grade, and for a log with splits a second face rule per grade."""
        count = len(self.product.grades)
        face_count = count + len(self.product.rules.grades) * self._has_splits
        self.faces = self._create_limits(False, face_count, face_measure, ignored_mm, 0)
        self.edges = self._create_limits(True, count, edge_measure, ignored_mm, 0)

    def _limit_through_splits(self, limits: Sequence[Any]) -> list[Sequence[int]]:
        """Apply each grade's limit on through splits to one face; return the rule indices."""
        count, faces = len(self.product.grades), self.faces
        rule_indices: list[Sequence[int]] = [(rule, rule, rule) for rule in range(count)]
        for rule, grade in enumerate(limits if self._has_splits else ()):
            for table in faces[2:7]:
                table[:, count + rule] = table[:, rule]
            end_split_mm = np.nan_to_num(grade.end_split_widths * self.width_mm, posinf=0)
            split_mm = grade.through_split_length * self.length_mm + end_split_mm[:, None]
            split_limits = faces.cumulative_limits[:, count + rule, 2]
            np.minimum(split_limits, split_mm, out=split_limits)
            rule_indices[rule] = count + rule, rule, rule
        return rule_indices

    def _tabulate_appearance(self, rules: AppearanceRules) -> list[Sequence[int]]:
        self._create_side_limits(MEAN_DIAMETER, WIDTH, rules.ignored_knot_mm)
        typical_width_mm = float(np.median(self.product.widths_mm))  # caps the edge knots
        for limits in (self.faces, self.edges):
            for index in np.ndindex(len(limits.sizes_mm), len(rules.grades)):
                size_mm, grade = limits.sizes_mm[index[0]], rules.ordered_grades[index[1]]
                if limits is self.edges:
                    knot_mm = compute_edge_knot_limits(
                        rules, grade, float(size_mm), typical_width_mm
                    )
                    max_count = grade.edge_knots_per_m
                else:
                    width_mm = self.product.widths_mm[index[0]]
                    knot_mm, max_count = compute_face_knot_limits(rules, grade, width_mm)
                    self.pith_mm[index] = grade.pith_length * self.length_mm
                limits.knot_mm[index] = np.array(knot_mm)[:, None]
                limits.knots_per_m[index] = max_count, grade.poor_knots_per_m
                fractions = grade.decay_area * size_mm, grade.bark_pocket_length, grade.split_length
                limits.cumulative_limits[index] = np.outer(np.array(fractions), self.length_mm)
                self._set_wane_limit(limits, index, grade.wane_mm, grade.wane_length)
        return self._limit_through_splits(rules.ordered_grades)

    def _tabulate_strength(self, rules: StrengthRules) -> list[Sequence[int]]:
        """Classify each size with the median of the other dimension; assume through knots."""
        self._create_side_limits(MIN_DIAMETER, MIN_DIAMETER, rules.ignored_knot_mm)
        thicknesses_mm, widths_mm = self.product.thicknesses_mm, self.product.widths_mm
        median_mm = float(np.median(thicknesses_mm)), float(np.median(widths_mm))
        for limits in (self.faces, self.edges):
            is_edge = limits is self.edges
            for index in np.ndindex(len(limits.sizes_mm), len(rules.grades)):
                size, size_mm = index[0], limits.sizes_mm[index[0]]
                thickness_mm = thicknesses_mm[size] if is_edge else median_mm[0]
                width_mm = median_mm[1] if is_edge else widths_mm[size]
                grade = rules.ordered_grades[index[1]]
                strength = get_strength_limits(rules, grade, thickness_mm, width_mm)
                knot_fraction = min(strength.knot, math.inf if is_edge else strength.single_knot)
                limits.knot_mm[index] = knot_fraction * size_mm
                limits.cumulative_limits[index][0] = strength.decay_area * size_mm * self.length_mm
                # A face usually has wane at both corners, and an edge at one.
                self._set_wane_limit(
                    limits, index, float(strength.wane * size_mm / (2 - is_edge)), 1
                )
                if not is_edge and thickness_mm <= strength.pith_min_thickness_mm:
                    self.pith_mm[index] = 0
        return self._limit_through_splits(
            [get_strength_limits(rules, grade, *median_mm) for grade in rules.ordered_grades]
        )

    def _tabulate_cuttings(self, rules: CuttingRules, value: np.ndarray) -> list[Sequence[int]]:
        pairs = [(grade.better, grade.poor) for grade in rules.ordered_grades]
        faces = list(dict.fromkeys(chain(*pairs)))
        self.faces = self._create_limits(False, len(faces), MEAN_DIAMETER, 0, FOOT_MM)
        self.edges = self._create_limits(True, 1, WIDTH, 0, 0)
        requirements = [
            (rule.clear, rule.cuttings_in_ft, rule.count, rule.yield_options) for rule in faces
        ]
        sizes_mm = tuple(self.width_mm.tolist()), tuple(self._sawn_lengths_mm.tolist())
        options, knot_mm, split_mm, meets_min_size, self.pith_mm = (
            table[..., self._length_indices]
            for table in _tabulate_size_limits(rules, tuple(faces), *sizes_mm)
        )
        units_per_area = self.width_mm / self.faces.spans * self.station_mm / UNIT_MM2
        options[:, :, ::2] /= units_per_area[:, None, None, None]
        self.yields = YieldLimits(
            np.array([rule.clear for rule in faces]),
            np.array([False, *(first == second for first, second in pairwise(requirements))]),
            np.array([self._get_min_cutting_sizes(rule) for rule in faces], np.float32),
            np.ascontiguousarray(options, np.float32),
        )
        self.faces.knot_mm[:], self.faces.cumulative_limits[:, :, 2] = knot_mm[:, :, None], split_mm
        value *= meets_min_size[:, None]
        for width, width_mm in enumerate(self.width_mm.tolist()):
            size = BoardSize(width_mm / INCH_MM, 0)
            for rule_index, rule in enumerate(faces):  # a combined limit is split equally
                fraction = rule.wane_length / (1 + (size.width_in < rule.narrow_in))
                self._set_wane_limit(
                    self.faces,
                    (width, rule_index),
                    size.get_wane_width_limit(rule) * width_mm / 2,
                    fraction,
                )
        return [(faces.index(better), faces.index(poor), 0) for better, poor in pairs]

    def _get_min_cutting_sizes(self, rule: FaceRule) -> list[float]:
        min_sizes = []
        for width_in, length_ft in rule.cuttings_in_ft[0], rule.cuttings_in_ft[-1]:
            by_area_mm = rule.cutting_sq_in / max(width_in, 1) * INCH_MM
            length_mm = max(length_ft * FOOT_MM, by_area_mm, _MIN_CUTTING_MM)
            min_sizes += [max(width_in, 1) * INCH_MM / self.step_mm, length_mm / self.station_mm]
        return min_sizes


def pack_bitmasks(members: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Pack the flags along the last axis, one per trim, into an integer mask."""
    return np.asarray(members @ (1 << np.arange(members.shape[-1], dtype=np.int64)))


@lru_cache(4)  # called for every skew of every log
def _tabulate_size_limits(
    rules: CuttingRules,
    faces: tuple[FaceRule, ...],
    widths_mm: tuple[float, ...],
    lengths_mm: tuple[float, ...],
) -> tuple[np.ndarray, ...]:
    """Tabulate the size-dependent limits, with the width as first axis and the length as last.

    Returns the yield options, knot limit and split limit per face rule, and the minimum-size flag
    and pith limit per grade.
    """
    width_count, length_count = len(widths_mm), len(lengths_mm)
    options = np.full((width_count, len(faces), 4, length_count), np.inf)
    knot_in, split_in = np.empty((2, width_count, len(faces), length_count))
    meets_min_size, pith_in = np.empty((2, width_count, len(rules.grades), length_count))
    for width, length in np.ndindex(width_count, length_count):
        size = BoardSize(
            round(widths_mm[width] / INCH_MM, 6), round(lengths_mm[length] / FOOT_MM, 6)
        )
        for index, rule in enumerate(faces):
            options_of_size = size.iter_yield_options(rule)
            pairs = [*chain(*(option[:2] for option in options_of_size if not option[2]))][:4]
            options[width, index, : len(pairs), length] = pairs
            knot_in[width, index, length] = size.get_knot_limit_in(rule)
            split_in[width, index, length] = size.get_split_limit_in(rule)
        for index, grade in enumerate(rules.ordered_grades):
            meets_min_size[width, index, length] = size.meets_min_size(grade)
            pith_in[width, index, length] = min(
                map(size.get_pith_limit_in, (grade.better, grade.poor))
            )
    return options, knot_in * INCH_MM, split_in * INCH_MM, meets_min_size, pith_in * INCH_MM


def _generate_trims(
    lengths_mm: Floats, usable_mm: tuple[float, float], max_count: int
) -> tuple[NDArray[np.int64], Floats]:
    """Return each trim's index into `lengths_mm`, and its start. Both log ends are always tried."""
    excess_mm = usable_mm[1] - usable_mm[0] - lengths_mm
    position_counts = {
        index: 1 if excess_mm[index] < _SHIFT_MM else 2
        for index in np.flatnonzero(excess_mm > -1e-6)[::-1]
    }
    max_count = min(max_count, MAX_TRIMS)
    for _ in range(max_count):
        for index, count in position_counts.items():
            if excess_mm[index] / count >= 2 * _SHIFT_MM:
                position_counts[index] += sum(position_counts.values()) < max_count
    indices, starts_mm = [], []
    for index, count in position_counts.items():
        middle_mm = excess_mm[index] / 2
        shifts_mm = np.linspace(-1, 1, count) * (middle_mm - _END_MM) * (count > 1)
        # The search takes the first of equal trims, and the middle one is the safest.
        starts_mm += [usable_mm[0] + middle_mm + shift for shift in sorted(shifts_mm, key=abs)]
        indices += [index] * count
    return np.array(indices, np.int64), np.array(starts_mm)
