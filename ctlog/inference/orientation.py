"""Map each slice to a canonical orientation, so that flips barely change its labels.

The nets are trained on all orientations, but are not exactly equivariant. The slice's moments
therefore select one of 16 combinations of flips and a transpose. The kernels apply it to the
weights instead of the image.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctlog.compute.jit import jit_no_alloc
from ctlog.inference.slice_parameters import SliceParameters
from ctlog.model import GRID_CELLS, ONE, WINDOW_INPUTS, QuantizedLayer

# The bit flags of an orientation. Flips are applied before the transpose.
FLIP_ROWS, FLIP_COLUMNS, TRANSPOSE, FLIP_SLICES = 1, 2, 4, 8
IN_PLANE_ORIENTATIONS = range(FLIP_SLICES)
ALL_ORIENTATIONS = range(2 * FLIP_SLICES)


@jit_no_alloc
def compute_moments(cells: NDArray[np.int16], out: NDArray[np.float64]) -> None:
    """Write a grid's mass, and its third central moments along the rows and the columns."""
    mass = y = x = yy = xx = xy = cubic_y = cubic_x = 0.0
    for row in range(GRID_CELLS):
        row_cells, m0, m1, m2, m3 = cells[row], 0, 0, 0, 0
        for column in range(GRID_CELLS):
            weight = min(max(row_cells[column], 0), 2 * ONE)
            m0, m1 = m0 + weight, m1 + weight * column
            m2, m3 = m2 + weight * column * column, m3 + weight * column * column * column
        mass, y, x = mass + m0, y + row * m0, x + m1
        yy, xx, xy = yy + row * row * m0, xx + m2, xy + row * m1
        cubic_y += row * (row * row * m0 + m2)
        cubic_x += row * row * m1 + m3
    y, x = y / (mass + 1), x / (mass + 1)
    correction = 2 * mass * (y * y + x * x) - yy - xx
    out[0] = mass
    out[1] = cubic_y - 2 * (y * yy + x * xy) + y * correction
    out[2] = cubic_x - 2 * (y * xy + x * xx) + x * correction


def select_orientations(
    moments: NDArray[np.float64], slice_parameters: SliceParameters
) -> NDArray[np.int64]:
    """Return each slice's orientation. Only the `moments` of anchors and neighbours are read."""
    _, skew_y, skew_x = moments[slice_parameters["anchor"]].T
    mass_before, mass_after = moments[slice_parameters["neighbours"][:, :, 0], 0].T
    flags = skew_y < 0, skew_x < 0, np.abs(skew_y) < np.abs(skew_x), mass_before < mass_after
    orientations: NDArray[np.int64] = np.dot(
        (FLIP_ROWS, FLIP_COLUMNS, TRANSPOSE, FLIP_SLICES), flags
    )
    return orientations


def apply_orientation(image: NDArray[Any], orientation: int) -> NDArray[Any]:
    """Transform the last two axes of `image` to the canonical orientation."""
    row_step = -1 if orientation & FLIP_ROWS else 1
    column_step = -1 if orientation & FLIP_COLUMNS else 1
    flipped = image[..., ::row_step, ::column_step]
    return flipped.swapaxes(-1, -2) if orientation & TRANSPOSE else flipped


def invert_orientation(image: NDArray[Any], orientation: int) -> NDArray[Any]:
    """Undo `apply_orientation`."""
    untransposed = image.swapaxes(-1, -2) if orientation & TRANSPOSE else image
    return apply_orientation(untransposed, orientation & ~TRANSPOSE)


def get_input_permutation(input_count: int, orientation: int) -> NDArray[np.int64]:
    """Return the order of a net's inputs in the canonical orientation."""
    spatial_shape = (3, 3, 3) if input_count >= WINDOW_INPUTS else (1, 2, 2)
    spatial = np.arange(np.prod(spatial_shape)).reshape(spatial_shape)
    permuted = apply_orientation(
        spatial[::-1] if orientation & FLIP_SLICES else spatial, orientation
    )
    return np.concatenate([permuted.ravel(), np.arange(spatial.size, input_count)])


def reorient_weights(layers: list[QuantizedLayer], orientation: int) -> list[QuantizedLayer]:
    """Return layers that act on an untransformed slice as `layers` act on the canonical one."""
    first, *rest = (
        replace(layer, weight=invert_orientation(layer.weight, orientation)) for layer in layers
    )
    order = np.argsort(get_input_permutation(first.weight.shape[1], orientation))
    return [replace(first, weight=first.weight[:, order]), *rest]
