"""The vectorized estimates of the search, against a reference for one strip and one trim."""

import numpy as np
import pytest

from ctlog.grading import defect_boxes
from ctlog.grading.bitmask import make_station_mask, pack_lines
from ctlog.grading.cuttings import find_maximal_rectangles
from ctlog.reslice.grain_volume import DEAD_KNOT
from ctlog.sawing import PRESETS, Mill
from ctlog.sawing.search import cutting_yield
from ctlog.sawing.search.cumulative_limits import compute_wane_masks
from ctlog.sawing.search.occupancy_grid import DILATION_MM
from ctlog.sawing.search.product_tables import MEAN_DIAMETER, WIDTH, GridSpacing, ProductTables
from ctlog.sawing.search.side_limits import compute_side_masks

LINES, STATIONS, STEP_MM, STATION_MM = 70, 300, 4.0, 10.0


@pytest.fixture(scope="module")
def section():
    rng = np.random.default_rng(0)
    labels = np.ones((LINES, LINES, STATIONS), np.uint8)
    for plane in labels:
        for label in rng.choice([3, 3, 3, 3, DEAD_KNOT, DEAD_KNOT, 2, 4, 5], rng.integers(40)):
            left, start = rng.integers(1, (LINES - 14, STATIONS))
            width, length = (1, rng.integers(90)) if label == 5 else rng.integers(1, (13, 6))
            plane[left : left + width, start : start + length] = label
    return np.array([pack_lines(plane) for plane in labels])


def meets_limits(boxes, limits, left, size, rule, trim, first, last):
    span, side_mm = limits.spans[size], limits.sizes_mm[size]
    quantities, counted = np.zeros(3), []
    for kind, low, high, start, stop, pixels in boxes.tolist():
        overlap = min(high, left + span + 1) - max(low, left)
        length_mm = (min(stop, last) - max(start, first)) * STATION_MM
        if overlap <= 0:
            continue
        if kind > defect_boxes.UNSOUND:
            filled = pixels / (high - low) / (stop - start)
            width_mm = overlap * (STEP_MM - DILATION_MM / (high - low)) * filled
            quantities[kind - defect_boxes.DECAY_PATCH] += max(length_mm, 0) * (
                width_mm if kind == defect_boxes.DECAY_PATCH else 1
            )
            continue
        across_mm = side_mm if overlap > span else min(overlap * STEP_MM - DILATION_MM, side_mm)
        mean_mm = defect_boxes.compute_knot_size_mm(
            across_mm, (stop - start) * STATION_MM, STATION_MM - 2
        )
        if kind < defect_boxes.ENCASED and mean_mm <= limits.ignored_knot_mm:
            continue
        counted += [(kind, start + stop)] * bool(length_mm > 0)
        exempt = int(limits.exempt_mm / STATION_MM)
        sizes_mm = {MEAN_DIAMETER: mean_mm, WIDTH: across_mm}
        min_mm = min(across_mm, 2 * mean_mm - across_mm)
        size_mm = np.float32(sizes_mm.get(limits.knot_measure, min_mm))
        is_within = start + exempt < last and stop - exempt > first
        if is_within and size_mm > limits.knot_mm[size, rule, kind, trim]:
            return False
    for min_kind, max_count in zip(
        (0, defect_boxes.ENCASED), limits.knots_per_m[size, rule], strict=True
    ):
        positions_mm = np.array(
            [
                doubled_centre * STATION_MM / 2
                for kind, doubled_centre in counted
                if kind >= min_kind
            ]
        )
        if any(
            np.sum((item <= positions_mm) & (positions_mm <= item + 1000)) > max_count
            for item in positions_mm
        ):
            return False
    return (quantities - 1 <= limits.cumulative_limits[size, rule, :, trim]).all()


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("side", ["faces", "edges"])
def test_compute_side_masks_random_section_matches_reference(section, preset, side):
    mill, spacing = Mill.load(preset), GridSpacing(STEP_MM, STATION_MM, STATIONS)
    products = ProductTables(mill, mill.products[0], (0, 3000), spacing, 32, has_splits=True)
    limits, trims = getattr(products, side), products.trims
    boxes, offsets = defect_boxes.find_defect_boxes(section, 0)
    no_wane = compute_wane_masks(np.zeros_like(section), products).swapaxes(1, 2).copy()
    trim_masks = compute_side_masks(no_wane, boxes, offsets, limits, products, 1)
    samples = np.random.default_rng(0).integers(
        (*trim_masks.shape, len(trims.start)), size=(800, 5)
    )
    for plane, left, size, rule, trim in samples:
        expected = left + limits.spans[size] < LINES and meets_limits(
            boxes[offsets[plane] : offsets[plane + 1]], limits, left, size, rule,
            trim, trims.start[trim], trims.stop[trim],
        )  # fmt: skip
        assert trim_masks[plane, left, size, rule] >> trim & 1 == expected


def test_clip_to_strip_random_strip_keeps_all_maximal_rectangles(section):
    usable = make_station_mask(STATIONS) & ~np.bitwise_or.reduce(section, 2)
    sizes = np.array([[5, 30, 1]])
    rectangles, offsets = cutting_yield._find_plane_rectangles(usable, sizes)
    candidate_lists = np.empty((3, 600, 4), np.float32)
    for plane, left in np.random.default_rng(0).integers((LINES, LINES - 30), size=(100, 2)):
        plane_rectangles = rectangles[offsets[plane] : offsets[plane + 1]]
        count = cutting_yield._clip_to_strip(
            plane_rectangles, np.float32(left - 0.5), np.float32(left + 30.5), 5.0, candidate_lists
        )
        actual = candidate_lists[2, :count] - [left - 0.5, left - 0.5, 0, 0]
        expected = find_maximal_rectangles(usable[plane, left : left + 31], sizes)[:, 1:5]
        assert set(map(tuple, expected.tolist())) <= set(map(tuple, actual.tolist()))
