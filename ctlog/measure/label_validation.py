"""Validation of label volumes that come from outside ctlog."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctlog.errors import ScanError
from ctlog.labels import Label
from ctlog.spatial.axis_detection import detect_log_axis

_COARSE_SIDE_VOXELS = 128


def validate_labels(labels: ArrayLike) -> NDArray[Any]:
    """Return `labels` as a 3D array, without copying. A 2D array becomes one slice.

    Raises
    ------
    ScanError
        If `labels` is not a non-empty 2D or 3D array of `Label` values.
    """
    array = np.asarray(labels)
    array = array[np.newaxis] if array.ndim == 2 else array
    if array.ndim != 3 or array.size == 0 or array.dtype.kind not in "biuf":
        raise ScanError(
            "Expected labels as a (slice, row, column) array of numbers, "
            f"got {array.dtype} of shape {array.shape}."
        )
    minimum, maximum = array.min(), array.max()
    is_in_range = 0 <= minimum <= maximum <= max(Label)
    if not is_in_range or (array.dtype.kind == "f" and (array % 1).any()):
        names = ", ".join(f"{label.value} {label.name.lower()}" for label in Label)
        raise ScanError(
            f"Expected integer labels ({names}), got values from {minimum} to {maximum}. "
            "Renumber them, or segment the scan if these are its grey values."
        )
    return array


def detect_label_axis(labels: NDArray[Any], spacing_mm: Sequence[float]) -> int:
    """Return the axis of the 3D array `labels` that is parallel to the log."""
    strides = [math.ceil(size / _COARSE_SIDE_VOXELS) for size in labels.shape]
    mask = labels[:: strides[0], :: strides[1], :: strides[2]] != Label.BACKGROUND
    return detect_log_axis(mask, np.multiply(strides, spacing_mm).tolist())
