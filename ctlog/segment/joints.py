"""Detect the joint between two logs that touch end to end.

A stem's radius, centre and density change gradually, or return to their level after a whorl. At a
joint, at least one of them has a step: an abrupt change between two stable levels.
"""

import numpy as np
from numpy.typing import NDArray

_TRANSITION_MM = 20.0  # oblique end cuts mix both logs over this length
_STABLE_MM = 120.0  # on each side
_MIN_STABLE_SLICES = 4
_MIN_SURFACE_STEP_MM, _MIN_SURFACE_STEP_FRACTION = 8.0, 0.06  # the latter is of the radius
_MIN_DENSITY_STEP_FRACTION = 0.12
_MAX_RESIDUAL_FRACTION = 0.3  # of the step


def _get_window_lengths(step_mm: float) -> tuple[int, int]:
    """Return the number of slices in a stable level, and in the transition between two."""
    return max(round(_STABLE_MM / step_mm), _MIN_STABLE_SLICES), round(_TRANSITION_MM / step_mm)


def get_joint_margin(step_mm: float) -> int:
    """Return the number of slices that `find_first_joint` needs on each side of a joint."""
    stable_count, transition_count = _get_window_lengths(step_mm)
    return stable_count + transition_count + 1


def find_first_joint(outlines: NDArray[np.void], step_mm: float) -> int | None:
    """Return the index of the second log's first slice, or None if `outlines` shows no joint."""
    stable_count, transition_count = _get_window_lengths(step_mm)
    lag, indices = transition_count + 1, np.flatnonzero(outlines["present"])
    if len(indices) < 2 * stable_count + transition_count:
        return None
    outlines = outlines[indices]
    radii_mm, densities = np.sqrt(outlines["major_mm"] * outlines["minor_mm"]), outlines["mean"]
    min_step_mm = max(_MIN_SURFACE_STEP_MM, _MIN_SURFACE_STEP_FRACTION * np.median(radii_mm))
    min_density_step = _MIN_DENSITY_STEP_FRACTION * np.median(densities - outlines["air"])
    surface = np.column_stack([radii_mm, outlines["centre_mm"]]) / min_step_mm
    features = np.column_stack([surface, densities / min_density_step])
    slopes = np.median(features[lag:] - features[:-lag], axis=0) / lag  # taper and tilt
    features -= np.outer(indices - indices[0], slopes)

    changes = _compute_step_sizes(features[lag:] - features[:-lag])
    for last in np.flatnonzero(changes > 0.8).tolist():  # the last slice of the first level
        start, stop = last + 1 - stable_count, last + lag + stable_count
        if start < 0 or stop > len(features):
            continue
        levels = np.stack([features[start : last + 1], features[last + lag : stop]])
        medians = np.median(levels, axis=1)
        step_size = _compute_step_sizes(medians[1] - medians[0])
        residual = _compute_step_sizes(levels - medians[:, None]).max()
        if step_size > 1 and residual < _MAX_RESIDUAL_FRACTION * step_size:
            transition = features[last + 1 : last + lag, None]
            is_first_log = _compute_step_sizes(transition - medians).argmin(axis=1) == 0
            return int(indices[last + 1 + is_first_log.sum()])
    return None


def _compute_step_sizes(differences: NDArray[np.float64]) -> NDArray[np.float64]:
    """Reduce (..., 4) feature differences to the larger of the surface's and the density's."""
    radius, dy, dx, density = np.moveaxis(np.abs(differences), -1, 0)
    sizes: NDArray[np.float64] = np.maximum(radius + np.hypot(dy, dx), density)
    return sizes
