"""The meshes of a log in scene coordinates, with a defect id for each vertex."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctlog.defects import Knot, Split
from ctlog.log import Log
from ctlog.mesh import Mesh
from ctlog.render.mesh import remove_unused_vertices, triangulate_tube
from ctlog.viewer.api.scene_transform import SceneTransform
from ctlog.viewer.api.serialization import JsonObject, encode_array, encode_mesh

_BOX_MARGIN_MM = 6.0  # the largest displacement of a surface by contouring and smoothing
_PITH_STEP_MM = 30.0
_PITH_SIDE_COUNT = 6


def build_scene_meshes(log: Log, transform: SceneTransform) -> dict[str, JsonObject]:
    """Return encoded meshes by name: "clear" and "bark" (shells), "pith", and each defect kind."""
    meshes = {}
    for class_name, class_mesh in log.meshes.items():
        mesh = transform.transform_mesh(class_mesh)
        is_shell = mesh.faces[:, 0] < mesh.shell_points
        kind = "bark_pocket" if class_name == "bark" else class_name
        for name, faces in ((class_name, mesh.faces[is_shell]), (kind, mesh.faces[~is_shell])):
            if len(faces):
                vertices = np.hstack([mesh.points_mm, mesh.normals])
                vertices, faces = remove_unused_vertices(faces, vertices)
                meshes[name] = Mesh(vertices[:, :3], vertices[:, 3:], faces)
    pith_mm = _compute_pith_polyline_mm(log, transform)
    if len(pith_mm) > 1:
        point_count = 2 + int(log.shape.length_mm / _PITH_STEP_MM)
        indices = np.unique(np.linspace(0, len(pith_mm) - 1, point_count).astype(int))
        meshes["pith"] = _build_tube(pith_mm[indices], (log.shape.mid_diameter_mm or 300) / 90)
    return {
        name: encode_mesh(mesh)
        | {
            "defect_ids": encode_array(
                _assign_defect_ids(log, transform, name, mesh.points_mm), "uint32"
            )
        }
        for name, mesh in meshes.items()
    }


def _assign_defect_ids(
    log: Log, transform: SceneTransform, kind: str, points_mm: NDArray[Any]
) -> NDArray[np.int64]:
    """Return the id of the defect of `kind` at each scene point, or 0 where none is listed.

    The knots of a whorl and the arms of a star check touch each other, so each point is assigned
    to the nearest of the defects whose bounding boxes contain it.
    """
    pith_mm = _compute_pith_polyline_mm(log, transform)
    order = np.argsort(points_mm[:, 0])
    x, y, z = points_mm[order].T
    dy = y - np.interp(x, pith_mm[:, 0], pith_mm[:, 1])
    dz = z - np.interp(x, pith_mm[:, 0], pith_mm[:, 2])
    radii_mm, azimuths = np.hypot(dy, dz), np.arctan2(dy, dz)

    defect_ids, min_distances_mm = np.zeros(len(x), np.int64), np.full(len(x), np.inf)
    for defect_id, defect in enumerate(log.defects, 1):
        if defect.kind != kind:
            continue
        low_mm, high_mm = np.sort(transform.scan_to_scene(defect.box_mm), axis=0)
        x_range_mm = [low_mm[0] - _BOX_MARGIN_MM, high_mm[0] + _BOX_MARGIN_MM]
        indices = np.arange(*np.searchsorted(x, x_range_mm))
        candidates_mm = points_mm[order[indices]]
        box_distances_mm = np.maximum(low_mm - candidates_mm, candidates_mm - high_mm).max(axis=1)
        angles = (azimuths[indices] - np.radians(defect.azimuth_deg) + np.pi) % (2 * np.pi) - np.pi
        distances_mm = np.abs(angles) * radii_mm[indices]
        if isinstance(defect, Knot) and defect.profile_mm:
            profile_radii_mm, profile_heights_mm, _ = np.transpose(defect.profile_mm)
            axis_heights_mm = np.interp(radii_mm[indices], profile_radii_mm, profile_heights_mm)
            distances_mm = np.hypot(distances_mm, transform.x_sign * x[indices] - axis_heights_mm)
        elif not isinstance(defect, Split) or defect.form == "ring":
            centre_mm = transform.scan_to_scene(defect.centre_mm)
            distances_mm = np.linalg.norm(candidates_mm - centre_mm, axis=1)
        distances_mm += np.maximum(box_distances_mm, 0)
        is_nearest = (box_distances_mm <= _BOX_MARGIN_MM) & (
            distances_mm < min_distances_mm[indices]
        )
        min_distances_mm[indices[is_nearest]] = distances_mm[is_nearest]
        defect_ids[order[indices[is_nearest]]] = defect_id
    return defect_ids


def _compute_pith_polyline_mm(log: Log, transform: SceneTransform) -> NDArray[np.float64]:
    """Return the pith in scene coordinates, in order of increasing x."""
    pith_mm = log.measurements.aligned.pith_mm
    positions_mm = np.arange(len(pith_mm)) * transform.frame.spacing_mm[0]
    points_mm = np.column_stack([positions_mm, pith_mm])
    points_mm = transform.sections_to_scene(points_mm[np.isfinite(points_mm[:, 1])])
    return points_mm[np.argsort(points_mm[:, 0])]


def _build_tube(polyline_mm: NDArray[np.float64], radius_mm: float) -> Mesh:
    """Return a tube around a polyline that runs towards +x."""
    angles = np.linspace(0, 2 * np.pi, _PITH_SIDE_COUNT, endpoint=False)
    ring_normals = np.column_stack([0 * angles, np.sin(angles), np.cos(angles)])
    points_mm = (polyline_mm[:, None] + radius_mm * ring_normals).reshape(-1, 3)
    faces = triangulate_tube(len(polyline_mm), _PITH_SIDE_COUNT).reshape(-1, 3)
    return Mesh(points_mm, np.tile(ring_normals, (len(polyline_mm), 1)), faces)
