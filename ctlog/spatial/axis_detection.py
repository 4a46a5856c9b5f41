"""Detection of the array axis that is parallel to the log."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

# Scanners feed logs along the slice axis, so another axis must score clearly higher to be chosen.
_SLICE_AXIS_BIAS = 0.02
_MIN_FIT_LAYER_COUNT = 5
_MAX_SLOPE = 0.5  # of a tilted log, which is 27°


def detect_log_axis(mask: NDArray[np.bool_], spacing_mm: Sequence[float]) -> int:
    """Return the axis of `mask` that is most nearly parallel to the log.

    In the projection along the log, edges have every orientation. In the other two they have two
    perpendicular orientations, whether the object is a long log or a thin disc, solid or hollow,
    level or tilted, and so do the edges of a table. The border of the field produces no gradient.

    Parameters
    ----------
    mask
        Coarse 3D mask of solid material.
    spacing_mm
        Voxel spacing of `mask`.

    Returns
    -------
    int
        0, 1 or 2.
    """
    if 1 in mask.shape:
        return mask.shape.index(1)
    scores = [
        _compute_edge_isotropy(_project_mask(mask, spacing_mm, axis), np.delete(spacing_mm, axis))
        for axis in range(3)
    ]
    scores[0] += _SLICE_AXIS_BIAS
    return int(np.argmax(scores))


def _project_mask(
    mask: NDArray[np.bool_], spacing_mm: Sequence[float], axis: int
) -> NDArray[np.float32]:
    """Sum along `axis`, following the drift of the object's centroid from layer to layer."""
    layers = np.moveaxis(mask, axis, 0)
    areas = layers.sum(axis=(1, 2), dtype=np.float32)
    weights = areas - 0.9 * areas.min()  # so that a long table cannot dominate a disc
    # Material that is present in every layer is a table, and has no drift.
    moving = layers & ~(layers.mean(axis=0) > 0.9)
    moving_areas = moving.sum(axis=(1, 2))
    shifts = np.zeros((len(layers), 2), int)
    if (is_fitted := moving_areas > 0.5 * moving_areas.max()).sum() >= _MIN_FIT_LAYER_COUNT:
        indices = np.arange(len(layers)) - (len(layers) - 1) / 2
        for dimension, pixel_mm in enumerate(np.delete(spacing_mm, axis)):
            profile = moving[is_fitted].sum(axis=2 - dimension)
            centroids = profile @ np.arange(profile.shape[1]) / moving_areas[is_fitted]
            slope = np.polyfit(indices[is_fitted], centroids, 1)[0]
            if abs(slope) * pixel_mm <= _MAX_SLOPE * spacing_mm[axis]:
                shifts[:, dimension] = np.rint(slope * indices)
    rows, columns = (
        (np.arange(size) + shifts[:, dimension, None]).clip(0, size - 1)
        for dimension, size in enumerate(layers.shape[1:])
    )
    shifted = layers[np.arange(len(layers))[:, None, None], rows[..., None], columns[:, None]]
    return np.asarray(np.einsum("i,ijk->jk", weights, shifted), np.float32)


def _compute_edge_isotropy(image: NDArray[np.float32], pixel_mm: NDArray[np.float64]) -> float:
    """Return 0.5 for a circle and 0 for a rectangle at any angle, from the gradient's angles."""
    steps_mm = []
    for step_mm in pixel_mm:  # each iteration filters the rows, then transposes
        bin_size = int(np.clip(pixel_mm.max() // step_mm, 1, len(image) // 2))
        image = image[: len(image) // bin_size * bin_size]
        image = image.reshape(-1, bin_size, image.shape[1]).mean(axis=1)
        for _ in range(2):  # anti-aliasing: an oblique edge otherwise has axis-aligned steps
            padded = np.concatenate([image[:1], image, image[-1:]])
            image = (padded[:-2] + 2 * image + padded[2:]) / 4
        image = image.T
        steps_mm.append(step_mm * bin_size)
    row_gradient, column_gradient = np.gradient(image, *steps_mm)
    gradient = row_gradient + 1j * column_gradient
    energy = np.abs(gradient) ** 2 + 1e-12
    return (
        float(1 - abs((gradient**4 / energy).sum()) / energy.sum()) / 2
        if energy.max() > 1e-9
        else 0.0
    )
