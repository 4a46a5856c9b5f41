"""Detection of the board's bounding box and grain direction in a photo."""

import numpy as np
from PIL import Image
from scipy import ndimage

from ctlog.surface.boards.board import Box
from ctlog.surface.common.array_types import Pixels
from ctlog.surface.common.image_ops import resize_image

_MIN_WOOD_RED = 45  # out of 255


def find_board_box(pixels: Pixels) -> Box | None:
    """Return the axis-aligned box of the wood on a dark, grey, white or blue background."""
    height, width = pixels.shape[:2]
    strides = [max(min(size, 1500) // 256, 1) for size in (width, height)]
    subsampled = pixels[:: strides[1], :: strides[0]]
    red, blue = subsampled[..., 0].astype(np.float32), subsampled[..., 2]
    is_wood = (red - blue > 0.12 * red) & (red > _MIN_WOOD_RED)
    if is_wood.mean() < 0.03:  # a greyscale photo, or very pale wood
        is_wood = red > _MIN_WOOD_RED
    if is_wood.mean() < 0.01:
        return None
    is_wood &= red > 0.35 * np.percentile(red[is_wood], 90)
    coverages = (is_wood.mean(axis=0), is_wood.mean(axis=1))
    (x0, x1), (y0, y1) = (
        (np.flatnonzero(coverage >= 0.4 * coverage.max())[[0, -1]] + [0, 1]) * stride
        for coverage, stride in zip(coverages, strides, strict=True)
    )
    return float(x0), float(y0), float(min(x1, width)), float(min(y1, height))


def detect_grain_axis(pixels: Pixels, pixel_aspect: float = 1.0) -> str:
    """Return "x" or "y", whichever has the smaller gradient. `pixel_aspect` is height / width."""
    width, height = pixels.shape[1], pixels.shape[0] * pixel_aspect
    scale = min(256 / min(width, height), 4000 / max(width, height))
    resized = resize_image(pixels, max(round(width * scale), 2), max(round(height * scale), 2))
    grey = np.asarray(Image.fromarray(resized).convert("L"), np.float32)
    # The square root prevents one strong edge, such as the board's end, from dominating.
    y_gradient, x_gradient = (
        np.sqrt(abs(np.diff(ndimage.uniform_filter1d(grey, 64, 1 - axis), axis=axis))).mean()
        for axis in (0, 1)
    )
    if x_gradient == y_gradient:
        return "y" if height >= width else "x"
    return "y" if x_gradient > y_gradient else "x"
