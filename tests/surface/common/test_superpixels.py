import numpy as np
import pytest

from ctlog.surface.common.superpixels import compute_polygon_area, find_defect_outline
from tests.helpers.wood_photos import render_board


@pytest.mark.parametrize("knot_box", [(60, 40, 100, 70), (30, 50, 130, 66), (70, 20, 82, 100)])
def test_find_defect_outline_with_padded_box_matches_the_ellipse(knot_box):
    size = np.subtract(knot_box[2:], knot_box[:2])
    padded_box = knot_box + np.r_[-size, size] * 0.2
    outline = find_defect_outline(render_board((160, 128), [knot_box]), padded_box)
    np.testing.assert_allclose(np.ptp(outline, axis=0), size, rtol=0.15)
    assert compute_polygon_area(outline) == pytest.approx(np.pi / 4 * size.prod(), rel=0.2)
