"""The geometry of a straight or curved board, as its corners describe it."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctlog.errors import CtlogError

MAX_SECTIONS = 1000

_TOLERANCE_MM = 0.5
_MAX_SHEAR_COSINE = 0.25  # between two sides of a solid; the ends of a curved board are not square


def interpolate_sections(corners_mm: NDArray[np.float64], count: int) -> NDArray[np.float64]:
    """Return `count` evenly spaced cross-sections as (count, 4, 3).

    `corners_mm` has four rows per section: both ends, and then the evenly spaced sections between
    them. Three sections define a parabola, and more define a polyline.
    """
    first, last, *between = np.reshape(corners_mm, (-1, 4, 3))
    fractions = np.linspace(0, 1, count)[:, None, None]
    if len(between) == 1:
        bow_mm = between[0] - (first + last) / 2
        return np.asarray(first + fractions * (last - first + 4 * (1 - fractions) * bow_mm))
    sections = np.array([first, *between, last])
    positions = fractions * (len(sections) - 1)
    indices = np.minimum(positions.astype(int), len(sections) - 2)
    lower, upper = sections[indices.ravel()], sections[indices.ravel() + 1]
    return np.asarray(lower + (positions - indices) * (upper - lower))


def validate_solid(corners_mm: ArrayLike) -> NDArray[np.float64]:
    """Return the rows that `interpolate_sections` takes, from those rows or (n, 4, 3) sections.

    Raises
    ------
    CtlogError
        If the cross-sections are not equal, parallel rectangles in the order of a board's corners.
    """
    try:
        corners = np.array(corners_mm, float)
    except (TypeError, ValueError):
        corners = np.empty(0)
    if corners.shape == (2, 2, 2, 3):
        corners = corners.reshape(8, 3)
    elif corners.shape[1:] == (4, 3) and len(corners) >= 2:
        corners = np.concatenate([corners[0], corners[-1], *corners[1:-1]])
    is_valid_shape = corners.shape[1:] == (3,) and len(corners) % 4 == 0
    if not (
        is_valid_shape and 8 <= len(corners) <= 4 * MAX_SECTIONS and np.isfinite(corners).all()
    ):
        raise CtlogError(
            "Expected corners_mm as finite scan positions of shape (8, 3), (12, 3) or "
            f"(2 to {MAX_SECTIONS}, 4, 3), got {corners_mm!r:.80}."
        )
    sides_mm = corners[[4, 2, 1]] - corners[0]
    sizes_mm = np.linalg.norm(sides_mm, axis=1)
    directions = sides_mm / np.maximum(sizes_mm, _TOLERANCE_MM)[:, None]
    rectangle_mm = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) @ sides_mm[1:]
    sections = corners.reshape(-1, 4, 3)
    if (
        sizes_mm.min() < _TOLERANCE_MM
        or sizes_mm.max() > 30_000
        or np.abs(sections - sections[:, :1] - rectangle_mm).max() > _TOLERANCE_MM
        or np.abs(directions @ directions.T - np.eye(3)).max() > _MAX_SHEAR_COSINE
    ):
        raise CtlogError(
            "Expected corners_mm to describe equal, parallel rectangles up to 30 m apart, with "
            "corner 4i + 2j + k at end i, edge j and face k, got another shape with sides of "
            f"{' × '.join(f'{size_mm:.1f}' for size_mm in sizes_mm)} mm. Reorder the corners."
        )
    return corners
