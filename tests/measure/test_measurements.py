"""The log as a whole: shape, pith, wood, warnings, and the door for outside_mm labels."""

import numpy as np
import pytest
from pytest import approx

from ctlog import CtlogError, Label, Log, ScanError
from tests.helpers.log_phantom import (
    LogPhantom,
    make_asymmetric_phantom,
)

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def swept_phantom():
    return LogPhantom(
        2000, 100, (20, 1.5, 2), bark_mm=9, taper_mm_per_m=12, sweep_mm=25, ovality=0.1
    )


@pytest.mark.parametrize("butt", ["first", "last"])
def test_shape_either_butt_matches_phantom(swept_phantom, butt):
    labels = swept_phantom.labels if butt == "first" else swept_phantom.labels[::-1]
    shape = Log.from_labels(
        np.pad(labels, [(3, 5), (0, 0), (0, 0)]), swept_phantom.spacing_mm
    ).shape
    assert (shape.length_mm, shape.butt, shape.butt_known_by) == (2000, butt, "taper")
    diameters_mm = shape.butt_diameter_mm, shape.mid_diameter_mm, shape.top_diameter_mm
    assert diameters_mm == approx((199.5, 188.1, 176.7), abs=0.7)
    assert shape.taper_mm_per_m == approx(12, abs=0.4)
    assert shape.sweep_mm == approx(25, abs=1)
    assert shape.ovality == approx(0.1, abs=0.01)
    assert (shape.bark_thickness_mm, shape.bark_cover) == approx((9, 1), abs=0.3)


def test_shape_user_butt_overrides_taper(swept_phantom):
    shape = swept_phantom.to_log(butt="last").shape
    assert (shape.butt, shape.butt_known_by) == ("last", "user")
    assert shape.taper_mm_per_m == approx(-12, abs=0.4)


def test_shape_oblique_end_cuts_keep_diameter_and_sweep():
    phantom = LogPhantom(1000, 80, (5, 2, 2))
    shape = Log.from_labels(
        phantom.labels * (phantom.z > 0.2 * phantom.y + 18), phantom.spacing_mm
    ).shape
    assert (shape.butt, shape.butt_diameter_mm) == (None, approx(160, abs=1))
    assert shape.sweep_mm < 2


def test_shape_single_slice_has_no_taper_or_sweep():
    log = Log.from_labels(LogPhantom(5, bark_mm=0).labels[0], (5, 1, 1))
    assert log.shape.mid_diameter_mm == approx(160, abs=0.5)
    assert log.shape.butt is log.shape.taper_mm_per_m is log.shape.sweep_mm is None
    assert (log.shape.bark_thickness_mm, log.shape.bark_cover, log.warnings) == (None, 0, ())


def test_diameter_truncated_log_is_none_unless_only_cropped():
    labels = LogPhantom(20, bark_mm=0).labels
    truncated = Log.from_labels(labels[:, :140], (5, 1, 1))
    assert truncated.shape.mid_diameter_mm is None and "edge of the field" in truncated.warnings[0]
    cropped = Log.from_labels(labels[:, 9:-8, 8:-8], (5, 1, 1))
    assert (cropped.shape.mid_diameter_mm, cropped.warnings) == (approx(160, abs=1), ())


def test_outline_hollow_log_follows_cambium():
    phantom = LogPhantom(10).add_check(90, 4, (0, 99), (0, 10), Label.BACKGROUND)
    phantom.add_region(np.hypot(phantom.y, phantom.x) < 50, Label.BACKGROUND)
    radii_mm = np.hypot(*(phantom.to_log().outline_mm[0] - phantom.pith_mm[0]).T)
    assert radii_mm == approx(80, abs=1.2)


def test_volumes_match_voxel_counts():
    phantom = make_asymmetric_phantom()
    expected = np.bincount(phantom.labels.ravel())[1:] * np.prod(phantom.spacing_mm)
    assert list(phantom.to_log().volumes_mm3.values()) == approx(expected)


def test_pith_noisy_estimates_with_outliers_are_smoothed(swept_phantom):
    estimates_mm = swept_phantom.pith_mm + np.random.default_rng(0).normal(
        0, 1, swept_phantom.pith_mm.shape
    )
    estimates_mm[[0, 30, 70]] += 40
    estimates_mm[50:53] = np.nan
    errors_mm = np.hypot(
        *(swept_phantom.to_log(pith_mm=estimates_mm).pith_mm - swept_phantom.pith_mm).T
    )
    assert errors_mm.max() < 3 and errors_mm.mean() < 1


def test_pith_single_slice_equals_estimate():
    assert LogPhantom(5).to_log(pith_mm=np.array([[70.25, 101.5]])).pith_mm.tolist() == [
        [70.25, 101.5]
    ]


def test_pith_estimate_outside_wood_is_ignored():
    phantom = LogPhantom(5)
    assert phantom.to_log(pith_mm=np.array([[94.0, 180.0]])).pith_mm == approx(
        phantom.pith_mm, abs=0.1
    )


@pytest.mark.parametrize("defect_kind", ["knots", "checks"])
def test_pith_labels_only_is_where_defects_converge(defect_kind):
    phantom = LogPhantom(150, pith_offset_mm=(14, -11))
    for angle_deg in (20, 130, 250):
        if defect_kind == "knots":
            phantom.add_knot(50, angle_deg, 18, rise_deg=25)
        else:
            phantom.add_check(angle_deg, 2, (0, 55), (20, 120))
    pith_mm = Log.from_labels(phantom.labels, phantom.spacing_mm).pith_mm
    assert np.hypot(*(pith_mm - phantom.pith_mm).T).max() < 2


def test_pith_clear_log_is_centre_and_nan_in_air():
    phantom = LogPhantom(30)
    pith_mm = Log.from_labels(
        np.pad(phantom.labels, [(2, 1), (0, 0), (0, 0)]), phantom.spacing_mm
    ).pith_mm
    assert np.isnan(pith_mm[[0, 1, -1]]).all()
    assert pith_mm[2:-1] == approx(phantom.pith_mm, abs=0.1)


@pytest.mark.parametrize(
    ("heartwood_density", "expected_mm"), [(450, approx(100, abs=3)), (900, None)]
)
def test_heartwood_diameter_needs_denser_sapwood(heartwood_density, expected_mm):
    phantom = LogPhantom(60).add_knot(30, 0, 20)
    density = np.where(np.hypot(phantom.y, phantom.x) < 50, heartwood_density, 950) * (
        phantom.labels > 0
    )
    noisy = density + np.random.default_rng(0).normal(0, 30, density.shape)
    metadata = {"strides": (2, 3, 3), "reduced": noisy[::2, ::3, ::3] / 4 + 7}
    assert phantom.to_log(**metadata).wood.heartwood_diameter_mm == expected_mm
    assert phantom.to_log(**metadata).wood.mean_density_kg_m3 is None
    calibrated = phantom.to_log(**metadata, density_transform=(4, -28)).wood
    assert calibrated.mean_density_kg_m3 == approx(density[phantom.is_wood].mean(), rel=0.01)
    assert calibrated.heartwood_diameter_mm == expected_mm


def test_warnings_mostly_decayed_log_is_reported():
    phantom = LogPhantom(50)
    assert (
        phantom.add_region(np.hypot(phantom.y, phantom.x) < 30, Label.DECAY).to_log().warnings == ()
    )
    rotten = phantom.add_region(np.hypot(phantom.y, phantom.x) < 67, Label.DECAY).to_log()
    assert rotten.warnings == ("The log is largely rotten: 70% of its wood is decay.",)


def test_foreign_clipped_scan_is_not_checked():
    assert LogPhantom(10).to_log().summary()["foreign"] == "none"
    summary = LogPhantom(10).to_log(foreign_checked=False).summary()
    assert summary["foreign"] == "not checked" and "not checked" in summary["warnings"][0]


def test_warnings_gap_between_pieces_is_reported():
    phantom = LogPhantom(50)
    phantom.labels[4:6] = 0
    assert "several pieces" in phantom.to_log().warnings[0]


def test_sample_returns_nearest_voxel_or_background():
    phantom = make_asymmetric_phantom()
    rng = np.random.default_rng(0)
    voxels = rng.integers(0, phantom.labels.shape, (500, 3))
    points_mm = (voxels + rng.uniform(-0.49, 0.49, voxels.shape)) * phantom.spacing_mm
    np.testing.assert_array_equal(
        phantom.to_log().sample(points_mm), phantom.labels[tuple(voxels.T)]
    )
    outside_mm = [(-3, 70, 70), (1e30, 70, 70), (np.nan, 70, 70), (200, 70, 70)]
    assert phantom.to_log().sample(outside_mm).tolist() == [0] * 4
    assert phantom.to_log().sample((0, 70, 70)) == Label.CLEAR
    with pytest.raises(CtlogError, match=r"\(n, 3\)"):
        phantom.to_log().sample([(1, 2)])


def test_from_labels_copies_its_input():
    labels = LogPhantom(10).labels
    log = Log.from_labels(labels, (5, 1, 1))
    labels[:] = 0
    assert log.labels.any() and not log.labels.flags.writeable


@pytest.mark.parametrize(
    ("labels", "spacing_mm", "message"),
    [
        (np.ones(5), (1, 1, 1), "slice, row, column"),
        (np.ones((0, 4, 4)), (1, 1, 1), "slice, row, column"),
        (np.full((2, 4, 4), 257), (1, 1, 1), "from 257 to 257"),
        (np.full((2, 4, 4), -1), (1, 1, 1), "integer labels"),
        (np.full((2, 4, 4), 1.5), (1, 1, 1), "integer labels"),
        (np.full((2, 4, 4), np.nan), (1, 1, 1), "integer labels"),
        (np.full((2, 4, 4), 2), (1, 1, 1), "no wood"),
        (np.ones((2, 4, 4)), (1, 0, 1), "spacing"),
        (np.ones((1, 2, 40_000)), (1, 1, 1), "pixels a side"),
    ],
)
def test_from_labels_invalid_input_raises(labels, spacing_mm, message):
    with pytest.raises(ScanError, match=message):
        Log.from_labels(labels, spacing_mm)
