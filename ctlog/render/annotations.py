"""Fonts, colours and markers that the preview's panels share."""

import math
from functools import cache

from PIL import ImageDraw, ImageFont

TEXT_COLOUR = (236, 236, 232)


@cache
def get_font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Return Pillow's bundled font at `size` pixels."""
    return ImageFont.load_default(size)


def draw_pith_marker(draw: ImageDraw.ImageDraw, x: float, y: float) -> None:
    """Draw a ring that is visible on light and dark backgrounds."""
    draw.circle((x, y), 6, outline=(0, 0, 0), width=4)
    draw.circle((x, y), 5, outline=TEXT_COLOUR, width=2)


def draw_scale_bar(
    draw: ImageDraw.ImageDraw, image_height: int, mm_per_px: float, max_length_px: float
) -> None:
    """Draw a bar of 1, 2 or 5 times a power of ten, in the lower left corner."""
    max_length_mm = max_length_px * mm_per_px
    decade = 10 ** math.floor(math.log10(max_length_mm))
    length_mm = max(factor * decade for factor in (1, 2, 5) if factor * decade <= max_length_mm)
    y = image_height - 8
    draw.line((8, y, 8 + length_mm / mm_per_px, y), TEXT_COLOUR, 3)
    text = f"{length_mm:g} mm"
    draw.text((8, y - 5), text, TEXT_COLOUR, get_font(15), "ls", stroke_width=2, stroke_fill=0)
