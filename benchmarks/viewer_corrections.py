"""Make 30 strokes through the page, press Fine-tune, and score the model on other logs.

The scanner is that of fine_tuning.py, which is unlike any in training. The user is simulated: on
each slice that "Next uncertain" opens, they paint along the largest regions of wrong labels, with
the simulator's true class and a brush as wide as the region. Strokes may overshoot, as a hand does.

PYTHONPATH=. python benchmarks/viewer_corrections.py [--directory DIR]
"""

import argparse
import math
import tempfile
import time
from pathlib import Path

import numpy as np
from fine_tuning import SPACING_MM, simulate_unfamiliar_scan
from playwright.sync_api import sync_playwright
from scipy import ndimage
from skimage.graph import MCP_Geometric

import ctlog
from ctlog import results
from ctlog.evaluation import SegmentationMetrics, compute_metrics
from ctlog.geometry import Geometry
from ctlog.labels import UNKNOWN_LABEL, Label
from tests.helpers.browser import (
    CHROMIUM_FLAGS,
    CHROMIUM_PATH,
    draw_mouse_stroke,
    get_button,
    open_page,
    run_viewer,
    scan_barcode,
    select_tab,
    set_slider,
    wait_until_idle,
)

TRAINING_SEEDS, TEST_SEEDS = range(7000, 7005), range(7100, 7108)
SLICES_PER_LOG, STROKES_PER_SLICE = 2, 3
MAX_STROKE_MM, MAX_BRUSH_MM = 300, 40
CLASS_KEYS = {Label.BACKGROUND: "7"} | {label: str(label.value) for label in Label if label}


def plan_stroke(actual, expected):
    """Return the class, brush diameter in mm and (row, column) path of the next stroke."""
    regions = []
    for label in np.unique(expected):
        component_ids, count = ndimage.label(
            (expected == label) & (actual != label), np.ones((3, 3))
        )
        if count:
            largest_id = 1 + np.bincount(component_ids.ravel())[1:].argmax()
            regions.append((Label(label), component_ids == largest_id))
    label, region = max(regions, key=lambda item: item[1].sum())
    # The path follows the middle of the region, from one end towards the other.
    depths_px = ndimage.distance_transform_edt(region)
    graph = MCP_Geometric(np.where(region, 1 / np.maximum(depths_px, 1) ** 2, -1))
    end = np.unravel_index(depths_px.argmax(), region.shape)
    is_core = depths_px >= 0.5 * depths_px.max()
    for _ in range(2):
        costs, _ = graph.find_costs([end])
        end = np.unravel_index(np.where(is_core, costs, -1).argmax(), region.shape)
    path = np.array(graph.traceback(end))[: int(MAX_STROKE_MM / SPACING_MM[1])]
    # The brush may cover correct labels of the same class, but mostly stays within that class.
    room_px = np.percentile(ndimage.distance_transform_edt(expected == label)[tuple(path.T)], 25)
    diameter_mm = np.clip((2 * room_px - 1) * SPACING_MM[1], SPACING_MM[1], MAX_BRUSH_MM)
    return label, float(diameter_mm), [*path[::4], path[-1]]


def correct_log(page, directory: Path, true_labels) -> None:
    scan_barcode(page, directory.name)
    page.get_by_role("heading", name=directory.name).wait_for()
    get_button(page, "Correct").click()
    for _ in range(SLICES_PER_LOG):
        wait_until_idle(page)
        get_button(page, "Next uncertain").click()
        for _ in range(STROKES_PER_SLICE):
            wait_until_idle(page)
            index = int(page.get_by_label("Slice number").inner_text())
            actual = results.read_result(directory).labels[index]
            label, diameter_mm, path = plan_stroke(actual, true_labels[index])
            page.keyboard.press(CLASS_KEYS[label])
            set_slider(page, "Brush size", math.log(diameter_mm))
            draw_mouse_stroke(page, path)
    wait_until_idle(page)
    truth = results.read_ground_truth(directory, ctlog.load_log(directory))
    is_wrong = np.concatenate(
        [(labels != true_labels[index])[labels != UNKNOWN_LABEL] for index, labels in truth.items()]
    )
    print(
        f"{directory.name}: {len(is_wrong):,} voxels painted, {is_wrong.mean():.1%} of them wrongly"
    )


def correct_and_fine_tune(directory: Path) -> Path:
    """Return the path of the model that the page saved."""
    true_labels = {}
    for seed in TRAINING_SEEDS:
        scan, simulated = simulate_unfamiliar_scan(seed)
        results.write_scan(directory / f"{seed}.nrrd", scan.values, Geometry(SPACING_MM), "grey")
        log = ctlog.Segmenter().segment(ctlog.read_scan(directory / f"{seed}.nrrd"))
        log.save(directory / "results" / str(seed))
        true_labels[str(seed)] = simulated.labels
    with sync_playwright() as playwright, run_viewer(directory / "results") as process:
        browser = playwright.chromium.launch(executable_path=CHROMIUM_PATH, args=CHROMIUM_FLAGS)
        with open_page(browser, process.url, webgl=False) as page:
            page.locator("nav").wait_for()
            for name, labels in true_labels.items():
                correct_log(page, directory / "results" / name, labels)
                get_button(page, "Done").click()
                page.locator(".editor").wait_for(state="detached")
            get_button(page, "Correct").click()
            select_tab(page, "Fine-tune")
            start_s = time.perf_counter()
            get_button(page, "Fine-tune").click()
            page.locator(".training :is(table, .danger)").wait_for(timeout=0)
            print(f"fine-tuning: {time.perf_counter() - start_s:.0f} s")
            print(page.locator(".training").inner_text())
    return directory / "results" / "tuned-1.npz"


def print_test_errors(*models) -> None:
    test_logs = [simulate_unfamiliar_scan(seed) for seed in TEST_SEEDS]
    for model in models:
        segmenter, metrics = ctlog.Segmenter(model), SegmentationMetrics()
        for scan, simulated in test_logs:
            truth = ctlog.Log.from_labels(simulated.labels, SPACING_MM)
            metrics += compute_metrics(truth, segmenter.segment(scan))
        dice = ", ".join(
            f"{name} {metrics.dice[name] or 0:.2f}" for name in ("bark", "knot", "decay", "split")
        )
        print(
            f"{segmenter.model.name} on {len(test_logs)} other logs: "
            f"{1 - metrics.accuracy:.1%} wrong; Dice {dice}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--directory", type=Path, help="a new directory in which to keep the files")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        print_test_errors(
            "default", correct_and_fine_tune(args.directory or Path(temporary_directory))
        )


if __name__ == "__main__":
    main()
