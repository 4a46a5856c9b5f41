from dataclasses import replace

import numpy as np
import pytest

from ctlog import Knot
from ctlog.measure.whorls import assign_whorls


def make_knot(pith_height_mm, azimuth_deg, diameter_mm=20.0):
    """Return a knot that rises at 45° to a radius of 100 mm."""
    return Knot(
        *("knot", (0, 0, 0), ((0, 0, 0), (1, 1, 1)), 1000, 140, diameter_mm),
        *(pith_height_mm + 50, azimuth_deg % 360, 0, 100, 0, None),
        *("sound", pith_height_mm, 45, None, ()),
    )


def make_whorl(height_mm, offsets_mm=(-10, 0, 4, 6)):
    return [make_knot(height_mm + offset, 80 * index) for index, offset in enumerate(offsets_mm)]


def test_assign_whorls_groups_knots_and_excludes_an_internodal_knot():
    knots = [*make_whorl(100), make_knot(300, 10, 6), *make_whorl(527, (-31, -12, 12, 31))]
    defects, whorls = assign_whorls(knots)
    assert [knot.whorl_id for knot in defects] == [1, 1, 1, 1, None, 2, 2, 2, 2]
    assert [whorl.knot_ids for whorl in whorls] == [(1, 2, 3, 4), (6, 7, 8, 9)]
    assert [whorl.height_mm for whorl in whorls] == pytest.approx([100, 527], abs=3)
    assert whorls[0].internode_mm is None and whorls[1].internode_mm == pytest.approx(427, abs=4)


def test_assign_whorls_without_fitted_axis_uses_the_median_rise():
    knots = [*make_whorl(100), replace(make_knot(100, 330), pith_height_mm=None, rise_deg=None)]
    assert assign_whorls(knots)[1][0].knot_ids == (1, 2, 3, 4, 5)


def test_assign_whorls_with_fragments_of_one_branch_finds_no_whorl():
    assert assign_whorls([make_knot(100 + index, 358 + 2 * index) for index in range(4)])[1] == ()


def test_assign_whorls_with_small_internodal_pair_ignores_it():
    knots = [*make_whorl(100), make_knot(300, 0, 5), make_knot(310, 90, 5), *make_whorl(500)]
    assert len(assign_whorls(knots)[1]) == 2


def test_assign_whorls_with_scattered_branches_finds_under_0_1_per_metre():
    rng = np.random.default_rng(0)
    logs = ([make_knot(*rng.uniform(0, (4000, 360))) for _ in range(20)] for _ in range(20))
    assert sum(len(assign_whorls(knots)[1]) for knots in logs) / 80 < 0.1


def test_assign_whorls_without_knots_returns_nothing():
    assert assign_whorls([]) == ((), ())
