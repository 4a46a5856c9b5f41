"""The compiled kernels, compared with NumPy and SciPy."""

import numpy as np
import pytest
from scipy import ndimage

from ctlog.labels import Label
from ctlog.log import Log
from ctlog.measure.defects.connected_components import find_containing_runs, label_connected_runs
from ctlog.measure.run_length import encode_labels
from ctlog.spatial.polar import compute_angle

SHAPES = [(1, 1, 1), (1, 9, 7), (3, 5, 64), (4, 6, 65), (2, 3, 129), (9, 21, 200), (5, 70, 2)]


def make_random_labels(shape, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.choice([0, 1, 3, 4, 5, 6], shape).astype(np.uint8)
    source_columns = np.maximum.accumulate(np.arange(shape[2]) * (rng.random(shape) < 0.3), axis=2)
    return np.take_along_axis(labels, source_columns, axis=2)


def decode_runs(shape, runs, values):
    volume = np.zeros(shape, int)
    for run, value in zip(runs, values, strict=True):
        volume[run["slice"], run["row"], run["start"] : run["stop"]] = value
    return volume


@pytest.mark.parametrize("shape", SHAPES)
def test_encode_labels_random_volume_round_trips(shape):
    labels = make_random_labels(shape)
    encoded_labels = encode_labels(labels, (3.0, 1.0, 2.0), None)
    runs = encoded_labels.runs
    np.testing.assert_array_equal(decode_runs(shape, runs, runs["label"]), labels * (labels > 2))
    counts = [np.bincount(section.ravel(), minlength=7)[1:] for section in labels]
    np.testing.assert_array_equal(encoded_labels.voxel_counts[:, 1:], counts)


def test_encode_labels_buffer_overflow_keeps_all_runs():
    labels = np.resize(np.array([3, 4, 5], np.uint8), (9, 500, 500))
    runs = encode_labels(labels, (1.0, 1.0, 1.0), None).runs
    np.testing.assert_array_equal(runs["label"], labels.ravel())
    np.testing.assert_array_equal(runs["slice"], np.arange(9).repeat(500 * 500))


def test_encode_labels_boxes_exclude_outside_voxels():
    labels = make_random_labels((4, 30, 150))
    boxes = np.array([(3, 20, 5, 69), (0, 30, 0, 150), (0, 0, 0, 0), (-5, 99, 86, 999)])
    masked_labels = np.zeros_like(labels)
    for index, (top, bottom, left, right) in enumerate(boxes.clip(0)):
        masked_labels[index, top:bottom, left:right] = labels[index, top:bottom, left:right]
    actual, expected = (
        encode_labels(labels, (1.0, 1.0, 1.0), boxes),
        encode_labels(masked_labels, (1.0, 1.0, 1.0), None),
    )
    np.testing.assert_array_equal(actual.runs, expected.runs)
    np.testing.assert_array_equal(actual.radii_mm, expected.radii_mm)


@pytest.mark.parametrize("shape", SHAPES[1:])
def test_label_connected_runs_matches_scipy(shape):
    labels = make_random_labels(shape, seed=1)
    runs = encode_labels(labels, (1.0, 1.0, 1.0), None).runs
    planar_structure = np.zeros((3, 3, 3))
    planar_structure[1] = 1
    for component_ids, structure in zip(
        label_connected_runs(runs), (planar_structure, np.ones((3, 3, 3))), strict=True
    ):
        actual = decode_runs(shape, runs, component_ids)
        for label in range(3, 7):
            expected, count = ndimage.label(labels == label, structure)
            pairs = set(zip(actual[expected > 0], expected[expected > 0], strict=True))
            assert len(pairs) == len(set(actual[expected > 0])) == count


def test_find_containing_runs_matches_decoded_volume():
    labels = make_random_labels((3, 8, 40))
    runs = encode_labels(labels, (1.0, 1.0, 1.0), None).runs
    voxels = np.ascontiguousarray(np.argwhere(labels >= 0))
    expected = decode_runs(labels.shape, runs, np.arange(len(runs)) + 1) - 1
    np.testing.assert_array_equal(find_containing_runs(runs, voxels), expected.ravel())


def test_compute_angle_matches_arctan2():
    expected = np.radians(np.arange(0.1, 360, 0.7))
    actual = [compute_angle(-3 * np.cos(angle), 3 * np.sin(angle)) for angle in expected]
    np.testing.assert_allclose(actual, expected, atol=np.radians(0.1))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(25))
def test_from_labels_random_volume_gives_consistent_defects(seed):
    rng = np.random.default_rng(seed)
    shape, spacing_mm = rng.integers(1, 30, 3), rng.choice([0.3, 1, 3, 20], 3)
    labels = make_random_labels(tuple(shape), seed)
    labels[rng.random(shape) < 0.1] = Label.BARK
    labels.flat[0] = Label.CLEAR
    log = Log.from_labels(labels, spacing_mm)
    for defect in log.defects:
        low, high = np.array(defect.box_mm)
        assert (low <= defect.centre_mm).all() and (defect.centre_mm <= high).all()
        assert 0 < defect.volume_mm3 <= np.prod(high - low) * 1.001
        assert defect.length_mm > 0 and defect.diameter_mm > 0 and 0 <= defect.azimuth_deg < 360
    foreign = sum(defect.volume_mm3 for defect in log.defects if defect.kind == "foreign")
    assert foreign == pytest.approx((labels == Label.FOREIGN).sum() * spacing_mm.prod())
