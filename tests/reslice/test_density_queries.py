"""`Log.sample_density` and `Log.centre_line_at`, against analytic logs."""

import numpy as np
import pytest
from pytest import approx

from ctlog import CtlogError, Log
from ctlog.segmentation_metadata import SegmentationMetadata
from tests.helpers.sawlog_phantoms import Sawlog


@pytest.mark.parametrize("axis", [0, 2])
def test_sample_density_linear_field_is_exact(axis):
    log, gradient = Sawlog(400, 40).to_log(axis), np.array([0.1, 0.7, -0.3])
    positions_mm = np.moveaxis(np.indices(log.labels.shape), 0, -1) * log.spacing_mm
    values_hu = np.moveaxis(positions_mm @ gradient - 400, axis, 0)
    metadata = SegmentationMetadata(
        reduced=values_hu[:, ::3, ::3], strides=(1, 3, 3), density_transform=(1, 1000)
    )
    log = Log(log.labels, log.geometry, axis, metadata)
    points_mm = np.random.default_rng(0).uniform(0, 90, (4, 5, 3))
    assert log.sample_density(points_mm) == approx(points_mm @ gradient + 600)
    assert np.isnan(log.sample_density([-50, 0, 0]))


def test_sample_density_without_scan_raises():
    with pytest.raises(CtlogError, match="calibrated scan"):
        Sawlog(400, 40).to_log().sample_density([0, 0, 0])


def test_centre_line_at_log_with_sweep_follows_parabola():
    log = Sawlog(1000, 50, sweep=12).to_log()
    along_mm, row_mm, column_mm = log.centre_line_at([10, 250, 510, 990]).T
    assert row_mm == approx(74 + 48 * along_mm / 1000 * (1 - along_mm / 1000), abs=0.5)
    assert column_mm == approx(74, abs=0.5) and np.isnan(log.centre_line_at(1200)).all()
