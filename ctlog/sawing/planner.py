"""The search for the plan with the highest expected value."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ctlog.compute.jit import jit_no_alloc
from ctlog.errors import CtlogError
from ctlog.labels import Label
from ctlog.log import Log
from ctlog.sawing.board_evaluation import MillLike
from ctlog.sawing.board_sample import get_wood_volume_mm3
from ctlog.sawing.mill import Mill
from ctlog.sawing.plan import SHAPE_ONLY_WARNING, Curve, Plan
from ctlog.sawing.search.grid import Grid, get_default_grids
from ctlog.sawing.search.log_geometry import LogGeometry, Skew
from ctlog.sawing.search.occupancy_grid import OccupancyGrid
from ctlog.sawing.search.plan_builder import PlanBuilder
from ctlog.sawing.search.rotation_search import RotationSearch

_CLEAR, _FOREIGN = Label.CLEAR.value, Label.FOREIGN.value
_NO_SKEW = (0.0, 0.0)
_SKEW_PROBE_ANGLES = np.arange(3) * math.tau / 3
_MIN_SKEW_GAIN = 0.015  # the noise of the coarse grid alone can show nearly this gain
_SKEW_CONFIRMATION_TURNS = 5
_MIN_FLITCH_FRACTION = 0.003  # of the plan's value; a flitch expected to yield less is not sawn
_MIN_CONFIDENCE = 0.75  # a defect with a lower confidence is present in one of two scenarios


def optimize(log: Log, mill: MillLike, use_defects: bool = True) -> Plan:
    """Find the plan with the highest expected value, given the mill's positioning errors.

    Parameters
    ----------
    log
        The log to saw.
    mill
        A mill, the name of a preset, or the path of a mill's file. A mill with a `[curve]` table
        resaws its cants along the log's sweep.
    use_defects
        If False, plan for a clear log of the same shape. Metal and stone are still avoided.

    Returns
    -------
    Plan
        If no board can be sawn, it is empty and has a `reason`.

    Raises
    ------
    CtlogError
        If `log` is not a `Log`, or the mill's file is invalid.
    """
    return Planner(log, mill, use_defects).find_best_plan()


class Planner:
    """A log that is prepared for one mill. It caches its tables, and threads may share it.

    Parameters
    ----------
    log, mill, use_defects
        As for `optimize`.
    grid
        The resolution of the search and of the edging. The default depends on the grading rules.
    """

    def __init__(
        self, log: Log, mill: MillLike, use_defects: bool = True, grid: Grid | None = None
    ) -> None:
        if not isinstance(log, Log):
            raise CtlogError(f"Expected a Log to saw, got {type(log).__name__}.")
        self.mill, self._use_defects = Mill.load(mill), use_defects
        self._grids = get_default_grids(self.mill)
        if grid:
            self._grids = replace(self._grids, search=grid, edging=grid)
        self._warnings = _list_warnings(log, self.mill, use_defects)
        self._log = log if use_defects else _remove_internal_defects(log)
        self._geometry = LogGeometry(self._log)
        step_mm = self._grids.search.compute_step_mm(self._geometry.radius_mm)
        self._scenarios = [OccupancyGrid(self._log, self._geometry, step_mm)]
        uncertain_defects = [
            defect
            for defect in self._log.defects
            if defect.confidence is not None and defect.confidence < _MIN_CONFIDENCE
        ]
        if uncertain_defects:
            self._scenarios.append(self._scenarios[0].remove_defects(uncertain_defects))
        self._searches: dict[Skew, RotationSearch] = {}

    @property
    def horns_down_deg(self) -> float:
        """The rotation at which the log's sweep is parallel to the first cuts."""
        return self._geometry.horns_down_deg

    def replace_errors(self, turner_error_deg: float, offset_error_mm: float) -> "Planner":
        """Create a planner for other positioning errors.

        Parameters
        ----------
        turner_error_deg, offset_error_mm
            The standard deviations that replace the mill's.

        Returns
        -------
        Planner
            It shares the cached tables of this planner.
        """
        planner = copy.copy(self)
        planner.mill = replace(
            self.mill, turner_error_deg=turner_error_deg, offset_error_mm=offset_error_mm
        )
        return planner

    def find_best_plan(self, skews_mm: Sequence[Skew] | None = None) -> Plan:
        """Search all rotations, as `optimize` does.

        Parameters
        ----------
        skews_mm
            Values of `Plan.skew_mm` to search in full. By default one skew is estimated.

        Returns
        -------
        Plan
            The plan with the highest expected value.
        """
        estimates = {
            skew_mm: self._get_search(skew_mm).estimate_values(self.mill, averages_errors=True)
            for skew_mm in skews_mm or [self._estimate_skew()]
        }
        skew_mm = max(estimates, key=lambda key: estimates[key].max())
        expected = estimates[skew_mm]
        rotations_deg = np.arange(len(expected)) * 360 / len(expected)
        plan = self._create_plan(
            float(rotations_deg[expected.argmax()]), skew_mm, self._grids.edging
        )
        if not plan.boards:
            return plan
        exact = self._get_search(skew_mm).estimate_values(self.mill, averages_errors=False)
        scale = plan.expected_value / expected.max()  # from net values to those of the boards
        columns = rotations_deg, scale * exact, scale * expected
        return replace(plan, curve=Curve(*(tuple(column.tolist()) for column in columns)))

    def at(self, rotation_deg: float, like: Plan | None = None) -> Plan:
        """Find the best plan for one rotation.

        Parameters
        ----------
        rotation_deg
            The azimuth of the opening face.
        like
            A plan whose skew and `curve` the result takes. By default there is no skew. At
            other rotations than that plan's, the flitches are edged on a coarser grid, for speed.

        Returns
        -------
        Plan
            The plan with the highest expected value at that rotation.

        Raises
        ------
        CtlogError
            If `rotation_deg` is not finite.
        """
        if not math.isfinite(rotation_deg):
            raise CtlogError(f"Expected a rotation in degrees, got {rotation_deg}.")
        rotation_deg = float(rotation_deg) % 360 % 360  # a tiny negative angle first becomes 360
        if like is None:
            return self._create_plan(rotation_deg, _NO_SKEW, self._grids.edging)
        grid = self._grids.edging if rotation_deg == like.rotation_deg else self._grids.search
        plan = self._create_plan(rotation_deg, like.skew_mm, grid)
        has_full_curve = len(like.curve.rotation_deg) > 1
        return replace(plan, curve=like.curve) if has_full_curve and plan.boards else plan

    def _get_search(self, skew_mm: Skew) -> RotationSearch:
        if (search := self._searches.get(skew_mm)) is None:
            search = RotationSearch(self._scenarios, self.mill, skew_mm, self._grids.search)
            if len(self._searches) > 1:  # a search caches some 50 MB
                self._searches.clear()
            self._searches[skew_mm] = search
        return search

    def _estimate_skew(self) -> Skew:
        """Return the skew with the highest mean value over all rotations, on a coarse grid."""

        def estimate_mean(skew_mm: Skew, grid: Grid = self._grids.skew) -> float:
            search = RotationSearch(self._scenarios[:1], self.mill, skew_mm, grid)
            return float(search.estimate_values(self.mill, averages_errors=False).mean())

        size_mm = min(self.mill.max_skew_mm, self._geometry.max_useful_skew_mm)
        if size_mm < 1:
            return _NO_SKEW
        directions = np.column_stack([np.cos(_SKEW_PROBE_ANGLES), np.sin(_SKEW_PROBE_ANGLES)])
        values = np.array([estimate_mean((up, right)) for up, right in size_mm * directions])
        gradient = 2 * (values @ directions) / len(values)
        gain = float(np.hypot(*gradient))
        if not gain or values.mean() + gain <= estimate_mean(_NO_SKEW) * (1 + _MIN_SKEW_GAIN):
            return _NO_SKEW
        up_mm, right_mm = (np.trunc(10 * gradient / gain * size_mm) / 10).tolist()
        # The mean over so few rotations is noisy, so the gain is confirmed at other rotations.
        grid = replace(self._grids.skew, turns=_SKEW_CONFIRMATION_TURNS)
        threshold = estimate_mean(_NO_SKEW, grid) * (1 + _MIN_SKEW_GAIN / 2)
        return (up_mm, right_mm) if estimate_mean((up_mm, right_mm), grid) > threshold else _NO_SKEW

    def _create_plan(self, rotation_deg: float, skew_mm: Skew, edging_grid: Grid) -> Plan:
        mill, search = self.mill, self._get_search(skew_mm)
        candidate = search.find_pattern(rotation_deg, mill)
        pose, stacks = self._geometry.create_pose(rotation_deg, skew_mm), candidate.build_stacks()
        if candidate.pattern == "cant":
            normal = pose.normals[stacks[-1].side]
            bow_mm = self._geometry.compute_bow_mm(normal, mill.min_curve_radius_m)
            stacks[-1] = stacks[-1]._replace(bow_mm=bow_mm)
        builder = PlanBuilder(self._scenarios[0], mill, pose, edging_grid)
        min_flitch_value = _MIN_FLITCH_FRACTION * candidate.value
        plan = builder.build_plan(stacks, candidate.pattern, skew_mm, min_flitch_value)
        plan = replace(plan, warnings=self._warnings, use_defects=self._use_defects)
        if not plan.boards:
            reason = self._explain_empty_plan(search.layout.is_log_too_short)
            return replace(plan, pattern=None, cuts=(), sawdust_mm3=0.0, reason=reason)
        # The search's values are net of the chips that the boards displace.
        displaced = sum(mill.compute_displaced_value(board.sawn_mm) for board in plan.boards)
        expected_value = candidate.value + displaced
        return replace(plan, curve=Curve((rotation_deg,), (plan.value,), (expected_value,)))

    def _explain_empty_plan(self, is_too_short: bool) -> str:
        mill, log, product = self.mill, self._log, self.mill.products[0]
        size_mm = product.thicknesses_mm[0], product.widths_mm[0], product.lengths_mm[0]
        noun = f"{product.name} board".strip()
        board = f"the mill's smallest {noun}, {mill.size_name(size_mm)}"
        if is_too_short:
            length_mm = self._geometry.length_mm
            return f"The log is too short for {board}: it is {length_mm:.0f} mm long."
        diameter_mm = 2 * self._geometry.radius_mm
        diagonal_mm = math.hypot(*map(mill.compute_sawn_size_mm, (0, 1), size_mm))
        if diameter_mm < 1.15 * diagonal_mm:
            return f"The log is too small for {board}: its diameter is {diameter_mm:.0f} mm."
        if (fraction := log.volumes_mm3["decay"] / get_wood_volume_mm3(log)) >= 0.2:
            return f"The log is too rotten to yield a board: {fraction:.0%} of its wood is decay."
        if log.volumes_mm3["foreign"]:
            return "No board can be sawn without passing near the metal or stone in the log."
        return "The log is too crooked or defective for any size and grade that has a price."


def _list_warnings(log: Log, mill: Mill, use_defects: bool) -> tuple[str, ...]:
    warnings = list(log.warnings)
    if not use_defects:
        warnings.append(SHAPE_ONLY_WARNING)
    if log.shape.length_mm >= mill.lengths_mm[-1] + mill.lengths_mm[0]:
        warnings.append("The log is far longer than the longest board. Buck it first.")
    diameter_mm = log.shape.top_diameter_mm or 0
    if mill.line and mill.line.fixed_patterns and not mill.line.find_fixed_pattern(diameter_mm):
        warnings.append(
            f"No fixed pattern covers a top diameter of {diameter_mm:.0f} mm, so the pattern was "
            "optimized freely."
        )
    return tuple(warnings)


def _remove_internal_defects(log: Log) -> Log:
    """Return `log` with clear wood instead of its knots, decay, splits and ingrown bark."""
    sections = log.sections.copy()
    _clear_runs(sections, log.encoded_labels.runs)
    return Log(np.moveaxis(sections, 0, log.axis), log.geometry, log.axis, butt=log.shape.butt)


@jit_no_alloc
def _clear_runs(sections: np.ndarray, runs: np.ndarray) -> None:
    for run in runs:
        for column in range(run.start, run.stop if run.label != _FOREIGN else 0):
            sections[run.slice, run.row, column] = _CLEAR
