"""Segmentation of a defect inside its bounding box, from SLIC superpixels."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import ConvexHull
from skimage.segmentation import slic

from ctlog.surface.common.array_types import FloatArray, Pixels
from ctlog.surface.common.image_ops import resize_image

_MASK_SIZE_PX = 40
_SUPERPIXEL_COUNT = 100
_THRESHOLD_FRACTION = 0.35  # of the contrast between the surrounding wood and the defect
_MARGIN_FRACTION = 0.12  # of the box size, on each side


def compute_superpixel_brightness(pixels: Pixels, superpixel_count: int) -> FloatArray:
    """Return, per pixel, the mean brightness of its superpixel."""
    segments = slic(pixels, superpixel_count, compactness=12, max_num_iter=4, start_label=0)
    sums = np.bincount(segments.ravel(), pixels.mean(axis=2).ravel())
    return (sums / np.bincount(segments.ravel()).clip(1))[segments]


def segment_defect(crop: Pixels) -> NDArray[np.bool_]:
    """Return the mask of superpixels darker than the border, or a full mask if there are none."""
    resized = resize_image(crop, _MASK_SIZE_PX, _MASK_SIZE_PX)
    brightness = compute_superpixel_brightness(resized, _SUPERPIXEL_COUNT)
    border = np.concatenate([brightness[[0, -1]], brightness[:, [0, -1]]], axis=None)
    darkness = np.percentile(border, 60) - brightness
    contrast = np.percentile(darkness[8:-8, 8:-8], 85)
    components, component_count = ndimage.label(darkness > max(_THRESHOLD_FRACTION * contrast, 1))
    if not component_count:
        return np.ones(brightness.shape, bool)
    centrality = np.outer(*[np.hanning(_MASK_SIZE_PX + 2)[1:-1]] * 2)
    weights = np.bincount(components.ravel(), (darkness * centrality).ravel())[1:]
    selected_ids = 1 + np.flatnonzero(weights > weights.max() / 4)
    return ndimage.binary_fill_holes(np.isin(components, selected_ids))


def find_defect_outline(pixels: Pixels, box: FloatArray) -> FloatArray:
    """Return the (x, y) vertices of the convex hull of the defect in the non-empty `box`."""
    box_min, box_max = box[:2], box[2:]
    margin = _MARGIN_FRACTION * (box_max - box_min)
    start = np.floor(box_min - margin).clip(0).astype(int)
    end = np.minimum(np.ceil(box_max + margin), pixels.shape[1::-1]).astype(int)
    rows, columns = np.nonzero(segment_defect(pixels[start[1] : end[1], start[0] : end[0]]))
    cell_size = (end - start) / _MASK_SIZE_PX
    cells = start + np.column_stack([columns, rows]) * cell_size
    is_inside = ((cells + cell_size > box_min) & (cells < box_max)).all(axis=1)
    if not is_inside.any():
        return box[[[0, 1], [2, 1], [2, 3], [0, 3]]]
    corners = cells[is_inside, None] + cell_size * [[0, 0], [1, 0], [1, 1], [0, 1]]
    points = corners.reshape(-1, 2).clip(box_min, box_max)
    return points[ConvexHull(points, qhull_options="QJ").vertices]


def compute_polygon_area(vertices: FloatArray) -> float:
    x, y = vertices.T
    return abs(float(x @ np.roll(y, 1) - y @ np.roll(x, 1))) / 2
