"""The simulator's scans against its own ground truth, and against measurements of real wood."""

import numpy as np
import pytest
from scipy import ndimage

from ctlog import CtlogError, Label
from ctlog.simulate import MOISTURES, SPECIES, simulate_log
from ctlog.simulate.foreign_bodies import STEEL_KG_M3, ForeignBody
from ctlog.simulate.random_sampling import RandomSampler
from ctlog.simulate.section import Section

SMALL_LOG = {"diameter_mm": 200, "length_mm": 300, "spacing_mm": (10, 2, 2)}


def sample_labels_on_knot_axes(log):
    knots = [knot for knot in log.knots if knot.diameter_mm > 12 and len(knot.axis_mm) == 40]
    points = np.array([knot.axis_mm[26] for knot in knots]) / log.spacing_mm
    return ndimage.map_coordinates(log.labels, points.T, order=0, mode="nearest")


def test_simulate_log_same_seed_gives_same_values():
    first, second, other = (simulate_log(seed, **SMALL_LOG) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.values, second.values)
    assert not np.array_equal(first.values, other.values)


@pytest.mark.parametrize("moisture", MOISTURES)
@pytest.mark.parametrize("species", SPECIES)
def test_simulate_log_values_agree_with_labels(species, moisture):
    log = simulate_log(7, species=species, moisture=moisture, defect_rate=4, snow_mm=0, **SMALL_LOG)
    wood_hu, knot_hu, air_hu = (
        np.median(log.values[log.labels == label])
        for label in (Label.CLEAR, Label.KNOT, Label.BACKGROUND)
    )
    assert air_hu == pytest.approx(-1000, abs=60) and -720 < wood_hu < 250 and knot_hu > wood_hu
    wood_mm2 = np.isin(log.labels[15], (Label.BACKGROUND, Label.BARK), invert=True).sum() * 4
    assert np.sqrt(wood_mm2 * 4 / np.pi) == pytest.approx(200, rel=0.08)


def test_simulate_log_zero_defect_rate_has_no_defects():
    log = simulate_log(3, defect_rate=0, **SMALL_LOG)
    assert log.labels.max() <= Label.BARK and not log.knots


@pytest.mark.parametrize(("seed", "species"), [(913, "oak"), (702, "oak"), (910007, "beech")])
def test_simulate_log_clear_wood_is_lighter_than_stone(seed, species):
    log = simulate_log(seed, species=species, moisture="green", length_mm=20, defect_rate=0)
    assert np.quantile(log.values[log.labels > 0], 0.9999) < 900


@pytest.mark.parametrize("tilt_deg", [0, 20])
def test_simulate_log_true_knots_are_on_knot_labels(tilt_deg):
    options = SMALL_LOG | {"length_mm": 500, "spacing_mm": (4, 2, 2), "tilt_deg": tilt_deg}
    labels = sample_labels_on_knot_axes(simulate_log(3, species="pine", defect_rate=2, **options))
    assert len(labels) > 3 and (labels >= Label.KNOT).all()


def test_simulate_log_tilt_keeps_volume_and_rotates_pith():
    upright, tilted = (simulate_log(4, tilt_deg=angle, **SMALL_LOG) for angle in (0, 15))
    assert np.count_nonzero(tilted.labels) == pytest.approx(
        np.count_nonzero(upright.labels), rel=0.02
    )
    drift_mm = np.linalg.norm(tilted.pith_mm[28] - tilted.pith_mm[8])
    assert np.degrees(np.arctan(drift_mm / 200)) == pytest.approx(15, abs=1.5)


def test_simulate_log_snow_adds_density_but_no_labels():
    bare, snowy = (
        simulate_log(5, snow_mm=size, field_px=(190, 190), **SMALL_LOG) for size in (0, 25)
    )
    assert np.count_nonzero(snowy.labels) == pytest.approx(np.count_nonzero(bare.labels), rel=0.01)
    is_snow = (snowy.values > -900) & (bare.values < -950)
    assert is_snow.sum() > 0.1 * np.count_nonzero(bare.labels)


@pytest.mark.parametrize("contrast", [1.06, 1.25])
def test_simulate_log_knot_contrast_matches_measured_contrast(contrast):
    ratios = []
    for seed in range(4):
        log = simulate_log(
            seed,
            species="beech",
            moisture="green",
            knot_contrast=contrast,
            defect_rate=4,
            **SMALL_LOG,
        )
        is_knot, density = log.labels == Label.KNOT, log.values + 1000.0
        inner, outer = (ndimage.maximum_filter(is_knot, (1, size, size)) for size in (9, 17))
        surround = outer & ~inner & (log.labels == Label.CLEAR)
        ratios.append(np.median(density[is_knot]) / np.median(density[surround]))
    # Soft edges and halos lower the measured contrast.
    assert 0.5 < (np.median(ratios) - 1) / (contrast - 1) < 1.3


def test_simulate_log_heartwood_radii_are_at_density_step():
    options = {"species": "pine", "moisture": "green", "length_mm": 10, "defect_rate": 0}
    errors_mm = []
    for seed in range(5):
        log = simulate_log(seed, diameter_mm=250, **options)
        angles_rad, offsets_mm = np.radians(np.arange(0, 360, 5))[:, None], np.arange(-12, 13)
        radii_mm = log.heartwood_radii_mm[0][:, None] + offsets_mm
        points = log.pith_mm[0][:, None, None] + radii_mm * [
            -np.cos(angles_rad),
            np.sin(angles_rad),
        ]
        profile = ndimage.map_coordinates(log.values[0].astype(float), points, order=1).mean(axis=0)
        errors_mm.append(offsets_mm[ndimage.gaussian_filter1d(profile, 3, order=1).argmax()])
    assert abs(np.median(errors_mm)) <= 1


@pytest.mark.parametrize("pixel_mm", [0.5, 1.5, 3])
@pytest.mark.parametrize("direction", [(0, 1, 0), (0.6, 0.64, 0.48), (1, 0, 0)])
def test_foreign_body_paint_conserves_mass(direction, pixel_mm):
    nail, mass = ForeignBody(0, 0.7, 20, direction, 20, 1, STEEL_KG_M3), 0
    axis_mm = np.arange(-60, 60, pixel_mm, dtype=np.float32)
    for height_mm in range(-27, 30, 10):
        section = Section(height_mm, 10, pixel_mm, 1, axis_mm[:, None], axis_mm[None])
        section.density = np.zeros_like(section.radius_mm)
        nail.paint(section)
        mass += section.density.sum() * pixel_mm**2 * 10
    assert mass / STEEL_KG_M3 == pytest.approx(np.pi * (40 + 4 / 3), rel=0.2)


def test_noise_grid_plane_and_points_are_equal():
    noise, axis = RandomSampler(0).sample_noise(), np.linspace(-70, 70, 57, dtype=np.float32)
    y, x = np.meshgrid(axis, axis[:31], indexing="ij")
    expected = noise(y, x, np.full_like(y, 3.3))
    np.testing.assert_allclose(noise(y, x, 3.3), expected, atol=1e-5)
    np.testing.assert_allclose(noise(y[:, :1], x[:1], 3.3), expected, atol=1e-5)
    assert expected.std() == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize(
    "options",
    [
        {"species": "teak"},
        {"diameter_mm": np.nan},
        {"spacing_mm": (0, 1, 1)},
        {"spacing_mm": (0.01,) * 3},
        {"tilt_deg": 60},
        {"knot_contrast": 0.5},
    ],
)
def test_simulate_log_invalid_option_raises(options):
    with pytest.raises(CtlogError, match="Expected"):
        simulate_log(**SMALL_LOG | options)
