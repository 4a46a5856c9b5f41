"""Plans, verified with geometry and `Log.sample` only."""

from dataclasses import replace
from functools import partial
from itertools import combinations, product
from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx

from ctlog import Label, Log, sawing
from ctlog.grading import grade_board
from ctlog.grading.board_side import BoardSide
from ctlog.sawing import Mill, Planner
from ctlog.sawing.mill_file import PATTERNS
from ctlog.sawing.product import PriceRow
from ctlog.sawing.search.dynamic_programming import SawPositionSolver, solve_edging
from ctlog.sawing.search.product_tables import ProductTables
from tests.helpers.sawlog_phantoms import COARSE_GRID, Sawlog, make_random_sawlog

EPSILON = 1e-6


@pytest.fixture(scope="module", params=range(12))
def log_and_plan(request):
    """Each preset and pattern, on a log that lies along any axis and is fed either way."""
    seed = request.param
    log = make_random_sawlog(seed, metal=seed % 4 < 3).to_log(axis=seed // 4, reverse=seed % 5 < 2)
    mill = replace(Mill.load(sawing.PRESETS[seed % 2]), patterns=(PATTERNS[seed // 2 % 3],))
    if seed > 5:
        mill = replace(mill, kerfs_mm=mill.kerfs_mm._replace(headrig=2.37, edger=6.1))
    plan = Planner(log, replace(mill, turner_error_deg=0, offset_error_mm=seed // 6)).at(
        seed * 67.3
    )
    assert len(plan.boards) >= 3 and plan.pattern == mill.patterns[0]
    return log, plan


def get_side_vectors(board):
    return board.corners_mm[[4, 2, 1]] - board.corners_mm[0]


def normalize(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def sample_side(log, board, first, second, pixel_mm=(10, 1)):
    """The labels between two of a board's corners, along its length."""
    start, along = board.corners_mm[first], get_side_vectors(board)[0]
    across = board.corners_mm[second] - start
    counts = np.rint(np.linalg.norm([along, across], axis=1) / pixel_mm).astype(int)
    rows, columns = ((np.arange(count) + 0.5) / count for count in counts)
    return log.sample(start + rows[:, None, None] * along + columns[:, None] * across)


def test_plan_boards_have_mill_sizes(log_and_plan):
    _, plan = log_and_plan
    mill = plan.mill
    for board in plan.boards:
        sides = get_side_vectors(board)
        sizes_mm = board.length_mm, board.width_mm, board.thickness_mm
        np.testing.assert_allclose(sides @ sides.T, np.diag(sizes_mm) ** 2, atol=1e-4)
        corners = board.corners_mm[0] + np.array([*product((0, 1), repeat=3)]) @ sides
        np.testing.assert_allclose(board.corners_mm, corners, atol=EPSILON)
        thickness_mm, width_mm, length_mm = board.nominal_mm
        assert thickness_mm in mill.thicknesses_mm and length_mm in mill.lengths_mm
        assert width_mm in mill.widths_mm and width_mm < board.width_mm < 1.05 * width_mm
        assert board.value == mill.products[0].compute_value(board.grade, board.nominal_mm) > 0


def test_plan_boards_are_separated_by_kerfs(log_and_plan):
    _, plan = log_and_plan
    cut_by_board = {number: cut for cut in plan.cuts for number in cut.boards}
    for (first, first_board), (second, second_board) in combinations(
        enumerate(plan.boards, start=1), 2
    ):
        first_mm, second_mm = (
            board.corners_mm @ normalize(get_side_vectors(first_board))[1:].T
            for board in (first_board, second_board)
        )
        gap_mm = max(*(second_mm.min(0) - first_mm.max(0)), *(first_mm.min(0) - second_mm.max(0)))
        if cut_by_board[first] is not cut_by_board[second]:
            assert gap_mm >= cut_by_board[first].kerf_mm - EPSILON
        else:
            assert gap_mm >= min(plan.mill.kerfs_mm.edger, cut_by_board[first].kerf_mm) - EPSILON


def get_cut_frame(log, plan, cut):
    """Unit vectors along a cut, across it and out of the log."""
    along = normalize(plan.axis_mm[1] - plan.axis_mm[0])
    across = normalize(cut.corners_mm[3] - cut.corners_mm[0])
    outward = np.cross(along, across)
    facing = np.subtract(*log.to_scan_mm(0, cut.face_deg, [1, 0]))
    assert abs(outward @ facing) > 0.999
    return along, across, outward * np.sign(outward @ facing)


def test_plan_cuts_pass_through_and_release_each_board_once(log_and_plan):
    log, plan = log_and_plan
    remaining = dict(enumerate(plan.boards, start=1))
    wood_mm = np.argwhere(log.labels[::3, ::3, ::3] == Label.CLEAR) * 3 * log.spacing_mm
    face_deg = plan.rotation_deg
    for cut in plan.cuts:
        face_deg += cut.turn_deg
        assert (face_deg - cut.face_deg + 1) % 360 == approx(1)
        _, across, outward = get_cut_frame(log, plan, cut)
        middle_mm = cut.corners_mm[0] @ outward
        assert middle_mm - plan.axis_mm[0] @ outward == approx(cut.offset_mm + cut.kerf_mm / 2)
        for number, board in list(remaining.items()):
            out_mm = board.corners_mm @ outward - middle_mm
            is_last = cut is plan.cuts[-1] and number in cut.boards
            if out_mm.min() >= cut.kerf_mm / 2 - EPSILON or is_last:
                assert number in cut.boards
                assert abs(out_mm).min() == approx(cut.kerf_mm / 2)
                del remaining[number]
            else:
                assert out_mm.max() <= -cut.kerf_mm / 2 + EPSILON and number not in cut.boards
        in_kerf_mm = wood_mm[abs(wood_mm @ outward - middle_mm) < 3] @ across
        low_mm, high_mm = cut.corners_mm[[0, 3]] @ across
        assert ((low_mm - EPSILON <= in_kerf_mm) & (in_kerf_mm <= high_mm + EPSILON)).all()
        wood_mm = wood_mm[wood_mm @ outward < middle_mm - cut.kerf_mm / 2]
    assert not remaining


def test_plan_boards_meet_wane_limits(log_and_plan):
    log, plan = log_and_plan
    wane = plan.mill.wane
    for board, (first, second) in product(plan.boards, [(0, 2), (1, 3), (0, 1), (2, 3)]):
        missing = np.isin(sample_side(log, board, first, second), (Label.BACKGROUND, Label.BARK))
        fraction = wane.width if second - first == 2 else wane.thickness
        for from_corner in (missing, missing[:, ::-1]):
            depth = np.logical_and.accumulate(from_corner, axis=1).sum(axis=1)
            assert depth.max() <= fraction * missing.shape[1] + 1  # a pixel's rounding
            assert np.mean(depth > 1) <= wane.length


def test_plan_with_metal_keeps_clearance(log_and_plan):
    log, plan = log_and_plan
    metal_mm = np.argwhere(log.labels == Label.FOREIGN) * log.spacing_mm
    for board in plan.boards:  # the edger and the trimmer follow its sides
        sides = get_side_vectors(board)
        within_mm = (metal_mm - board.corners_mm[0]) @ normalize(sides).T
        distance_mm = within_mm - np.clip(within_mm, 0, np.linalg.norm(sides, axis=1))
        assert (np.hypot(*distance_mm.T[1:]) >= plan.mill.metal_clearance_mm).all()
    for cut in plan.cuts:
        _, across, outward = get_cut_frame(log, plan, cut)
        beside_mm = metal_mm @ across - np.clip(metal_mm @ across, *cut.corners_mm[[0, 3]] @ across)
        distance_mm = np.hypot(beside_mm, (metal_mm - cut.corners_mm[0]) @ outward)
        assert (distance_mm - cut.kerf_mm / 2 >= plan.mill.metal_clearance_mm).all()


def test_plan_grades_match_sampled_faces(log_and_plan):
    log, plan = log_and_plan
    regraded = sawing.apply(plan, log, plan.mill)
    assert [board.value for board in regraded.boards] == [board.value for board in plan.boards]
    for board in plan.boards:
        inspection = sawing.inspect_board(board, log, plan.mill)
        actual, expected = (
            BoardSide("back", image.T.copy(), inspection.pixel_mm, max_speck_px=6).lines
            for image in (inspection.back, sample_side(log, board, 1, 3, inspection.pixel_mm))
        )
        assert np.mean(actual == expected) > 0.999  # both without their stray voxels
        solid = sawing.grade_solid(log, board.corners_mm, plan.mill)
        assert (solid.grade, solid.value, solid.reason) == (board.grade, board.value, board.reason)
        if plan.mill.rules.name == "NHLA":
            grading = grade_board(
                inspection.front, inspection.back, inspection.pixel_mm, pith_mm=inspection.pith_mm
            )
            assert grading.grade == board.grade


@pytest.fixture(scope="module")
def asymmetric_sawlog():
    """Its knots all lie on one side, and a crack runs right through it."""
    log = Sawlog(2500, 130, (25, 3, 3)).add_crack(30, (-200, 200), (0, 2500))
    for height, angle in ((400, 110), (900, 130), (1500, 120), (2100, 115)):
        log.add_knot(height, angle, 50)
    return log


@pytest.mark.parametrize("preset", sawing.PRESETS)
def test_find_best_plan_reversed_feed_gives_same_plan(asymmetric_sawlog, preset):
    logs = asymmetric_sawlog.to_log(), asymmetric_sawlog.to_log(axis=2, reverse=True)
    assert [log.shape.butt for log in logs] == ["first", "last"]
    forward, backward = plans = [
        Planner(log, preset, grid=COARSE_GRID).find_best_plan([(0, 0)]) for log in logs
    ]
    assert forward.value == approx(backward.value) and forward.rotation_deg == backward.rotation_deg
    positions = [
        np.array(log.from_scan_mm([board.corners_mm[2] for board in plan.boards]))
        for log, plan in zip(logs, plans, strict=True)
    ]
    np.testing.assert_allclose(*positions, atol=0.5)


def test_find_best_plan_through_crack_aligns_saws(asymmetric_sawlog):
    log, mill = asymmetric_sawlog.to_log(), replace(Mill.load("hardwood"), patterns=("live",))
    plan = Planner(log, mill, grid=COARSE_GRID).find_best_plan([(0, 0)])
    crack_deg = next(defect.azimuth_deg for defect in log.defects if defect.kind == "split")
    assert (plan.rotation_deg - crack_deg) % 180 == approx(90, abs=5)
    assert Planner(log, mill, grid=COARSE_GRID).at(plan.rotation_deg, like=plan).value == plan.value

    shape_only_plan = Planner(log, mill, use_defects=False, grid=COARSE_GRID).at(70)
    cleared = Log.from_labels(np.where(log.labels > Label.BARK, 1, log.labels), log.spacing_mm)
    assert shape_only_plan.value == Planner(cleared, mill, grid=COARSE_GRID).at(70).value
    assert not shape_only_plan.use_defects
    assert shape_only_plan.value > plan.value > sawing.simulate_sawing(shape_only_plan, log).value


def test_find_best_plan_slanted_decay_skews_axis():
    log = Sawlog(2000, 110, (25, 3, 3), taper=30)
    log.paint_shape(
        Label.DECAY,
        0,
        (0, 2000),
        lambda radial, across, axial: np.hypot(radial - axial / 100, across) < 50,
    )
    mill = replace(Mill.load("softwood"), thicknesses_mm=(19, 25), lengths_mm=(1800,))
    skewed, straight = (
        Planner(
            log.to_log(), replace(mill, max_skew_mm=max_skew_mm), grid=COARSE_GRID
        ).find_best_plan()
        for max_skew_mm in (12, 0)
    )
    assert straight.skew_mm == (0, 0) and np.hypot(*skewed.skew_mm) <= 12
    assert skewed.skew_mm[0] > 8 and skewed.expected_value > straight.expected_value


def test_plan_high_price_for_one_size_favours_it():
    mill = replace(Mill.load("softwood"), turner_error_deg=0)
    studs = PriceRow(((38, 38), (100, 100), (1800, 1800)), dict.fromkeys(mill.rules.grades, 5000))
    plan = Planner(Sawlog(2500).to_log(), replace(mill, prices=(*mill.prices, studs))).at(0)
    assert sum(board.nominal_mm == (38, 100, 1800) for board in plan.boards) >= 5


def test_apply_dead_knots_grade_lower_than_sound_knots():
    """Both knots are 30 mm wide in the outer boards, but the dead one has stopped widening."""
    sound, dead = (Sawlog(radius=150, taper=4, spacing=(10, 2, 2)) for _ in range(2))
    sound.add_knot(1000, 0, 32), dead.add_knot(1000, 0, 30, sound_radius=50)
    plan = Planner(
        Sawlog(radius=150, taper=4, spacing=(10, 2, 2)).to_log(), "softwood", grid=COARSE_GRID
    ).at(0)
    reasons = [
        " ".join(board.reason for board in sawing.apply(plan, log.to_log()).boards)
        for log in (sound, dead)
    ]
    assert "dead" not in reasons[0] and "a dead knot" in reasons[1]


def test_apply_board_with_metal_has_no_value():
    plan = Planner(Sawlog().to_log(), "softwood", grid=COARSE_GRID).at(0)
    regraded = sawing.apply(plan, Sawlog().add_nail(1000, 10, (30, 60)).to_log())
    metal_boards = [board for board in regraded.boards if "metal" in board.reason]
    pairs = zip(plan.boards, regraded.boards, strict=True)
    lost_value = sum(board.value for board, other in pairs if other in metal_boards)
    assert metal_boards and regraded.value == approx(plan.value - lost_value)
    assert "Metal or stone is located in" in regraded.warnings[-1]


@pytest.mark.parametrize("preset", ["hardwood", "softwood-line"])
@pytest.mark.parametrize(
    ("log", "reason"),
    [
        (lambda: Sawlog(length=20), "too short"),
        (lambda: Sawlog(length=1100), "too short"),
        (lambda: Sawlog(radius=33), "too small"),
        (lambda: Sawlog(radius=7, taper=0), "too small"),
        (lambda: Sawlog(radius=70).add_decay(68, (0, 2000)), "too rotten"),
        (
            lambda: Sawlog(radius=80).add_nail(900, 0, (-80, 80)).add_nail(950, 90, (-80, 80)),
            "metal",
        ),
    ],
)
def test_find_best_plan_unusable_log_reports_reason(log, reason, preset):
    mill = Mill.load(preset)
    if mill.line:  # without a price for boards that meet no grade
        prices = (PriceRow(mill.line.centre.prices[0].ranges_mm, {"S7": 200}),)
        mill = replace(
            mill, line=replace(mill.line, centre=replace(mill.line.centre, prices=prices))
        )
    plan = Planner(log().to_log(), mill, grid=COARSE_GRID).find_best_plan()
    assert (plan.boards, plan.cuts, plan.value, plan.expected_value) == ((), (), 0, 0)
    assert reason in plan.reason


@pytest.mark.parametrize("seed", range(5))
def test_dynamic_programs_random_values_match_enumeration(seed):
    rng = np.random.default_rng(seed)
    value, pitches = (
        rng.random((14, 3, 1), "f4") * (rng.random((14, 3, 1)) < 0.7),
        np.array([3, 4, 6]),
    )

    def iter_edging_values(line):
        yield 0
        for first, width in product(range(line, 14), range(3)):
            yield from (
                value[first, width, 0] + remainder
                for remainder in iter_edging_values(first + pitches[width])
            )

    assert solve_edging(value.astype("f4"), pitches)[0, 0] == approx(max(iter_edging_values(0)))

    spans = np.array([2, 4])
    products = SimpleNamespace(
        thickness_mm=spans * 1.0, step_mm=1, edges=SimpleNamespace(spans=spans)
    )
    products.find_planes = partial(ProductTables.find_planes, products)
    solver = SawPositionSolver(products, 17, kerf_mm=1)
    flitches = rng.random((2, 17, 1), "f4") * (rng.random((2, 17, 1)) < 0.6).astype("f4")

    def iter_stack_values(position):
        yield 0
        for first, thickness in product(
            [position, *range(position + 3, 16)] * bool(position < 16), range(2)
        ):
            values = flitches[thickness, first, 0]
            yield from (
                values + remainder for remainder in iter_stack_values(first + spans[thickness] + 1)
            )

    best = solver.solve_stacks(flitches)[:, 0]
    assert best[0] == approx(max(iter_stack_values(0)))
    stack = solver.backtrack_stack(flitches[..., 0], best, -8.0)
    assert sum(
        flitches[flitch.thickness, round(flitch.inner_mm + 8), 0] for flitch in stack
    ) == approx(best[0])


def test_at_best_rotation_reproduces_best_plan():
    planner = Planner(
        Sawlog(radius=85).add_knot(900, 40, 45).to_log(), "softwood", grid=COARSE_GRID
    )
    plan = planner.find_best_plan([(0, 0)])
    assert planner.at(plan.rotation_deg, like=plan).value == plan.value
    assert planner.at(plan.rotation_deg).expected_value == approx(plan.expected_value)
