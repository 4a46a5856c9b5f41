import numpy as np
import pytest

from ctlog.spatial.axis_detection import detect_log_axis


def make_log_mask(
    length_mm,
    spacing_mm,
    cavity_radius_mm=0,
    sweep_mm=0,
    slope=0,
    has_table=False,
    field_mm=(-150, 150),
    air_mm=20,
):
    """Return a noisy, coarse mask of a log of 200 mm diameter along axis 0."""
    z, y, x = np.ix_(
        np.arange(-length_mm / 2 - air_mm, length_mm / 2 + air_mm, spacing_mm[0])
        + spacing_mm[0] / 2,
        np.arange(*field_mm, spacing_mm[1]),
        np.arange(-260, 260, spacing_mm[2]),
    )
    radius_mm = np.hypot(y - sweep_mm * (0.5 - (2 * z / length_mm) ** 2), x - slope * z)
    mask = (cavity_radius_mm <= radius_mm) & (radius_mm < 100) & (abs(z) < length_mm / 2)
    if has_table:
        mask |= (y > 100) & (y < 125) & (abs(x) < 240)
    return mask ^ (np.random.default_rng(0).random(mask.shape) < 0.01)


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize(
    "case",
    [
        {"length_mm": 2000, "spacing_mm": (20, 6, 6)},
        {
            "length_mm": 2000,
            "spacing_mm": (20, 6, 6),
            "sweep_mm": 70,
            "slope": 0.08,
            "has_table": True,
        },
        {"length_mm": 1000, "spacing_mm": (20, 6, 6), "slope": 0.36},
        {"length_mm": 1000, "spacing_mm": (20, 6, 6), "slope": -0.25, "has_table": True},
        {"length_mm": 300, "spacing_mm": (10, 6, 6), "slope": 0.36, "has_table": True},
        {"length_mm": 200, "spacing_mm": (5, 5, 5)},
        {"length_mm": 200, "spacing_mm": (10, 4, 4), "has_table": True, "cavity_radius_mm": 85},
        {"length_mm": 200, "spacing_mm": (5, 5, 5), "air_mm": 0, "field_mm": (-70, 70)},
        {"length_mm": 400, "spacing_mm": (10, 4, 4), "field_mm": (0, 150)},
        {"length_mm": 30, "spacing_mm": (4, 4, 4)},
        {"length_mm": 30, "spacing_mm": (10, 3, 3), "has_table": True, "air_mm": 100},
        {"length_mm": 20, "spacing_mm": (10, 3, 3), "air_mm": 0},
        {"length_mm": 5, "spacing_mm": (5, 3, 3), "air_mm": 0},
    ],
    ids=str,
)
def test_detect_log_axis_any_orientation_is_found(case, axis):
    spacing_mm = np.insert(case["spacing_mm"][1:], axis, case["spacing_mm"][0])
    assert detect_log_axis(np.moveaxis(make_log_mask(**case), 0, axis), spacing_mm) == axis


@pytest.mark.parametrize("value", [False, True])
def test_detect_log_axis_uniform_mask_returns_slice_axis(value):
    assert detect_log_axis(np.full((8, 20, 30), value), (1, 1, 1)) == 0
