"""Polar coordinates within a cross-section. Angles are radians clockwise from the image's top."""

import math

import numpy as np

from ctlog.compute.jit import jit_kernel

RAY_COUNT = 72  # an outline is this many evenly spaced radii, the first pointing up
_RAY_ANGLES_RAD = np.arange(RAY_COUNT) * math.tau / RAY_COUNT
# (RAY_COUNT, 2) unit vectors as (row, column)
RAY_DIRECTIONS = np.stack([-np.cos(_RAY_ANGLES_RAD), np.sin(_RAY_ANGLES_RAD)], axis=1)


@jit_kernel
def compute_angle(dy: float, dx: float) -> float:
    """Return the angle of the row offset `dy` and the column offset `dx`, from 0 to 2π.

    The error is below 0.1°, at a fifth of the cost of `atan2`. The approximation is that of
    Rajan et al., "Efficient approximations for the arctangent function" (2006).
    """
    vertical, horizontal = abs(dy), abs(dx)
    ratio = min(vertical, horizontal) / max(vertical, horizontal, 1e-12)
    angle = ratio * (math.pi / 4 + (1 - ratio) * (0.2447 + 0.0663 * ratio))
    angle = math.pi / 2 - angle if horizontal > vertical else angle
    angle = math.pi - angle if dy > 0 else angle
    return math.tau - angle if dx < 0 else angle


@jit_kernel
def compute_depth_mm(radii_mm: np.ndarray, dy_mm: float, dx_mm: float) -> float:
    """Return the radial distance from a point to the outline `radii_mm`, positive inside it.

    `dy_mm` and `dx_mm` are the point's offsets from the centre of the outline.
    """
    position = compute_angle(dy_mm, dx_mm) * (RAY_COUNT / math.tau)
    ray = int(position)
    before, after = radii_mm[ray % RAY_COUNT], radii_mm[(ray + 1) % RAY_COUNT]
    return before + (after - before) * (position - ray) - math.sqrt(dy_mm**2 + dx_mm**2)
