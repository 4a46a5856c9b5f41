"""The published method as a detector: superpixel region proposals, classified by the ELM."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ctlog.errors import ModelError
from ctlog.surface.boards.detection.box_ops import Detections, compute_iou
from ctlog.surface.boards.detection.protocol import DetectorInput, TrainingExample
from ctlog.surface.boards.localization import find_board_box
from ctlog.surface.common.array_types import FloatArray, NamedArrays, Pixels
from ctlog.surface.common.shearlet import denoise_image
from ctlog.surface.common.superpixels import compute_superpixel_brightness
from ctlog.surface.defects.classifier import DefectClassifier
from ctlog.surface.defects.elm import DeepElmMethod
from ctlog.utils.progress import Progress

_BACKGROUND_CLASS = "clear"
_SUPERPIXEL_SIZE_PX = 5
_DARKNESS_THRESHOLDS = (0.14, 0.22, 0.34)  # relative to the surrounding wood
_BOX_PADDING_PX = 3.5  # annotated boxes are larger than their defects


@dataclass(frozen=True)
class ElmDetector:
    classifier: DefectClassifier

    @classmethod
    def train(
        cls,
        examples: Iterable[TrainingExample],
        class_count: int,
        backbone: str | None,
        step_count: int | None,
        seed: int,
        progress: Progress,
    ) -> Self:
        method = DeepElmMethod(backbone)
        features, class_names = [], []
        for image, boxes, labels in examples:
            proposals = _propose_boxes(image)
            negatives = proposals[compute_iou(proposals, boxes).max(axis=1, initial=0) < 0.3]
            features += [
                method.extract_features(_crop_box(image.pixels, box))
                for box in (*boxes, *negatives)
            ]
            class_names += [*map(str, labels), *[_BACKGROUND_CLASS] * len(negatives)]
        if len(set(class_names)) < 2 or len(class_names) < 10:
            raise ModelError(
                "Expected at least ten crops in at least two classes, found "
                f"{len(class_names)} in {len(set(class_names))}. Add photos."
            )
        specimen_ids = [""] * len(class_names)
        return cls(
            DefectClassifier.from_features(
                "elm", method, np.stack(features), class_names, specimen_ids, seed
            )
        )

    def detect_defects(self, image: DetectorInput, min_score: float) -> Detections:
        candidates = []
        for box in _propose_boxes(image):
            probabilities = dict(self.classifier.predict(_crop_box(image.pixels, box)).top)
            probabilities.pop(_BACKGROUND_CLASS, None)
            candidates.append([*box, int(next(iter(probabilities))), sum(probabilities.values())])
        rows = np.reshape(sorted(candidates, key=lambda row: -row[5]), (-1, 6))
        rows = rows[rows[:, 5] >= min_score]
        rows = rows[~_find_duplicates(rows[:, :4], max_iou=0.2)]
        return Detections(rows[:, :4], rows[:, 4].astype(np.int64), rows[:, 5])

    def to_state_dict(self) -> tuple[dict[str, Any], NamedArrays]:
        return self.classifier.to_state_dict()

    @classmethod
    def from_state_dict(cls, header: Any, arrays: NamedArrays, backbone: str | None) -> Self:
        return cls(DefectClassifier.from_state_dict(header, arrays, backbone))


def _propose_boxes(image: DetectorInput) -> FloatArray:
    """Return the boxes of connected superpixels darker than the wood, at several thresholds."""
    pixels = denoise_image(image.resize_pixels())
    height, width = pixels.shape[:2]
    superpixel_count = max(height * width // _SUPERPIXEL_SIZE_PX**2, 1)
    brightness = compute_superpixel_brightness(pixels, superpixel_count)
    background = ndimage.median_filter(brightness[::8, ::8], 9, mode="mirror")
    background = background.repeat(8, axis=0).repeat(8, axis=1)[:height, :width]
    x0, y0, x1, y1 = map(int, find_board_box(pixels) or (0, 0, 0, 0))
    darkness = (1 - brightness / background.clip(1))[y0:y1, x0 + 3 : x1 - 3]
    regions = [
        [columns.start + x0 + 3, rows.start + y0, columns.stop + x0 + 3, rows.stop + y0]
        for threshold in (_DARKNESS_THRESHOLDS if darkness.size else ())
        for rows, columns in ndimage.find_objects(ndimage.label(darkness > threshold)[0])
    ]
    boxes = np.reshape(regions, (-1, 4)) + _BOX_PADDING_PX * np.array([-1, -1, 1, 1])
    boxes = boxes[~_find_duplicates(boxes, max_iou=0.8)]
    return boxes.clip(0, np.tile(image.input_size_px, 2)) / image.box_scale


def _find_duplicates(boxes: FloatArray, max_iou: float) -> NDArray[np.bool_]:
    """Return a mask of the boxes whose IoU with an earlier box exceeds `max_iou`."""
    return np.tril(compute_iou(boxes, boxes) > max_iou, -1).any(axis=1)


def _crop_box(pixels: Pixels, box: FloatArray) -> Pixels:
    x0, y0 = np.floor(box[:2]).astype(int)
    x1, y1 = np.ceil(box[2:]).astype(int)
    return pixels[y0:y1, x0:x1]
