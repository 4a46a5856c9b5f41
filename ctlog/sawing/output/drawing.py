"""plan.png: the settings, the charts, and both faces of each board."""

from functools import cache
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFont, ImageOps

from ctlog.labels import COLOURS_RGB
from ctlog.log import Log
from ctlog.sawing.board_evaluation import Inspection, inspect_board
from ctlog.sawing.output import charts, tables
from ctlog.sawing.plan import Plan

_WIDTH_PX, _HEADER_PX, _MARGIN_PX, _CAPTION_PX, _GAP_PX = 1500, 810, 30, 22, 10
_FACE_PX = (_WIDTH_PX - 3 * _MARGIN_PX) // 2  # represents the log's length
_RIGHT_COLUMN_PX = 2 * _MARGIN_PX + _FACE_PX
_DPI = 100
_WIDTH_SCALE = 1.5  # exaggeration of the faces' width
_WARNING_COLOUR, _NOTE_COLOUR = "#b00020", "#555555"


def draw_plan(plan: Plan, log: Log) -> Image.Image:
    """Return the image that `save_plan` writes as plan.png."""
    px_per_mm, mill = _FACE_PX / log.shape.length_mm, plan.mill
    heights_px = [max(round(board.width_mm * px_per_mm * _WIDTH_SCALE), 2) for board in plan.boards]
    tops_px = _HEADER_PX + np.cumsum([0, *(_CAPTION_PX + px + _GAP_PX for px in heights_px)])
    image = Image.new("RGB", (_WIDTH_PX, int(tops_px[-1]) + _MARGIN_PX), "white")
    image.paste(_draw_charts(plan, log))
    draw = ImageDraw.Draw(image)
    _draw_header(draw, plan)
    rows = zip(plan.boards, tops_px.tolist(), heights_px, strict=False)
    for number, (board, top_px, height_px) in enumerate(rows, start=1):
        size = f"{board.product} {mill.size_name(board.nominal_mm)}".strip()
        caption = f"{number}:  {size},  {board.grade},  {board.value:,.2f} {mill.currency}"
        baseline_px = top_px + _CAPTION_PX - 6
        _draw_text(draw, _MARGIN_PX, baseline_px, caption)
        _draw_text(draw, _RIGHT_COLUMN_PX, baseline_px, board.reason[:110], 9, _NOTE_COLOUR)
        inspection = inspect_board(board, log, mill)
        width_px = max(round(board.length_mm * px_per_mm), 2)
        for left_px, side in ((_MARGIN_PX, "front"), (_RIGHT_COLUMN_PX, "back")):
            position_px = round(left_px + board.start_mm * px_per_mm), top_px + _CAPTION_PX
            image.paste(_draw_face(inspection, side, width_px, height_px), position_px)
    return image


def _draw_header(draw: ImageDraw.ImageDraw, plan: Plan) -> None:
    mill = plan.mill
    rules = " and ".join(dict.fromkeys(product.rules.name for product in mill.products))
    details = f"Mill: {mill.name}. Grades: {rules}; not certified."
    _draw_text(draw, _MARGIN_PX, 42, tables.format_plan_summary(plan), 17 if plan.boards else 13)
    _draw_text(draw, _MARGIN_PX, 68, f"{details} {tables.format_value_details(plan)}")
    _draw_text(draw, _MARGIN_PX, 92, " ".join(plan.warnings)[:170], 11, _WARNING_COLOUR)
    for index, line in enumerate(tables.format_machine_settings(plan)):
        _draw_text(draw, _RIGHT_COLUMN_PX, 628 + 20 * index, line)
    for index, (label, name) in enumerate(charts.LABEL_NAMES.items()):
        colour = "#{:02x}{:02x}{:02x}".format(*COLOURS_RGB[label])
        _draw_text(draw, _RIGHT_COLUMN_PX + 90 * index, 741, "■", 13, colour)
        _draw_text(draw, _RIGHT_COLUMN_PX + 20 + 90 * index, 740, name)
    if not plan.boards:
        return
    note = "In the end view, lighter boards grade higher, and the dots are defects."
    if plan.cuts[-1].bow_mm:
        note += " The bow is straightened."
    _draw_text(draw, _RIGHT_COLUMN_PX, 764, note, 9, _NOTE_COLOUR)
    back_title = "Back, seen through the board."
    if any(board.cuttings for board in plan.boards):
        back_title += " Blue frames are the cuttings."
    _draw_text(draw, _MARGIN_PX, _HEADER_PX - 8, "Front, which faced the saw; butt at the left", 12)
    _draw_text(draw, _RIGHT_COLUMN_PX, _HEADER_PX - 8, back_title, 12)


def _draw_text(
    draw: ImageDraw.ImageDraw,
    x_px: float,
    y_px: float,
    text: str,
    size_pt: float = 10,
    colour: str = charts.TEXT_COLOUR,
) -> None:
    draw.text((x_px, y_px), text, colour, _load_font(size_pt), anchor="ls")


@cache
def _load_font(size_pt: float) -> ImageFont.FreeTypeFont:
    """Load Matplotlib's font for Pillow, which draws captions ten times as fast."""
    path = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
    return ImageFont.truetype(path, size_pt * _DPI / 72)


def _draw_charts(plan: Plan, log: Log) -> Image.Image:
    figure = Figure((_WIDTH_PX / _DPI, _HEADER_PX / _DPI), dpi=_DPI)

    def add_axes(x_px: float, y_px: float, width_px: float, height_px: float) -> Axes:
        left, bottom = x_px / _WIDTH_PX, 1 - (y_px + height_px) / _HEADER_PX
        return figure.add_axes((left, bottom, width_px / _WIDTH_PX, height_px / _HEADER_PX))

    charts.draw_end_view(add_axes(_MARGIN_PX, 135, 630, 630), plan, log)
    if len(plan.curve.rotation_deg) > 1:
        charts.draw_value_curve(add_axes(_RIGHT_COLUMN_PX, 135, _FACE_PX - 10, 220), plan)
    if plan.cuts:
        charts.draw_last_pass(add_axes(_RIGHT_COLUMN_PX, 420, _FACE_PX - 10, 155), plan, log)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba()))


def _draw_face(inspection: Inspection, side: str, width_px: int, height_px: int) -> Image.Image:
    """Downsample with the maximum label per pixel, so that thin splits stay visible."""
    labels = getattr(inspection, side)
    sizes_mm = np.multiply(labels.shape, inspection.pixel_mm)
    for axis, size_px in enumerate((width_px, height_px)):
        starts = np.arange(size_px) * labels.shape[axis] // size_px
        labels = np.maximum.reduceat(labels, starts, axis)
    face = Image.fromarray(charts.PALETTE[labels.T])
    draw = ImageDraw.Draw(face)
    for cutting in inspection.grading.cuttings:
        if cutting.side == side:
            corners = np.transpose([cutting.along_mm, cutting.across_mm]) / sizes_mm
            corners_px = corners * (width_px - 1, height_px - 1)
            draw.rectangle(corners_px.ravel().tolist(), outline=charts.ACCENT_COLOUR)
    return ImageOps.expand(face, 1, "#999999")
