"""Simulation of a plan on a real line: with positioning errors, and with a scanning edger."""

import math
from dataclasses import replace

import numpy as np

from ctlog.errors import CtlogError
from ctlog.log import Log
from ctlog.sawing.board_evaluation import MillLike
from ctlog.sawing.board_sample import get_wood_volume_mm3
from ctlog.sawing.mill import Mill
from ctlog.sawing.plan import Curve, Cut, Plan
from ctlog.sawing.search.dynamic_programming import Stack
from ctlog.sawing.search.grid import get_default_grids
from ctlog.sawing.search.log_geometry import LogGeometry, Skew
from ctlog.sawing.search.occupancy_grid import OccupancyGrid
from ctlog.sawing.search.plan_builder import PlanBuilder, recover_stacks
from ctlog.sawing.search.pose import SawPose

_MIN_AXIS_COSINE = 0.9  # between the axis of a plan and the log that it is sawn from


def simulate_sawing(plan: Plan, log: Log, mill: MillLike | None = None, seed: int = 0) -> Plan:
    """Saw a log by a plan, with the mill's positioning errors.

    The plan's turn and its headrig and resaw cuts are carried out with normal errors of rotation
    and offset. Each flitch is then edged and trimmed for the defects that it has in `log`.

    Parameters
    ----------
    plan
        The plan to carry out.
    log
        The labels to saw: the plan's own, or other labels of the log in the same scan frame.
    mill
        The mill whose errors, rules and prices apply. The default is the plan's.
    seed
        Selects the errors. One seed gives the same errors for every plan.

    Returns
    -------
    Plan
        The boards and cuts as sawn. Its `value` is one random sample.

    Raises
    ------
    CtlogError
        If the plan's axis is not along `log`.
    """
    return SawingSimulator(log, mill or plan.mill).simulate(plan, seed)


class SawingSimulator:
    """A log that is prepared for repeated calls of `simulate_sawing`.

    Parameters
    ----------
    log, mill
        As for `simulate_sawing`.
    """

    def __init__(self, log: Log, mill: MillLike) -> None:
        if not isinstance(log, Log):
            raise CtlogError(f"Expected a Log to saw, got {type(log).__name__}.")
        self._log, self._mill, self._geometry = log, Mill.load(mill), LogGeometry(log)
        self._grids = get_default_grids(self._mill)
        step_mm = self._grids.search.compute_step_mm(self._geometry.radius_mm)
        self._occupancy = OccupancyGrid(log, self._geometry, step_mm)

    def simulate(self, plan: Plan, seed: int = 0) -> Plan:
        """Saw the log by a plan, with random errors.

        Parameters
        ----------
        plan, seed
            As for `simulate_sawing`.

        Returns
        -------
        Plan
            The boards and cuts as sawn.
        """
        scores = np.random.default_rng(seed).standard_normal(3)
        turn_error_deg = float(scores[0] * self._mill.turner_error_deg)
        return self.simulate_with_errors(
            plan, turn_error_deg, tuple(scores[1:] * self._mill.offset_error_mm)
        )

    def simulate_with_errors(
        self, plan: Plan, turn_error_deg: float, offset_errors_mm: tuple[float, ...] = (0, 0)
    ) -> Plan:
        """Saw the log by a plan, with given errors.

        Parameters
        ----------
        plan
            The plan to carry out.
        turn_error_deg
            Is added to the plan's rotation.
        offset_errors_mm
            The shift of the saws towards the opening face, and towards the next face clockwise.

        Returns
        -------
        Plan
            The boards and cuts as sawn.
        """
        mill, log = self._mill, self._log
        if not plan.cuts:
            wood_mm3 = get_wood_volume_mm3(log)
            return replace(plan, mill=mill, wood_mm3=wood_mm3, warnings=log.warnings, curve=Curve())
        pose, skew_mm, is_reversed = self._create_pose(plan, turn_error_deg)
        pose = pose.shift(np.array(offset_errors_mm) @ pose.normals[:2])
        stacks = recover_stacks(plan, mill)
        if is_reversed:
            stacks = [_mirror_stack(stack) for stack in stacks]
        builder = PlanBuilder(self._occupancy, mill, pose, self._grids.edging)
        result = builder.build_plan(stacks, plan.pattern, skew_mm, min_flitch_value=0)
        warnings = list(log.warnings)
        if count := sum(self._intersects_metal(cut, pose) for cut in result.cuts):
            warnings.append(f"Metal or stone is located in the kerf of {count} of the cuts.")
        reason = "" if result.boards else "No flitch of this plan yields a board."
        return replace(result, warnings=tuple(warnings), reason=reason)

    def _create_pose(self, plan: Plan, turn_error_deg: float) -> tuple[SawPose, Skew, bool]:
        """Return the pose, its skew, and whether the log's butt is at the plan's top."""
        from_scan = self._log.grain_volume.from_scan
        butt_mm, top_mm = from_scan(plan.axis_mm)
        axis_mm = top_mm - butt_mm
        if not abs(axis_mm[0]) > _MIN_AXIS_COSINE * np.linalg.norm(axis_mm):
            raise CtlogError(
                "Expected a log in the scan frame that the plan was made in, found one along "
                "another axis. Give other labels of the same scan."
            )
        is_reversed = bool(axis_mm[0] < 0)
        normal = from_scan(plan.opening_normal) - from_scan(np.zeros(3))
        normal -= normal[0] * axis_mm / axis_mm[0]
        rotation_deg = round(math.degrees(math.atan2(normal[2], -normal[1])), 9)
        # The machine applies the skew, so the skew turns with the saws relative to the log.
        skew = complex(plan.skew_mm[0], plan.skew_mm[1])
        skew = -skew.conjugate() if is_reversed else skew
        change = skew * (np.exp(1j * math.radians(turn_error_deg)) - 1)
        slope = axis_mm[1:] / axis_mm[0] + np.array([-change.real, change.imag]) / abs(axis_mm[0])
        middle_mm = (butt_mm + top_mm) / 2
        pose = SawPose.from_rotation(
            (rotation_deg + turn_error_deg) % 360,
            middle_mm - middle_mm[0] * np.array([1, *slope]),
            slope,
            (min(butt_mm[0], top_mm[0]), max(butt_mm[0], top_mm[0])),
        )
        skew += change
        return pose, (float(skew.real), float(skew.imag)), is_reversed

    def _intersects_metal(self, cut: Cut, pose: SawPose) -> bool:
        volume, points_mm = self._log.grain_volume, self._occupancy.foreign_mm
        side = round((cut.face_deg - pose.rotation_deg) / 90) % 4
        pose = pose.bend(side, cut.bow_mm)
        to_side = (pose.normals[:2] @ pose.normals[[side, (side + 1) % 4]].T).round()
        outward_mm, across_mm = (pose.project(points_mm) @ to_side).T
        low_mm, high_mm = (pose.project(volume.from_scan(cut.corners_mm[[0, 3]])) @ to_side)[:, 1]
        distances_mm = abs(outward_mm - cut.offset_mm - cut.kerf_mm / 2)
        is_in_plane = distances_mm <= (cut.kerf_mm + volume.spacing_mm[1:].max()) / 2
        return bool((is_in_plane & (low_mm <= across_mm) & (across_mm <= high_mm)).any())


def _mirror_stack(stack: Stack) -> Stack:
    """Return `stack` as seen from the other end of the log."""
    return stack._replace(
        side=-stack.side % 4, across_mm=(-stack.across_mm[1], -stack.across_mm[0])
    )
