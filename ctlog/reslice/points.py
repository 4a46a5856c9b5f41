"""Nearest-neighbour lookup of labels at arbitrary positions."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctlog.compute.jit import jit_no_alloc
from ctlog.errors import CtlogError


def sample_nearest_labels(
    labels: NDArray[np.uint8], spacing_mm: Sequence[float], points_mm: ArrayLike
) -> NDArray[np.uint8]:
    """Return the label of the voxel nearest to each position.

    Parameters
    ----------
    labels, spacing_mm
        A 3D label volume and its voxel spacing.
    points_mm
        (..., 3) positions, each index × spacing.

    Returns
    -------
    ndarray
        Labels of shape (...). A position outside the grid, or NaN, gives background.

    Raises
    ------
    CtlogError
        If the last dimension of `points_mm` is not 3.
    """
    points = np.asarray(points_mm, float)
    if points.shape[-1:] != (3,):
        raise CtlogError(
            "Expected points as an (n, 3) array of slice, row and column in mm, "
            f"got shape {points.shape}."
        )
    output = np.zeros(points.shape[:-1], np.uint8)
    # A fixed memory layout avoids a second compilation.
    flat_points = np.require(points.reshape(-1, 3), requirements=("C", "W"))
    _gather_labels(labels, np.array(spacing_mm, float), flat_points, output.reshape(-1))
    return output


@jit_no_alloc
def _gather_labels(
    labels: np.ndarray, spacing_mm: np.ndarray, points_mm: np.ndarray, output: np.ndarray
) -> None:
    slice_count, row_count, column_count = labels.shape
    for index in range(len(output)):
        z = points_mm[index, 0] / spacing_mm[0] + 0.5
        y = points_mm[index, 1] / spacing_mm[1] + 0.5
        x = points_mm[index, 2] / spacing_mm[2] + 0.5
        if 0 <= z < slice_count and 0 <= y < row_count and 0 <= x < column_count:
            output[index] = labels[int(z), int(y), int(x)]
