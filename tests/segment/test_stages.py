import numpy as np
import pytest

import ctlog
from ctlog import Label
from tests.helpers.disc_phantoms import make_disc, to_noisy_hu

SPACING_MM = (10, 2, 2)


@pytest.fixture(scope="module")
def values_hu():
    """A cylinder with a steel pin, followed by one slice of air."""
    density = make_disc(radius_px=40, size_px=110, centre_px=(52, 57), slice_count=4)
    density[1, 48:54, 60:66] = 7800
    density[3] = 0
    return to_noisy_hu(density)


@pytest.mark.parametrize("model", ["default", "paper"])
def test_predict_probabilities_sums_to_one_and_agrees_with_segment(values_hu, model):
    segmenter, scan = ctlog.Segmenter(model), ctlog.Scan(values_hu, SPACING_MM)
    probabilities, labels = segmenter.predict_probabilities(scan), segmenter.segment(scan).labels
    assert probabilities.shape == (len(Label), *scan.shape) and probabilities.min() >= 0
    np.testing.assert_allclose(probabilities.sum(axis=0), 1, atol=1e-5)
    assert np.mean(probabilities.argmax(axis=0) == labels) > 0.95
    np.testing.assert_array_equal(probabilities[Label.FOREIGN], labels == Label.FOREIGN)
    assert (probabilities[Label.BACKGROUND, 3] == 1).all()
    assert ((probabilities > 0.01) & (probabilities < 0.99)).any()

    stages = segmenter.compute_stages(scan, 1)
    np.testing.assert_array_equal(stages.probabilities, probabilities[:, 1])
    assert np.median(stages.normalised[30:45, 45:70]) == pytest.approx(1, abs=0.05)
    assert (stages.context is None) == (model == "paper")


def test_predict_probabilities_with_steel_assigns_it_to_foreign(values_hu):
    probabilities = ctlog.Segmenter().predict_probabilities(ctlog.Scan(values_hu, SPACING_MM))
    assert (probabilities[Label.FOREIGN, 1, 48:54, 60:66] == 1).any()


def test_predict_probabilities_with_log_along_rows_uses_the_scan_grid(values_hu):
    segmenter = ctlog.Segmenter()
    expected = segmenter.predict_probabilities(ctlog.Scan(values_hu[:1], SPACING_MM))
    actual = segmenter.predict_probabilities(ctlog.Scan(values_hu[:1].swapaxes(0, 1), (2, 10, 2)))
    np.testing.assert_array_equal(actual.swapaxes(1, 2), expected)


def test_predict_probabilities_with_too_many_voxels_raises(values_hu, monkeypatch):
    monkeypatch.setattr("ctlog.segmenter._MAX_PROBABILITY_VOXELS", 1000)
    with pytest.raises(ctlog.ScanError, match="at most 1,000 voxels"):
        ctlog.Segmenter().predict_probabilities(ctlog.Scan(values_hu, SPACING_MM))


@pytest.mark.parametrize("index", [-1, 4])
def test_compute_stages_with_invalid_index_raises(values_hu, index):
    with pytest.raises(ctlog.ScanError, match="from 0 to 3"):
        ctlog.Segmenter().compute_stages(ctlog.Scan(values_hu, SPACING_MM), index)
