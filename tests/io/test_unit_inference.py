import numpy as np
import pytest

import ctlog
from tests.helpers.scan_files import HU, OUTSIDE_FIELD_MASK, SPACING_MM

DENSITY = HU + 1000.0
NOISE = np.random.default_rng(1).normal(0, 1, HU.shape)


def read_as_npy(tmp_path, values, **options):
    np.save(tmp_path / "a.npy", values)
    return ctlog.read_scan(tmp_path / "a.npy", SPACING_MM, **options)


@pytest.mark.parametrize(
    ("values", "unit"),
    [
        (HU - 24, "HU"),
        (HU + 70 * NOISE, "HU"),
        (np.where(HU > -600, -700, -1000), "HU"),
        (np.where(NOISE > 2.5, 3071, HU), "HU"),
        (DENSITY, "kg/m3"),
        (DENSITY * 1.7, "kg/m3"),
        (DENSITY / 1000, "grey"),
        (DENSITY / 4, "grey"),
        (DENSITY * 2, "grey"),
        (DENSITY + 500, "grey"),
        (DENSITY + 1000, "grey"),
        ((DENSITY * 30 + 500 * NOISE).clip(0), "grey"),
        (np.where(OUTSIDE_FIELD_MASK, 0, DENSITY * 9 + 4000), "grey"),
        (np.where(HU > -600, 255, 0).astype(np.uint8), "grey"),
        (-1000 + 40 * NOISE, "grey"),
        (np.full(HU.shape, np.nan), "grey"),
    ],
)
def test_read_scan_no_stated_unit_infers_it_from_histogram(tmp_path, values, unit):
    assert read_as_npy(tmp_path, values).unit == unit


@pytest.mark.parametrize("padding", [-32768, -3024, -2048, 0, 32767])
def test_read_scan_undeclared_padding_becomes_air_and_keeps_wood(tmp_path, padding):
    hu = HU.copy()
    hu[:, 24, 17] = 0
    scan = read_as_npy(tmp_path, np.where(OUTSIDE_FIELD_MASK, padding, hu).astype(np.int16))
    assert scan.unit == "HU"
    np.testing.assert_array_equal(scan.values, np.where(OUTSIDE_FIELD_MASK, -1000, hu))


def test_read_scan_unit_override_without_matching_air_warns(tmp_path):
    assert read_as_npy(tmp_path, DENSITY, unit="kg/m³").warnings == ()
    scan = read_as_npy(tmp_path, DENSITY, unit="hu")
    assert scan.unit == "HU" and "no air near -1000" in scan.warnings[0]


def test_read_scan_undeclared_padding_in_two_corners_becomes_air(tmp_path):
    is_padding = OUTSIDE_FIELD_MASK & (np.arange(HU.shape[1]) > 20)[:, np.newaxis]
    scan = read_as_npy(tmp_path, np.where(is_padding, -2048, HU))
    assert scan.unit == "HU"
    np.testing.assert_array_equal(scan.values, np.where(is_padding, -1000, HU))


@pytest.mark.parametrize("padding", [0, 9000, 65535])
def test_read_scan_grey_padding_outside_circular_field_becomes_air(tmp_path, padding):
    grey = (DENSITY * 9 + 4000).astype(np.uint16)
    values = read_as_npy(tmp_path, np.where(OUTSIDE_FIELD_MASK, padding, grey)).values
    np.testing.assert_array_equal(values[:, ~OUTSIDE_FIELD_MASK], grey[:, ~OUTSIDE_FIELD_MASK])
    np.testing.assert_allclose(values[:, OUTSIDE_FIELD_MASK], 4000, atol=50)


def test_read_scan_grey_log_on_constant_background_is_unchanged(tmp_path):
    radius = np.hypot(*(np.indices((3, 64, 64))[1:] - 31.5))
    grey = np.select([radius < 24, radius < 29], [8000, 5000], 0).astype(np.uint16)
    np.testing.assert_array_equal(read_as_npy(tmp_path, grey).values, grey)
