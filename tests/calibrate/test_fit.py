import numpy as np
import pytest

from ctlog import CalibrationError
from ctlog.calibrate.fit import fit_profile
from ctlog.calibrate.profile import Reference


def fit_values(values, densities):
    pairs = zip(values, densities, strict=True)
    return fit_profile([Reference(f"s{index}", *pair) for index, pair in enumerate(pairs)], "test")


def test_fit_profile_noisy_references_matches_polyfit():
    rng = np.random.default_rng(0)
    densities = rng.uniform(300, 1200, 30)
    values = 17 * (densities + rng.normal(0, 10, 30)) + 4000
    profile = fit_values(values, densities)
    assert (profile.gain, profile.offset) == pytest.approx(np.polyfit(values, densities, 1))


@pytest.mark.parametrize(
    ("values", "densities", "message"),
    [
        ((1, 2), (400, 900), "at least 3"),
        ((1, 2, 3), (0.4, 0.7, 1.0), "unit"),
        ((3, 2, 1), (400, 700, 1000), "increase"),
        ((2, 2, 2), (400, 700, 1000), "increase"),
        ((1, 2, 3, 4, 5), (400, 500, 750, 700, 800), "s2 deviates by"),
        ((1, 2, 3), (400, 525, 600), "standard error"),
    ],
)
def test_fit_profile_poor_references_raises(values, densities, message):
    with pytest.raises(CalibrationError, match=message):
        fit_values(values, densities)
