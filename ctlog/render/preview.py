"""preview.png: the page layout, title, legend and warnings."""

import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence

from PIL import Image, ImageDraw

from ctlog.labels import COLOURS_RGB, Label
from ctlog.measure.measurements import LogMeasurements
from ctlog.measure.shape import Shape
from ctlog.mesh import Mesh
from ctlog.render.annotations import TEXT_COLOUR, draw_pith_marker, get_font
from ctlog.render.preview_panels import MARKER_BAND_PX, SECTION_NAMES, Panel, PanelRenderer

_PAGE_WIDTH_PX, _MARGIN_PX, _GAP_PX, _CAPTION_PX, _LINE_PX = 1600, 32, 16, 34, 26
_CONTENT_WIDTH_PX = _PAGE_WIDTH_PX - 2 * _MARGIN_PX
_BACKGROUND_COLOUR, _CAPTION_COLOUR, _WARNING_COLOUR = (20, 22, 26), (160, 165, 172), (255, 196, 70)
_FULL_WIDTH_ASPECT_RATIO = 2.4  # length to diameter, from which a view spans the page


def render_preview(
    measurements: LogMeasurements, meshes: Mapping[str, Mesh], warnings: Sequence[str]
) -> Image.Image:
    """Render a 3D view, a longitudinal section and up to five cross-sections on one page."""
    rows = _render_panel_rows(measurements, meshes)
    warning_lines = [line for warning in warnings for line in textwrap.wrap(warning, 160)]
    top = _MARGIN_PX + 92 + _LINE_PX * len(warning_lines)
    row_heights = [_CAPTION_PX + max(panel.image.height for panel in row) + _GAP_PX for row in rows]
    page_height = top + sum(row_heights) + _MARGIN_PX - _GAP_PX
    page = Image.new("RGB", (_PAGE_WIDTH_PX, page_height), _BACKGROUND_COLOUR)
    draw = ImageDraw.Draw(page)
    title = _format_title(measurements.shape)
    draw.text((_MARGIN_PX, _MARGIN_PX - 4), title, TEXT_COLOUR, get_font(30))
    _draw_legend(draw, measurements, _MARGIN_PX + 58)
    for index, line in enumerate(warning_lines):
        position = (_MARGIN_PX, _MARGIN_PX + 86 + _LINE_PX * index)
        draw.text(position, line, _WARNING_COLOUR, get_font(19))
    for row, row_height in zip(rows, row_heights, strict=True):
        left = _MARGIN_PX
        for panel in row:
            draw.text((left, top + 6), panel.caption, _CAPTION_COLOUR, get_font(19))
            page.paste(panel.image, (left, top + _CAPTION_PX))
            left += panel.image.width + _GAP_PX
        top += row_height
    return page


def _render_panel_rows(
    measurements: LogMeasurements, meshes: Mapping[str, Mesh]
) -> list[list[Panel]]:
    renderer = PanelRenderer(measurements)
    slice_indices, wood_slices = renderer.select_slices(), measurements.frame.wood_slices
    side_px = _compute_column_width(max(len(slice_indices), 3))
    if wood_slices.stop - wood_slices.start == 1:
        return [
            [
                renderer.render_cross_section(slice_indices[0], side_px, "Scan", tinted=False),
                renderer.render_cross_section(slice_indices[0], side_px, "Labels"),
                renderer.render_3d_view(meshes, (side_px, side_px)),
            ]
        ]
    cross_sections = [
        renderer.render_cross_section(
            index, side_px, f"{name}  {renderer.compute_height_mm(index):.0f} mm"
        )
        for name, index in zip(SECTION_NAMES, slice_indices, strict=False)
    ]
    aspect_ratio = measurements.shape.length_mm / renderer.span_mm
    if aspect_ratio < _FULL_WIDTH_ASPECT_RATIO:
        size = (_compute_column_width(2), 560)
        view_3d = renderer.render_3d_view(meshes, size)
        return [
            [view_3d, renderer.render_longitudinal_section(size, slice_indices)],
            cross_sections,
        ]
    height = min(round(_CONTENT_WIDTH_PX / aspect_ratio), 420) + 2 * MARKER_BAND_PX
    return [
        [renderer.render_3d_view(meshes, (_CONTENT_WIDTH_PX, height + 110))],
        [renderer.render_longitudinal_section((_CONTENT_WIDTH_PX, height), slice_indices)],
        cross_sections,
    ]


def _compute_column_width(column_count: int) -> int:
    return (_CONTENT_WIDTH_PX - _GAP_PX * (column_count - 1)) // column_count


def _format_title(shape: Shape) -> str:
    is_long = shape.length_mm >= 500
    length = f"{shape.length_mm / 1000:.2f} m" if is_long else f"{shape.length_mm:.3g} mm"
    phrases = [f"{length} long"]
    if shape.taper_mm_per_m is not None:
        phrases += [
            f"{shape.butt_diameter_mm:.0f} to {shape.top_diameter_mm:.0f} mm under bark",
            f"taper {shape.taper_mm_per_m:.0f} mm/m",
            f"sweep {shape.sweep_mm:.0f} mm",
        ]
    elif shape.mid_diameter_mm:
        phrases.append(f"{shape.mid_diameter_mm:.0f} mm under bark")
    return ", ".join(phrases)


def _draw_legend(draw: ImageDraw.ImageDraw, measurements: LogMeasurements, y: int) -> None:
    counts = Counter(defect.kind for defect in measurements.defects)
    foreign = counts["foreign"] or (0 if measurements.metadata.foreign_checked else "not checked")
    entries = {
        Label.KNOT: f"knots: {counts['knot']}",
        Label.DECAY: f"decay: {counts['decay']}",
        Label.SPLIT: f"splits: {counts['split']}",
        Label.BARK: f"bark (pockets: {counts['bark_pocket']})",
        Label.FOREIGN: f"metal or stone: {foreign}",
    }
    x, font = float(_MARGIN_PX), get_font(21)
    for label, text in entries.items():
        draw.rounded_rectangle((x, y - 9, x + 18, y + 9), 4, COLOURS_RGB[label])
        draw.text((x + 28, y), text, TEXT_COLOUR, font, "lm")
        x += draw.textlength(text, font) + 64
    draw_pith_marker(draw, x + 9, y)
    draw.text((x + 28, y), "pith", TEXT_COLOUR, font, "lm")
