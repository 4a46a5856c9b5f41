"""Operations on bounding boxes, stored as rows of (x0, y0, x1, y1)."""

from dataclasses import dataclass

import numpy as np

from ctlog.surface.common.array_types import FloatArray, IndexArray


@dataclass(frozen=True)
class Detections:
    """The detections in one photo, by descending score."""

    boxes: FloatArray
    labels: IndexArray
    scores: FloatArray


def compute_areas(boxes: FloatArray) -> FloatArray:
    return (boxes[..., 2:] - boxes[..., :2]).clip(0).prod(axis=-1)


def compute_intersection_areas(boxes_a: FloatArray, boxes_b: FloatArray) -> FloatArray:
    """Return the pairwise intersection areas, of shape (len(boxes_a), len(boxes_b))."""
    corner_min = np.maximum(boxes_a[:, None, :2], boxes_b[None, :, :2])
    corner_max = np.minimum(boxes_a[:, None, 2:], boxes_b[None, :, 2:])
    return (corner_max - corner_min).clip(0).prod(axis=-1)


def compute_iou(boxes_a: FloatArray, boxes_b: FloatArray) -> FloatArray:
    """Return the pairwise intersection over union, of shape (len(boxes_a), len(boxes_b))."""
    intersection = compute_intersection_areas(boxes_a, boxes_b)
    union = compute_areas(boxes_a)[:, None] + compute_areas(boxes_b) - intersection
    return intersection / np.maximum(union, 1e-9)
