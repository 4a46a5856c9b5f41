import numpy as np
import pytest
from scipy import ndimage

import ctlog
from ctlog import Label
from ctlog.inference.cpu.backend import CpuPreprocessingBackend
from ctlog.segment.foreign_bodies.detection import refine_foreign_bodies
from ctlog.segment.pipeline import analyze_foreground
from ctlog.segment.slabs import Slab, prepare_slices
from ctlog.segment.slice_parameters import ScanParameters
from tests.helpers.disc_phantoms import get_simulated_log, make_disc, segment_values, to_noisy_hu


@pytest.mark.parametrize(("peak_density", "is_foreign"), [(2200, False), (4000, True)])
def test_segment_dense_edge_of_split_is_foreign_only_above_overshoot(peak_density, is_foreign):
    density = make_disc(density=1000)
    density[:, 148:152, 150:] = 0
    density[:, 147, 190:200] = peak_density
    labels = segment_values(to_noisy_hu(density), (10, 1, 1)).labels
    assert (labels == Label.FOREIGN).any() == is_foreign


def test_segment_single_metal_voxel_is_foreign():
    truth = get_simulated_log()
    values, (row, column) = truth.values.copy(), (truth.pith_mm[20] / 1.5 + 30).astype(int)
    values[20, row, column] = 3000
    log = segment_values(values)
    assert log.labels[20, row, column] == Label.FOREIGN
    assert any("Metal or stone was found" in warning for warning in log.warnings)


def test_segment_nail_at_surface_is_foreign_and_dense_table_is_not():
    density = make_disc(slice_count=11)
    density[:, 249:252] = 2100
    assert not (segment_values(to_noisy_hu(density), (10, 1, 1)).labels == Label.FOREIGN).any()
    density[5, 45:75, 150:152] = 4000
    defects = segment_values(to_noisy_hu(density), (10, 1, 1)).defects
    (nail,) = (defect for defect in defects if defect.kind == "foreign")
    assert nail.length_mm > 15


@pytest.mark.parametrize(
    ("unit", "max_value", "is_checked"),
    [("HU", None, True), ("HU", -80, False), ("grey", None, False)],
)
def test_segment_clipped_scan_is_not_checked_for_foreign_bodies(unit, max_value, is_checked):
    values = np.clip(get_simulated_log(unit=unit).values, None, max_value)
    assert segment_values(values, unit=unit).metadata.foreign_checked == is_checked


SPACING_MM = (10, 2, 2)


def make_log(density=800):
    """Return 9 slices of a 230 mm log with rings and 8 mm of bark, centred at 160 mm."""
    radii_mm = 2 * np.hypot(*(np.mgrid[:160, :160] - 80))
    section = np.select([radii_mm < 115, radii_mm < 123], [density + 25 * np.sin(radii_mm), 550])
    return np.repeat(section[None], 9, axis=0)


def add_capsule(volume, start_mm, end_mm, diameter_mm, density):
    """Blend in a capsule by supersampling, and return the fraction of each voxel that it fills."""
    start_mm, end_mm, sample_count = np.array(start_mm), np.array(end_mm), 200_000
    low_mm = np.minimum(start_mm, end_mm) - diameter_mm
    high_mm = np.maximum(start_mm, end_mm) + diameter_mm
    points_mm = np.random.default_rng(0).uniform(low_mm, high_mm, (sample_count, 3))
    axis_mm = end_mm - start_mm
    positions = ((points_mm - start_mm) @ axis_mm / (axis_mm @ axis_mm + 1e-9)).clip(0, 1)
    distances_mm = np.linalg.norm(points_mm - start_mm - positions[:, None] * axis_mm, axis=1)
    voxels = np.rint(points_mm[distances_mm < diameter_mm / 2] / SPACING_MM).astype(int)
    fractions = np.zeros(volume.shape)
    np.add.at(fractions, tuple(voxels.T), np.prod((high_mm - low_mm) / SPACING_MM) / sample_count)
    volume += fractions * (density - volume)
    return fractions


def scan_volume(volume, max_hu=3071):
    return to_noisy_hu(ndimage.gaussian_filter(volume, (0, 0.6, 0.6))).clip(None, max_hu)


@pytest.mark.parametrize("wood_density", [450, 800])
@pytest.mark.parametrize(
    ("start_mm", "end_mm"),
    [
        ((40, 160, 200), (40, 160, 260)),
        ((45, 190, 190), (45, 230, 230)),
        ((40, 100, 150), (42, 110, 190)),
        ((25, 160, 200), (55, 175, 240)),
        ((15, 120, 120), (65, 122, 120)),
    ],
    ids=["radial", "between slices", "tangential", "oblique", "axial"],
)
def test_segment_2_mm_nail_in_10_mm_slices_is_foreign(start_mm, end_mm, wood_density):
    volume = make_log(wood_density)
    fractions = add_capsule(volume, start_mm, end_mm, 2, 7800)
    log = segment_values(scan_volume(volume), SPACING_MM)
    is_foreign = log.labels == Label.FOREIGN
    assert log.summary()["foreign"] == "found"
    assert fractions[ndimage.maximum_filter(is_foreign, (1, 3, 3))].sum() > 0.7 * fractions.sum()
    assert not (is_foreign & ~ndimage.maximum_filter(fractions > 0, (1, 3, 3))).any()


@pytest.mark.parametrize(("height_mm", "diameter_mm"), [(40, 8), (45, 10), (43, 20)])
def test_segment_partial_volume_stone_is_foreign(height_mm, diameter_mm):
    volume, centre_mm = make_log(), (height_mm, 160.7, 230.4)
    fractions = add_capsule(volume, centre_mm, centre_mm, diameter_mm, 2600)
    is_foreign = segment_values(scan_volume(volume), SPACING_MM).labels == Label.FOREIGN
    expected = fractions > np.maximum(fractions.max(axis=(1, 2), keepdims=True) / 2, 0.2)
    assert 2 * (is_foreign & expected).sum() / (is_foreign.sum() + expected.sum()) > 0.8


@pytest.mark.parametrize("diameter_mm", [4, 6, 9])
def test_segment_pin_knot_in_dry_wood_is_not_foreign(diameter_mm):
    volume = make_log(400)
    add_capsule(volume, (40, 160, 165), (44, 160, 265), diameter_mm, 1100)
    assert segment_values(scan_volume(volume), SPACING_MM).summary()["foreign"] == "none"


def test_segment_clipping_that_only_a_nail_reaches_is_not_checked():
    volume = make_log()
    add_capsule(volume, (40, 160, 200), (40, 160, 260), 3, 7800)
    log = segment_values(scan_volume(volume, max_hu=-50), SPACING_MM)
    assert log.summary()["foreign"] == "not checked"


@pytest.mark.parametrize("has_nail", [False, True])
def test_segment_chain_lug_is_not_foreign_and_nail_above_it_is(has_nail):
    volume = make_log()
    volume[:, 144:151, 70:90] = volume[::4, 139:144, 77:83] = 6000
    if has_nail:
        add_capsule(volume, (40, 235, 160), (40, 280, 160), 4, 7800)
    log = segment_values(scan_volume(volume), SPACING_MM)
    assert (log.labels == Label.FOREIGN).any() == has_nail


def test_segment_nail_protruding_from_bark_is_foreign():
    volume = make_log()
    add_capsule(volume, (40, 160, 268), (40, 160, 310), 4, 7800)
    assert segment_values(scan_volume(volume), SPACING_MM).summary()["foreign"] == "found"


def test_stream_labels_nail_at_slab_boundary_like_segment():
    volume = np.concatenate([make_log()] * 5)
    for height_mm in range(95, 360, 50):
        add_capsule(volume, (height_mm, 160, 200), (height_mm, 160, 240), 2, 7800)
    values, segmenter = scan_volume(volume), ctlog.Segmenter("paper")
    expected = segmenter.segment(ctlog.Scan(values, SPACING_MM)).labels
    assert (expected == Label.FOREIGN).any(axis=(1, 2)).sum() == 12
    np.testing.assert_array_equal(list(segmenter.stream(values, SPACING_MM)), expected)


def test_segment_large_steel_block_is_entirely_foreign():
    density = make_disc(40, 110, (52, 57), slice_count=4)
    density[:, 48:54, 60:66] = 7800
    labels = segment_values(to_noisy_hu(density), SPACING_MM).labels
    np.testing.assert_array_equal(labels == Label.FOREIGN, density > 1000)


def test_refine_foreign_bodies_nail_labelled_as_background_is_foreign():
    volume = make_log()
    add_capsule(volume, (45, 160, 220), (45, 160, 280), 5, 7800)
    values, scan = scan_volume(volume), ScanParameters(volume.shape[1:], SPACING_MM, (1, 1000))
    labels = np.uint8((values > -800) & (values < 300))
    slab = Slab(prepare_slices(values, 0), 0, 0, len(values))
    foreground = analyze_foreground(CpuPreprocessingBackend(), scan, slab)
    pith_mm = np.full((len(values), 2), 160.0)
    refine_foreign_bodies(scan, slab, foreground.slice_parameters, pith_mm, labels)
    assert (labels[4:6, 80, 115:130] == Label.FOREIGN).all()
