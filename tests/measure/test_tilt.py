"""Tilted logs, compared with the same log when it is level."""

import numpy as np
import pytest
from pytest import approx
from scipy import ndimage
from scipy.spatial.transform import Rotation

from ctlog import Label, Log
from ctlog.spatial.shear_rotation import ShearRotation
from tests.helpers.log_phantom import LogPhantom, compute_angle_difference_deg, get_defects

pytestmark = pytest.mark.filterwarnings("error")

SPACING_MM = np.array([10.0, 2.0, 2.0])


def tilt_volume(volume, spacing_mm, tilt_deg, direction_deg, order=0):
    """Return `volume` rotated by `tilt_deg` towards `direction_deg`, at `SPACING_MM`."""
    direction_rad = np.radians(direction_deg)
    rotation_vector = tilt_deg * np.array([0, np.cos(direction_rad), np.sin(direction_rad)])
    rotation = Rotation.from_rotvec(rotation_vector, degrees=True).as_matrix()
    size_mm = np.abs(rotation) @ np.multiply(volume.shape, spacing_mm)
    shape = np.ceil(size_mm / SPACING_MM).astype(int) + 2
    matrix = rotation.T * SPACING_MM / np.array(spacing_mm)[:, None]
    offset = (np.array(volume.shape) - 1) / 2 - matrix @ ((shape - 1) / 2)
    return ndimage.affine_transform(
        volume, matrix, offset, shape, order=order, mode="grid-constant"
    )


@pytest.fixture(scope="module")
def phantom():
    return (
        LogPhantom(1000, 90, (4, 2, 2), taper_mm_per_m=14, sweep_mm=10)
        .add_knot(200, 90, 30, rise_deg=25)
        .add_knot(600, 200, 24, rise_deg=25, live_radius_mm=40)
        .add_check(330, 5, (0, 50), (300, 700))
        .add_sphere(850, 130, 50, 16, Label.FOREIGN)
    )


@pytest.fixture(scope="module", params=[(8, 0), (20, 90), (20, 225)], ids=str)
def tilted_log(request, phantom):
    return Log.from_labels(
        tilt_volume(phantom.labels, phantom.spacing_mm, *request.param), SPACING_MM
    )


def test_shape_tilted_log_equals_level_log(phantom, tilted_log):
    actual, expected = tilted_log.shape, phantom.to_log().shape
    assert (tilted_log.axis, actual.butt, tilted_log.warnings[1:]) == (0, "first", ())
    assert actual.length_mm == approx(1000, abs=11)
    for name in (
        "butt_diameter_mm",
        "mid_diameter_mm",
        "top_diameter_mm",
        "sweep_mm",
        "taper_mm_per_m",
    ):
        assert getattr(actual, name) == approx(getattr(expected, name), abs=1.5)
    assert actual.ovality < 0.015
    assert tilted_log.diameter_mm[len(tilted_log.sections) // 2] == approx(
        expected.mid_diameter_mm, abs=1.5
    )


def test_defects_tilted_log_equal_level_log(phantom, tilted_log):
    level_log = phantom.to_log()
    for actual, expected in zip(tilted_log.defects, level_log.defects, strict=True):
        assert actual.kind == expected.kind
        assert actual.height_mm == approx(expected.height_mm, abs=8)
        assert compute_angle_difference_deg(actual.azimuth_deg, expected.azimuth_deg) < 5
        assert actual.outer_radius_mm == approx(expected.outer_radius_mm, abs=4)
    for actual, expected in zip(tilted_log.knots, level_log.knots, strict=True):
        assert actual.diameter_mm == approx(expected.diameter_mm, abs=3)
        assert actual.rise_deg == approx(expected.rise_deg, abs=5)


def test_find_defect_voxels_tilted_log_returns_scan_voxels(tilted_log):
    (metal,) = get_defects(tilted_log, "foreign")
    voxels = np.transpose(
        tilted_log.measurements.find_defect_voxels(tilted_log.defects.index(metal))
    )
    expected = np.argwhere(tilted_log.labels == Label.FOREIGN)
    np.testing.assert_array_equal(np.unique(voxels, axis=0), expected)
    assert metal.centre_mm == approx(expected.mean(axis=0) * SPACING_MM)


def test_coordinates_tilted_log_follow_its_axis(tilted_log):
    knot = tilted_log.knots[0]
    radius_mm, height_mm, _ = knot.profile_mm[-3]
    point_mm = tilted_log.to_scan_mm(height_mm, knot.azimuth_deg, radius_mm)
    assert tilted_log.sample(point_mm) == Label.KNOT
    assert tilted_log.from_scan_mm(point_mm) == approx((height_mm, knot.azimuth_deg, radius_mm))
    outline_mm = tilted_log.outline_at(500)
    assert np.linalg.norm(outline_mm[:36] - outline_mm[36:], axis=1) == approx(173, abs=5)

    geometry = tilted_log.to_geometry()
    assert geometry["length_mm"] == approx(tilted_log.shape.length_mm, abs=0.01)
    assert np.abs(geometry["sections"]["centre_mm"][2:-2]).max() < 12
    for defect, entry in zip(tilted_log.defects, geometry["defects"], strict=True):
        assert np.array(geometry["to_scan"]) @ [*entry["centre_mm"], 1] == approx(
            defect.centre_mm, abs=0.02
        )
        low_mm, high_mm = np.array(entry["box_mm"])
        assert (low_mm < entry["centre_mm"]).all() and (entry["centre_mm"] < high_mm).all()
    assert np.ptp(geometry["defects"][-1]["box_mm"], axis=0).max() < 35


def test_shear_rotation_random_volume_maps_voxels_one_to_one():
    labels = np.random.default_rng(0).integers(1, 200, (9, 14, 11), np.uint8)
    spacing_mm = (5.0, 1.0, 2.0)
    points_mm = np.argwhere(labels) * spacing_mm
    alignment = ShearRotation.from_slope(np.array([0.3, -0.2]), spacing_mm, points_mm, 5)
    aligned = alignment.resample(labels)
    source = np.transpose(alignment.to_source_indices(*np.nonzero(aligned)))
    assert len(np.unique(source, axis=0)) == len(source) == labels.size
    np.testing.assert_array_equal(aligned[aligned > 0], labels[tuple(source.T)])
    expected_mm = (
        np.argwhere(aligned) * alignment.spacing_mm @ alignment.rotation + alignment.origin_mm
    )
    assert (np.abs(source * spacing_mm - expected_mm) <= (3, 2.5, 2)).all()
