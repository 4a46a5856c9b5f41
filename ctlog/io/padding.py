"""Detection of the constant that scanners write outside their circular field of view."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_NOISE_KG_M3 = 400  # values that are further below air are not measurements

_MIN_PARTIAL_BORDER_FRACTION = 0.005
_MAX_CIRCLE_ERROR_PX = 1.5
_RIM_WIDTH_PX = 3
_MAX_AIR_SPREAD = 0.25  # as a fraction of the contrast between air and wood


def select_edge_runs(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Select the runs of a 2D mask that touch its left or right edge."""
    left_runs = np.logical_and.accumulate(mask, axis=1)
    right_runs = np.logical_and.accumulate(mask[:, ::-1], axis=1)[:, ::-1]
    return np.asarray(left_runs | right_runs)


def find_constant_border(planes: list[NDArray[Any]]) -> tuple[float | None, NDArray[np.bool_]]:
    """Find a constant that fills the corners of every plane.

    A field of view that is off centre leaves only some corners empty. The constant must then be
    the minimum, since a table or a log can also fill a corner.

    Returns
    -------
    value : float or None
        The constant, which is padding or noiseless air.
    mask : numpy.ndarray
        The pixels that it fills from the left and right edges. Empty if there is no constant.
    """
    corners = np.array([plane[[0, 0, -1, -1], [0, -1, 0, -1]] for plane in planes])
    value = corners.min()
    mask = select_edge_runs(np.logical_and.reduce([plane == value for plane in planes]))
    if (corners == value).all() or (
        mask.mean() >= _MIN_PARTIAL_BORDER_FRACTION
        and all(plane.min() == value for plane in planes)
    ):
        return value.item(), mask
    return None, np.zeros_like(mask)


def is_outside_circular_field(border_mask: NDArray[np.bool_]) -> bool:
    """Return whether the mask is the outside of a circle that spans the image.

    This distinguishes padding from noiseless air around a log, whatever the unit of the values.
    """
    is_inside = ~border_mask
    if not (is_inside[:2].any() and is_inside[-2:].any()) and not (
        is_inside[:, :2].any() and is_inside[:, -2:].any()
    ):
        return False
    rows, columns = np.nonzero(is_inside[:, 1:] != is_inside[:, :-1])
    if len(rows) < 8:
        return False
    # Fit an axis-aligned ellipse, since pixels need not be square.
    y, x = rows - rows.mean(), columns - columns.mean()
    terms = np.column_stack([y * y, x * x, y, x])
    coefficients = np.linalg.lstsq(terms, np.ones(len(rows)))[0]
    gradient = np.hypot(
        2 * coefficients[0] * y + coefficients[2], 2 * coefficients[1] * x + coefficients[3]
    )
    return bool((np.abs(terms @ coefficients - 1) <= _MAX_CIRCLE_ERROR_PX * gradient).all())


def estimate_air_value(planes: NDArray[np.float64]) -> float | None:
    """Estimate the value of air from the pixels next to padding, which is NaN in `planes`.

    Return None unless most of those pixels have about the lowest value, as air has.
    """
    is_padding = np.isnan(planes)
    is_rim = np.zeros_like(is_padding)
    is_rim[..., _RIM_WIDTH_PX:] |= is_padding[..., :-_RIM_WIDTH_PX]
    is_rim[..., :-_RIM_WIDTH_PX] |= is_padding[..., _RIM_WIDTH_PX:]
    rim_values = planes[is_rim & ~is_padding]
    if not rim_values.size:
        return None
    low, high = np.percentile(planes[~is_padding], (2, 98))
    air_values = rim_values[rim_values <= low + _MAX_AIR_SPREAD * (high - low)]
    return float(np.median(air_values)) if air_values.size > rim_values.size / 2 else None
