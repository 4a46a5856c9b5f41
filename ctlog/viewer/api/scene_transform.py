"""Scene coordinates, in mm: x along the log, z up as scanned, and y at an azimuth of 90°."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctlog.mesh import Mesh
from ctlog.spatial.log_frame import LogFrame


@dataclass(frozen=True, eq=False)
class SceneTransform:
    """A rigid transform from the scan to the scene. It never mirrors the log.

    Azimuths run clockwise as seen from +x, which is the small end if the butt is known.
    """

    frame: LogFrame
    rotation: NDArray[np.float64]  # rows are x, y, z in terms of (slice, row, column)
    origin_mm: NDArray[np.float64]  # the centre of the log's silhouette, on the butt face
    x_sign: int  # x is `x_sign` times the height

    @classmethod
    def from_outline(cls, frame: LogFrame, outline_mm: NDArray[np.float64]) -> "SceneTransform":
        """Centre the scene on the (n, 2) row and column positions of the log's surface."""
        handedness = 1 if np.linalg.det(frame.geometry.directions) > 0 else -1
        x_sign = handedness * frame.height_sign * frame.azimuth_sign
        rotation = [[x_sign * frame.height_sign, 0, 0], [0, 0, frame.azimuth_sign], [0, -1, 0]]
        centre_mm = (np.nanmin(outline_mm, axis=0) + np.nanmax(outline_mm, axis=0)) / 2
        butt_mm = -frame.height_sign * frame.compute_height_mm(0)
        return cls(frame, np.array(rotation, float), np.array([butt_mm, *centre_mm]), x_sign)

    def sections_to_scene(self, points_mm: ArrayLike) -> NDArray[np.float64]:
        """Transform (..., 3) positions that have the log's axis first."""
        return np.asarray((np.asarray(points_mm, float) - self.origin_mm) @ self.rotation.T)

    def scan_to_scene(self, points_mm: ArrayLike) -> NDArray[np.float64]:
        """Transform (..., 3) positions in the scan's (slice, row, column) order."""
        return self.sections_to_scene(self.frame.from_scan(points_mm))

    def section_to_plane(self, points_mm: NDArray[np.float64]) -> NDArray[np.float64]:
        """Transform (..., 2) row and column positions to the scene's (y, z)."""
        return np.asarray((points_mm - self.origin_mm[1:]) @ self.rotation[1:, 1:].T)

    def plane_to_section(self, points_mm: NDArray[np.float64]) -> NDArray[np.float64]:
        """Transform the scene's (..., 2) y and z to row and column positions."""
        return np.asarray(points_mm @ self.rotation[1:, 1:] + self.origin_mm[1:])

    def transform_mesh(self, mesh: Mesh) -> Mesh:
        """Transform a mesh from the scanner's x, y, z."""
        geometry = self.frame.geometry
        to_sections = np.linalg.inv(geometry.directions)
        points_mm = self.sections_to_scene((mesh.points_mm - geometry.origin_xyz_mm) @ to_sections)
        normals = mesh.normals @ to_sections @ self.rotation.T
        return replace(mesh, points_mm=points_mm, normals=normals)
