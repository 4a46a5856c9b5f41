import numpy as np
import pytest

import ctlog
from tests.helpers.disc_phantoms import get_simulated_log, make_disc, segment_values, to_noisy_hu


def make_scan_with_nan():
    values = to_noisy_hu(make_disc()).astype(np.float32)
    values[3, 0, 0] = np.nan
    return values


def make_board_scan():
    density = np.zeros((5, 300, 300), np.float32)
    density[:, 120:170, 30:270] = 600
    return to_noisy_hu(density)


def make_two_disc_scan(first_radius_px, first_centre_px, second_radius_px, second_centre_px):
    first_disc = make_disc(first_radius_px, 400, first_centre_px)
    return to_noisy_hu(first_disc + make_disc(second_radius_px, 400, second_centre_px))


@pytest.mark.parametrize(
    ("make_values", "unit", "message"),
    [
        (lambda: to_noisy_hu(make_disc(density=0)), "HU", "found none"),
        (lambda: to_noisy_hu(make_disc(density=0)), "grey", "found none"),
        (lambda: np.zeros((3, 64, 64)), "HU", "found none"),
        (lambda: np.full((3, 200, 200), 7), "grey", "found none"),
        (lambda: np.random.default_rng(0).normal(0, 500, (3, 200, 200)), "HU", "found none"),
        (lambda: np.ones((1, 1, 1)), "HU", "found none"),
        (lambda: np.arange(300)[None] + np.zeros((300, 1)), "grey", "Expected a log"),
        (make_board_scan, "HU", "found none"),
        (make_scan_with_nan, "HU", "NaN .* cross-section 3"),
        (lambda: to_noisy_hu(make_disc(density=2700)), "HU", "2[67].. kg/m³"),
        (lambda: make_two_disc_scan(70, (200, 100), 70, (200, 290)), "HU", "several"),
        (lambda: make_two_disc_scan(110, (200, 130), 60, (200, 301)), "HU", "several"),
        (lambda: make_two_disc_scan(110, (200, 130), 52, (203, 293)), "HU", "several"),
        (
            lambda: to_noisy_hu(np.vstack([make_disc(), make_disc(density=0), make_disc()])),
            "HU",
            "several",
        ),
    ],
)
def test_segment_scan_without_exactly_one_log_raises(make_values, unit, message):
    with pytest.raises(ctlog.ScanError, match=message):
        segment_values(make_values(), (10, 1, 1), unit)


def test_segment_spacing_outside_training_range_warns():
    warnings = segment_values(get_simulated_log().values, (40, 1.5, 1.5)).warnings
    assert any("slice spacing" in warning for warning in warnings)


def make_log_density(radius_px=58, centre_px=(80, 80), density=800, slice_count=20):
    return make_disc(radius_px, 160, centre_px, density, slice_count)


@pytest.mark.parametrize(
    "second_log", [{"radius_px": 50}, {"centre_px": (86, 80)}, {"density": 620}]
)
def test_segment_logs_touching_end_to_end_raises(second_log):
    density = np.vstack([make_log_density(), make_log_density(**second_log)])
    with pytest.raises(ctlog.ScanError, match=r"touch end to end.* cross-section 20"):
        segment_values(to_noisy_hu(density), (10, 2, 2))


def test_segment_tilted_log_with_taper_and_whorl_is_one_log():
    radii_px = 50 - 0.2 * np.arange(40) + 6 * (np.abs(np.arange(40) - 20) < 3)
    density = np.vstack(
        [
            make_log_density(radius_px, (80, 55 + 1.5 * i), 800, 1)
            for i, radius_px in enumerate(radii_px)
        ]
    )
    assert segment_values(to_noisy_hu(density), (10, 2, 2)).labels.any(axis=(1, 2)).all()


@pytest.mark.parametrize(
    ("blank_slices", "value", "message"),
    [(slice(9, 10), -1000, "cross-section 9 is blank"), (slice(5, 9), 0, "5 to 8 are blank")],
)
def test_segment_blank_slice_raises_with_its_index(blank_slices, value, message):
    values = to_noisy_hu(make_log_density())
    values[blank_slices] = value
    with pytest.raises(ctlog.ScanError, match=message):
        segment_values(values, (10, 2, 2))


@pytest.mark.parametrize("angle_deg", [0, 25])
@pytest.mark.parametrize(
    ("face_distances_px", "message"),
    [((0, 99, 99), "half log"), ((36, 36, 99), "cant"), ((41, 41, 41), "cant")],
)
def test_segment_sawn_piece_warns_about_flat_faces(face_distances_px, message, angle_deg):
    rows, columns = np.mgrid[-80:80, -80:80]
    positions = (columns + 1j * rows) * np.exp(1j * np.radians(angle_deg))
    top, bottom, side = face_distances_px
    is_kept = (positions.imag > -top) & (positions.imag < bottom) & (np.abs(positions.real) < side)
    log = segment_values(to_noisy_hu(make_log_density(slice_count=3) * is_kept), (10, 2, 2))
    assert any(message in warning for warning in log.warnings)
    assert not any("fork" in warning or "spacing" in warning for warning in log.warnings)


def test_segment_log_cut_by_square_field_has_no_flat_face():
    log = segment_values(
        to_noisy_hu(make_log_density(centre_px=(80, 130), slice_count=3)), (10, 2, 2)
    )
    assert not any("flat" in warning for warning in log.warnings)


def test_segment_spacing_in_metres_raises_with_that_cause():
    with pytest.raises(ctlog.ScanError, match="may be in metres"):
        segment_values(to_noisy_hu(make_log_density(slice_count=3)), (0.01, 0.002, 0.002))
