"""Defects on phantoms with known answers, and on simulated logs."""

import numpy as np
import pytest
from pytest import approx
from scipy import ndimage

from ctlog import Label, Log
from ctlog.geometry import Geometry
from ctlog.simulate import simulate_log
from tests.helpers.log_phantom import (
    LogPhantom,
    compute_angle_difference_deg,
    get_defects,
    make_asymmetric_phantom,
)

pytestmark = pytest.mark.filterwarnings("error")

WHORL = [(15, 30, 10), (75, 12, 40), (120, 24, 25), (200, 36, 30), (300, 18, 15)]


@pytest.mark.parametrize("spacing_mm", [(2, 1, 1), (10, 1, 1), (10, 2, 1.3)])
def test_knots_merged_whorl_is_split_into_its_knots(spacing_mm):
    phantom = LogPhantom(160, spacing_mm=spacing_mm)
    for angle_deg, diameter_mm, rise_deg in WHORL:
        phantom.add_knot(50, angle_deg, diameter_mm, rise_deg, live_radius_mm=60)
    phantom.add_sphere(50, 0, 0, 24, Label.KNOT)
    knots = get_defects(phantom.to_log(), "knot")
    assert len(knots) == len(WHORL)
    for knot, (angle_deg, diameter_mm, rise_deg) in zip(knots, WHORL, strict=True):
        assert knot.azimuth_deg == approx(angle_deg, abs=2)
        assert knot.diameter_mm == approx(diameter_mm, abs=2)
        assert knot.rise_deg == approx(rise_deg, abs=4)
        assert knot.pith_height_mm == approx(50 + spacing_mm[0] / 2, abs=max(4, spacing_mm[0] / 2))
        assert knot.length_mm == approx(80 / np.cos(np.radians(rise_deg)), rel=0.12)
    listed_mm3 = sum(knot.volume_mm3 for knot in knots)
    assert listed_mm3 == approx(phantom.to_log().volumes_mm3["knot"], rel=0.005)


def test_knot_profile_cone_matches_its_diameter_and_height():
    (knot,) = (
        LogPhantom(120, spacing_mm=(2, 1, 1)).add_knot(30, 50, 32, rise_deg=30).to_log().defects
    )
    radius_mm, height_mm, diameter_mm = np.transpose(knot.profile_mm)[:, 1:]
    assert diameter_mm == approx(0.4 * radius_mm, abs=2.5)
    assert height_mm == approx(31 + radius_mm * np.tan(np.radians(30)), abs=2)


def test_knot_diameter_wrong_pith_is_unaffected():
    phantom = LogPhantom(100).add_knot(30, 90, 24, rise_deg=20, live_radius_mm=50, start_mm=25)
    (knot,) = phantom.to_log(pith_mm=phantom.pith_mm + np.array([35, 0])).defects
    assert knot.diameter_mm == approx(24, abs=1.5)


def test_knots_disconnected_steep_sections_are_one_knot():
    phantom = LogPhantom(160, spacing_mm=(10, 1, 1)).add_knot(
        20, 100, 6, rise_deg=40, live_radius_mm=10
    )
    assert ndimage.label(phantom.labels == Label.KNOT, np.ones((3, 3, 3)))[1] > 3
    assert len(phantom.to_log().defects) == 1


def test_knots_star_check_through_whorl_adds_no_knots():
    phantom = LogPhantom(160, spacing_mm=(10, 1, 1))
    for angle_deg, diameter_mm, rise_deg in WHORL:
        phantom.add_knot(50, angle_deg, diameter_mm, rise_deg, live_radius_mm=30)
    for angle_deg in (18, 130, 255):
        phantom.add_check(angle_deg, 1.6, (0, 60), (0, 160))
    assert [len(get_defects(phantom.to_log(), kind)) for kind in ("knot", "split")] == [5, 3]


def test_knots_same_azimuth_different_heights_are_separate():
    log = (
        LogPhantom(200).add_knot(30, 90, 16, rise_deg=45).add_knot(80, 90, 16, rise_deg=45).to_log()
    )
    assert [knot.pith_height_mm for knot in log.defects] == approx([32.5, 82.5], abs=4)


def test_knot_state_each_shape_is_classified():
    log = (
        LogPhantom(100, radius_mm=120)
        .add_knot(50, 30, 30, live_radius_mm=120)
        .add_knot(50, 90, 24, live_radius_mm=50)
        .add_knot(50, 150, 24, live_radius_mm=40, end_mm=90)
        .add_knot(50, 210, 30, live_radius_mm=120, end_mm=70)  # ends while still widening
        .add_knot(50, 270, 36, live_radius_mm=120)
        .add_knot(50, 270, 26, live_radius_mm=120, start_mm=50, label=Label.DECAY)
        .to_log()
    )
    knots = get_defects(log, "knot")
    assert [knot.state for knot in knots] == ["sound", "dead", "dead", "unknown", "rotten"]
    assert [knot.sound_radius_mm for knot in knots[:3]] == [
        None,
        approx(50, abs=8),
        approx(40, abs=8),
    ]
    assert [knot.depth_mm for knot in knots[:4]] == approx([0, 0, 30, 50], abs=2)
    assert knots[4].diameter_mm == approx(36, abs=2)
    assert len(get_defects(log, "decay")) == 1


def test_knot_single_slice_has_no_rise_or_state():
    (knot,) = LogPhantom(5).add_knot(0, 45, 20).to_log().defects
    assert (knot.rise_deg, knot.pith_height_mm, knot.state) == (None, None, "unknown")
    assert knot.diameter_mm == approx(20, abs=1.5)


def test_splits_star_check_is_split_into_its_arms():
    arms = [(10, 2, 60, 200), (100, 4, 40, 100), (160, 3, 50, 150), (275, 2, 70, 50)]
    phantom = LogPhantom(250)
    for angle_deg, width_mm, reach_mm, length_mm in arms:
        phantom.add_check(angle_deg, width_mm, (0, reach_mm), (20, 20 + length_mm))
    splits = get_defects(phantom.to_log(), "split")
    assert [split.form for split in splits] == ["heart"] * 4
    for split, (angle_deg, width_mm, reach_mm, length_mm) in zip(splits, arms, strict=True):
        assert split.azimuth_deg == approx(angle_deg, abs=1.5)
        assert split.width_mm == approx(width_mm, abs=0.4)
        assert split.reach_mm == approx(reach_mm, abs=2)
        assert split.length_mm == length_mm


def test_splits_dashed_shifting_hairline_is_one_split():
    phantom = LogPhantom(200, spacing_mm=(10, 1, 1))
    for index in range(20):
        for radii_mm in ((25, 40), (47, 80)):
            phantom.add_check(60 + 3 * (index % 2), 1.2, radii_mm, (10 * index, 10 * index + 1))
    assert ndimage.label(phantom.labels == Label.SPLIT, np.ones((3, 3, 3)))[1] > 10
    (split,) = phantom.to_log().defects
    assert (split.form, split.length_mm, split.reach_mm) == ("surface", 200, approx(55, abs=2))


def test_split_form_each_geometry_is_classified():
    phantom = LogPhantom(100).add_check(0, 3, (0, 90), (0, 30)).add_check(90, 2, (30, 60), (0, 30))
    is_on_arc = (abs(np.hypot(phantom.y, phantom.x) - 45) < 1) & (phantom.y > 0) & (phantom.z > 50)
    phantom.add_region(is_on_arc, Label.SPLIT).add_check(0, 2, (-9, 9), (70, 90))
    splits = {split.form: split for split in phantom.to_log().defects}
    assert sorted(splits) == ["heart", "inner", "ring", "through"]
    assert splits["ring"].reach_mm == approx(45 * np.pi, rel=0.05)
    assert splits["ring"].width_mm == approx(2, abs=0.2)


def test_region_properties_spheres_match_scipy():
    phantom = make_asymmetric_phantom()
    for kind, label in (("decay", Label.DECAY), ("bark_pocket", Label.BARK)):
        (pocket,) = get_defects(phantom.to_log(), kind)
        mask = (phantom.labels == label) & phantom.is_wood
        (box,) = ndimage.find_objects(mask.astype(int))
        corners = np.array([(side.start, side.stop) for side in box]).T - 0.5
        assert pocket.centre_mm == approx(
            np.multiply(ndimage.center_of_mass(mask), phantom.spacing_mm)
        )
        assert np.array(pocket.box_mm) == approx(corners * phantom.spacing_mm, abs=1e-4)
        assert pocket.volume_mm3 == mask.sum() * np.prod(phantom.spacing_mm)
    decay = get_defects(phantom.to_log(), "decay")[0]
    actual = decay.diameter_mm, decay.inner_radius_mm, decay.outer_radius_mm, decay.azimuth_deg
    assert actual == approx((24, 18, 42, 130), abs=1.2)


@pytest.mark.parametrize("angle_deg", [0, 40, 90])
def test_bark_pocket_open_seam_is_listed(angle_deg):
    (seam,) = (
        LogPhantom(100).add_check(angle_deg, 6, (40, 90), (20, 70), Label.BARK).to_log().defects
    )
    assert (seam.kind, seam.length_mm) == ("bark_pocket", 50)
    assert seam.inner_radius_mm == approx(40, abs=1.5)


def test_bark_pocket_lobed_outline_is_not_listed():
    phantom = LogPhantom(20, radius_mm=100, bark_mm=0)
    distance_mm = (
        np.hypot(phantom.y, phantom.x) - 80 - 10 * np.cos(5 * np.arctan2(phantom.y, phantom.x))
    )
    phantom.labels[:] = np.select([distance_mm < 0, distance_mm < 12], [Label.CLEAR, Label.BARK])
    assert phantom.to_log().defects == ()


def test_defects_single_voxels_only_metal_is_listed():
    phantom = LogPhantom(50, spacing_mm=(1, 1, 1))
    phantom.labels[10, 60, 60:64] = Label.KNOT, Label.DECAY, Label.SPLIT, Label.BARK
    phantom.labels[20, 11, 94] = Label.FOREIGN
    (metal,) = phantom.to_log().defects
    assert (metal.kind, metal.centre_mm, metal.depth_mm) == ("foreign", approx((20, 11, 94)), 0)
    assert phantom.to_log().warnings == ("Metal or stone was found in 1 place.",)


def test_foreign_nail_length_follows_its_axis():
    phantom = LogPhantom(40, spacing_mm=(1, 1, 1)).add_knot(
        20, 45, 4, live_radius_mm=1, start_mm=30, label=Label.FOREIGN
    )
    (nail,) = phantom.to_log().defects
    assert (nail.length_mm, nail.diameter_mm) == approx((50, 4), abs=1)


@pytest.mark.parametrize(
    ("probability", "diameter_mm", "is_listed"),
    [(0.75, 16, False), (0.9, 16, True), (0.75, 50, True)],
)
def test_decay_low_confidence_is_listed_only_if_large(probability, diameter_mm, is_listed):
    phantom = LogPhantom(100).add_sphere(50, 200, 40, diameter_mm, Label.DECAY)
    patches = [(*voxel, 1, probability) for voxel in np.argwhere(phantom.labels == Label.DECAY)]
    assert len(phantom.to_log(patches=np.array(patches, np.float32)).defects) == is_listed


@pytest.mark.parametrize(
    ("probability", "radii_mm", "heights_mm", "is_listed"),
    [
        (0.76, (10, 60), (20, 180), True),  # large, low confidence
        (0.99, (50, 80), (0, 30), True),  # an end check, high confidence
        (0.9, (40, 55), (50, 65), False),  # too small
        (0.99, (0, 4), (0, 200), False),  # the pith
    ],
)
def test_split_low_confidence_is_listed_only_if_extensive(
    probability, radii_mm, heights_mm, is_listed
):
    phantom = LogPhantom(200).add_check(90, 3, radii_mm, heights_mm)
    patches = [(*voxel, 1, probability) for voxel in np.argwhere(phantom.labels == Label.SPLIT)]
    assert len(phantom.to_log(patches=np.array(patches, np.float32)).defects) == is_listed


def test_confidence_equals_mean_voxel_probability():
    phantom = (
        LogPhantom(100)
        .add_knot(30, 0, 24)
        .add_knot(30, 120, 24)
        .add_sphere(30, 0, 0, 20, Label.KNOT)
    )
    phantom.add_sphere(70, 200, 40, 25, Label.DECAY).add_check(
        90, 6, (40, 90), (60, 90), Label.BARK
    )
    slice_probabilities = np.linspace(0.7, 1, len(phantom.labels))
    patches = []
    for index, section in enumerate(phantom.labels):
        for label in (Label.BARK, Label.KNOT, Label.DECAY):
            patch_ids, count = ndimage.label(section == label, np.ones((3, 3)))
            for pixels in (np.argwhere(patch_ids == patch + 1) for patch in range(count)):
                probability = {Label.BARK: 0.85, Label.KNOT: 0.9}.get(
                    label, slice_probabilities[index]
                )
                patches.append((index, *pixels[0], len(pixels), probability))
    decay = np.average(
        slice_probabilities, weights=(phantom.labels == Label.DECAY).sum(axis=(1, 2))
    )
    log = phantom.to_log(patches=np.array(patches, np.float32))
    expected = {"knot": 0.9, "decay": decay, "bark_pocket": 0.85}
    assert len(log.defects) == 4
    assert all(defect.confidence == approx(expected[defect.kind]) for defect in log.defects)
    assert {defect.confidence for defect in phantom.to_log().defects} == {None}


@pytest.mark.parametrize("order", [(0, 2, 1), (1, 0, 2), (1, 2, 0), (2, 1, 0)])
@pytest.mark.parametrize("flipped_axes", [(), (0,), (1,), (0, 2)])
def test_defects_transposed_or_flipped_volume_are_unchanged(order, flipped_axes):
    """Only "up" depends on the storage order, so azimuths may all rotation_deg by one angle_deg."""
    phantom = make_asymmetric_phantom()
    reference = Log.from_labels(phantom.labels, phantom.spacing_mm, butt="first")
    labels = np.flip(phantom.labels, flipped_axes).transpose(order)
    spacing_mm = np.take(phantom.spacing_mm, order)
    directions = np.array(reference.geometry.directions)
    directions[list(flipped_axes)] *= -1
    axis = Log.from_labels(labels, spacing_mm).axis
    geometry = Geometry(spacing_mm, directions=directions[list(order)])
    log = Log(labels, geometry, axis, butt="last" if 0 in flipped_axes else "first")
    assert axis == order.index(0)
    np.testing.assert_array_equal(log.labels, labels)
    rotation_deg = log.defects[0].azimuth_deg - reference.defects[0].azimuth_deg
    for actual, expected in zip(log.defects, reference.defects, strict=True):
        assert (actual.kind, actual.volume_mm3) == (expected.kind, approx(expected.volume_mm3))
        assert (actual.height_mm, actual.diameter_mm) == approx(
            (expected.height_mm, expected.diameter_mm), abs=1
        )
        assert (
            compute_angle_difference_deg(actual.azimuth_deg - rotation_deg, expected.azimuth_deg)
            < 2
        )
        assert log.sample(actual.centre_mm) == reference.sample(expected.centre_mm) > Label.CLEAR
    assert get_defects(log, "knot")[0].rise_deg == approx(20, abs=2)


def test_azimuth_either_butt_is_clockwise_from_small_end():
    """A DICOM image is the view from the first slice's end."""
    phantom = LogPhantom(100).add_knot(40, 90, 20, rise_deg=20)
    (from_first,), (from_last,) = (
        phantom.to_log(butt="last").defects,
        phantom.to_log(butt="first").defects,
    )
    assert (from_first.azimuth_deg, from_last.azimuth_deg) == approx((90, 270), abs=1)
    assert (from_first.rise_deg, from_last.rise_deg) == approx((-20, 20), abs=2)
    assert from_first.height_mm + from_last.height_mm == approx(100)


def test_knot_diameter_simulated_true_labels_rmse_within_3_mm():
    errors_mm = []
    for seed, species in enumerate(["pine", "spruce", "oak", "fir", "douglas-fir", "beech"]):
        simulated = simulate_log(
            seed, species=species, diameter_mm=260, length_mm=600, spacing_mm=(10, 2, 2)
        )
        knots = get_defects(Log.from_labels(simulated.labels, simulated.spacing_mm), "knot")
        for true_knot in simulated.knots:
            if true_knot.diameter_mm >= 10 and 10 < true_knot.axis_mm[-1, 0] < 570:
                diameters_mm = [
                    knot.diameter_mm
                    for knot in knots
                    if np.linalg.norm(true_knot.axis_mm - knot.centre_mm, axis=1).min() < 8
                ]
                errors_mm.append(abs(max(diameters_mm, default=np.inf) - true_knot.diameter_mm))
    assert len(errors_mm) >= 20
    assert np.sqrt(np.mean(np.square(errors_mm))) <= 3
