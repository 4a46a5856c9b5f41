"""The camera of a board model's training photos, and the scale at which its detector runs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ctlog.surface.common.array_types import FloatArray
from ctlog.surface.common.image_io import PhotoError

type Pair = tuple[float, float]  # x, y

_MEDIAN_DEFECT_SIZE_PX = 20  # at the detector's scale
_MAX_INPUT_PIXELS = 1_000_000  # per frame


@dataclass(frozen=True)
class Camera:
    """All pairs refer to a frame with the board's length on the y axis."""

    frame_size_px: Pair
    input_size_px: Pair  # the size of a frame at the detector's scale
    pixel_mm: Pair | None
    is_transposed: bool  # whether the camera's files have the board's length on the x axis

    @classmethod
    def from_dataset(
        cls,
        image_sizes_px: Sequence[Pair],
        relative_box_sizes: FloatArray,
        pixel_mm: Pair | None,
        is_transposed: bool,
    ) -> Self:
        """Choose the scale at which the median box measures `_MEDIAN_DEFECT_SIZE_PX`."""
        frame_size = np.array(Counter(image_sizes_px).most_common(1)[0][0], float)
        median_box_size = np.median(relative_box_sizes, axis=0)
        input_size = np.minimum(_MEDIAN_DEFECT_SIZE_PX / median_box_size, frame_size)
        input_size *= min((_MAX_INPUT_PIXELS / input_size.prod()) ** 0.5, 1)
        return cls(_to_pair(frame_size), _to_pair(input_size.round()), pixel_mm, is_transposed)

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        pixel_mm = fields["pixel_mm"] and _to_pair(fields["pixel_mm"])
        frame_size, input_size = _to_pair(fields["frame_px"]), _to_pair(fields["working_px"])
        return cls(frame_size, input_size, pixel_mm, fields["turned"])

    def to_dict(self) -> dict[str, Any]:
        """Return the `camera` entry of a model file's header."""
        return {
            "frame_px": self.frame_size_px,
            "working_px": self.input_size_px,
            "pixel_mm": self.pixel_mm,
            "turned": self.is_transposed,
        }

    def estimate_resolution_ratio(self, size_px: Pair) -> float | None:
        """Return a photo's resolution relative to this camera's, or None if it does not match.

        A matching photo is a frame with another width or length, or a resized complete frame.
        """
        x_ratio, y_ratio = np.divide(size_px, self.frame_size_px)
        if x_ratio == 1 or (y_ratio == 1 and 0.5 <= x_ratio <= 1.1):
            return 1.0
        return float(y_ratio) if abs(x_ratio / y_ratio - 1) < 0.01 else None

    def compute_input_scale(
        self, size_px: Pair, pixel_mm: Pair | None, board_width_px: float
    ) -> FloatArray:
        """Return the (x, y) factors from photo pixels to detector input pixels."""
        native_scale = np.divide(self.input_size_px, self.frame_size_px)
        if pixel_mm and self.pixel_mm:
            return native_scale * pixel_mm / self.pixel_mm
        if resolution_ratio := self.estimate_resolution_ratio(size_px):
            return native_scale / resolution_ratio
        # The scale is unknown: assume square pixels, and a board 90% as wide as a frame.
        isotropic_scale = native_scale / (self.pixel_mm or 1)
        return isotropic_scale / isotropic_scale[0] * 0.9 * self.input_size_px[0] / board_width_px


def _to_pair(values: FloatArray) -> Pair:
    return float(values[0]), float(values[1])


def validate_pixel_mm(pixel_mm: float | Sequence[float] | None) -> Pair | None:
    if pixel_mm is None:
        return None
    sizes_mm = np.atleast_1d(np.asarray(pixel_mm, float))
    if sizes_mm.shape not in ((1,), (2,)) or not ((sizes_mm >= 0.005) & (sizes_mm <= 10)).all():
        raise PhotoError(
            f"Expected pixel_mm as X,Y or one number, from 0.005 to 10, got {pixel_mm}. "
            "Divide the board's width in mm by its width in pixels."
        )
    return _to_pair(sizes_mm[[0, -1]])
