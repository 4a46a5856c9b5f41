"""Average precision, recall and precision of detected boxes."""

from collections.abc import Collection, Sequence

import numpy as np

from ctlog.surface.boards.detection.box_ops import Detections, compute_iou
from ctlog.surface.common.array_types import FloatArray, IndexArray

MIN_MATCH_IOU = 0.5


def compute_detection_metrics(
    detections: Sequence[Detections],
    ground_truth: Sequence[tuple[FloatArray, IndexArray]],
    labels: Collection[int],
) -> dict[str, float | None]:
    """Return the metrics for `labels` merged into one class, given (boxes, labels) per photo.

    Average precision is the all-point interpolated area under the precision-recall curve.
    """
    scores, matches, true_count = [], [], 0
    for predicted, (true_boxes, true_labels) in zip(detections, ground_truth, strict=True):
        true_boxes = true_boxes[np.isin(true_labels, list(labels))]
        is_selected = np.isin(predicted.labels, list(labels))
        scores += list(predicted.scores[is_selected])
        matches += _match_boxes(predicted.boxes[is_selected], true_boxes)
        true_count += len(true_boxes)
    is_match = np.array(matches, bool)[np.argsort(-np.array(scores), kind="stable")]
    precision = is_match.cumsum() / np.arange(1, len(is_match) + 1)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return {
        "true": true_count,
        "found": len(is_match),
        "average_precision": float(envelope[is_match].sum() / true_count) if true_count else None,
        "recall": float(is_match.sum() / true_count) if true_count else None,
        "precision": float(is_match.mean()) if len(is_match) else None,
    }


def _match_boxes(boxes: FloatArray, true_boxes: FloatArray) -> list[bool]:
    """Greedily match each box, in order, to the unmatched true box with the highest IoU."""
    is_unmatched = np.ones(len(true_boxes), bool)
    matches = []
    for iou in compute_iou(boxes, true_boxes):
        matches.append(bool((iou * is_unmatched).max(initial=0) >= MIN_MATCH_IOU))
        if matches[-1]:
            is_unmatched[(iou * is_unmatched).argmax()] = False
    return matches
