"""Rendering and saving of a species prediction's attribution map."""

from itertools import count
from pathlib import Path

import numpy as np
from PIL import Image

from ctlog.surface.common.array_types import Features, Pixels
from ctlog.surface.common.image_ops import FONT_SIZE_PX, crop_central_square, draw_caption
from ctlog.utils.atomic_write import atomic_write

_PANEL_SIZE_PX = 448


def draw_attribution_map(pixels: Pixels, attribution: Features, caption: str) -> Image.Image:
    """Draw the photo's central square, and beside it a copy highlighted by `attribution`."""
    square = crop_central_square(pixels, _PANEL_SIZE_PX)
    low, high = np.percentile(attribution, [20, 98])
    normalised = (attribution - low) / (high - low) if high > low else np.ones_like(attribution)
    upsampled = Image.fromarray(normalised.astype(np.float32)).resize(square.shape[:2])
    alpha = np.asarray(upsampled).clip(0, 1)[..., None]
    highlighted = (square * (0.25 + 0.6 * alpha) + alpha**2 * [110, 60, 0]).clip(0, 255)
    image = Image.new("RGB", (2 * _PANEL_SIZE_PX, _PANEL_SIZE_PX + FONT_SIZE_PX + 8))
    image.paste(Image.fromarray(np.hstack([square, highlighted.astype(np.uint8)])))
    draw_caption(image, 0, _PANEL_SIZE_PX + 2, caption, "black")
    draw_caption(image, _PANEL_SIZE_PX, 0, "bright: supports the first species", "black")
    return image


def save_attribution_image(image: Image.Image, output_directory: Path, stem: str) -> None:
    """Write `STEM.looked.png`, with a numeric suffix if photos share a file name."""
    output_directory.mkdir(parents=True, exist_ok=True)
    suffixes = ("" if number == 1 else f"-{number}" for number in count(1))
    paths = (output_directory / f"{stem}{suffix}.looked.png" for suffix in suffixes)
    with atomic_write(next(path for path in paths if not path.exists())) as temporary_path:
        image.save(temporary_path, "PNG", compress_level=1)
