"""The position, orientation and scale of a board in its photo."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ctlog.surface.boards.board import Box
from ctlog.surface.boards.camera import Camera, Pair
from ctlog.surface.boards.detection.protocol import DetectorInput
from ctlog.surface.boards.localization import detect_grain_axis, find_board_box
from ctlog.surface.common.array_types import FloatArray, Pixels
from ctlog.surface.common.image_io import PhotoError

MAX_INPUT_PIXELS = 12_000_000
_UNKNOWN_SCALE_WARNING = (
    "The pixel size is unknown, so there are no sizes, cuts or grade. Pass --pixel-mm, or the "
    "board's width with --width-mm."
)


@dataclass(frozen=True)
class BoardImageGeometry:
    """`board_box` and `pixel_mm` are in the photo's axes, `input_offset` in the detector's."""

    along: str
    board_box: Box | None
    pixel_mm: Pair | None
    detector_input: DetectorInput
    input_offset: FloatArray  # (x, y, x, y) of the detector input's origin
    warnings: tuple[str, ...]

    def to_board_mm(self, points_px: Any) -> FloatArray:
        """Convert (x, y) points of the photo to (across, along) positions on the board."""
        assert self.board_box and self.pixel_mm
        points_mm = (np.reshape(points_px, (-1, 2)) - self.board_box[:2]) * self.pixel_mm
        return align_axes(points_mm, self.along)


def get_image_size(pixels: Pixels) -> Pair:
    return pixels.shape[1], pixels.shape[0]


def align_axes(values: Any, along: str) -> Any:
    """Swap x and y in a pair, a box or an array of them, if `along` is "x"."""
    if along == "y":
        return values
    if isinstance(values, tuple):
        return tuple(values[index ^ 1] for index in range(len(values)))
    return values[..., np.arange(values.shape[-1]) ^ 1]


def estimate_image_geometry(
    camera: Camera,
    pixels: Pixels,
    pixel_mm: Pair | None,
    width_mm: float | None = None,
    along: str | None = None,
) -> BoardImageGeometry:
    size_px = get_image_size(pixels)
    # A frame from the model's camera may have been rotated, so both axes are tested.
    axes = [along] if along else ["x", "y"] if camera.is_transposed else ["y", "x"]
    camera_axis = next(
        (axis for axis in axes if camera.estimate_resolution_ratio(align_axes(size_px, axis))), None
    )
    pixel_aspect = pixel_mm[1] / pixel_mm[0] if pixel_mm else 1
    along = along or camera_axis or detect_grain_axis(pixels, pixel_aspect)
    board_box = find_board_box(pixels)
    left, top, right, bottom = align_axes(board_box or (0, 0, *size_px), along)

    warnings = [] if board_box else ["No wood was detected in the photo."]
    camera_pixel_mm = None
    if camera_axis and camera.pixel_mm:
        resolution_ratio = camera.estimate_resolution_ratio(align_axes(size_px, along))
        camera_pixel_mm = np.divide(camera.pixel_mm, resolution_ratio or 1)
    if width_mm:
        aspect = np.ones(2) if camera_pixel_mm is None else camera_pixel_mm / camera_pixel_mm[0]
        pixel_mm = align_axes(tuple((aspect * width_mm / (right - left)).tolist()), along)
    elif not pixel_mm and camera_pixel_mm is not None:
        pixel_mm = align_axes(tuple(camera_pixel_mm.tolist()), along)
        warnings.append(
            "Sizes assume pixels of {:g} × {:g} mm, as in the model's training photos. Pass "
            "--pixel-mm for another camera.".format(*pixel_mm or ())
        )
    elif not pixel_mm:
        warnings.append(_UNKNOWN_SCALE_WARNING)

    aligned = pixels if along == "y" else pixels.swapaxes(0, 1)
    scale = camera.compute_input_scale(
        get_image_size(aligned), pixel_mm and align_axes(pixel_mm, along), right - left
    )
    offset = np.zeros(4)
    if not camera_axis:  # crop the background, which differs from that of the training photos
        aligned = aligned[int(top) : int(bottom), int(left) : int(right)]
        offset += [left, top, left, top]
    width, height = np.maximum(np.rint(scale * get_image_size(aligned)), 16).astype(int).tolist()
    if width * height > MAX_INPUT_PIXELS:
        raise PhotoError(
            f"Expected at most {MAX_INPUT_PIXELS // 10**6} megapixels at the model's scale, got "
            f"{width} × {height}. Check the pixel size, or inspect the board in sections."
        )
    if scale.max() > 2.5:
        warnings.append(
            "The photo's resolution is much lower than the model's: small defects will be missed."
        )
    detector_input = DetectorInput(aligned, (width, height))
    return BoardImageGeometry(along, board_box, pixel_mm, detector_input, offset, tuple(warnings))
