"""The label editor in Chromium. Each test checks the screen and the files on disk."""

import math
import re
import shutil
from importlib.util import find_spec

import numpy as np
import pytest
from playwright.sync_api import expect

from ctlog import load_log, results, sawing
from ctlog.labels import COLOURS_RGB, UNKNOWN_LABEL, Label
from ctlog.viewer.api.log_repository import DirectoryLogRepository
from ctlog.viewer.editing.handlers import open_editing_handlers
from tests.helpers.browser import (
    TIMEOUT_MS,
    capture_pixels,
    drag_touch_points,
    draw_mouse_stroke,
    get_button,
    get_centroid_azimuth_deg,
    get_editor_position,
    mask_by_hue,
    open_page,
    run_viewer,
    scan_barcode,
    select_tab,
    set_slider,
    wait_until_idle,
)
from tests.helpers.log_phantom import compute_angle_difference_deg
from tests.helpers.segmented_phantom import CLEAR_SLICE, DECAY_SLICE, KNOT_SLICE, make_segmented_log

STROKE = [(50, 40), (50, 60)]  # in clear wood


@pytest.fixture(scope="module")
def log():
    return make_segmented_log()


@pytest.fixture(scope="module")
def batch(tmp_path_factory, log):
    directory = tmp_path_factory.mktemp("editor") / "batch"
    log.save(directory / "original")
    return directory


@pytest.fixture(scope="module")
def server_url(batch):
    with run_viewer(batch, "--steps", 2, "--mill", "softwood") as process:
        yield process.url


@pytest.fixture(scope="module")
def shared_page(browser, server_url):
    with open_page(browser, server_url, webgl=False) as page:
        expect(page.locator("h1")).to_have_text("original")
        yield page


@pytest.fixture
def directory(batch, request):
    return shutil.copytree(batch / "original", batch / request.node.originalname[5:25])


@pytest.fixture
def page(shared_page, directory):
    open_editor(shared_page, directory.name)
    yield shared_page
    close_editor(shared_page)


def open_editor(page, name, slice_index=CLEAR_SLICE):
    scan_barcode(page, name)
    expect(page.locator("h1")).to_have_text(name)
    get_button(page, "Correct").tap()
    for button_name in ("Paint", "Knot"):
        get_button(page, button_name).tap()
    select_tab(page, "Defects")
    set_slider(page, "Brush size", math.log(12))
    go_to_slice(page, slice_index)


def close_editor(page):
    page.keyboard.press("Escape")
    expect(page.locator(".editor")).to_have_count(0)


def go_to_slice(page, position):
    set_slider(page, "Slice", position)
    wait_until_idle(page)


def read_sections(page, directory):
    wait_until_idle(page)
    return results.read_result(directory).labels


def capture_label_mask(page, label):
    return mask_by_hue(capture_pixels(page.locator(".slice-canvas")), COLOURS_RGB[label])


def test_stroke_is_saved_listed_undone_and_redone(page, directory, log):
    draw_mouse_stroke(page, STROKE)
    rows, columns = np.indices(log.labels.shape[1:])
    distances_mm = np.hypot(2 * (rows - 50), 1.5 * (columns - columns.clip(40, 60)))
    painted = read_sections(page, directory)
    is_changed = (painted != log.labels)[CLEAR_SLICE]
    assert is_changed[distances_mm < 5.7].all() and not is_changed[distances_mm > 6.3].any()
    assert (painted[CLEAR_SLICE][is_changed] == Label.KNOT).all()
    assert capture_label_mask(page, Label.KNOT).sum() > 500
    expect(page.locator(".defect-review article")).to_have_count(1)
    expect(page.get_by_role("status")).to_contain_text("Saved")

    page.keyboard.press("ArrowRight")
    page.keyboard.press("Control+z")
    np.testing.assert_array_equal(read_sections(page, directory), log.labels)
    expect(page.get_by_label("Slice number")).to_have_text(str(CLEAR_SLICE))
    assert not capture_label_mask(page, Label.KNOT).any()
    get_button(page, "Redo").tap()
    np.testing.assert_array_equal(read_sections(page, directory), painted)


def test_touch_and_pen_paint_but_pinch_and_palm_do_not(page, directory, log):
    def get_path(row, start_column, end_column):
        return [get_editor_position(page, row, column) for column in (start_column, end_column)]

    width_px = page.locator(".label-layer").bounding_box()["width"]
    drag_touch_points(page, get_path(45, 52, 47), get_path(45, 72, 77))
    assert page.locator(".label-layer").bounding_box()["width"] == pytest.approx(
        1.5 * width_px, 0.02
    )
    np.testing.assert_array_equal(read_sections(page, directory), log.labels)
    drag_touch_points(page, get_path(40, 50, 60))

    page.keyboard.press("4")
    session, (start, end) = page.context.new_cdp_session(page), get_path(50, 50, 60)
    for event_type, (x, y) in (
        ("mousePressed", start),
        ("mouseMoved", end),
        ("mouseReleased", end),
    ):
        pen = {"pointerType": "pen", "button": "left", "buttons": 1, "clickCount": 1}
        session.send("Input.dispatchMouseEvent", {"type": event_type, "x": x, "y": y, **pen})
    drag_touch_points(page, get_path(60, 50, 60))
    section = read_sections(page, directory)[CLEAR_SLICE]
    assert section[[40, 50, 60], 55].tolist() == [Label.KNOT, Label.DECAY, Label.CLEAR]


def test_erase_revert_approve_and_restore(page, directory, log):
    go_to_slice(page, KNOT_SLICE)
    set_slider(page, "Brush size", math.log(60))
    get_button(page, "Erase").tap()
    draw_mouse_stroke(page, [(47, 62), (47, 120)])
    original = log.labels[KNOT_SLICE]
    expected = np.where(original == Label.KNOT, Label.CLEAR, original)
    np.testing.assert_array_equal(read_sections(page, directory)[KNOT_SLICE], expected)
    get_button(page, "Revert").tap()
    draw_mouse_stroke(page, [(47, 115)])
    knot_area = (read_sections(page, directory)[KNOT_SLICE] == Label.KNOT).sum()
    assert 0 < knot_area < (original == Label.KNOT).sum()

    go_to_slice(page, CLEAR_SLICE)
    get_button(page, "Approve slice").tap()
    expect(get_button(page, "✓ Approved")).to_be_visible()
    truth = results.read_ground_truth(directory, load_log(directory))
    assert {index: UNKNOWN_LABEL in truth[index] for index in truth} == {
        KNOT_SLICE: True,
        CLEAR_SLICE: False,
    }
    select_tab(page, "Slices")
    get_button(page, "Whole log").tap()
    get_button(page, "Restore all 2").tap()
    np.testing.assert_array_equal(read_sections(page, directory), log.labels)
    assert not results.has_user_input(directory)


def test_suggested_defects_are_rejected_or_changed_with_one_press(page, directory, log):
    get_button(page, "Next uncertain").tap()
    expect(page.get_by_label("Slice number")).to_have_text(str(DECAY_SLICE))
    get_button(page, "Reject").tap()
    expect(page.get_by_role("tab", name="Defects")).to_contain_text("1")
    wait_until_idle(page)
    page.keyboard.press("u")
    expect(page.get_by_label("Slice number")).to_have_text(str(KNOT_SLICE))
    get_button(page, "Change to bark pocket").tap()
    new_labels = np.array([0, Label.CLEAR, Label.BARK, Label.BARK, Label.CLEAR])
    np.testing.assert_array_equal(read_sections(page, directory), new_labels[log.labels])


def test_two_tabs_keep_each_others_strokes(page, browser, server_url, directory):
    with open_page(browser, server_url, webgl=False) as other:
        expect(other.locator("nav")).to_be_visible()
        open_editor(other, directory.name)
        get_button(other, "Decay").tap()
        other.mouse.move(*get_editor_position(other, 40, 50))
        other.mouse.down()  # a tab does not reload its slice during a stroke
        draw_mouse_stroke(page, STROKE)
        expected = read_sections(page, directory)
        other.mouse.move(*get_editor_position(other, 60, 50))
        other.mouse.up()
        expect(other.get_by_role("alert").filter(has_text="another tab")).to_be_visible()
        np.testing.assert_array_equal(read_sections(other, directory), expected)

        draw_mouse_stroke(other, [(30, 50), (30, 70)])
        expect(page.locator(".defect-review article")).to_have_count(2)
        get_button(page, "Undo").tap()
        section = read_sections(page, directory)[CLEAR_SLICE]
        assert section[[30, 50], 55].tolist() == [Label.DECAY, Label.CLEAR]


@pytest.mark.parametrize("butt", ["first", "last"])
def test_editor_shows_slice_from_small_end_with_window(shared_page, batch, butt):
    log = make_segmented_log(butt=butt)
    log.save(batch / butt)
    open_editor(shared_page, butt, KNOT_SLICE if butt == "first" else 19 - KNOT_SLICE)
    actual_deg = get_centroid_azimuth_deg(capture_label_mask(shared_page, Label.KNOT))
    assert compute_angle_difference_deg(actual_deg, log.knots[0].azimuth_deg) < 5

    get_button(shared_page, "Labels").tap()
    set_slider(shared_page, "Level", 750)
    set_slider(shared_page, "Window", 800)
    grey = capture_pixels(shared_page.locator(".slice-canvas"))[250:350, 250:350]
    assert np.median(grey) == pytest.approx(255 * (550 - 350) / 800, abs=3)  # wood of 550 kg/m³
    get_button(shared_page, "Labels").tap()
    close_editor(shared_page)


def test_read_only_viewer_has_no_editing_procedures(browser, batch, server_url):
    with (
        run_viewer(batch / "original", "--read-only", "--mill", "softwood") as process,
        open_page(browser, process.url, webgl=False) as page,
    ):
        expect(page.locator(".section image")).to_be_visible()
        expect(get_button(page, "Correct")).to_have_count(0)
        page.evaluate("trame.trigger('set_approval', ['original', 0, true]).catch(() => {})")
        assert not results.has_user_input(batch / "original")
        assert process.url.split("?")[1] != server_url.split("?")[1]


def test_closing_viewer_updates_tables_and_saved_plan(batch, log, tmp_path):
    directory = shutil.copytree(batch / "original", tmp_path / "log")
    sawing.save_plan(sawing.optimize(log, sawing.Mill.load("softwood")), log, directory)
    with open_editing_handlers(DirectoryLogRepository(directory)) as handlers:
        handlers["relabel_defect"]("log", results.get_result_version(directory), 2, None)
    assert "decay" not in (directory / "defects.csv").read_text("utf-8-sig")
    assert set(results.read_cached_meshes(directory)) == {"clear", "bark", "knot"}
    assert sawing.saved_plan(directory, load_log(directory)).mill.name == "softwood"


@pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")
def test_fine_tune_reports_errors_saves_model_and_segments_again(page, batch, directory):
    for path in set(batch.iterdir()) - {directory, batch / "original"}:
        path.rename(batch / f".{path.name}")  # hides the results of other tests
    draw_mouse_stroke(page, STROKE)
    wait_until_idle(page)
    shutil.copytree(directory, batch / "held-out")
    expected_truth = results.read_ground_truth(directory, load_log(directory))
    select_tab(page, "Fine-tune")
    get_button(page, "Fine-tune").tap()
    expect(page.get_by_role("progressbar")).to_be_visible()
    rows = page.get_by_label("Errors before and after").locator("tbody tr")
    page.locator(".training :is(table, .danger)").wait_for(timeout=4 * TIMEOUT_MS)
    expect(rows).to_have_text([re.compile(r"All\s*100\.0%"), re.compile("Knot")])
    expect(page.locator(".training")).to_contain_text(str(batch / "tuned-1.npz"))

    get_button(page, "Segment this log again").tap()
    expect(page.locator(".training")).to_contain_text("This log is segmented with tuned-1")
    new_log = load_log(directory)
    assert "tuned-1" in new_log.provenance.model
    np.testing.assert_equal(results.read_ground_truth(directory, new_log), expected_truth)
