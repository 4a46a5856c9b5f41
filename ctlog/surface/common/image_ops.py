"""Resizing, cropping and captioning of RGB images."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ctlog.surface.common.array_types import Pixels

FONT_SIZE_PX = 15


def resize_image(
    pixels: Pixels, width: int, height: int, box: tuple[float, float, float, float] | None = None
) -> Pixels:
    """Resize the image, or its region `box` (x0, y0, x1, y1), with anti-aliasing."""
    size = (max(width, 1), max(height, 1))
    return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC, box))


def crop_central_square(pixels: Pixels, size_px: int) -> Pixels:
    """Crop the largest centred square, and resize it to `size_px`."""
    height, width = pixels.shape[:2]
    side = min(height, width)
    x, y = (width - side) / 2, (height - side) / 2
    return resize_image(pixels, size_px, size_px, (x, y, x + side, y + side))


def draw_caption(image: Image.Image, x: float, y: float, text: str, background: str) -> None:
    """Draw white text on a filled rectangle, with its position clamped to the image."""
    font = ImageFont.load_default(FONT_SIZE_PX)
    width, height = font.getlength(text) + 6, FONT_SIZE_PX + 4
    x, y = max(min(x, image.width - width), 0), max(min(y, image.height - height), 0)
    draw = ImageDraw.Draw(image)
    draw.rectangle((x, y, x + width, y + height), background)
    draw.text((x + 3, y), text, "white", font)
