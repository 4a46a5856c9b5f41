"""An anchor-free detection network on three ResNet stages, and the decoding of its output.

The objectness score is independent of the class, so ambiguity between a live and a dead knot
does not lower the knot's score.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components
from torch import Tensor, nn
from torch.nn import functional

from ctlog.surface.boards.detection.box_ops import (
    Detections,
    compute_areas,
    compute_intersection_areas,
    compute_iou,
)
from ctlog.surface.common.array_types import FloatArray, Pixels
from ctlog.surface.common.resnet import ResNetTrunk, create_conv_bn

CELL_SIZE_PX = 4
_HEAD_WIDTH = 48
_BASE_DISTANCE_PX = 8.0  # from a cell to its box's sides, for a network output of 0
_SUPPRESSION_IOU = 0.3
_VOTING_IOU = 0.55
_MAX_CANDIDATE_COUNT = 20_000


class DetectionNet(ResNetTrunk):
    """Outputs per cell: the objectness logit, four log distances to box sides, and class logits.

    `taps` and `mixes` are the lateral and top-down convolutions of a feature pyramid. The
    submodule names are keys in stored model files, and must not be renamed.
    """

    def __init__(self, class_count: int, widths: Sequence[int], depths: Sequence[int]) -> None:
        super().__init__(widths, depths)
        self.class_count, self.widths, self.depths = class_count, list(widths), list(depths)
        self.taps = nn.ModuleList(create_conv_bn(width, _HEAD_WIDTH, 1) for width in widths[1:])
        self.mixes = nn.ModuleList(create_conv_bn(_HEAD_WIDTH, _HEAD_WIDTH) for _ in range(3))
        self.head = nn.Conv2d(_HEAD_WIDTH, 5 + class_count, 1)
        with torch.no_grad():
            self.head.weight.mul_(0.1)
            self.head.get_parameter("bias")[0] = -4.0  # the prior: few cells contain a defect

    def forward(self, x: Tensor) -> Tensor:
        stage_outputs = zip(self.taps, self.iter_stage_outputs(x), strict=True)
        pyramid = [lateral(feature_map) for lateral, feature_map in stage_outputs]
        x = pyramid.pop()
        for convolution in self.mixes:
            if pyramid:
                finer_level = pyramid.pop()
                x = functional.interpolate(x, finer_level.shape[2:]) + finer_level
            x = convolution(x).relu_()
        with torch.autocast("cpu", enabled=False):
            output: Tensor = self.head(x.float())
        return output


def normalise_by_wood_colour(pixels: Pixels) -> NDArray[np.float32]:
    """Divide by the median wood colour, which removes exposure and white balance."""
    samples = pixels[::4, ::4].reshape(-1, 3)
    brightness = samples.sum(axis=1)
    wood_colour = np.median(samples[brightness >= 0.5 * np.percentile(brightness, 97)], axis=0)
    return pixels / np.maximum(wood_colour, 16).astype(np.float32)


def standardise_input(colour_ratios: Tensor) -> Tensor:
    return ((colour_ratios - 0.9) * 3.5).contiguous(memory_format=torch.channels_last)


def decode_cell_boxes(output: Tensor) -> Tensor:
    """Return each cell's predicted box, as (images, rows, columns, 4)."""
    rows, columns = ((torch.arange(count) + 0.5) * CELL_SIZE_PX for count in output.shape[2:])
    x, y = torch.meshgrid(columns, rows, indexing="xy")
    distances = _BASE_DISTANCE_PX * output[:, 1:5].permute(0, 2, 3, 1).clamp(max=5).exp()
    return torch.stack([x, y, x, y], dim=-1) + distances * torch.tensor([-1, -1, 1, 1])


def decode_detections(output: Tensor, min_score: float) -> Detections:
    """Apply non-maximum suppression with box voting to the output for one image."""
    scores = output[0, 0].sigmoid().flatten().double().numpy()
    cells = np.flatnonzero(scores >= min(min_score, 0.1))
    cells = cells[np.argsort(-scores[cells], kind="stable")[:_MAX_CANDIDATE_COUNT]]
    scores = scores[cells]
    boxes = decode_cell_boxes(output).reshape(-1, 4).double().numpy()[cells]
    class_probabilities = output[0, 5:].flatten(1).T[cells].softmax(dim=1).numpy()
    is_active = scores >= min_score
    rows = []
    while is_active.any():
        best_index = int(is_active.argmax())
        weights = scores**2 * (compute_iou(boxes[[best_index]], boxes)[0] > _VOTING_IOU)
        box = np.average(boxes, axis=0, weights=weights)[None]
        label = int((weights @ class_probabilities).argmax())
        smaller_areas = np.minimum(compute_areas(boxes), compute_areas(box))
        is_nested = compute_intersection_areas(box, boxes)[0] > 0.6 * smaller_areas
        is_active &= compute_iou(box, boxes)[0] < _SUPPRESSION_IOU
        is_active &= ~(is_nested & (class_probabilities.argmax(axis=1) == label))
        is_active[best_index] = False
        rows.append([*box[0], label, scores[best_index]])
    return _merge_elongated_boxes(np.reshape(rows, (-1, 6)))


def is_elongated(box: FloatArray) -> bool:
    """Return whether the box is long and narrow along the board, as for cracks, pith and resin."""
    return bool(box[3] - box[1] > max(2.5 * (box[2] - box[0]), 36))


def _merge_elongated_boxes(rows: FloatArray) -> Detections:
    """Merge overlapping elongated rows of (box, label, score), keeping the best label and score."""
    indices = np.flatnonzero([is_elongated(row) for row in rows])
    boxes = rows[indices, :4]
    narrowed = boxes + np.outer(boxes[:, 2] - boxes[:, 0], [0.25, 0, -0.25, 0])
    adjacency = compute_intersection_areas(narrowed, narrowed) > 0
    group_count, group_ids = connected_components(adjacency, directed=False)
    keep_mask = np.ones(len(rows), bool)
    for group_id in range(group_count):
        best_index, *other_indices = indices[group_ids == group_id]
        members = rows[[best_index, *other_indices]]
        rows[best_index, :4] = [*members[:, :2].min(axis=0), *members[:, 2:4].max(axis=0)]
        keep_mask[other_indices] = False
    return Detections(rows[keep_mask, :4], rows[keep_mask, 4].astype(np.int64), rows[keep_mask, 5])
