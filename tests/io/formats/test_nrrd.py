import nrrd
import numpy as np
import pytest
import SimpleITK as sitk

import ctlog
from tests.helpers.scan_files import (
    HU,
    SPACING_MM,
    assert_geometry_equal,
    assert_scan_equal,
    assert_scan_error,
    truncate_file,
)


def write_nrrd(path, values=HU, **header):
    nrrd.write(str(path), values, header, index_order="C")
    return path


@pytest.mark.parametrize("encoding", ["raw", "gzip", "ascii"])
def test_read_scan_big_endian_nrrd_in_cm_matches_original(tmp_path, encoding):
    spacings = np.divide(SPACING_MM[::-1], 10)
    header = {"encoding": encoding, "spacings": spacings, "units": ["cm"] * 3}
    assert_scan_equal(write_nrrd(tmp_path / "a.nrrd", HU.astype(">i2"), **header))


def test_read_scan_invalid_nrrd_raises(tmp_path):
    path = tmp_path / "a.nrrd"
    assert_scan_error(write_nrrd(path), "--spacing")
    assert_scan_equal(path, spacing_mm=SPACING_MM)
    assert_scan_error(write_nrrd(path, np.stack([HU, HU])), "one grey value")
    assert_scan_error(write_nrrd(path, Segment0_ID="knot"), "labels")
    sheared = {"space": "LPS", "space directions": [[1, 0, 0], [0, 1, 0], [0, 1, 4]]}
    assert_scan_error(write_nrrd(path, **sheared), "gantry tilt")


def test_read_scan_spacing_of_one_mm_warns(tmp_path):
    scan = ctlog.read_scan(write_nrrd(tmp_path / "a.nrrd", spacings=[1, 1, 1]))
    assert "exactly 1 mm" in scan.warnings[0]


def test_read_scan_bzip2_nrrd_matches_original_and_detects_truncation(tmp_path):
    path = write_nrrd(tmp_path / "a.nrrd", encoding="bzip2", spacings=SPACING_MM[::-1])
    assert_scan_equal(path)
    truncate_file(path, 0.999)
    assert_scan_error(path, "incomplete")


@pytest.mark.parametrize(
    "header",
    [
        {"spacings": [2.5, -1.25, -4]},
        {"spacings": [2.5, 1.25, 4], "axis mins": [10, 20, 30]},
        {"space": "RAS", "space directions": np.diag([-2.5, 1.25, -4]), "space origin": [1, 2, 3]},
        {"space": "left-anterior-superior", "space directions": np.diag([2.5, 1.25, 4])},
    ],
)
def test_read_scan_nrrd_axis_signs_match_simpleitk(tmp_path, header):
    path = write_nrrd(tmp_path / "a.nrrd", **header)
    assert_geometry_equal(assert_scan_equal(path), sitk.ReadImage(str(path)))


def test_read_scan_nrrd_with_one_channel_axis_matches_original(tmp_path):
    directions = np.vstack([np.full(3, np.nan), np.diag(SPACING_MM[::-1])])
    header = {"space": "LPS", "space directions": directions, "kinds": ["list"] + ["domain"] * 3}
    assert_scan_equal(write_nrrd(tmp_path / "a.nrrd", HU[..., np.newaxis], **header))


@pytest.mark.parametrize(("scale", "unit_name"), [(0.001, "metres"), (1000, "micrometres")])
def test_read_scan_spacing_in_another_unit_warns_with_corrected_spacing(tmp_path, scale, unit_name):
    path = write_nrrd(tmp_path / "a.nrrd", spacings=np.multiply(SPACING_MM[::-1], scale))
    (warning,) = ctlog.read_scan(path).warnings
    assert f"in {unit_name}" in warning and "--spacing 4,1.25,2.5" in warning
