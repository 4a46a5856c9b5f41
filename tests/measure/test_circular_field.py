"""Wood that a circular field of view truncates."""

import pytest

from tests.helpers.disc_phantoms import make_disc, segment_values, to_noisy_hu


def segment_in_circular_field(centre_px, field_radius_px, padding_hu):
    values = to_noisy_hu(make_disc(58, 200, centre_px, slice_count=3))
    values[:, make_disc(field_radius_px, 200, (99.5, 99.5), slice_count=1)[0] == 0] = padding_hu
    return segment_values(values, (10, 2, 2))


@pytest.mark.parametrize(
    ("field_radius_px", "padding_hu"), [(100, -2000), (100, -1000), (85, -1024)]
)
def test_diameter_wood_cut_by_circular_field_is_not_measured(field_radius_px, padding_hu):
    log = segment_in_circular_field((136, 136), field_radius_px, padding_hu)
    assert any("edge of the field" in warning for warning in log.warnings)
    assert log.shape.mid_diameter_mm is None


def test_diameter_wood_inside_circular_field_is_measured():
    log = segment_in_circular_field((120, 120), 100, -2000)
    assert log.shape.mid_diameter_mm == pytest.approx(232, abs=8)


def test_diameter_centred_log_in_constant_air_is_measured():
    log = segment_values(make_disc(58, 200, (99.5, 99.5), slice_count=3) - 1000, (10, 2, 2))
    assert log.shape.mid_diameter_mm == pytest.approx(232, abs=8)
