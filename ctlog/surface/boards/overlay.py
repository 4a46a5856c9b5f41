"""Rendering of an inspected board's defects, cuts and clear pieces over its photo."""

from io import BytesIO

import numpy as np
from PIL import Image, ImageDraw

from ctlog.surface.boards.board import Board
from ctlog.surface.common.array_types import Pixels
from ctlog.surface.common.image_ops import FONT_SIZE_PX, draw_caption, resize_image

_SHORT_SIDE_PX = 640
_MAX_LONG_SIDE_PX = 30_000
_BOX_COLOUR = "#0050ff"
_OUTLINE_COLOUR = "#00e5ff"
_CUT_COLOUR = "#e00000"
_PIECE_COLOUR = "#00a040"


def resize_to_square_pixels(pixels: Pixels, board: Board) -> Image.Image:
    """Resize the photo to display size, with the board's physical aspect ratio."""
    size = np.multiply(board.size_px, board.pixel_mm or 1)
    width, height = np.rint(size * min(_SHORT_SIDE_PX / size.min(), _MAX_LONG_SIDE_PX / size.max()))
    return Image.fromarray(resize_image(pixels, int(width), int(height)))


def encode_jpeg(image: Image.Image) -> bytes:
    buffer = BytesIO()
    image.save(buffer, "JPEG", quality=85, subsampling=0)
    return buffer.getvalue()


def draw_board_overlay(image: Image.Image, board: Board) -> Image.Image:
    """Return a copy of `image` with the clear pieces, the cuts and the captioned defects."""
    image = image.copy()
    draw = ImageDraw.Draw(image)
    scale = np.divide(image.size, board.size_px)
    length_axis = "xy".index(board.along)

    def get_edge_point(along_mm: float, edge_index: int) -> tuple[float, float]:
        point = np.array(board.box[2 * edge_index : 2 * edge_index + 2])
        point[length_axis] = board.to_px(along_mm)
        x, y = point * scale
        return x, y

    for piece in board.pieces:
        end_points = [get_edge_point(piece.start_mm, 0), get_edge_point(piece.end_mm, 0)]
        draw.line(end_points, _PIECE_COLOUR, 8)
        x, y = get_edge_point((piece.start_mm + piece.end_mm) / 2, 0)
        draw_caption(image, x + 6, y + 6, f"clear {piece.length_mm:.0f} mm", _PIECE_COLOUR)
    for cut_mm in board.cuts_mm:
        draw.line([get_edge_point(cut_mm, 0), get_edge_point(cut_mm, 1)], _CUT_COLOUR, 2)
        draw_caption(image, *get_edge_point(cut_mm, 1), f"cut {cut_mm:.0f}", _CUT_COLOUR)
    caption_height = FONT_SIZE_PX + 4
    for number, defect in reversed(list(enumerate(board.defects, start=1))):
        x0, y0, x1, y1 = np.tile(scale, 2) * defect.box
        draw.rectangle((x0, y0, x1, y1), outline=_BOX_COLOUR, width=2)
        draw.polygon((scale * defect.outline).ravel().tolist(), outline=_OUTLINE_COLOUR)
        text = f"{number} {defect.label} {defect.score:.2f}"
        if defect.length_mm is not None:
            text += f", {defect.length_mm:.0f} x {defect.width_mm:.0f} mm"
        caption_y = y0 - caption_height if y0 > caption_height else y1
        draw_caption(image, x0, caption_y, text, _BOX_COLOUR)
    return image
