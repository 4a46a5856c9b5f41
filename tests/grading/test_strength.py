"""DIN 4074-1 grades that are calculated from the limits, at 1 mm pixels."""

import numpy as np
import pytest

from ctlog import Label
from ctlog.grading import grade_board

LENGTH_MM, WIDTH_MM = 3000, 150


def grade_piece(thickness_mm, *defects, rules="din4074", **options):
    """Each defect is a label, the initials of its sides, its span along, and its span across."""
    sides = {name: np.ones((LENGTH_MM, WIDTH_MM), np.uint8) for name in "fb"}
    sides |= {name: np.ones((LENGTH_MM, thickness_mm), np.uint8) for name in "lr"}
    for label, names, along_mm, across_mm in defects:
        for name in names:
            sides[name][slice(*along_mm), slice(*across_mm)] = label
    edges = sides["l"], sides["r"]
    return grade_board(sides["f"], sides["b"], (1, 1), rules, edges=edges, **options)


def make_knot(sides, size_mm, centre_mm, start_mm=1000):
    left_mm = centre_mm - size_mm // 2
    return Label.KNOT, sides, (start_mm, start_mm + size_mm), (left_mm, left_mm + size_mm)


@pytest.mark.parametrize(
    ("defect", "grade"),
    [
        (make_knot("fb", 30, 75), "S13"),
        (make_knot("fb", 31, 75), "S10"),
        (make_knot("fb", 61, 75), "S7"),
        (make_knot("fb", 91, 75), "below"),
        (make_knot("l", 22, 25), "S7"),
        ((Label.KNOT, "f", (1000, 1020), (0, 120)), "S13"),  # a splay knot's smallest diameter
        ((Label.BARK, "l", (0, 500), (0, 12)), "S10"),
        ((Label.BARK, "l", (0, 500), (0, 13)), "below"),
        ((Label.DECAY, "f", (500, 550), (50, 70)), "below"),
        ((Label.SPLIT, "f", (500, 1500), (70, 71)), "S13"),
        ((Label.SPLIT, "fb", (500, 700), (70, 71)), "below"),
    ],
)
def test_grade_board_joist_defect_sets_grade(defect, grade):
    assert grade_piece(50, defect).grade == grade


@pytest.mark.parametrize(("spacing_mm", "grade"), [(0, "S7"), (500, "S13")])
def test_grade_board_three_knots_form_cluster_only_within_150_mm(spacing_mm, grade):
    knots = [make_knot("fb", 28, 30 + 45 * index, 1000 + spacing_mm * index) for index in range(3)]
    grading = grade_piece(25, *knots)
    assert grading.grade == grade
    assert grade == "S13" or "knot cluster ratio of 0.56, over 0.50" in grading.reason


def test_grade_board_single_knot_adds_its_widths_on_all_sides():
    faces = Label.KNOT, "fb", (1000, 1020), (0, 20)
    assert grade_piece(25, faces).grade == "S13"
    grading = grade_piece(25, faces, (Label.KNOT, "l", (1000, 1020), (0, 25)))
    assert "single knot ratio of 0.22, over 0.20" in grading.reason


def test_grade_board_edge_knot_is_limited_by_its_depth():
    face, edge = (Label.KNOT, "f", (1000, 1020), (0, 52)), (Label.KNOT, "l", (1000, 1020), (0, 7))
    assert "edge knot ratio of 0.35, over 0.33" in grade_piece(25, face, edge).reason


def test_grade_board_on_edge_applies_joist_limits_to_boards():
    knot = make_knot("l", 18, 19)
    assert grade_piece(38, knot).grade == "S13"
    assert grade_piece(38, knot, rules="din4074-k").grade == "S7"


@pytest.mark.parametrize(
    ("options", "grade"),
    [({"pith_mm": 100}, "S10"), ({"ring_width_mm": 5}, "S10"), ({"grain_slope": 0.13}, "below")],
)
def test_grade_board_growth_measurement_limits_grade(options, grade):
    assert grade_piece(50, **options).grade == grade
    assert grade_piece(50).unchecked[:3] == ("pith", "ring width", "slope of grain")
