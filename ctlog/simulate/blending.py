"""Elementwise helpers with which shapes are rasterised without aliasing."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Field = NDArray[np.floating[Any]]


def ramp(signed_distance: ArrayLike, width: ArrayLike) -> Field:
    """Rise linearly from 0 to 1 over `width`, centred where `signed_distance` is zero."""
    alpha: Field = np.asarray(
        np.asarray(signed_distance, np.float32) / np.asarray(width, np.float32)
    )
    alpha += 0.5
    return alpha.clip(0, 1, out=alpha)


def lerp(start: ArrayLike, end: ArrayLike, alpha: Field | float) -> Field:
    """Interpolate linearly: `start` where `alpha` is 0, and `end` where it is 1."""
    base = np.asarray(start, np.float32)
    return base + (np.asarray(end, np.float32) - base) * alpha


def compute_gaussian(offset: Field, width: Field | float) -> Field:
    """Return a bell curve that is 1 at zero `offset`, and 1/e at `width`."""
    return np.exp(-np.minimum(np.square(offset / width), 40))  # denormal results are slow


def subtract_angles(angle_rad: Field, reference_rad: float) -> Field:
    """Return the signed difference, within ±π."""
    difference_rad = angle_rad - np.float32(reference_rad)
    return difference_rad - np.float32(2 * np.pi) * np.rint(difference_rad / np.float32(2 * np.pi))
