"""The queries that `Log` offers to external optimizers."""

import json
from importlib import resources
from pathlib import Path

import jsonschema
import numpy as np
import pytest
from pytest import approx

from ctlog import CtlogError, Label
from tests.helpers.sawlog_phantoms import Sawlog

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"
SCHEMA = json.loads((resources.files("ctlog.results") / "geometry.schema.json").read_bytes())


def make_asymmetric_sawlog():
    phantom = Sawlog(600, 60, (10, 1.5, 1), taper=30, sweep=5).add_knot(
        200, 40, 20, sound_radius=30
    )
    return (
        phantom.add_crack(250, (0, 40), (300, 500))
        .add_nail(100, 130, (20, 40))
        .add_decay(8, (500, 600))
    )


@pytest.fixture(scope="module", params=[(0, False), (0, True), (1, False), (2, True)])
def log(request):
    return make_asymmetric_sawlog().to_log(*request.param)


def get_pixel_centres(count):
    return (np.arange(count) + 0.5) / count


def test_faces_random_rectangles_match_sample(log):
    rng = np.random.default_rng(0)
    origins = rng.uniform(-0.1, 0.7, (4, 5, 3)) * log.labels.shape * log.spacing_mm
    rotations = np.linalg.qr(rng.normal(size=(4, 5, 3, 3)))[0]
    along, across = 300 * rotations[..., 0], 80 * rotations[..., 1]
    actual = log.faces(origins, along, across, pixel_mm=(5, 2))
    points = (
        origins[..., None, None, :]
        + get_pixel_centres(60)[:, None, None] * along[..., None, None, :]
        + get_pixel_centres(40)[:, None] * across[..., None, None, :]
    )
    assert actual.shape == (4, 5, 60, 40) and {0, 1, 2} <= set(actual.ravel())
    assert np.mean(actual != log.sample(points)) < 1e-4


def test_faces_midway_between_voxels_round_as_sample(log):
    along, row_direction, column_direction = np.eye(3)[
        [log.axis, *(axis for axis in range(3) if axis != log.axis)]
    ]
    origin = 49.5 * 1.5 * row_direction
    points = (
        origin
        + np.arange(5, 600, 10)[:, None, None] * along
        + np.arange(0.5, 150)[:, None] * column_direction
    )
    np.testing.assert_array_equal(
        log.faces(origin, 600 * along, 150 * column_direction), log.sample(points)
    )


def test_curved_face_along_pith_matches_sample(log):
    heights = np.linspace(0, 600, 200)
    across = np.subtract(*log.to_scan_mm(0, 40, [80, -80]))
    face = log.curved_face(log.to_scan_mm(heights, 40, 0) - across / 2, across)
    points = log.to_scan_mm(
        get_pixel_centres(60)[:, None] * 600, 40, get_pixel_centres(160) * 160 - 80
    )
    assert np.mean(face == log.sample(points)) > 0.995
    assert face[30, 0] == Label.BACKGROUND and Label.BARK in face[30] and face.max() <= max(Label)


@pytest.mark.parametrize("normal", [(0, 1, 0), (0.2, 1, -2), (1, 0, 0), (0, 0, -1)])
def test_cut_any_plane_matches_sample(log, normal):
    point = log.to_scan_mm(205, 0, 1.3)
    face = log.cut(point, normal, pixel_mm=(2, 1))
    corner, end, _, side = face.corners_mm
    rows, columns = map(get_pixel_centres, face.labels.shape)
    points = corner + rows[:, None, None] * (end - corner) + columns[:, None] * (side - corner)
    assert np.abs((points - point) @ normal).max() < 1e-6
    assert np.mean(face.labels == log.sample(points)) > 0.99 and Label.CLEAR in face.labels


def test_coordinate_queries_agree_with_labels(log):
    (knot,) = log.knots
    assert log.sample(log.to_scan_mm(knot.height_mm, knot.azimuth_deg, 45)) == Label.KNOT
    height, azimuth, _ = log.from_scan_mm(knot.centre_mm)
    assert (height, azimuth) == approx((knot.height_mm, knot.azimuth_deg), abs=1)
    assert log.defects_in(np.add(knot.centre_mm, 2), np.subtract(knot.centre_mm, 2)) == (knot,)
    assert log.defects_in((0, 0, 0), (900, 900, 900)) == log.defects
    outlines = log.outline_at([5, 595, 700])
    across = np.linalg.norm(outlines[:2, :36] - outlines[:2, 36:], axis=-1)
    assert across.mean(axis=1) == approx([120, 102.3], abs=1) and np.isnan(outlines[2]).all()


def test_to_geometry_matches_schema_and_labels(log):
    geometry = json.loads(json.dumps(log.to_geometry()))
    jsonschema.validate(geometry, SCHEMA)
    sections = {name: np.array(values) for name, values in geometry["sections"].items()}

    def sample_xyz(*xyz):
        points = np.stack(np.broadcast_arrays(*xyz, 1), axis=-1)
        return log.sample(points @ np.transpose(geometry["to_scan"]))

    azimuths, (x, y) = np.radians(np.arange(72) * 5), sections["centre_mm"].T[..., None]
    for offset_mm, is_bark in ((-3, False), (3, True)):
        radii = sections["radii_mm"] + offset_mm
        actual = sample_xyz(
            x + radii * np.sin(azimuths), y + radii * np.cos(azimuths), sections["z_mm"][:, None]
        )
        assert ((actual == Label.BARK) == is_bark).all()
    (knot,) = (defect for defect in geometry["defects"] if defect["kind"] == "knot")
    radius, height, _ = knot["profile_mm"][-2]
    x, y = sections["pith_mm"][np.searchsorted(sections["z_mm"], height)]
    angle = np.radians(knot["azimuth_deg"])
    assert sample_xyz(x + radius * np.sin(angle), y + radius * np.cos(angle), height) == Label.KNOT
    assert sample_xyz(*knot["centre_mm"]) == Label.KNOT


def test_save_writes_geometry_json_with_version_1_keys(tmp_path):
    stored_geometry = json.loads((STORED_DIRECTORY / "geometry-1.json").read_bytes())
    jsonschema.validate(stored_geometry, SCHEMA)
    make_asymmetric_sawlog().to_log().save(tmp_path / "out")
    saved_geometry = json.loads((tmp_path / "out" / "geometry.json").read_bytes())
    assert (
        saved_geometry == make_asymmetric_sawlog().to_log().to_geometry()
        and stored_geometry.keys() <= saved_geometry.keys()
    )


@pytest.mark.parametrize(
    "query",
    [
        lambda log: log.faces((0, 0), (1, 0, 0), (0, 1, 0)),
        lambda log: log.faces(np.zeros((2, 3)), np.ones((4, 3)), (0, 1, 0)),
        lambda log: log.faces((0, 0, np.nan), (1, 0, 0), (0, 1, 0)),
        lambda log: log.faces((0, 0, 0), (1e9, 0, 0), (0, 1e9, 0)),
        lambda log: log.faces((0, 0, 0), (1, 0, 0), (0, 1, 0), pixel_mm=0),
        lambda log: log.curved_face([(0, 0, 0)], (0, 1, 0)),
        lambda log: log.cut((0, 0, 0), (0, 0, 0)),
        lambda log: log.defects_in("a", (0, 0, 0)),
    ],
)
def test_queries_invalid_arguments_raise(log, query):
    with pytest.raises(CtlogError, match="Expected"):
        query(log)
