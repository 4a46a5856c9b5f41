"""The charts of plan.png: the end view, the view of the last pass, and value against rotation."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection

from ctlog.labels import COLOURS_RGB, Label
from ctlog.log import Log
from ctlog.sawing.output.tables import format_length
from ctlog.sawing.plan import Board, Plan
from ctlog.sawing.search.pose import compute_bow_profile

TEXT_COLOUR, ACCENT_COLOUR = "#222222", "#0050a0"
PALETTE = np.array([(255, 255, 255), *(COLOURS_RGB[label] for label in Label if label)], np.uint8)
LABEL_NAMES = {
    Label.BARK: "bark",
    Label.KNOT: "knot",
    Label.DECAY: "decay",
    Label.SPLIT: "split",
    Label.FOREIGN: "metal or stone",
}

_MAX_DEFECT_POINTS = 40_000
_GOLDEN_RATIO = 0.618  # spreads the points of consecutive runs evenly along them


class _AxisProjection:
    """Projects scan positions along a plan's axis, as seen from the small end."""

    def __init__(self, plan: Plan, log: Log) -> None:
        self._from_scan = log.grain_volume.from_scan
        self._butt_mm, top_mm = self._from_scan(plan.axis_mm)
        self.length_mm = float(top_mm[0] - self._butt_mm[0])
        self._slope = (top_mm - self._butt_mm) / self.length_mm

    def project(self, points_mm: np.ndarray) -> np.ndarray:
        """Return (..., 3) distances to the right of the axis, above it, and from the butt."""
        local_mm = self._from_scan(points_mm) - self._butt_mm
        offsets_mm = local_mm - local_mm[..., :1] * self._slope
        return np.stack([offsets_mm[..., 2], -offsets_mm[..., 1], local_mm[..., 0]], axis=-1)


def draw_end_view(axes: Axes, plan: Plan, log: Log) -> None:
    """Draw the view from the small end. Curved cuts are drawn straight, and the log unbent."""
    projection, last_cut = _AxisProjection(plan, log), plan.cuts[-1] if plan.cuts else None
    bow_mm = last_cut.bow_mm * _get_direction(last_cut.face_deg) if last_cut else np.zeros(2)

    def project(points_mm: np.ndarray, is_unbent: bool = True) -> np.ndarray:
        points = projection.project(points_mm)
        offsets_mm = compute_bow_profile(points[..., 2:] / projection.length_mm) * bow_mm
        return np.asarray(points[..., :2] - offsets_mm * is_unbent)

    ends = project(log.outline_at(np.array([0.02, 0.98]) * log.shape.length_mm))
    axes.fill(*ends[0].T, facecolor="#f4ecdc", edgecolor="#999999", linestyle="--")
    axes.fill(*ends[1].T, facecolor="#eadcbf", edgecolor="#777777")
    extent_mm = 1.17 * float(np.nanmax(np.hypot(*ends.reshape(-1, 2).T)))
    boxes = [
        project(board.corners_mm[[0, 1, 3, 2]], len(board.corners_mm) > 8) for board in plan.boards
    ]
    colours = [_get_grade_colour(plan, board) for board in plan.boards]
    axes.add_collection(
        PolyCollection(boxes, facecolors=colours, edgecolors=TEXT_COLOUR, linewidths=0.8)
    )
    for label in LABEL_NAMES:
        points = project(_sample_label_points_mm(log, label))
        # Metal is outlined. The opacity of other labels decreases with their point count.
        is_metal, alpha = label == Label.FOREIGN, min(max(3000 / (len(points) + 1), 0.3), 0.8)
        axes.plot(
            *points.T, ".", color=PALETTE[label] / 255,
            markersize=9 if is_metal else 1 + 4 * alpha, alpha=1 if is_metal else alpha,
            markeredgewidth=0.5 * is_metal, markeredgecolor=TEXT_COLOUR,
        )  # fmt: skip
    for number, (board, box) in enumerate(zip(plan.boards, boxes, strict=True), start=1):
        edge, (x_mm, y_mm) = box[3] - box[0], box.mean(axis=0)
        angle_deg = (math.degrees(math.atan2(edge[1], edge[0])) + 90) % 180 - 90
        axes.text(
            x_mm, y_mm, f"{number}: {board.grade}", size=8.5, rotation=angle_deg,
            ha="center", va="center", parse_math=False,
        )  # fmt: skip
    for number, cut in enumerate((cut for cut in plan.cuts if cut.set_mm is None), start=1):
        x_mm, y_mm = _get_direction(cut.face_deg) * 0.93 * extent_mm
        axes.text(
            x_mm, y_mm, f"face {number}", size=11, color=ACCENT_COLOUR, weight="bold",
            rotation=(90 - cut.face_deg) % 180 - 90, ha="center", va="center",
        )  # fmt: skip
    kerfs = [project(cut.corners_mm[[0, 3]], bool(cut.bow_mm)) for cut in plan.cuts]
    lines = LineCollection(kerfs, colors=ACCENT_COLOUR, linewidths=0.5, zorder=1.5)
    axes.add_collection(lines).set_clip_path(axes.patches[0])
    axes.set(xlim=(-extent_mm, extent_mm), ylim=(-extent_mm, extent_mm), aspect="equal")
    axes.set_axis_off()
    top_diameter = format_length(log.shape.top_diameter_mm or 0, plan.mill.units)
    axes.set_title(f"From the small end ({top_diameter}), 0° up; the butt is dashed", size=12)


def draw_last_pass(axes: Axes, plan: Plan, log: Log) -> None:
    """Draw the outline of the log and the saw lines of the last pass, along the blades."""
    projection, last_cut = _AxisProjection(plan, log), plan.cuts[-1]
    direction, fractions = _get_direction(last_cut.face_deg), np.linspace(0.01, 0.99, 60)
    along_m = fractions * projection.length_mm / 1000
    outlines = projection.project(log.outline_at(fractions * log.shape.length_mm))
    heights_mm = outlines[..., :2] @ direction
    axes.fill_between(along_m, heights_mm.min(axis=1), heights_mm.max(axis=1), color="#eadcbf")
    for cut in plan.cuts:
        if (cut.saw, cut.face_deg) == (last_cut.saw, last_cut.face_deg):
            line_mm = cut.offset_mm + cut.kerf_mm / 2 + cut.bow_mm * compute_bow_profile(fractions)
            axes.plot(along_m, line_mm, color=ACCENT_COLOUR, linewidth=0.8)
    axes.set_title(
        f"The {last_cut.saw}'s cuts, with the {last_cut.face_deg:g}° face up (m from the butt)",
        size=11,
    )
    axes.set_yticks([])
    axes.margins(x=0)
    axes.spines[["top", "right", "left"]].set_visible(False)


def draw_value_curve(axes: Axes, plan: Plan) -> None:
    """Draw the search's estimates against rotation, and mark the plan."""
    curve, mill = plan.curve, plan.mill
    rotation_deg = [*curve.rotation_deg, 360]
    axes.plot(rotation_deg, curve.value + curve.value[:1], color="#aaaaaa", label="with no error")
    axes.plot(
        rotation_deg, curve.expected_value + curve.expected_value[:1], color=ACCENT_COLOUR, lw=2.5,
        label=f"expected, with a turner error of {mill.turner_error_deg:g}°",
    )  # fmt: skip
    axes.axvline(plan.rotation_deg, color=TEXT_COLOUR, linewidth=0.8)
    axes.plot(
        plan.rotation_deg, plan.value, "o", color=TEXT_COLOUR, clip_on=False,
        label="this plan's boards, with no error",
    )  # fmt: skip
    axes.set(xlim=(0, 360), xticks=range(0, 361, 45))
    axes.set_ylabel(f"Value ({mill.currency})", parse_math=False)
    axes.set_title("Estimated value against the azimuth of the opening face (°)", size=11)
    axes.margins(y=0.3)
    axes.legend(
        loc="lower center", ncols=3, edgecolor="none", framealpha=1, fontsize=8.5, columnspacing=1
    )
    axes.spines[["top", "right"]].set_visible(False)


def _get_direction(azimuth_deg: float) -> np.ndarray:
    return np.array([math.sin(math.radians(azimuth_deg)), math.cos(math.radians(azimuth_deg))])


def _sample_label_points_mm(log: Log, label: Label) -> np.ndarray:
    """Return one scan position per run of `label`, from a subset of the runs unless it is metal."""
    aligned = log.measurements.aligned
    runs = aligned.listed_runs
    runs = runs if label == Label.FOREIGN else runs[:: len(runs) // _MAX_DEFECT_POINTS + 1]
    runs = runs[runs["label"] == label.value]
    fractions = np.arange(len(runs)) * _GOLDEN_RATIO % 1
    columns = runs["start"] + (runs["stop"] - runs["start"] - 1) * fractions
    voxels = np.column_stack([runs["slice"], runs["row"], columns])
    return np.asarray(aligned.frame.to_scan(voxels * aligned.frame.spacing_mm))


def _get_grade_colour(plan: Plan, board: Board) -> tuple[float, float, float]:
    """Return white for a product's top grade to slate for its lowest, which no defect has."""
    grades = plan.mill.get_product(board.product).rules.grades
    rank = grades.index(board.grade) / len(grades) if board.grade in grades else 1
    return 1 - 0.42 * rank, 1 - 0.36 * rank, 1 - 0.28 * rank
