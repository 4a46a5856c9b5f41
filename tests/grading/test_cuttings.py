"""The cutting search and the defect boxes, against independent reference implementations."""

from itertools import combinations

import numpy as np
import pytest
from scipy import ndimage
from scipy.optimize import Bounds, LinearConstraint, milp

from ctlog.grading import defect_boxes
from ctlog.grading.board_side import BoardSide
from ctlog.grading.cuttings import UsableAreaMask, find_maximal_rectangles


def make_random_face(rng, shape, defect_count):
    lines = np.ones(shape, np.uint8)
    for _ in range(defect_count):
        left, start = rng.integers(shape)
        lines[left : left + rng.integers(1, 3), start : start + rng.integers(1, 3)] = 3
    return lines


def list_all_rectangles(lines, sizes):
    return [
        (left, right, start, stop)
        for left, right in combinations(range(lines.shape[0] + 1), 2)
        for start, stop in combinations(range(lines.shape[1] + 1), 2)
        if any(right - left >= width and stop - start >= length for width, length in sizes)
        and (lines[left:right, start:stop] == 1).all()
    ]


def solve_exact_area(lines, sizes, max_count):
    """Return the maximum area of up to `max_count` disjoint cuttings, by integer programming."""
    rectangles = list_all_rectangles(lines, sizes)
    if not rectangles:
        return 0
    cover = np.zeros((len(rectangles), *lines.shape))
    for pixels, (left, right, start, stop) in zip(cover, rectangles, strict=True):
        pixels[left:right, start:stop] = 1
    cover = cover.reshape(len(rectangles), -1)
    limits = [LinearConstraint(cover.T, ub=1), LinearConstraint(np.ones(len(cover)), ub=max_count)]
    best = milp(
        -cover.sum(axis=1), constraints=limits, integrality=1, bounds=Bounds(0, 1),
        options={"presolve": False},  # presolve takes three times as long as solving
    )  # fmt: skip
    return round(-best.fun)


@pytest.mark.parametrize("seed", range(24))
def test_find_cuttings_random_face_matches_integer_program(seed):
    rng = np.random.default_rng(seed)
    lines = make_random_face(rng, (rng.integers(6, 9), rng.integers(8, 15)), rng.integers(1, 7))
    sizes = [[(4, 5), (3, 7)], [(4, 2), (3, 3)], [(3, 2)]][seed % 3]
    max_count = int(rng.integers(1, 5 + seed % 3))
    area = solve_exact_area(lines, sizes, max_count)
    usable_area = UsableAreaMask(BoardSide("front", lines, (1, 1), 0).clear, sizes)
    assert usable_area.find_cuttings(max_count, area + 1, 5_000_000) is None
    if area:
        actual = usable_area.find_cuttings(max_count, area, 5_000_000)
        assert actual is not None and len(actual) <= max_count
        coverage = np.zeros(lines.shape, int)
        for _, left, right, start, stop, _ in actual:
            assert any(right - left >= width and stop - start >= length for width, length in sizes)
            coverage[left:right, start:stop] += 1
        assert coverage.sum() == area and (coverage <= (lines == 1)).all()


def test_find_cuttings_overlapping_rectangles_shrinks_one():
    lines = np.ones((5, 14), np.uint8)
    lines[3:, 9:] = 3  # neither maximal rectangle leaves enough area for the other
    actual = UsableAreaMask(
        BoardSide("front", lines, (1, 1), 0).clear, [(5, 2), (3, 7)]
    ).find_cuttings(2, 56, 10**6)
    assert sorted(actual[:, 1:5].tolist()) == [[0, 3, 7, 14], [0, 5, 0, 7]]


@pytest.mark.parametrize("length", [63, 64, 70])
def test_find_maximal_rectangles_random_face_matches_enumeration(length):
    lines = make_random_face(np.random.default_rng(length), (5, length), 14)
    rectangles = set(list_all_rectangles(lines, [(2, 3)]))
    steps = np.diag([-1, 1, -1, 1])
    expected = {
        rectangle
        for rectangle in rectangles
        if not any(tuple(rectangle + step) in rectangles for step in steps)
    }
    actual = find_maximal_rectangles(
        BoardSide("front", lines, (1, 1), 0).clear, np.array([[2, 3, 1]])
    )
    assert sorted(map(tuple, actual[:, 1:5].tolist())) == sorted(expected)


@pytest.mark.parametrize("seed", range(5))
def test_find_defect_boxes_random_knots_matches_scipy(seed):
    knots = np.random.default_rng(seed).random((17, 150)) < 0.3
    actual = BoardSide("front", np.where(knots, 3, 1).astype(np.uint8), (1, 1), 0).defect_boxes
    components, _ = ndimage.label(knots, np.ones((3, 3)))
    expected = [
        [
            defect_boxes.SOUND_STATE,
            across.start,
            across.stop,
            along.start,
            along.stop,
            (components == n).sum(),
        ]
        for n, (across, along) in enumerate(ndimage.find_objects(components), start=1)
    ]
    assert sorted(actual.tolist()) == sorted(expected)
