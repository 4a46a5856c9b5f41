"""mesh.glb, read with trimesh."""

import numpy as np
import trimesh
from pytest import approx
from scipy.spatial import KDTree

from ctlog import Label
from tests.helpers.result_files import compute_xyz_mm


def test_meshes_are_watertight_outward_and_aligned_with_labels(oriented_result):
    log, directory = oriented_result
    scene = trimesh.load(directory / "mesh.glb")
    assert set(scene.geometry) == {"clear", "bark", "knot", "decay", "split", "foreign"}
    for name, mesh in scene.geometry.items():
        labels = [1, 3, 4, 5, 6] if name == "clear" else [Label[name.upper()]]
        voxels_mm = compute_xyz_mm(log, np.argwhere(np.isin(log.labels, labels)))
        assert KDTree(voxels_mm).query(mesh.vertices)[0].max() < 4
        assert mesh.center_mass == approx(voxels_mm.mean(axis=0), abs=1.5)
        assert mesh.is_watertight and mesh.volume > 0
        if name not in ("split", "foreign"):
            assert mesh.volume == approx(len(voxels_mm) * np.prod(log.spacing_mm), rel=0.12)


def test_scene_is_in_metres(log, directory):
    all_points_mm = np.concatenate([mesh.points_mm for mesh in log.meshes.values()])
    expected_extents_m = np.ptp(all_points_mm, axis=0) / 1000
    assert trimesh.load(directory / "mesh.glb").extents == approx(expected_extents_m, rel=1e-4)


def test_encode_meshes_is_valid_gltf_and_matches_surfaces(oriented_result):
    log, directory = oriented_result
    content = (directory / "mesh.glb").read_bytes()
    file_length, json_length = np.frombuffer(content[8:16], "<u4")
    assert file_length == len(content) and json_length % 4 == 0
    for name, mesh in trimesh.load(directory / "mesh.glb", process=False).geometry.items():
        surface = log.surfaces[name]
        np.testing.assert_allclose(mesh.vertices, surface.points, atol=1e-3)
        np.testing.assert_array_equal(mesh.faces, surface.regular_faces)
        expected_normals = surface.compute_normals(consistent_normals=False).point_data["Normals"]
        np.testing.assert_allclose(mesh.vertex_normals, expected_normals, atol=1e-3)
        assert mesh.visual.material.name == name
