"""Plans of a line with centre and side boards and curve sawing, verified by their geometry."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from pytest import approx

from ctlog import CtlogError, Label, sawing
from ctlog.sawing import Mill, Planner
from ctlog.sawing.output.serialization import plan_to_dict
from tests.helpers.mill_files import write_edited_mill
from tests.helpers.sawlog_phantoms import COARSE_GRID, Sawlog

FIXED_PATTERN = """
[[line.patterns]]
top_diameter = [190, 230]
width = 125
centre = [38, 50, 38]
headrig_side = [19]
resaw_side = []

[centre]"""


@pytest.fixture(scope="module", params=range(5))
def log_and_plan(request):
    """The last mill has one product. The third log has more sweep than the saws can follow."""
    seed = request.param
    rng = np.random.default_rng(seed)
    sawlog = Sawlog(3100, 95 + 12 * seed, (25, 3, 3), sweep=[15, 20, 45, 22, 22][seed], lean=9)
    for _ in range(8):
        sawlog.add_knot(rng.uniform(0, 3100), rng.uniform(0, 360), rng.uniform(10, 35))
    log = sawlog.to_log(axis=seed % 3, reverse=seed % 2)
    mill = Mill.load("softwood-line")
    if seed == 4:
        mill = replace(Mill.load("softwood"), patterns=("cant",), min_curve_radius_m=50)
    planner = Planner(log, mill, grid=COARSE_GRID)
    plan = planner.at(planner.horns_down_deg + 180 * seed + 7)
    assert plan.cuts[-1].bow_mm and len(plan.boards) >= 3
    return log, plan


def get_resaw_frame(plan):
    """Return unit vectors along the axis, across the resaw's cuts, and out of their face."""
    board = plan.boards[-1]
    along = plan.axis_mm[1] - plan.axis_mm[0]
    across, inward = board.corners_mm[[2, 1]] - board.corners_mm[0]
    return along / np.linalg.norm(along), across / board.width_mm, -inward / board.thickness_mm


def test_optimize_curved_boards_keep_their_section_and_kerfs(log_and_plan):
    _, plan = log_and_plan
    along, across, outward = get_resaw_frame(plan)
    for board in plan.boards:
        sections = board.sample_sections_mm(9)
        sides = sections[:, [2, 1]] - sections[:, :1]
        assert np.linalg.norm(sides, axis=-1) == approx(np.tile(board.sawn_mm[1::-1], (9, 1)))
        assert (sections[-1, 0] - sections[0, 0]) @ along == approx(board.length_mm)
    for pair in combinations(plan.boards, 2):
        first, second = (board.sample_sections_mm(400) for board in pair)
        for section in first[::57]:
            distances_mm = abs((second[:, 0] - section[0]) @ along)
            if distances_mm.min() < 5:
                first_mm, second_mm = (
                    corners @ np.transpose([across, outward])
                    for corners in (section, second[distances_mm.argmin()])
                )
                gap_mm = max(
                    *(second_mm.min(0) - first_mm.max(0)), *(first_mm.min(0) - second_mm.max(0))
                )
                assert gap_mm >= min(plan.mill.kerfs_mm) - 0.2


def test_machine_settings_describe_the_faces_of_the_boards(log_and_plan):
    """Every resawn board has both faces on parabolas that the settings alone define."""
    _, plan = log_and_plan
    headrig, resaw = plan.machine_settings.stages
    assert (headrig.bow_mm, headrig.radius_m) == (0, None)
    assert resaw.radius_m >= plan.mill.min_curve_radius_m
    along, _, outward = get_resaw_frame(plan)
    length_mm, kerf_mm = np.linalg.norm(plan.axis_mm[1] - plan.axis_mm[0]), plan.cuts[-1].kerf_mm
    numbers = [number for cut in plan.cuts if cut.saw == "resaw" for number in cut.boards]
    for board in (plan.boards[number - 1] for number in numbers):
        for face, sign in ((0, 1), (1, -1)):
            points_mm = board.sample_sections_mm(7)[:, face] - plan.axis_mm[0]
            fraction = points_mm @ along / length_mm
            centre_line_mm = resaw.offset_mm + 4 * resaw.bow_mm * fraction * (1 - fraction)
            positions_mm = points_mm @ outward + sign * kerf_mm / 2 - centre_line_mm
            errors_mm = abs(positions_mm[:, None] - resaw.saw_positions_mm).max(axis=0)
            assert errors_mm.min() < 0.01


def test_optimize_line_meets_product_and_saw_limits(log_and_plan):
    log, plan = log_and_plan
    if not (line := plan.mill.line):
        assert {board.product for board in plan.boards} == {""}
        return
    headrig, resaw = plan.machine_settings.stages
    assert len(headrig.saw_positions_mm) <= line.max_headrig_saws
    assert len(resaw.saw_positions_mm) <= line.max_resaw_saws
    products = "".join(cut.product[:1] for cut in plan.cuts if cut.saw == "resaw")
    assert 2 <= products.count("c") <= 4 and set(products.strip("s")) == {"c"}
    assert products.index("c") <= 2 and products[::-1].index("c") <= 2
    cant_mm = np.linalg.norm(plan.cuts[-1].corners_mm[3] - plan.cuts[-1].corners_mm[0])
    faces_mm = [cut.set_mm for cut in plan.cuts if cut.product == "centre"]
    diagonal_mm = np.hypot(cant_mm, sum(faces_mm) - plan.mill.kerfs_mm.resaw)
    assert diagonal_mm >= line.min_centre_diagonal * log.shape.top_diameter_mm
    for board in plan.boards:
        product = plan.mill.get_product(board.product)
        assert board.nominal_mm[0] in product.thicknesses_mm and board.grade in product.grades
        assert board.product == "side" or board.width_mm == approx(cant_mm)
        assert board.product == "centre" or not sawing.inspect_board(board, log, plan.mill).pith_mm


def test_grade_solid_curved_board_matches_plan_and_sampled_labels(log_and_plan):
    log, plan = log_and_plan
    for board in plan.boards:
        for corners_mm in (board.corners_mm, board.sample_sections_mm(33)):
            solid = sawing.grade_solid(log, corners_mm, plan.mill)
            assert (solid.grade, solid.value) == (board.grade, board.value)
            assert (solid.product, solid.nominal_mm) == (board.product, board.nominal_mm)
        front = sawing.inspect_board(board, log, plan.mill).front
        sections = board.sample_sections_mm(2 * len(front) + 1)[1::2]
        fractions = (np.arange(front.shape[1])[:, None] + 0.5) / front.shape[1]
        points_mm = sections[:, None, 0] + fractions * (sections[0, 2] - sections[0, 0])
        assert np.mean(log.sample(points_mm) == front) > 0.99


def test_save_plan_curved_plan_reads_back(log_and_plan, tmp_path, request):
    log, plan = log_and_plan
    document = plan_to_dict(plan)
    assert Mill.from_dict(document["mill"]) == plan.mill
    if request.node.callspec.id == "0":
        sawing.save_plan(plan, log, tmp_path)
        loaded = sawing.load_plan(tmp_path)
        assert loaded.machine_settings == plan.machine_settings
        assert sawing.apply(loaded, log).total_value == approx(plan.total_value)


def test_optimize_with_sweep_keeps_recovery_on_a_curve():
    mill = Mill.load("softwood-line")

    grid = replace(COARSE_GRID, step_mm=3, lines=100)

    def create_plan(sweep_mm, mill):
        log = Sawlog(4250, 135, (50, 3, 3), sweep=sweep_mm).to_log()
        return Planner(log, mill, grid=grid).at(90)

    straight_log, curved = create_plan(0, mill), create_plan(40, mill)
    assert curved.recovery > 0.93 * straight_log.recovery
    assert curved.value > 1.05 * create_plan(40, replace(mill, min_curve_radius_m=None)).value


def test_optimize_line_with_metal_keeps_clearance():
    log = Sawlog(2000, 150, (25, 3, 3)).add_nail(1000, 0, (135, 148)).to_log()
    plan = Planner(log, "softwood-line", grid=COARSE_GRID).find_best_plan([(0, 0)])
    metal_mm = np.argwhere(log.labels == Label.FOREIGN) * log.spacing_mm
    assert plan.boards
    for cut in plan.cuts:
        along, across = cut.corners_mm[[1, 3]] - cut.corners_mm[0]
        normal = np.cross(along, across) / np.linalg.norm(np.cross(along, across))
        offsets_mm = metal_mm - cut.corners_mm[0]
        fraction = offsets_mm @ across / (across @ across)
        beside_mm = (fraction - fraction.clip(0, 1)) * np.linalg.norm(across)
        assert np.hypot(beside_mm, offsets_mm @ normal).min() >= plan.mill.metal_clearance_mm


def test_optimize_fixed_pattern_is_selected_by_top_diameter(tmp_path):
    mill = Mill.load(write_edited_mill(tmp_path, "softwood-line", ("\n[centre]", FIXED_PATTERN)))
    plan, uncovered = (
        Planner(Sawlog(radius=radius_mm, spacing=(25, 3, 3)).to_log(), mill, grid=COARSE_GRID).at(0)
        for radius_mm in (115, 90)
    )
    sections_mm = [board.nominal_mm[:2] for board in plan.boards]
    assert [size[0] for size in sections_mm[:2]] == [19, 19] and not plan.warnings
    assert sections_mm[2:] == [(38, 125), (50, 125), (38, 125)]
    assert "No fixed pattern" in uncovered.warnings[-1] and uncovered.boards


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ("min_radius_m = 50", "min_radius_m = 50000", "curve.min_radius_m"),
        ("[2, 4]", "[4, 2]", "line.centre_boards"),
        ("max_resaw_saws = 9", "max_resaw_saws = 2", "line.max_resaw_saws"),
        ("S13 = 370", "G4-0 = 370", r"centre.prices\[1\].G4-0"),
        ("thicknesses = [19, 25]", "", "side.thicknesses"),
        ("\n[centre]", FIXED_PATTERN.replace("125", "120"), r"line.patterns\[1\].width"),
    ],
)
def test_load_invalid_line_names_key(tmp_path, old, new, expected_message):
    with pytest.raises(CtlogError, match=expected_message):
        Mill.load(write_edited_mill(tmp_path, "softwood-line", (old, new)))
