"""Segmentation metrics against counts that are known by construction."""

import numpy as np
import pytest

from ctlog import Label, Log
from ctlog.evaluation import compute_metrics


@pytest.fixture
def logs():
    expected = np.pad(np.full((10, 60, 60), Label.CLEAR, np.uint8), ((0, 0), (5, 5), (5, 5)))
    actual = expected.copy()
    expected[2:5, 10:20, 10:20] = expected[2:5, 45:55, 45:55] = Label.DECAY
    actual[2:5, 10:20, 15:25] = actual[7:9, 30:35, 30:35] = Label.DECAY
    return [Log.from_labels(labels, (10, 2, 2), axis=0) for labels in (expected, actual)]


def test_compute_metrics_boxes_match_known_counts(logs):
    metrics = compute_metrics(*logs)
    assert metrics.accuracy == pytest.approx(1 - (450 + 200) / 36000)
    assert metrics.dice["decay"] == pytest.approx(2 * 150 / (600 + 350))
    assert metrics.dice["knot"] is None
    decay = metrics.to_dict()["defects"]["decay"]
    assert decay == {"true": 2, "found": 1, "false_per_m": pytest.approx(10)}


def test_compute_metrics_unknown_voxels_are_ignored(logs):
    labels = np.full((70, 70), 255, np.uint8)
    labels[12, 10:20] = Label.DECAY
    metrics = compute_metrics(*logs, {3: labels})
    assert metrics.confusion.sum() == 10 and metrics.accuracy == 0.5
    assert metrics.true_counts.total() == metrics.false_counts.total() == 0
