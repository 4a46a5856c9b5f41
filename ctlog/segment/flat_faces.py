"""Count the sawn or split faces of a cross-section, which identify a half log or a cant."""

import numpy as np
from numpy.typing import NDArray

_OUTLINE_POINTS, _DIRECTION_COUNT = 120, 360
_TOLERANCE_FRACTION = 0.03  # of the mean radius
# The angle that a flat face subtends at the centre. It is 28° for a circle, 62° for an ellipse with
# an axis ratio of 2, and 90° for a square.
_MIN_FACE_DEG = 72


def count_flat_faces(mask: NDArray[np.bool_], pixel_mm: tuple[float, float]) -> int:
    """Return the number of long, straight parts of the outline of `mask`, away from its border."""
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    if not len(rows):
        return 0
    last_row, last_column = mask.shape[0] - 1, mask.shape[1] - 1
    points = np.vstack(
        [
            np.column_stack([rows, mask.argmax(axis=1)[rows]]),
            np.column_stack([rows, last_column - mask[:, ::-1].argmax(axis=1)[rows]]),
            np.column_stack([mask.argmax(axis=0)[columns], columns]),
            np.column_stack([last_row - mask[::-1].argmax(axis=0)[columns], columns]),
        ]
    )
    is_on_border = ((points == 0) | (points == (last_row, last_column))).any(axis=1)
    offsets_mm = (points - points.mean(axis=0)) * pixel_mm
    sectors = np.floor(np.arctan2(*offsets_mm.T) / (2 * np.pi) * _OUTLINE_POINTS)
    _, selected = np.unique(sectors, return_index=True)
    offsets_mm, is_on_border = offsets_mm[selected], is_on_border[selected]

    angles_rad = np.linspace(0, 2 * np.pi, _DIRECTION_COUNT, endpoint=False)
    heights_mm = np.column_stack([np.cos(angles_rad), np.sin(angles_rad)]) @ offsets_mm.T
    tolerance_mm = max(_TOLERANCE_FRACTION * np.hypot(*offsets_mm.T).mean(), 1.2 * max(pixel_mm))
    is_on_tangent = heights_mm > heights_mm.max(axis=1, keepdims=True) - tolerance_mm
    is_flat = (is_on_tangent & ~is_on_border).sum(axis=1) * 360 / _OUTLINE_POINTS >= _MIN_FACE_DEG
    # Directions within 15° of each other belong to one face.
    is_near_flat = np.any([np.roll(is_flat, shift) for shift in range(15)], axis=0)
    return int((is_near_flat & ~np.roll(is_near_flat, 1)).sum())
