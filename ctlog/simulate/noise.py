"""Smooth random fields (value noise), from which irregular shapes and textures are made."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ctlog.compute.jit import jit_kernel
from ctlog.simulate.blending import Field

PERIOD = 64
_SIDE = PERIOD + 1  # the lattice repeats its first layer, so that corners need no wrapping
_LATTICE = np.random.default_rng(0).standard_normal((PERIOD,) * 3).astype(np.float32) * 1.5
_LATTICE = np.pad(_LATTICE, (0, 1), "wrap")


@jit_kernel
def _locate(coordinate: np.float32) -> tuple[np.uint64, np.float32]:
    """Return the lattice index below `coordinate`, and the smoothstep weight of the next one."""
    floor = np.floor(coordinate)
    fraction = coordinate - floor
    weight = fraction * fraction * (np.float32(3) - np.float32(2) * fraction)
    return np.uint64(np.int32(floor) & (PERIOD - 1)), weight


@jit_kernel
def _interpolate_points(lattice: Field, y: Field, x: Field, z: Field, out: Field) -> None:
    """Interpolate at flat arrays of points. With empty `z`, `lattice` is a single layer."""
    for n in range(out.size):
        (row, row_weight), (column, column_weight) = _locate(y[n]), _locate(x[n])
        layer, layer_weight = _locate(z[n]) if z.size else (np.uint64(0), np.float32(1))
        total = np.float32(0)
        for side in range(2 if z.size else 1):
            top = np.uint64(((np.int64(layer) + side) * _SIDE + np.int64(row)) * _SIDE) + column
            bottom, one = top + np.uint64(_SIDE), np.uint64(1)
            upper = lattice[top] + (lattice[top + one] - lattice[top]) * column_weight
            lower = lattice[bottom] + (lattice[bottom + one] - lattice[bottom]) * column_weight
            weight = layer_weight if side or not z.size else np.float32(1) - layer_weight
            total += weight * (upper + (lower - upper) * row_weight)
        out[n] = total


@jit_kernel
def _interpolate_grid(layer: Field, y: Field, x: Field, out: Field) -> None:
    """Interpolate one layer at every pair of `y` and `x`, one axis at a time."""
    lines = np.empty((_SIDE, len(x)), np.float32)
    for n in range(len(x)):
        column, weight = _locate(x[n])
        for row in range(_SIDE):
            left = layer[row, column]
            lines[row, n] = left + (layer[row, column + np.uint64(1)] - left) * weight
    for m in range(len(y)):
        index, weight = _locate(y[m])
        upper, lower, target = lines[index], lines[index + np.uint64(1)], out[m]
        for n in range(len(x)):
            target[n] = upper[n] + (lower[n] - upper[n]) * weight


@dataclass(frozen=True)
class Noise:
    """A smooth field with mean 0, standard deviation near 1 and features one unit across."""

    offset: tuple[float, ...]

    def __call__(self, first: ArrayLike, second: ArrayLike = 0, third: ArrayLike = 0) -> Field:
        y, x, z = (
            np.asarray(np.asarray(axis, np.float32) + shift)
            for axis, shift in zip((first, second, third), self.offset, strict=True)
        )
        out = np.empty(np.broadcast(y, x, z).shape, np.float32)

        def flatten(axis: Field) -> Field:
            return (
                axis.ravel()
                if axis.size == out.size
                else np.broadcast_to(axis, out.shape).flatten()
            )

        if z.ndim:
            _interpolate_points(_LATTICE.ravel(), *map(flatten, (y, x, z)), out.reshape(-1))
            return out
        index, weight = _locate(z[()])
        layer = _LATTICE[index] + (_LATTICE[index + 1] - _LATTICE[index]) * np.float32(weight)
        if y.ndim == x.ndim == 2 and y.shape[1] == x.shape[0] == 1:
            _interpolate_grid(layer, y.ravel(), x.ravel(), out)
        else:
            no_depth = np.empty(0, np.float32)
            _interpolate_points(layer.ravel(), flatten(y), flatten(x), no_depth, out.reshape(-1))
        return out

    def sample_circle(
        self,
        angle_rad: Field,
        feature_count: float,
        axial: Field | float = 0,
        radial: Field | float = 0,
    ) -> Field:
        """Sample with about `feature_count` features per revolution, and no seam."""
        radius = np.float32(feature_count / (2 * np.pi))
        return self(np.cos(angle_rad) * radius + radial, np.sin(angle_rad) * radius, axial)
