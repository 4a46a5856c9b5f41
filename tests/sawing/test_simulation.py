"""Simulated sawing, expected values, by-products and the grading of arbitrary solids."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from pytest import approx

from ctlog import CtlogError, Label, Log, sawing
from ctlog.sawing import Mill, Planner, SawingSimulator
from ctlog.sawing.product import PriceRow
from tests.helpers.sawlog_phantoms import COARSE_GRID, Sawlog, make_random_sawlog


def load_exact_mill(preset, **changes):
    return replace(Mill.load(preset), turner_error_deg=0, offset_error_mm=0, **changes)


def make_box_corners(origin_mm, thickness_mm, width_mm, length_mm):
    return origin_mm + np.array([*product((0, 1), repeat=3)]) * (length_mm, width_mm, thickness_mm)


@pytest.fixture(scope="module")
def clear_log():
    return Sawlog(2500, 110, (25, 3, 3)).to_log()


@pytest.fixture(scope="module")
def clear_plan(clear_log):
    return Planner(clear_log, load_exact_mill("softwood", patterns=("cant",))).at(20)


@pytest.mark.parametrize(
    ("preset", "pattern"), [("hardwood", "grade"), ("softwood", "live"), ("softwood-line", "cant")]
)
def test_simulate_sawing_without_errors_reproduces_plan(preset, pattern):
    log = make_random_sawlog(2, metal=False).to_log(axis=1, reverse=True)
    plan = Planner(log, load_exact_mill(preset, patterns=(pattern,))).at(130)
    sawn = sawing.simulate_sawing(plan, log, plan.mill, seed=5)
    assert sawn.total_value == approx(plan.total_value) and len(sawn.boards) == len(plan.boards)
    for cut, planned in zip(sawn.cuts, plan.cuts, strict=True):
        np.testing.assert_allclose(cut.corners_mm, planned.corners_mm, atol=1e-4)


def test_simulate_sawing_seed_selects_normal_errors(clear_log, clear_plan):
    mill = replace(clear_plan.mill, turner_error_deg=10, offset_error_mm=3)
    sawn = sawing.simulate_sawing(clear_plan, clear_log, mill, seed=3)
    scores = np.random.default_rng(3).standard_normal(3)
    assert sawn.rotation_deg == approx((20 + 10 * scores[0]) % 360)
    shift_mm = (sawn.axis_mm - clear_plan.axis_mm).mean(axis=0)
    assert shift_mm @ sawn.opening_normal == approx(3 * scores[1], abs=0.01)
    assert [cut.offset_mm for cut in sawn.cuts] == approx(
        [cut.offset_mm for cut in clear_plan.cuts]
    )


def test_simulate_sawing_unexpected_decay_is_edged_and_trimmed(clear_plan):
    log = Sawlog(2500, 110, (25, 3, 3)).add_decay(60, (0, 300)).to_log()
    sawn = sawing.simulate_sawing(clear_plan, log)
    assert clear_plan.value > sawn.value > 1.1 * sawing.apply(clear_plan, log).value


def test_simulate_sawing_log_with_other_butt_saws_same_planes(clear_log, clear_plan):
    log = Log.from_labels(clear_log.labels, clear_log.spacing_mm, butt="last")
    sawn = sawing.simulate_sawing(clear_plan, log)
    assert sawn.value == approx(clear_plan.value, rel=0.03)
    for cut, planned in zip(sawn.cuts, clear_plan.cuts, strict=True):
        np.testing.assert_allclose(cut.corners_mm.mean(0), planned.corners_mm.mean(0), atol=0.1)


def test_simulate_sawing_missed_nail_warns(clear_plan):
    log = Sawlog(2500, 110, (25, 3, 3)).add_nail(1200, 110, (0, 100)).to_log()
    sawn = sawing.simulate_sawing(clear_plan, log)
    assert "in the kerf" in sawn.warnings[-1] and sawn.value < clear_plan.value


def test_optimize_with_errors_beats_exact_plan_and_predicts_its_mean():
    sawlog = Sawlog(2000, 90, (25, 3, 3)).add_crack(30, (-90, 90), (0, 2000))
    log = sawlog.add_knot(700, 100, 45).add_knot(1300, 250, 45).to_log()
    mill = replace(Mill.load("softwood"), turner_error_deg=12, offset_error_mm=4)
    planner = Planner(log, mill, grid=replace(COARSE_GRID, turns=9, step_mm=2, lines=100))
    robust, exact = (
        item.find_best_plan([(0, 0)]) for item in (planner, planner.replace_errors(0, 0))
    )
    simulator = SawingSimulator(log, mill)
    robust_mean, exact_mean = (
        np.mean([simulator.simulate(plan, seed).value for seed in range(10)])
        for plan in (robust, exact)
    )
    assert robust_mean > exact_mean
    assert robust.expected_value == approx(robust_mean, rel=0.08)
    assert exact.value > 1.08 * exact_mean


def test_optimize_uncertain_decay_has_half_weight(clear_log):
    mill = load_exact_mill("softwood")
    log = Sawlog(2500, 110, (25, 3, 3)).add_decay(50, (1000, 1500)).to_log()
    clear, certain = (Planner(item, mill, grid=COARSE_GRID).at(0) for item in (clear_log, log))
    log.defects = tuple(replace(defect, confidence=0.55) for defect in log.defects)
    uncertain = Planner(log, mill, grid=COARSE_GRID).at(0)
    difference = clear.expected_value - certain.expected_value
    assert 0.3 < (uncertain.expected_value - certain.expected_value) / difference < 0.6


def test_optimize_stray_voxels_do_not_change_plan(clear_log, clear_plan):
    labels = clear_log.labels.copy()
    labels[10:90:7, 20:62:5, 20:62:5] = Label.DECAY
    log = Log.from_labels(labels, clear_log.spacing_mm)
    assert Planner(log, clear_plan.mill).at(20).value == approx(clear_plan.value)


def test_plan_volumes_add_up_to_log(clear_log, clear_plan):
    plan, points = clear_plan, np.argwhere(clear_log.labels == Label.CLEAR)
    jitter = np.random.default_rng(0).uniform(-0.5, 0.5, points.shape)
    points_mm, kerf_count = (points + jitter) * clear_log.spacing_mm, 0
    for cut in plan.cuts:
        outward = np.subtract(*clear_log.to_scan_mm(0, cut.face_deg, [1, 0]))
        distances_mm = (points_mm - cut.corners_mm[0]) @ outward
        kerf_count += np.count_nonzero(abs(distances_mm) <= cut.kerf_mm / 2)
        points_mm = points_mm[distances_mm < -cut.kerf_mm / 2]
    saw_kerfs_mm3 = kerf_count * np.prod(clear_log.spacing_mm)
    assert saw_kerfs_mm3 < plan.sawdust_mm3 < 1.4 * saw_kerfs_mm3  # the rest is the edger's
    boards_mm3 = sum(np.prod(board.sawn_mm) for board in plan.boards)
    assert boards_mm3 + plan.chips_mm3 + plan.sawdust_mm3 == approx(plan.wood_mm3)
    assert plan.byproduct_value == approx((45 * plan.chips_mm3 + 25 * plan.sawdust_mm3) / 1e9)


def test_optimize_chips_worth_more_than_boards_saws_nothing(clear_log):
    mill = load_exact_mill("softwood", chip_price_per_m3=700, sawdust_price_per_m3=700)
    assert not Planner(clear_log, mill, grid=COARSE_GRID).at(0).boards


@pytest.mark.parametrize(
    ("per_m3", "grade"),
    [({"G4-2": 300}, "G4-2"), ({"G4-0": 200, "G4-3": 300}, "G4-3"), ({"G4-0": 300}, "G4-0")],
)
def test_grade_solid_sells_at_best_price_among_grades_met(clear_log, per_m3, grade):
    mill = load_exact_mill("softwood", prices=(PriceRow(((0, 1e5),) * 3, per_m3),))
    corners_mm = make_box_corners((100, 70, 140), 26, 104, 2150)
    board = sawing.grade_solid(clear_log, corners_mm, mill)
    assert (board.grade, board.nominal_mm) == (grade, (25, 100, 2100))
    assert board.value == approx(300 * 25 * 100 * 2100 / 1e9)
    assert sawing.inspect_board(board, clear_log, mill).grading.grade == grade


def test_grade_solid_unsaleable_box_has_no_value(clear_log):
    short, outside = (
        sawing.grade_solid(clear_log, make_box_corners(origin_mm, 26, 104, length_mm), "softwood")
        for origin_mm, length_mm in (((100, 70, 140), 900), ((100, 70, 210), 2150))
    )
    assert (short.grade, short.value) == ("G4-0", 0)
    assert (outside.grade, outside.value) == ("below", 0) and "wane" in outside.reason


@pytest.mark.parametrize(
    "corners_mm",
    [
        "box",
        np.zeros((8, 3)),
        np.full((8, 3), np.nan),
        make_box_corners(0, 25, 100, 2000)[:6],
        make_box_corners(0, 25, 100, 2000)[[0, 1, 3, 2, 4, 5, 7, 6]],
    ],
)
def test_grade_solid_invalid_corners_raise(clear_log, corners_mm):
    with pytest.raises(CtlogError, match="corners_mm"):
        sawing.grade_solid(clear_log, corners_mm, "softwood")
