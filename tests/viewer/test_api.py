"""The server's responses, compared with phantoms whose defects are known."""

import base64
import gc
import io
import itertools
import os
import shutil
import sys
import weakref
from importlib.util import find_spec

import numpy as np
import pytest
from PIL import Image

from ctlog import Log, ResultError, results, sawing
from ctlog.cli import main
from ctlog.geometry import Geometry
from ctlog.labels import COLOURS_RGB, Label
from ctlog.mesh import Mesh
from ctlog.viewer import export
from ctlog.viewer.api.cached_preview import load_cached_preview
from ctlog.viewer.api.log_repository import DirectoryLogRepository, InMemoryLogRepository
from ctlog.viewer.api.log_service import LogService
from ctlog.viewer.input_kind import InputKind, detect_input_kind
from tests.helpers.browser import get_centroid, get_centroid_azimuth_deg, mask_by_hue
from tests.helpers.log_phantom import (
    LogPhantom,
    compute_angle_difference_deg,
    make_asymmetric_phantom,
)


def decode_array(encoded):
    return np.frombuffer(base64.b64decode(encoded["base64"]), encoded["dtype"])


def decode_label_mask(data_url, label):
    """Return the pixels of an encoded image that have the colour of `label`."""
    image = Image.open(io.BytesIO(base64.b64decode(data_url.split(",")[1])))
    return mask_by_hue(np.asarray(image.convert("RGB")), COLOURS_RGB[label])


@pytest.mark.parametrize(
    ("axis", "is_mirrored", "butt"),
    list(itertools.product([0, 2], [False, True], ["first", "last", None])),
)
def test_scene_any_orientation_is_unmirrored_and_matches_defects(axis, is_mirrored, butt):
    phantom = make_asymmetric_phantom()
    directions = np.eye(3)[::-1] * [[1], [1], [-1 if is_mirrored else 1]]
    spacing_mm = np.roll(phantom.spacing_mm, -1) if axis else phantom.spacing_mm
    geometry = Geometry(spacing_mm, (30, -20, 500), directions)
    log = Log(np.moveaxis(phantom.labels, 0, axis), geometry, axis, butt=butt)
    service = LogService(log)

    basis = Mesh(np.array([np.zeros(3), *np.eye(3)]), np.eye(3), None)
    origin, *unit_points = service.transform.transform_mesh(basis).points_mm
    assert np.linalg.det(unit_points - origin) == pytest.approx(1)
    meshes = service.get_meshes()
    for defect_id, defect in enumerate(log.defects, 1):
        mesh = meshes[defect.kind]
        x_mm = decode_array(mesh["points"])[::3][decode_array(mesh["defect_ids"]) == defect_id]
        assert service.transform.x_sign * x_mm.mean() == pytest.approx(defect.height_mm, abs=4)

    decay = next(defect for defect in log.defects if defect.kind == "decay")
    section = service.get_section(decay.height_mm)
    mask = decode_label_mask(section["overlay_image"], Label.DECAY)
    radius_mm = service.get_overview()["image_radius_mm"]
    y, z = (get_centroid(mask) / len(mask) - 0.5) * [2, -2] * radius_mm - section["pith_mm"]
    assert compute_angle_difference_deg(np.degrees(np.arctan2(y, z)), decay.azimuth_deg) < 4
    assert not decode_label_mask(section["scan_image"], Label.DECAY).any()


@pytest.mark.parametrize("butt", ["last", None])
def test_load_cached_preview_matches_meshes_until_labels_change(tmp_path, butt):
    phantom, directory = make_asymmetric_phantom(), tmp_path / "log"
    labels = np.moveaxis(np.pad(phantom.labels, ((3, 1), (0, 0), (0, 0))), 0, 2)
    log = Log(labels, Geometry((1.5, 1, 4), (30, -20, 500)), 2, butt=butt)
    log.save(directory)
    preview, expected_meshes = load_cached_preview(directory), LogService(log).get_meshes()
    for name in ("clear", "knot", "decay", "split", "foreign"):
        for key, tolerance in (("points", 0.5), ("normals", 1), ("polys", 0)):
            actual, expected = preview["meshes"][name][key], expected_meshes[name][key]
            np.testing.assert_allclose(decode_array(actual), decode_array(expected), atol=tolerance)
    assert preview["warnings"] == list(log.warnings)

    mesh_bytes = (directory / "mesh.glb").read_bytes()
    (directory / "mesh.glb").write_bytes(mesh_bytes[: len(mesh_bytes) // 2])
    assert load_cached_preview(directory) is None
    (directory / "mesh.glb").write_bytes(mesh_bytes)
    results.write_labels(directory / "labels.seg.nrrd", np.minimum(labels, 2), log.geometry)
    assert load_cached_preview(directory) is None


def test_get_meshes_whorl_assigns_vertices_to_each_knot():
    phantom = LogPhantom(length_mm=150)
    for angle_deg in (10, 70, 190, 300):
        phantom.add_knot(60, angle_deg, 24, rise_deg=20)
    log = phantom.to_log()
    mesh = LogService(log).get_meshes()["knot"]
    _, y, z = decode_array(mesh["points"]).reshape(-1, 3).T
    azimuths_deg = np.array([np.nan, *(knot.azimuth_deg for knot in log.defects)])
    expected_deg = azimuths_deg[decode_array(mesh["defect_ids"])]
    errors_deg = compute_angle_difference_deg(np.degrees(np.arctan2(y, z)), expected_deg)
    assert len(log.defects) == 4
    assert (errors_deg[np.hypot(y, z) > 20] < 20).all()


def test_get_sections_show_knot_at_its_height_and_azimuth(sawlog):
    service, knot = LogService(sawlog), sawlog.defects[0]
    for offset_deg, expected_side in ((0, -1), (180, 1)):
        section = service.get_longitudinal_section(knot.azimuth_deg + offset_deg)
        mask = decode_label_mask(section["overlay_image"], Label.KNOT)
        x, y = get_centroid(mask) / mask.shape[::-1]
        assert x * 3100 == pytest.approx(knot.height_mm, abs=15)
        assert np.sign(y - 0.5) == expected_side
    mask = decode_label_mask(service.get_section(705)["overlay_image"], Label.KNOT)
    assert compute_angle_difference_deg(get_centroid_azimuth_deg(mask), knot.azimuth_deg) < 3


def test_get_overview_hollow_defect_has_focus_inside_it():
    phantom = LogPhantom(length_mm=100)
    radii_mm = np.hypot(phantom.x, phantom.y)
    log = phantom.add_region((radii_mm > 40) & (radii_mm < 55), Label.DECAY).to_log()
    service = LogService(log)
    (focus,) = (defect["focus"] for defect in service.get_overview()["defects"])
    assert log.sections[tuple(focus["voxel"])] == Label.DECAY
    assert service.get_section(focus["height_mm"])["height_mm"] == pytest.approx(focus["height_mm"])


def test_get_saw_face_matches_phantom_geometry(sawlog):
    service = LogService(sawlog)
    knot, _, _, _, metal = sawlog.defects
    face = service.get_saw_face(knot.azimuth_deg, 100)
    expected_widths_mm = 2 * np.sqrt(np.square([119, 139.5]) - 100**2)
    assert face["depth_mm"] == pytest.approx(129 - 100, abs=4)
    assert face["width_range_mm"] == pytest.approx(expected_widths_mm, abs=9)
    assert face["clear_fraction"] == pytest.approx(1 - np.pi * 30**2 / (3100 * 163), abs=0.002)
    (nail_range_mm,) = service.get_saw_face(metal.azimuth_deg, 0)["foreign_offset_ranges_mm"]
    assert nail_range_mm == pytest.approx([55 - 3, 125 + 3], abs=4)
    assert service.get_saw_face(0, 160)["clear_fraction"] is None

    # Seen from above with the butt on the left, larger azimuths are at the top of the image.
    mask = decode_label_mask(service.get_saw_face(knot.azimuth_deg - 30, 80)["image"], Label.KNOT)
    assert get_centroid(mask)[1] < 0.45 * len(mask)


def test_get_board_faces_are_seen_from_saw_and_cuttings_are_clear():
    log = LogPhantom(2600, 140, (10, 3, 3), taper_mm_per_m=14).add_knot(700, 90, 30).to_log()
    plans = LogService(log, sawing.Mill.load("hardwood")).plans
    knot_deg, checked_count = log.defects[0].azimuth_deg, 0
    for board in plans.get_plan(knot_deg - 40)["boards"]:
        faces = plans.get_board_faces(knot_deg - 40, board["id"])
        corners_mm = np.array(board["corners_mm"])
        length_vector_mm = corners_mm[4] - corners_mm[0]
        up = np.cross(corners_mm[0] - corners_mm[1], length_vector_mm)
        for side, corner_indices in (("front", [0, 3]), ("back", [1, 2])):
            mask = decode_label_mask(faces["images"][side], Label.KNOT)
            if mask.sum() < 50:
                continue
            top_mm, bottom_mm = sorted(corners_mm[corner_indices], key=lambda corner: -corner @ up)
            fractions = get_centroid(mask) / mask.shape[::-1]
            x, y, z = top_mm + fractions @ [length_vector_mm, bottom_mm - top_mm]
            assert x == pytest.approx(700, abs=20)
            assert compute_angle_difference_deg(np.degrees(np.arctan2(y, z)), knot_deg) < 12
            knot_mm = fractions * faces["size_mm"]
            for cutting in faces["cuttings"]:
                low_mm, high_mm = np.transpose([cutting["along_mm"], cutting["across_mm"]])
                assert (
                    cutting["side"] != side or not ((low_mm < knot_mm) & (knot_mm < high_mm)).all()
                )
            checked_count += 1
    assert checked_count > 1


def test_plan_overview_uses_saved_plan_unless_mill_is_given(batch_directory, sawlog, tmp_path):
    directory = shutil.copytree(batch_directory / "log9", tmp_path / "log9")
    plan = sawing.optimize(sawlog, sawing.Mill.load("softwood"))
    sawing.save_plan(plan, sawlog, directory)
    overview = LogService(sawlog, None, directory).plans.get_overview()
    assert overview["is_saved"] and overview["example_prices"]
    assert overview["best"]["value"] == pytest.approx(plan.value, abs=0.01)
    actual_grades = [board["grade"] for board in overview["best"]["boards"]]
    assert actual_grades == [board.grade for board in plan.boards]

    overview = LogService(sawlog, sawing.Mill.load("hardwood"), directory).plans.get_overview()
    assert not overview["is_saved"] and "FAS" in overview["grades"]


def test_list_versions_has_finished_results_in_natural_order(
    batch_directory, markup_name, tmp_path
):
    names = list(DirectoryLogRepository(batch_directory).list_versions())
    assert names == ["log9", "log10", "log11", markup_name]
    shutil.copytree(batch_directory / "log10", tmp_path / ".log12.0000.partial")
    assert detect_input_kind(tmp_path) is InputKind.SCAN
    (tmp_path / ".batch").mkdir()
    assert detect_input_kind(tmp_path) is InputKind.BATCH
    assert not DirectoryLogRepository(tmp_path).list_versions()


@pytest.mark.skipif(sys.platform != "linux", reason="needs symbolic links and non-UTF-8 names")
def test_repository_paths_outside_batch_are_rejected(batch_directory, tmp_path):
    source = batch_directory / "log10"
    (tmp_path / "linked").symlink_to(source)
    inner = shutil.copytree(source, tmp_path / "inner")
    (inner / "preview.png").unlink()
    (inner / "preview.png").symlink_to(source / "preview.png")
    shutil.copytree(source, tmp_path / os.fsdecode(b"k\xe4fer"))
    repository = DirectoryLogRepository(tmp_path)
    assert list(repository.list_versions()) == ["inner", "k\\udce4fer"]
    assert repository.get_list_item("k\\udce4fer")["has_foreign_body"]
    for name in ("linked", "inner", str(source), os.path.relpath(source, tmp_path)):
        for method in (repository.open_log, repository.get_list_item):
            with pytest.raises(ResultError):
                method(name)


def test_open_log_frees_evicted_logs_and_rejects_stale_version(batch_directory, tmp_path):
    for index in range(6):
        shutil.copytree(batch_directory / "log10", tmp_path / str(index))
    repository = DirectoryLogRepository(tmp_path, sawing.Mill.load("hardwood"))
    versions, log_references = [], []
    gc.disable()  # a log is too large to wait for automatic collection
    try:
        for index in range(6):
            version, service = repository.open_log(str(index))
            service.get_meshes()
            service.plans.get_overview()
            versions.append(version)
            log_references.append(weakref.ref(service.log))
        assert [reference() is None for reference in log_references] == [True] * 3 + [False] * 3
    finally:
        gc.enable()
    assert repository.open_log("0", versions[0])[0] == versions[0]
    os.utime(tmp_path / "1" / "labels.seg.nrrd", (0, 0))
    with pytest.raises(ResultError, match="has changed"):
        repository.open_log("1", versions[1])


def test_export_page_over_size_limit_drops_images(tmp_path, monkeypatch):
    repository = InMemoryLogRepository("log", make_asymmetric_phantom().to_log())
    path = tmp_path / "log.html"
    export.export_page(repository, path)
    limit = path.stat().st_size - 100_000
    monkeypatch.setattr(export, "MAX_EXPORT_BYTES", limit)
    export.export_page(repository, path)
    assert 0.85 * limit < path.stat().st_size <= limit


def test_view_scan_is_segmented_and_not_saved(tmp_path):
    phantom = LogPhantom(length_mm=40, radius_mm=100, spacing_mm=(10, 2, 2))
    values_hu = np.where(phantom.is_wood, -200, -1000).astype(np.int16)
    results.write_scan(tmp_path / "scan.nrrd", values_hu, Geometry(phantom.spacing_mm), "HU")
    assert main(["view", str(tmp_path / "scan.nrrd"), "--export", str(tmp_path / "a.html")]) == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.html", "scan.nrrd"]


def test_plot_has_an_actor_for_each_class_and_the_pith(sawlog):
    plotter = sawlog.plot(off_screen=True, window_size=[640, 480])
    assert {*sawlog.surfaces, "pith"} <= set(plotter.actors)
    knot_actor = plotter.actors["knot"]
    assert knot_actor.prop.color.int_rgb == COLOURS_RGB[Label.KNOT]
    assert knot_actor.prop.opacity == 1 > plotter.actors["clear"].prop.opacity
    assert knot_actor.bounds == pytest.approx(sawlog.surfaces["knot"].bounds, abs=0.1)
    assert plotter.window_size == [640, 480]
    # Importing triton after VTK's OpenGL module crashes, which would break later training.
    assert "triton" in sys.modules or not find_spec("triton")
