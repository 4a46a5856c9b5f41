"""The position of the saws in a log, in the frame of its grain volume."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def compute_bow_profile(fractions: Floats) -> Floats:
    """Return a parabola of height 1 and mean 0, at fractions of the log's length."""
    return 4 * fractions * (1 - fractions) - 2 / 3


@dataclass(frozen=True, eq=False)
class SawPose:
    """An axis and four sides. Local coordinates are along the axis, across a side, and out of it.

    The saw lines may follow a parabola whose mean position over `ends_mm` is on the axis.
    """

    rotation_deg: float
    origin_mm: Floats  # the point of the axis whose first coordinate is 0
    along: Floats
    normals: Floats  # (4, 3), of the opening face and of each next side clockwise
    ends_mm: tuple[float, float]  # first coordinates of the butt and the top
    bow_mm: tuple[float, float] = (0.0, 0.0)  # height of the parabola along normals 0 and 1

    @classmethod
    def from_rotation(
        cls, rotation_deg: float, origin_mm: Floats, slope: Floats, ends_mm: tuple[float, float]
    ) -> "SawPose":
        along = np.array([1, *slope]) / math.hypot(1, *slope)
        angle = math.radians(rotation_deg)
        first = np.array([0, -math.cos(angle), math.sin(angle)])
        first -= (first @ along) * along
        first /= np.linalg.norm(first)
        second = np.cross(first, along)
        normals = np.array([first, second, -first, -second])
        return cls(rotation_deg, origin_mm, along, normals, ends_mm)

    def bend(self, side: int, bow_mm: float) -> "SawPose":
        """Return this pose with saw lines that are bowed by `bow_mm` towards `side`."""
        signed_mm = bow_mm if side % 4 < 2 else -bow_mm
        return replace(self, bow_mm=(0.0, signed_mm) if side % 2 else (signed_mm, 0.0))

    def shift(self, offset_mm: Floats) -> "SawPose":
        """Return this pose with its axis moved by the vector `offset_mm`."""
        origin_mm = self.origin_mm + offset_mm
        return replace(self, origin_mm=origin_mm - origin_mm[0] * self.along / self.along[0])

    def compute_axis_ends_mm(self) -> Floats:
        """Return the (2, 3) points of the straight axis at the butt and the top."""
        return np.asarray(self.origin_mm + np.outer(self.ends_mm, self.along / self.along[0]))

    def compute_bow_offsets_mm(self, along_mm: Floats) -> Floats:
        """Return the (..., 2) offsets of the parabola from the axis, along normals 0 and 1."""
        butt_mm, top_mm = self.ends_mm
        position = (along_mm * self.along[0] - butt_mm) / (top_mm - butt_mm)
        return np.multiply.outer(compute_bow_profile(position), self.bow_mm)

    def to_volume(self, side: int, local_mm: Floats) -> Floats:
        """Convert (..., 3) local coordinates of `side` to the frame of the grain volume."""
        directions = np.array([self.along, self.normals[(side + 1) % 4], self.normals[side % 4]])
        bow_mm = self.compute_bow_offsets_mm(local_mm[..., 0]) @ self.normals[:2]
        return np.asarray(self.origin_mm + local_mm @ directions + bow_mm)

    def project(self, points_mm: Floats) -> Floats:
        """Return the (n, 2) distances of points from the saw lines' axis, along normals 0 and 1."""
        offsets_mm = points_mm - self.origin_mm
        bow_mm = self.compute_bow_offsets_mm(offsets_mm @ self.along)
        return np.asarray(offsets_mm @ self.normals[:2].T - bow_mm)
