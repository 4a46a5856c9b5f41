"""The log page on a tablet at the saw: metal, corrected results, single slices and units."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from ctlog import Log, load_log, results, sawing
from ctlog.labels import Label
from tests.helpers.browser import (
    get_button,
    open_page,
    run_viewer,
    scan_barcode,
    select_tab,
    wait_until_idle,
)
from tests.helpers.log_phantom import LogPhantom, make_asymmetric_phantom

LANDSCAPE, PORTRAIT = {"width": 1024, "height": 768}, {"width": 768, "height": 1024}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Log "a" is a softwood log, in whose labels five nails were marked after it was planned."""
    directory = tmp_path_factory.mktemp("screen")
    phantom = LogPhantom(length_mm=3100, radius_mm=110, spacing_mm=(20, 3, 3))
    log = phantom.add_knot(700, 90, 50).add_knot(1500, 250, 60).to_log()
    log.save(directory / "a")
    sawing.save_plan(sawing.optimize(log, sawing.Mill.load("softwood")), log, directory / "a")
    for height_mm in range(2000, 3000, 200):
        phantom.add_check(0, 5, (85, 108), (height_mm, height_mm + 10), Label.FOREIGN)
    results.write_labels(directory / "a" / "labels.seg.nrrd", phantom.labels, log.geometry)
    short_log = make_asymmetric_phantom().to_log()
    short_log.save(directory / "b")
    Log.from_labels(short_log.labels[35], short_log.spacing_mm).save(directory / "c")
    return directory


@pytest.fixture(scope="module")
def shared_page(browser, directory):
    with (
        run_viewer(directory) as process,
        open_page(browser, process.url, webgl=False, viewport=LANDSCAPE) as page,
    ):
        expect(page.locator("h1")).to_have_text("a")
        yield page


@pytest.fixture
def page(shared_page):
    shared_page.set_viewport_size(LANDSCAPE)
    get_button(shared_page, "mm").tap()
    open_log(shared_page, "a")
    select_tab(shared_page, "Cut list")
    return shared_page


def open_log(page, name):
    scan_barcode(page, name)
    expect(page.locator("h1")).to_have_text(name)
    wait_until_idle(page)


def test_corrected_result_is_planned_for_its_own_mill(page):
    expect(page.locator(".plan")).to_contain_text("Mill: softwood")
    expect(page.locator(".plan")).not_to_contain_text("Saved plan")
    expect(page.locator(".machine-setting").first).to_contain_text("Turner")


@pytest.mark.parametrize("viewport", [LANDSCAPE, PORTRAIT])
def test_name_and_metal_bar_stay_in_view_after_scrolling(page, viewport):
    page.set_viewport_size(viewport)
    page.locator(".cuts tr").last.scroll_into_view_if_needed()
    for name in ("a", "b"):
        open_log(page, name)
        for selector in ("h1", ".warnings .danger"):
            expect(page.locator(selector)).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.body.scrollWidth") == viewport["width"]


def test_cut_list_marks_exactly_the_cuts_that_remove_metal(page, directory):
    log = load_log(directory / "a")
    plan = sawing.optimize(log, sawing.Mill.load("softwood"))
    points_mm = np.argwhere(log.labels == Label.FOREIGN) * log.spacing_mm
    expected = []
    for cut in plan.cuts:
        outward = np.diff(log.to_scan_mm(2400, cut.face_deg, [0, 1]), axis=0)[0]
        is_removed = (points_mm - cut.corners_mm.mean(axis=0)) @ outward > -cut.kerf_mm / 2
        expected.append(bool(is_removed.any()))
        points_mm = points_mm[~is_removed]
    actual = ["Metal" in text for text in page.locator(".cuts tr[tabindex]").all_inner_texts()]
    assert actual == expected
    assert page.get_by_text("Remaining piece").count() == bool(len(points_mm))
    assert page.locator(".cuts mark").count() > 0


def test_metal_bar_overflow_opens_filtered_defect_list(page):
    get_button(page, "and 2 more").tap()
    rows, kind_filter = page.locator(".defects tbody tr"), page.get_by_label("Kind of defect")
    expect(rows).to_have_text([re.compile("Metal")] * 5)
    kind_filter.get_by_role("button", name="Knot").tap()
    expect(rows).to_have_text([re.compile("knot", re.IGNORECASE)] * 2)
    kind_filter.get_by_role("button", name="All").tap()
    expect(rows).to_have_count(7)


def test_inches_apply_to_grade_reasons(page):
    def read_reasons():
        rows, reasons = page.locator(".boards tr"), []
        for index in range(rows.count()):
            rows.nth(index).dispatch_event("click")
            reasons.append(page.locator(".board-faces > small").inner_text())
        return " ".join(reasons)

    select_tab(page, "Boards")
    assert re.search(r"\d mm", read_reasons())
    get_button(page, "in").tap()
    reasons = read_reasons()
    assert re.search(r"\d in", reasons) and "mm" not in reasons


def test_single_slice_is_large_and_has_no_empty_panel(page):
    open_log(page, "c")
    expect(page.locator("main .card")).to_have_count(2)
    assert min(map(page.locator(".section image").bounding_box().get, ("width", "height"))) > 500
    expect(page.locator(".defects tbody tr").first).to_be_visible()
    header = page.locator(".page-header dl")
    expect(header).to_contain_text("113 cm²")  # a radius of 60 mm
    expect(header).not_to_contain_text("m³")


def test_log_of_unknown_wood_asks_for_a_mill(page):
    open_log(page, "b")
    expect(page.locator(".plan")).to_contain_text("--mill")


def test_unknown_id_ending_in_tab_clears_log_and_next_resumes(page):
    open_log(page, "b")
    page.get_by_label("Log id").fill("missing")
    page.keyboard.press("Tab")
    expect(page.locator(".full-page")).to_contain_text("No log is named “missing”")
    get_button(page, "Next log").tap()
    expect(page.locator("h1")).to_have_text("c")
