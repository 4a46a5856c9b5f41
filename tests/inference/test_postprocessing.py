from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from ctlog.inference.cpu.postprocessing import RUN, postprocess_slice
from ctlog.inference.packed_labels import LABEL_BITS, MAX_MARGIN
from ctlog.inference.postprocessing_thresholds import THRESHOLDS_BY_FORMAT
from ctlog.labels import Label


def postprocess(labels, pixel_mm=1.0, margin=MAX_MARGIN, thresholds=THRESHOLDS_BY_FORMAT[1]):
    packed_labels = np.pad(labels | margin << LABEL_BITS, ((0, 0), (0, 80))).astype(np.uint8)
    out, runs = np.zeros_like(labels), np.empty(labels.size, RUN)
    box = np.array([0, labels.shape[0], 0, labels.shape[1]])
    patches = postprocess_slice(
        packed_labels, box, thresholds.to_record(), pixel_mm, pixel_mm, runs, out
    )
    return out, patches


def make_clear_slice():
    return np.pad(np.full((70, 90), Label.CLEAR, np.uint8), 5)


def test_postprocess_slice_one_pixel_wide_split_is_preserved():
    labels = make_clear_slice()
    labels[np.arange(20, 40), np.arange(30, 50)] = Label.SPLIT
    np.testing.assert_array_equal(postprocess(labels, 0.3)[0], labels)


@pytest.mark.parametrize(("pixel_mm", "is_preserved"), [(0.5, False), (3.0, True)])
def test_postprocess_slice_minimum_area_scales_with_pixel_size(pixel_mm, is_preserved):
    labels = make_clear_slice()
    labels[30:33, 30:33] = Label.KNOT
    expected = labels if is_preserved else make_clear_slice()
    np.testing.assert_array_equal(postprocess(labels, pixel_mm)[0], expected)


def test_postprocess_slice_low_margin_removes_decay_but_not_foreign():
    labels, expected = make_clear_slice(), make_clear_slice()
    labels[30:36, 30:36] = Label.DECAY
    labels[50, 50] = expected[50, 50] = Label.FOREIGN
    np.testing.assert_array_equal(postprocess(labels, margin=1)[0], expected)


def test_postprocess_slice_internal_void_becomes_split_if_thin_else_decay():
    labels, expected = make_clear_slice(), make_clear_slice()
    labels[10:40, 20:22] = labels[40:60, 50:70] = Label.BACKGROUND
    expected[10:40, 20:22], expected[40:60, 50:70] = Label.SPLIT, Label.DECAY
    np.testing.assert_array_equal(postprocess(labels)[0], expected)


def test_postprocess_slice_gap_along_bark_becomes_background_and_check_remains():
    labels = make_clear_slice()
    labels[5:12, 5:95], labels[12:14, 20:50] = Label.BARK, Label.SPLIT
    labels[12:40, 70:72] = Label.SPLIT
    expected = labels.copy()
    expected[12:14, 20:50] = Label.BACKGROUND
    np.testing.assert_array_equal(postprocess(labels)[0], expected)


@pytest.mark.parametrize("shape", [(40, 64), (33, 65), (50, 191)])
def test_postprocess_slice_patch_areas_match_scipy(shape):
    labels = np.random.default_rng(0).choice(np.uint8([1, 3, 5]), shape, p=(0.6, 0.25, 0.15))
    out, patches = postprocess(labels, pixel_mm=20.0)  # large enough to preserve every patch
    np.testing.assert_array_equal(out, labels)
    for label in (Label.KNOT, Label.SPLIT):
        components, _ = ndimage.label(labels == label, np.ones((3, 3)))
        component_ids = components[tuple(patches[:, :2].astype(int).T)]
        has_label = component_ids > 0
        actual = dict(zip(component_ids[has_label], patches[has_label, 2], strict=True))
        assert actual == dict(enumerate(np.bincount(components.ravel())[1:], 1))


@pytest.mark.parametrize(("margin", "expected_label"), [(1, Label.CLEAR), (MAX_MARGIN, Label.KNOT)])
def test_postprocess_slice_hole_in_knot_takes_final_label_of_knot(margin, expected_label):
    labels, expected = make_clear_slice(), make_clear_slice()
    labels[30:40, 30:40], expected[30:40, 30:40] = Label.KNOT, expected_label
    labels[34:36, 34:36] = Label.CLEAR
    np.testing.assert_array_equal(postprocess(labels, margin=margin)[0], expected)


def test_postprocess_slice_other_thresholds_apply_without_recompilation():
    labels = make_clear_slice()
    labels[30:36, 30:36] = Label.KNOT
    np.testing.assert_array_equal(postprocess(labels, margin=1)[0], make_clear_slice())
    signatures = postprocess_slice.signatures
    thresholds = replace(THRESHOLDS_BY_FORMAT[1], min_probability={Label.KNOT: 0.5})
    np.testing.assert_array_equal(postprocess(labels, margin=1, thresholds=thresholds)[0], labels)
    assert postprocess_slice.signatures == signatures
