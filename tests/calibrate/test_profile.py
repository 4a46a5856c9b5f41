import numpy as np
import pytest

import ctlog
from ctlog.calibrate.profile import Profile, Reference, list_standard_profiles

DENSITY = np.pad(np.full((3, 20, 20), 700), ((0, 0), (9, 9), (9, 9)))


def read_as_npy(tmp_path, values, calibration):
    np.save(tmp_path / "log.npy", values)
    return ctlog.read_scan(tmp_path / "log.npy", (5, 1, 1), calibration=calibration)


def test_to_toml_special_characters_round_trips(tmp_path):
    references = (Reference('a "b"\n\\ 木 🪵', 1e-7, 400.0),)
    profile = Profile("Säge", 1 / 3, -1e21, source="C:\\rods", references=references)
    (tmp_path / "a.toml").write_text(profile.to_toml(), "utf-8-sig")
    assert Profile.load(tmp_path / "a.toml") == profile


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format_version = 2\ngain = 1\noffset = 0", "format_version"),
        ("format_version = 1\ngain = 1\noffest = 0", "spelling"),
        ("format_version = 1\ngain = -1\noffset = 0", "positive"),
        ("format_version = 1\ngain = '1'\noffset = 0", "number"),
        ("format_version = 1\ngain = 0,5\noffset = 0", "line 2"),
    ],
)
def test_load_invalid_profile_raises(tmp_path, text, message):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(ctlog.CalibrationError, match=message):
        Profile.load(tmp_path / "a.toml")


@pytest.mark.parametrize("name", list_standard_profiles())
def test_read_scan_standard_profile_gives_densities(tmp_path, name):
    air = {"hounsfield": -1000, "hounsfield-1024": 24, "microtec": 0}[name]
    scan = read_as_npy(tmp_path, DENSITY + air, name)
    np.testing.assert_array_equal(scan.density(), DENSITY)
    assert scan.calibration.source


def test_read_scan_mismatched_profile_raises(tmp_path):
    with pytest.raises(ctlog.CalibrationError, match="expects air near 0"):
        read_as_npy(tmp_path, DENSITY * 9 + 4000, "microtec")
    with pytest.raises(ctlog.CalibrationError, match="converts HU"):
        ctlog.Scan(DENSITY, (1, 1, 1), "kg/m3", calibration="hounsfield")
