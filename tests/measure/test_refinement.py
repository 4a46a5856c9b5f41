"""Whole-log refinement, on phantoms with a density image and deliberately wrong labels."""

import numpy as np
import pytest
from pytest import approx

from ctlog import Label, Log
from ctlog.geometry import Geometry
from ctlog.measure.refinement.pipeline import refine_labels
from ctlog.measure.statistics import compute_nan_quantile
from ctlog.segmentation_metadata import SegmentationMetadata
from tests.helpers.log_phantom import LogPhantom, get_defects

pytestmark = pytest.mark.filterwarnings("error")

HEARTWOOD_RADIUS_MM = 70


def make_phantom(length_mm=400, step_mm=10):
    return LogPhantom(length_mm, 120, (step_mm, 2, 2))


def get_radius_mm(phantom):
    return np.broadcast_to(np.hypot(phantom.y, phantom.x), phantom.labels.shape)


def make_density(phantom, sapwood_kg_m3=950, knot_kg_m3=950):
    """Return the density of a green softwood, by default one whose knots vanish in the sapwood."""
    clear = np.where(get_radius_mm(phantom) < HEARTWOOD_RADIUS_MM, 500, sapwood_kg_m3)
    by_label = [0, clear, 600, knot_kg_m3, 0.5 * clear, 200, 3000]
    return np.choose(phantom.labels, by_label).astype(float)


def refine(phantom, labels, density):
    """Return the `Log` of `labels`, refined with a noisy, subsampled scan of `density`."""
    labels = labels.copy()
    metadata = SegmentationMetadata(
        pith_mm=phantom.pith_mm,
        reduced=np.random.default_rng(0).normal(density[:, ::2, ::2], 15),
        strides=(1, 2, 2),
        density_transform=(1, 0),
    )
    metadata = refine_labels(labels, phantom.spacing_mm, metadata)
    return Log(labels, Geometry(phantom.spacing_mm), metadata=metadata)


def erase_knots(phantom, mask):
    return np.where(mask & (phantom.labels == Label.KNOT), np.uint8(Label.CLEAR), phantom.labels)


def compute_knot_dice(actual, expected):
    is_actual, is_expected = actual == Label.KNOT, expected == Label.KNOT
    return 2 * (is_actual & is_expected).sum() / (is_actual.sum() + is_expected.sum())


@pytest.mark.parametrize("step_mm", [5, 10])
@pytest.mark.parametrize("sign", [1, -1])
def test_refine_labels_knots_hidden_in_wet_sapwood_reach_the_cambium(step_mm, sign):
    phantom = make_phantom(step_mm=step_mm)
    for angle_deg, diameter_mm, rise_deg in ((20, 30, 25), (140, 24, 15), (250, 36, 35)):
        phantom.add_knot(200, angle_deg, diameter_mm, sign * rise_deg, live_radius_mm=80)
    is_sapwood = get_radius_mm(phantom) > HEARTWOOD_RADIUS_MM
    log = refine(phantom, erase_knots(phantom, is_sapwood), make_density(phantom))
    assert [knot.depth_mm for knot in log.defects] == approx([0, 0, 0], abs=3)
    assert [knot.diameter_mm for knot in get_defects(log, "knot")] == approx([30, 24, 36], abs=4)
    assert compute_knot_dice(log.labels[is_sapwood], phantom.labels[is_sapwood]) > 0.8
    np.testing.assert_array_equal(log.labels[~phantom.is_wood], phantom.labels[~phantom.is_wood])


@pytest.mark.parametrize(("end_mm", "sapwood_kg_m3"), [(50, 950), (105, 850), (80, 500)])
def test_refine_labels_knot_with_visible_end_is_not_extended(end_mm, sapwood_kg_m3):
    phantom = make_phantom().add_knot(200, 60, 20, 20, live_radius_mm=30, end_mm=end_mm)
    log = refine(phantom, phantom.labels, make_density(phantom, sapwood_kg_m3))
    np.testing.assert_array_equal(log.labels, phantom.labels)


def test_refine_labels_fragments_of_two_knots_are_joined_separately():
    phantom = make_phantom()
    for height_mm in (100, 180):
        phantom.add_knot(height_mm, 90, 16, rise_deg=35, live_radius_mm=40)
    labels = erase_knots(phantom, np.abs(get_radius_mm(phantom) - 68) < 18)
    assert len(Log.from_labels(labels, phantom.spacing_mm).knots) == 4
    log = refine(phantom, labels, make_density(phantom))
    assert [knot.pith_height_mm for knot in log.defects] == approx([105, 185], abs=6)
    assert compute_knot_dice(log.labels, phantom.labels) > 0.93


@pytest.mark.parametrize("heights_mm", [(50, 350), (190, 220)])
def test_refine_labels_wet_zone_labelled_as_knot_is_removed(heights_mm):
    phantom = make_phantom().add_check(45, 24, (15, 45), (0, 400), Label.KNOT)
    density = make_density(phantom, knot_kg_m3=650)
    labels = erase_knots(phantom, (phantom.z < heights_mm[0]) | (phantom.z >= heights_mm[1]))
    log = refine(phantom, labels, density)
    assert log.defects == () and log.labels.max() == Label.BARK


def test_refine_labels_wet_zone_touching_a_knot_is_trimmed():
    phantom = make_phantom().add_knot(200, 45, 14, 10, live_radius_mm=40)
    phantom.add_check(45, 14, (40, 60), (0, 400), Label.KNOT)
    (knot,) = refine(phantom, phantom.labels, make_density(phantom)).defects
    assert knot.outer_radius_mm > 115 and knot.box_mm[1][0] - knot.box_mm[0][0] <= 70


def test_refine_labels_wet_patch_in_dry_sapwood_is_removed():
    phantom = make_phantom().add_sphere(200, 90, 95, 40, Label.KNOT)
    is_dry = (phantom.x > 40) & (phantom.labels == Label.CLEAR)
    assert (
        refine(phantom, phantom.labels, np.where(is_dry, 500, make_density(phantom))).defects == ()
    )


def test_refine_labels_faint_steep_knot_and_epicormic_trace_are_kept():
    phantom = make_phantom().add_knot(60, 45, 40, rise_deg=65, start_mm=30, end_mm=90)
    phantom.add_knot(300, 200, 5, live_radius_mm=1, start_mm=60)
    density = np.select([phantom.labels == Label.KNOT, phantom.labels > 0], [1090, 1000])
    log = refine(phantom, phantom.labels, density)
    assert len(log.knots) == 2 and (log.labels[phantom.labels == Label.KNOT] == Label.KNOT).all()


@pytest.mark.parametrize("slice_index", [0, 20])
def test_refine_labels_one_slice_of_decay_in_sound_wood_is_removed(slice_index):
    phantom = make_phantom()
    labels = phantom.labels.copy()
    labels[slice_index][get_radius_mm(phantom)[0] < HEARTWOOD_RADIUS_MM] = Label.DECAY
    density = make_density(phantom)
    density[0] *= 0.6  # the first slice is only partly filled
    np.testing.assert_array_equal(refine(phantom, labels, density).labels, phantom.labels)


def test_refine_labels_real_defects_are_unchanged():
    phantom = (
        make_phantom()
        .add_knot(100, 300, 30, 10, start_mm=15)
        .add_check(200, 4, (0, 60), (150, 300))
    )
    phantom.add_knot(100, 300, 16, 10, start_mm=80, label=Label.DECAY)  # a rotten core
    phantom.add_sphere(330, 20, 100, 7, Label.DECAY)  # an insect gallery
    phantom.add_check(100, 8, (60, 130), (200, 280), Label.BARK)
    phantom.add_check(140, 4, (20, 100), (380, 400))  # an end check
    phantom.labels[5, 60, 60] = Label.FOREIGN
    density = make_density(phantom)
    for start_mm in range(200, 320, 30):  # faint rot, which is labelled only intermittently
        phantom.add_check(30, 40, (10, 50), (start_mm, start_mm + 20), Label.DECAY)
    np.testing.assert_array_equal(refine(phantom, phantom.labels, density).labels, phantom.labels)


def test_refine_labels_small_false_defects_leave_only_listed_voxels():
    phantom = (
        make_phantom()
        .add_knot(100, 300, 30, 10, start_mm=15)
        .add_check(200, 4, (0, 60), (150, 300))
    )
    expected, density = phantom.labels.copy(), make_density(phantom)
    phantom.add_check(90, 3, (30, 45), (200, 210)).add_check(0, 3, (-4, 4), (320, 400))
    phantom.add_sphere(250, 20, 40, 12, Label.KNOT).add_sphere(50, 120, 40, 12, Label.DECAY)
    phantom.labels[30, 40, 60:63] = Label.KNOT, Label.DECAY, Label.SPLIT
    log = refine(phantom, phantom.labels, density)
    np.testing.assert_array_equal(log.labels, expected)
    is_listed = np.zeros(expected.shape, bool)
    for index in range(len(log.defects)):
        is_listed[log.measurements.find_defect_voxels(index)] = True
    np.testing.assert_array_equal(is_listed, expected > Label.BARK)


@pytest.mark.parametrize("length_mm", [10, 60])
def test_refine_labels_short_stack_keeps_its_defects(length_mm):
    phantom = make_phantom(length_mm)
    density = make_density(phantom)
    phantom.add_sphere(0, 20, 40, 16, Label.KNOT).add_check(90, 3, (30, 45), (0, 10))
    phantom.add_check(200, 50, (10, 60), (0, 10), Label.DECAY)
    log = refine(phantom, phantom.labels, density)
    np.testing.assert_array_equal(log.labels, phantom.labels)
    assert len(log.defects) == 3


@pytest.mark.parametrize("seed", range(8))
def test_refine_labels_random_labels_keep_metal_and_background(seed):
    rng = np.random.default_rng(seed)
    labels = rng.choice(7, (12, 5, 4), p=[0.1, 0.4, 0.1, 0.2, 0.05, 0.1, 0.05]).astype(np.uint8)
    labels = labels.repeat(rng.integers(1, 6), axis=1).repeat(rng.integers(1, 6), axis=2)
    refined, spacing_mm = labels.copy(), (20.0, *rng.choice([0.3, 1.0, 5.0], 2))
    reduced = rng.normal(0, 1, labels.shape) if seed % 2 else None
    refine_labels(refined, spacing_mm, SegmentationMetadata(reduced=reduced))
    for label in (Label.BACKGROUND, Label.FOREIGN):
        np.testing.assert_array_equal(refined == label, labels == label)


def test_unrefined_labels_uncertain_defect_is_hidden_from_mesh_and_sawing():
    phantom = LogPhantom(100).add_sphere(50, 200, 40, 16, Label.DECAY)
    patches = np.array(
        [(*voxel, 1, 0.75) for voxel in np.argwhere(phantom.labels == Label.DECAY)], "f4"
    )
    log = phantom.to_log(patches=patches)
    assert log.defects == () and "decay" not in log.meshes and Label.DECAY in log.labels
    assert Label.DECAY not in log.grain_volume.labels
    assert len(phantom.to_log(patches=patches, is_refined=True).defects) == 1


@pytest.mark.parametrize("quantile", [0.15, 0.5])
def test_compute_nan_quantile_matches_numpy(quantile):
    values = np.random.default_rng(0).normal(size=(30, 7))
    values[:, 1:][values[:, 1:] > 0.3] = np.nan
    assert compute_nan_quantile(values, quantile) == approx(
        np.nanquantile(values, quantile, axis=1)
    )
    assert np.isnan(compute_nan_quantile(np.full((2, 3), np.nan), quantile)).all()
