"""The sawing plans of one log, as JSON values in scene coordinates."""

import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctlog import sawing
from ctlog.log import Log
from ctlog.render.slice_overlay import SliceImage
from ctlog.viewer.api.defect_locations import DefectLocator
from ctlog.viewer.api.scene_transform import SceneTransform
from ctlog.viewer.api.serialization import JsonObject, encode_image_data_url, round_values

_CORNER_ORDER = [0, 1, 3, 2]  # around a cross-section of a board
_CURVED_SECTION_COUNT = 9
_CUT_FIELDS = ("saw", "face_deg", "turn_deg", "offset_mm", "set_mm")
_FACE_SIZE_PX = (1400, 140)
_WOOD_GREY_LEVEL = 0.75


@dataclass(frozen=True)
class _PlanningState:
    planner: "sawing.Planner"
    best_plan: "sawing.Plan"
    is_saved: bool


class PlanService:
    """Plans for `mill` if given; else for the mill of the plan saved in `result_directory`.

    The saved plan itself is used while the labels are unchanged. Without one, the mill is
    the preset for the wood that the scan shows.
    """

    def __init__(
        self,
        log: Log,
        transform: SceneTransform,
        locator: DefectLocator,
        mill: "sawing.Mill | None",
        result_directory: Path | None,
    ) -> None:
        self._log, self._transform, self._locator = log, transform, locator
        self._mill, self._result_directory = mill, result_directory
        self._lock = threading.Lock()
        self._state: _PlanningState | None = None

    def get_overview(self) -> JsonObject:
        """Return the best plan, its mill, and the value at each rotation."""
        state = self._get_state()
        plan, mill, curve = state.best_plan, state.best_plan.mill, state.best_plan.curve
        return {
            "best": self._serialize_plan(plan),
            "is_saved": state.is_saved,
            "mill": mill.name,
            "currency": mill.currency,
            "example_prices": mill.example_prices,
            "grades": list(mill.grades),
            "curve": round_values(
                np.column_stack([curve.rotation_deg, curve.value, curve.expected_value])
            ),
            "reason": plan.reason,
            "warnings": list(plan.warnings),
        }

    def get_plan(self, rotation_deg: float) -> JsonObject:
        """Return the boards and cuts of the plan at `rotation_deg`."""
        return self._serialize_plan(self._compute_plan(rotation_deg))

    def get_board_faces(self, rotation_deg: float | None, board_id: int) -> JsonObject:
        """Return both faces of a board of the plan at `rotation_deg`, or of the best plan."""
        plan = self._compute_plan(rotation_deg)
        board = plan.boards[board_id - 1]
        inspection = sawing.inspect_board(board, self._log, plan.mill)
        size_mm = np.multiply(inspection.front.shape, inspection.pixel_mm)
        # Both faces are drawn as seen from the saw with the butt on the left, like the virtual saw.
        origin, back, edge, _, top = self._transform.scan_to_scene(board.corners_mm)[:5]
        is_flipped = np.linalg.det([origin - back, top - origin, edge - origin]) > 0
        images = {}
        for side, labels in (("front", inspection.front), ("back", inspection.back)):
            rows = labels.T[::-1] if is_flipped else labels.T
            face = SliceImage(rows, np.full(rows.shape, _WOOD_GREY_LEVEL))
            images[side] = encode_image_data_url(face.render_sawn_face(_FACE_SIZE_PX))
        cuttings = [
            {
                "side": cutting.side,
                "along_mm": round_values(cutting.along_mm),
                "across_mm": round_values(
                    size_mm[1] - cutting.across_mm[::-1] if is_flipped else cutting.across_mm
                ),
            }
            for cutting in inspection.grading.cuttings
        ]
        return {
            "id": board_id,
            "images": images,
            "size_mm": round_values(size_mm),
            "cuttings": cuttings,
            "poor_face": inspection.grading.poor_face,
        }

    def _get_state(self) -> _PlanningState:
        with self._lock:
            if self._state is None:
                directory = None if self._mill else self._result_directory
                saved_plan = sawing.saved_plan(directory, self._log) if directory else None
                mill = self._mill or sawing.select_mill(self._log, directory).mill
                planner = sawing.Planner(self._log, mill)
                best_plan = saved_plan or planner.find_best_plan()
                self._state = _PlanningState(planner, best_plan, saved_plan is not None)
            return self._state

    def _find_foreign_body_cuts(self, plan: "sawing.Plan") -> tuple[list[bool], bool]:
        """Return whether each cut removes metal or stone, and whether any remains after all."""
        points_mm = np.concatenate([np.empty((0, 3)), *self._locator.foreign_points_mm])
        removes_foreign_body = []
        for cut in plan.cuts:
            first, second, _, fourth = corners_mm = self._transform.scan_to_scene(cut.corners_mm)
            normal = np.cross(second - first, fourth - first)
            angle = np.radians(cut.face_deg)
            normal *= np.sign(normal[1:] @ [np.sin(angle), np.cos(angle)]) / np.linalg.norm(normal)
            fractions = (points_mm[:, 0] - corners_mm[:, 0].min()) / np.ptp(corners_mm[:, 0])
            bows_mm = 4 * cut.bow_mm * fractions * (1 - fractions)
            is_removed = (points_mm - first) @ normal >= bows_mm - cut.kerf_mm / 2
            removes_foreign_body.append(bool(is_removed.any()))
            points_mm = points_mm[~is_removed]
        return removes_foreign_body, len(points_mm) > 0

    def _compute_plan(self, rotation_deg: float | None) -> "sawing.Plan":
        state = self._get_state()
        if rotation_deg is None:
            return state.best_plan
        return state.planner.at(rotation_deg, like=state.best_plan)

    def _serialize_plan(self, plan: "sawing.Plan") -> JsonObject:
        to_scene = self._transform.scan_to_scene
        butt_mm, top_mm = to_scene(plan.axis_mm)
        direction = (top_mm - butt_mm) / (top_mm - butt_mm)[0]
        centre_x_mm = (butt_mm + top_mm)[0] / 2

        def project_to_end_view(scan_points_mm: ArrayLike) -> NDArray[np.float64]:
            """Project along the sawing axis to (y, z) at half the log's length."""
            points_mm = to_scene(scan_points_mm)
            return (points_mm + (centre_x_mm - points_mm[..., :1]) * direction)[..., 1:]

        def serialize_board(board_id: int, board: "sawing.Board") -> JsonObject:
            section_count = 2 if len(board.corners_mm) == 8 else _CURVED_SECTION_COUNT
            sections_mm = board.sample_sections_mm(section_count)[:, _CORNER_ORDER]
            # Curved boards are drawn at half the log's length, where their sections do not overlap.
            nearest_index = np.abs(to_scene(sections_mm)[:, 0, 0] - centre_x_mm).argmin()
            return {
                "id": board_id,
                "grade": board.grade,
                "value": float(board.value),
                "reason": board.reason,
                "nominal_mm": round_values(board.nominal_mm),
                "corners_mm": round_values(to_scene(sections_mm).reshape(-1, 3)),
                "end_view_mm": round_values(project_to_end_view(sections_mm[nearest_index])),
            }

        def serialize_cut_outline(cut: "sawing.Cut") -> Any:
            angle = np.radians(cut.face_deg)
            bow_mm = cut.bow_mm * np.array([np.sin(angle), np.cos(angle)])
            return round_values(project_to_end_view(cut.corners_mm) + bow_mm)

        boards = [serialize_board(*item) for item in enumerate(plan.boards, 1)]
        removes_foreign_body, has_foreign_remainder = self._find_foreign_body_cuts(plan)
        cuts = [
            {name: getattr(cut, name) for name in _CUT_FIELDS}
            | {"boards": list(cut.boards), "end_view_mm": serialize_cut_outline(cut)}
            | {"has_foreign_body": has_foreign_body}
            for cut, has_foreign_body in zip(plan.cuts, removes_foreign_body, strict=True)
        ]
        return {
            "rotation_deg": float(plan.rotation_deg),
            "value": float(plan.value),
            "expected_value": plan.expected_value,
            "machine_settings": {
                units: sawing.format_machine_settings(plan, units) for units in ("mm", "in")
            },
            "pattern": plan.pattern,
            "recovery": float(plan.recovery),
            "boards": boards,
            "cuts": cuts,
            "has_foreign_remainder": has_foreign_remainder,
        }
