import numpy as np
import pytest
from scipy import ndimage

import ctlog
from ctlog.calibrate import rods
from ctlog.calibrate.fit import fit_profile
from ctlog.calibrate.rods import measure_rods
from ctlog.cli import main
from ctlog.io.lazy_volume import LazyVolume
from ctlog.simulate import simulate_log

DENSITIES = (940, 320, 1410, 610, 1180)
SPACING_MM = (4.0, 1.0, 1.25)


def make_rod_phantom(holder_kg_m3=0.0):
    """Create five tilted 24 mm rods in a circular holder, shorter than the scan."""
    axes = zip(np.indices((20, 170, 136), sparse=True), SPACING_MM, strict=True)
    slice_mm, row_mm, column_mm = (index * step_mm for index, step_mm in axes)
    row_mm, column_mm, is_in_range = (
        row_mm - 85 - 0.04 * slice_mm,
        column_mm - 85,
        (slice_mm > 10) & (slice_mm < 66),
    )
    density = np.where(is_in_range & (np.hypot(row_mm, column_mm) < 72), holder_kg_m3, 0.0)
    for index, rod_kg_m3 in enumerate(DENSITIES):
        centre = 44 * np.exp(2j * np.pi * index / len(DENSITIES))
        density[is_in_range & (np.abs(row_mm + 1j * column_mm - centre) < 12)] = rod_kg_m3
    return density


def simulate_scanner(density, gain, offset, noise_kg_m3=15, seed=0):
    noise = np.random.default_rng(seed).normal(0, noise_kg_m3, density.shape)
    blurred = ndimage.gaussian_filter(density, (0, 0.8, 0.8))
    return ((blurred + noise - offset) / gain).round().astype(np.float32)


def assert_recovered(grey, spacing_mm, gain, offset):
    profile = fit_profile(measure_rods(grey, spacing_mm, DENSITIES), "test")
    assert profile.gain == pytest.approx(gain, rel=0.01)
    assert profile.offset == pytest.approx(offset, rel=0.01)


@pytest.mark.parametrize("noise_kg_m3", [0, 15, 50])
@pytest.mark.parametrize("holder_kg_m3", [0, 780])
def test_measure_rods_random_gain_and_offset_recovers_them(holder_kg_m3, noise_kg_m3):
    seed = holder_kg_m3 + noise_kg_m3
    gain, offset = np.random.default_rng(seed).uniform((0.02, -2000), (1.5, -150))
    grey = simulate_scanner(make_rod_phantom(holder_kg_m3), gain, offset, noise_kg_m3, seed)
    assert_recovered(grey, SPACING_MM, gain, offset)


def test_measure_rods_along_column_axis_recovers_transform():
    assert_recovered(
        simulate_scanner(make_rod_phantom(), 0.1, -300).transpose(1, 2, 0), (1, 1.25, 4), 0.1, -300
    )


@pytest.mark.parametrize("seed", range(3))
def test_measure_rods_next_to_log_recovers_transform(seed):
    log = simulate_log(
        seed,
        diameter_mm=120,
        length_mm=80,
        spacing_mm=SPACING_MM,
        field_px=(170, 136),
        unit="kg/m3",
    )
    combined = np.concatenate([make_rod_phantom(), log.values], axis=2)
    assert_recovered(simulate_scanner(combined, 0.05, -400), SPACING_MM, 0.05, -400)


@pytest.mark.parametrize("densities", [DENSITIES[:4], (*DENSITIES, 100)])
def test_measure_rods_wrong_density_count_raises(densities):
    with pytest.raises(ctlog.CalibrationError, match="found 5"):
        measure_rods(simulate_scanner(make_rod_phantom(), 0.1, -300), SPACING_MM, densities)


def test_calibrate_command_rod_scan_writes_usable_profile(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    log = simulate_log(1, diameter_mm=150, length_mm=40, spacing_mm=SPACING_MM, unit="kg/m3")
    np.save("rods.npy", simulate_scanner(make_rod_phantom(), 0.04, -250))
    np.save("log.npy", (log.values + 250) / 0.04)
    command = ["calibrate", "rods.npy", "--spacing", "4,1,1.25", "-o", "mill.toml", "--densities"]

    assert main([*command, "320,610,940,1180,2200"]) == 2
    assert "fit is rejected" in capsys.readouterr().err
    assert not list(tmp_path.glob("mill*"))

    assert main([*command, "320,610,940,1180,1410"]) == 0
    assert (tmp_path / "mill.fit.png").read_bytes().startswith(b"\x89PNG")
    scan = ctlog.read_scan("log.npy", SPACING_MM, calibration="mill.toml")
    np.testing.assert_allclose(scan.density(), log.values, atol=2)

    assert main([*command, "320,610,940,1180,1410"]) == 2
    assert main([*command, "320,610,940,1180,1410", "--replace"]) == 0
    assert main([*command, "320,610,940,1180,1410", "--replace", "-o", "log.npy"]) == 2


@pytest.mark.parametrize("axis", range(3))
def test_measure_rods_lazy_scan_matches_array_and_reads_small_slabs(monkeypatch, axis):
    axes = np.roll(range(3), axis)
    grey = simulate_scanner(make_rod_phantom(), 0.1, -300).transpose(axes)
    spacing_mm = np.take(SPACING_MM, axes)
    expected = measure_rods(grey, spacing_mm, DENSITIES)
    monkeypatch.setattr(rods, "_SLAB_VOXEL_COUNT", grey.size // 10)

    def read_slab(start, stop):
        assert stop - start <= len(grey) // 9
        return grey[start:stop]

    scan = ctlog.Scan(LazyVolume(grey.shape, grey.dtype, read_slab), spacing_mm)
    actual = measure_rods(scan, spacing_mm, DENSITIES)
    assert [rod.value for rod in actual] == pytest.approx([rod.value for rod in expected])
