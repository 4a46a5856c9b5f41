import numpy as np
import pytest
from scipy.special import softmax

from ctlog.surface.classification.calibration import fit_temperature


def test_fit_temperature_with_scaled_logits_recovers_the_scale():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (4000, 5))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    assert fit_temperature(7 * logits, labels) == pytest.approx(7, rel=0.06)


def test_fit_temperature_without_errors_keeps_confidence_below_one():
    logits = np.eye(2)[[0, 1] * 5]
    temperature = fit_temperature(logits, logits.argmax(axis=1))
    assert 0.9 < softmax(logits[0] / temperature)[0] < 0.97
