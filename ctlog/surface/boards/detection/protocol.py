"""The interface between `BoardInspector` and a defect detector."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from ctlog.surface.boards.detection.box_ops import Detections
from ctlog.surface.common.array_types import FloatArray, IndexArray, NamedArrays, Pixels
from ctlog.surface.common.image_ops import resize_image
from ctlog.utils.progress import Progress


@dataclass(frozen=True)
class DetectorInput:
    """A photo with the board's length on the y axis, and its size at the detector's scale."""

    pixels: Pixels
    input_size_px: tuple[int, int]

    @property
    def box_scale(self) -> FloatArray:
        """The (x, y, x, y) factors from `pixels` to the detector's scale."""
        return np.tile(np.divide(self.input_size_px, self.pixels.shape[1::-1]), 2)

    def resize_pixels(self) -> Pixels:
        return resize_image(self.pixels, *self.input_size_px)

    def clip_boxes(self, boxes: FloatArray) -> FloatArray:
        return boxes.clip(0, np.tile(self.pixels.shape[1::-1], 2))


type TrainingExample = tuple[DetectorInput, FloatArray, IndexArray]  # image, boxes, labels


class Detector(Protocol):
    """All boxes are in the coordinates of `DetectorInput.pixels`."""

    @classmethod
    def train(
        cls,
        examples: Iterable[TrainingExample],
        class_count: int,
        backbone: str | None,
        step_count: int | None,
        seed: int,
        progress: Progress,
    ) -> Self: ...

    def detect_defects(self, image: DetectorInput, min_score: float) -> Detections: ...

    def to_state_dict(self) -> tuple[dict[str, Any], NamedArrays]: ...

    @classmethod
    def from_state_dict(cls, header: Any, arrays: NamedArrays, backbone: str | None) -> Self: ...
