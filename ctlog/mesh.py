"""A triangle mesh."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Mesh:
    """A triangle mesh with outward-facing triangles.

    Attributes
    ----------
    points_mm, normals
        (n, 3) position and unit normal of each vertex.
    faces
        (m, 3) vertex indices of each triangle.
    shell_points
        The number of leading vertices that belong to the log's outer surface. The remaining
        vertices belong to defects inside it.
    """

    points_mm: NDArray[Any]
    normals: NDArray[Any]
    faces: NDArray[Any]
    shell_points: int = 0
