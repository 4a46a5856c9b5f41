"""The log page in Chromium. Each test operates a control and measures its effect on the screen."""

import itertools
import re
import shutil
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect

from ctlog import sawing
from ctlog.cli import main
from ctlog.labels import COLOURS_RGB, Label
from tests.helpers.browser import (
    DESKTOP_VIEWPORT,
    DISABLE_WEBGL_SCRIPT,
    TIMEOUT_MS,
    capture_pixels,
    drag_touch_points,
    get_button,
    get_centroid,
    get_centroid_azimuth_deg,
    get_element_centre,
    get_element_origin,
    mask_by_hue,
    open_page,
    run_viewer,
    scan_barcode,
    select_tab,
    wait_until_idle,
)
from tests.helpers.log_phantom import compute_angle_difference_deg

KNOT_RGB, DECAY_RGB = COLOURS_RGB[Label.KNOT], COLOURS_RGB[Label.DECAY]
METAL_RGB = COLOURS_RGB[Label.FOREIGN]
SCENE_OFFSET_PX = 20  # the log is drawn below the centre of the 3D view, under the layer buttons


@pytest.fixture(scope="module")
def planner(sawlog):
    return sawing.Planner(sawlog, sawing.Mill.load("hardwood"))


@pytest.fixture(scope="module")
def best_plan(planner):
    return planner.find_best_plan()


@pytest.fixture(scope="module")
def shared_page(browser, batch_url, best_plan):
    with open_page(browser, batch_url) as page:
        page.wait_for_selector(".dial")
        yield page


@pytest.fixture
def page(shared_page):
    """The shared page, with the state that the tests depend on reset."""
    shared_page.keyboard.press("Escape")
    shared_page.evaluate("""() => import("ctlog/log/store.js").then(({ state }) => {
      Object.assign(state, { longitudinalTab: "ct", listTab: "cuts" });
      Object.assign(state, { rotationDeg: null, showOverlay: true });
    })""")
    wait_until_idle(shared_page)
    return shared_page


def capture_scene(page, preset_key=None):
    """Return the WebGL image without its overlay, after selecting a camera preset if given."""
    if preset_key:
        page.keyboard.press(preset_key)
        button = page.locator(f".camera-presets [aria-keyshortcuts={preset_key}]")
        expect(button).to_have_attribute("aria-pressed", "true")
    style = page.add_style_tag(content=".scene > :not(.canvas) { visibility: hidden }")
    image = capture_pixels(page.locator(".scene"))
    style.evaluate("style => style.remove()")
    return image


def tap_scene(page, position_px):
    page.touchscreen.tap(*(get_element_origin(page.locator(".scene")) + position_px))


def tap_value_chart(page, angle_text):
    label = page.locator(".curve text", has_text=angle_text)
    page.touchscreen.tap(*(get_element_centre(label) - (0, 20)))


def assert_nail_is_visible(page):
    page.locator(".warnings .danger button").tap()
    for selector in (".section svg", ".longitudinal-image"):
        assert mask_by_hue(capture_pixels(page.locator(selector)), METAL_RGB).sum() > 10, selector


def test_initial_page_shows_plan_and_warning_within_viewport(page, best_plan):
    rotation_text = f"{best_plan.rotation_deg:.0f}°"
    expect(page.get_by_label("Rotation of the plan")).to_have_text(rotation_text)
    expect(page.get_by_label("Value of the plan")).to_have_text(f"{best_plan.value:.2f}")
    expect(page.get_by_text("Example prices")).to_be_visible()
    expect(page.locator(".dial .board")).to_have_count(len(best_plan.boards))
    expect(page.locator(".cuts tr").first).to_contain_text(f"Opening face at {rotation_text}")
    expect(page.locator(".cuts tr[tabindex]")).to_have_count(len(best_plan.cuts))
    expect(page.get_by_role("alert")).to_contain_text("Metal or stone")
    assert mask_by_hue(capture_pixels(page.get_by_role("alert")), (210, 31, 44)).sum() > 40_000

    assert page.evaluate("[document.body.scrollWidth, document.body.scrollHeight]") == [1366, 768]
    controls = page.locator("button, input")
    assert min(controls.evaluate_all("controls => controls.map(c => c.offsetHeight)")) >= 40


def test_camera_presets_show_defects_at_their_positions(page, sawlog, best_plan):
    knot, _, decay, _, _ = sawlog.defects
    rotation_deg = best_plan.rotation_deg
    get_button(page, "Boards").tap()
    end_view = capture_scene(page, "e")[SCENE_OFFSET_PX:]
    actual_deg = get_centroid_azimuth_deg(mask_by_hue(end_view, KNOT_RGB))
    assert compute_angle_difference_deg(actual_deg, knot.azimuth_deg - rotation_deg) < 6
    expect(page.locator(".scene")).to_contain_text("From the top end")

    for preset_key, project in (("s", np.cos), ("t", np.sin)):
        image = capture_scene(page, preset_key)[SCENE_OFFSET_PX:]
        ticks = page.locator(".scene .ruler text")
        expect(ticks.nth(2)).to_have_text("1 m")
        scene_x = get_element_origin(page.locator(".scene"))[0]
        butt_x, metre_x = (get_element_centre(ticks.nth(index))[0] - scene_x for index in (0, 2))
        butt_label = page.get_by_text("Butt", exact=True)
        assert get_element_centre(butt_label)[0] < get_element_centre(ticks.nth(1))[0]
        for defect, rgb, radius_mm in ((knot, KNOT_RGB, 90), (decay, DECAY_RGB, 60)):
            x, y = get_centroid(mask_by_hue(image, rgb))
            up_mm = radius_mm * project(np.radians(defect.azimuth_deg - rotation_deg))
            actual_mm = np.array([x - butt_x, len(image) / 2 - y]) * 1000 / (metre_x - butt_x)
            assert actual_mm == pytest.approx([defect.height_mm, up_mm], abs=25)
    get_button(page, "Boards").tap()


def test_layer_buttons_hide_and_restore_each_layer(page):
    names = [button.inner_text().strip() for button in page.locator(".layers button").all()]
    assert names == ["Knots", "Decay", "Splits", "Metal", "Pith", "Bark", "Wood", "Boards"]
    initial = before = capture_scene(page, "d")
    for name in names:
        get_button(page, name).tap()
        after = capture_scene(page)
        assert (np.abs(after - before).max(axis=-1) > 12).sum() > 15, name
        if rgb := {"Knots": KNOT_RGB, "Decay": DECAY_RGB}.get(name):
            assert mask_by_hue(before, rgb).sum() > 100 and mask_by_hue(after, rgb).sum() < 10
        before = after
    assert before.max() < 70
    page.locator(".layers button").evaluate_all("buttons => buttons.forEach(b => b.click())")
    assert np.abs(capture_scene(page) - initial).max() < 3


def test_touch_gestures_zoom_and_orbit(page):
    before, centre = capture_scene(page, "s"), get_element_centre(page.locator(".scene"))
    offsets = np.array([[30, 0], [45, 0]])
    drag_touch_points(page, centre - offsets, centre + offsets)
    areas = [mask_by_hue(image, DECAY_RGB).sum() for image in (before, capture_scene(page))]
    assert areas[1] / areas[0] == pytest.approx(2.25, 0.25)
    drag_touch_points(page, [centre, centre - (150, 0), centre - (290, 0)])
    expect(page.locator(".scene")).to_contain_text("From the top end")


def test_defect_selection_is_shared_by_table_and_scene(page, sawlog):
    knot, _, decay, _, _ = sawlog.defects
    image = capture_scene(page, "s")
    knot_x, knot_y = get_centroid(mask_by_hue(image, KNOT_RGB))
    tap_scene(page, get_centroid(mask_by_hue(image, DECAY_RGB)))
    expect(page.locator(".defects [aria-selected=true]")).to_contain_text("Decay")
    card = page.get_by_label("Selected defect")
    expect(card).to_contain_text(f"Ø {decay.diameter_mm:.0f} mm")
    expect(card).to_contain_text(f"from the butt, at {decay.azimuth_deg:.0f}°")
    expect(page.locator(".section h2")).to_have_text(re.compile(r"1\.8[01] m"))

    page.locator(".defects tbody tr", has_text="knot").tap()
    expect(card).to_contain_text(f"Ø {knot.diameter_mm:.0f} mm")
    image = capture_scene(page)
    assert image[round(knot_y), round(knot_x)].min() > 140  # white
    assert mask_by_hue(image, KNOT_RGB).sum() < 10 < mask_by_hue(image, DECAY_RGB).sum()


def test_defect_selection_on_tablet_keeps_scene_and_card_in_view(page):
    try:
        for width, height in ((1024, 768), (768, 1024)):
            page.set_viewport_size({"width": width, "height": height})
            tap_scene(page, get_centroid(mask_by_hue(capture_scene(page, "s"), KNOT_RGB)))
            expect(page.locator(".defects [aria-selected=true]")).to_contain_text("knot")
            wait_until_idle(page)
            for element in (page.locator(".scene"), page.get_by_label("Selected defect")):
                expect(element).to_be_in_viewport(ratio=0.99)
            page.keyboard.press("Escape")
    finally:
        page.set_viewport_size(DESKTOP_VIEWPORT)


def test_nail_selection_shows_it_in_both_sections(page):
    assert_nail_is_visible(page)


def test_defect_table_sorts_by_column(page):
    select_tab(page, "Defects")
    names = ["knot", "split", "Decay", "Bark pocket", "Metal"]
    for expected in (names, names[::-1]):
        page.locator("th button", has_text="At").tap()
        expect(page.locator(".defects tbody tr")).to_contain_text(expected)
    page.locator("th button", has_text="Long").tap()
    expect(page.locator(".defects tbody tr").first).to_contain_text("split")


def test_slice_controls_move_section_and_plane_together(page, sawlog, best_plan):
    knot = sawlog.defects[0]
    capture_scene(page, "s")
    handle, ticks = page.locator(".slice-plane .handle"), page.locator(".scene .ruler text")
    tick_centres = [get_element_centre(ticks.nth(index)) for index in range(4)]
    page.get_by_role("slider", name="Slice").fill("1505")
    expect(page.locator(".section h2")).to_have_text(re.compile(r"1\.5[01] m"))
    start = get_element_centre(handle)
    assert start[0] == pytest.approx(tick_centres[3][0], abs=3)

    drag_touch_points(page, [start, start - 1.6 * (tick_centres[1] - tick_centres[0])])
    expect(page.locator(".section h2")).to_have_text(re.compile(r"0\.7[01] m"))
    section = page.locator(".section svg")
    actual_deg = get_centroid_azimuth_deg(mask_by_hue(capture_pixels(section), KNOT_RGB))
    assert compute_angle_difference_deg(actual_deg, knot.azimuth_deg - best_plan.rotation_deg) < 5

    longitudinal = page.locator(".longitudinal-image")
    page.get_by_role("slider", name="Angle of the cut").fill(f"{knot.azimuth_deg:.0f}")
    expect(page.locator(".longitudinal footer")).to_contain_text(f"{knot.azimuth_deg:.0f}° up")
    assert mask_by_hue(capture_pixels(longitudinal), KNOT_RGB).sum() > 100
    get_button(page, "Overlay").click()
    for element in (section, longitudinal):
        assert not mask_by_hue(capture_pixels(element), KNOT_RGB).any()
    get_button(page, "Overlay").click()
    longitudinal.tap()
    expect(page.locator(".section h2")).to_have_text(re.compile(r"1\.5[456] m"))


def test_rotation_controls_update_plan_and_scene(page, sawlog, planner, best_plan):
    dial, rotation_label = page.locator(".dial"), page.get_by_label("Rotation of the plan")
    radius_px = 0.45 * min(map(dial.bounding_box().get, ("width", "height")))
    angles = np.radians([0, 45, 90])
    arc = get_element_centre(dial) + radius_px * np.column_stack([np.sin(angles), -np.cos(angles)])
    drag_touch_points(page, arc)
    rotation_deg = round(best_plan.rotation_deg - 90) % 360
    expected = planner.at(rotation_deg, like=best_plan)
    expect(rotation_label).to_have_text(f"{rotation_deg}°")
    expect(page.get_by_label("Value of the plan")).to_have_text(f"{expected.value:.2f}")
    select_tab(page, "Boards")
    expect(page.locator(".boards .grade")).to_have_text([board.grade for board in expected.boards])
    get_button(page, "Boards").tap()  # their ends would cover a part of the decay
    end_view = capture_scene(page, "e")[SCENE_OFFSET_PX:]
    get_button(page, "Boards").tap()
    actual_deg = get_centroid_azimuth_deg(mask_by_hue(end_view, DECAY_RGB))
    expected_deg = sawlog.defects[2].azimuth_deg - rotation_deg
    assert compute_angle_difference_deg(actual_deg, expected_deg) < 10

    dial.press("ArrowRight")
    expect(rotation_label).to_have_text(f"{(rotation_deg + 1) % 360}°")
    tap_value_chart(page, "270°")
    expect(rotation_label).to_have_text(re.compile("269°|27[01]°"))
    get_button(page, "Back to the best rotation").tap()
    expect(page.get_by_label("Value of the plan")).to_have_text(f"{best_plan.value:.2f}")


def test_board_selection_shows_faces_with_defects_and_cuttings(page, sawlog, best_plan):
    inspections = [
        sawing.inspect_board(board, sawlog, best_plan.mill) for board in best_plan.boards
    ]
    # The plan may trim off any one defect, so use the largest that is on a face.
    index, label = max(
        itertools.product(range(len(inspections)), (Label.KNOT, Label.DECAY)),
        key=lambda case: (
            np.stack([inspections[case[0]].front, inspections[case[0]].back]) == case[1]
        ).sum(),
    )
    page.locator(f"[data-board='{index + 1}']").tap()
    expect(page.locator(".board-faces .grade")).to_have_text(best_plan.boards[index].grade)
    expect(page.locator(".boards [aria-selected=true] td").first).to_have_text(str(index + 1))
    expect(page.locator(".cutting")).to_have_count(len(inspections[index].grading.cuttings))
    for side in ("front", "back"):
        expected = (getattr(inspections[index], side) == label).T
        image = capture_pixels(page.locator(f"[aria-label='{side} face'] img"))
        actual = mask_by_hue(image, COLOURS_RGB[label])
        assert actual.mean() == pytest.approx(expected.mean(), abs=0.004)
        if expected.mean() > 0.002:
            expected_x = get_centroid(expected)[0] / expected.shape[1]
            assert get_centroid(actual)[0] / actual.shape[1] == pytest.approx(expected_x, abs=0.01)

    select_tab(page, "Cut list")
    cut_index = next(index for index, cut in enumerate(best_plan.cuts) if cut.boards)
    page.locator(".cuts tr[tabindex]").nth(cut_index).tap()
    board_id = best_plan.cuts[cut_index].boards[0]
    expect(page.locator(".board-faces")).to_contain_text(f"No. {board_id} ")
    expect(page.locator(".dial .saw-line")).to_have_count(1)
    last_board_id = [cut.boards[-1] for cut in best_plan.cuts if cut.boards][-1]
    get_button(page, f"Board {last_board_id}").tap()
    expect(page.locator(".board-faces")).to_contain_text(f"No. {last_board_id} ")


def test_virtual_saw_drag_changes_depth_and_face_width(page):
    def measure_face_area():
        return (capture_pixels(page.locator(".longitudinal-image"))[..., 0] > 150).sum()

    select_tab(page, "Virtual saw")
    capture_scene(page, "s")
    caption = page.locator(".longitudinal footer")
    page.get_by_role("slider", name="Depth of the saw").fill("-100")
    expect(caption).to_contain_text(re.compile(r"(2[7-9]|3[0-2]) mm deep"))
    shallow_area = measure_face_area()
    ticks = page.locator(".scene .ruler text")
    px_per_mm = (get_element_centre(ticks.nth(2)) - get_element_centre(ticks.nth(0)))[0] / 1000
    start = get_element_centre(page.locator(".saw-plane .handle"))
    drag_touch_points(page, [start, start + np.array([0, 100 * px_per_mm])])
    expect(caption).to_contain_text(re.compile(r"1(2[6-9]|3[0-3]) mm deep"))
    assert measure_face_area() / shallow_area == pytest.approx(258 / 163, 0.1)


def test_unit_switch_to_inches_leaves_no_metric_text(page):
    get_button(page, "in").tap()
    expect(page.locator(".page-header dl")).to_contain_text("10\N{PRIME} 2\N{DOUBLE PRIME}")
    assert not re.search(r"\d mm?\b", page.locator("main").inner_text())
    get_button(page, "mm").tap()
    expect(page.locator(".page-header dl")).to_contain_text("3.10 m")


def test_batch_navigation_in_one_tab_leaves_other_tab_unchanged(
    page, browser, batch_directory, batch_url, markup_name
):
    initial_text = page.locator("main").inner_text()
    with open_page(browser, f"{batch_url}#log=log10", webgl=False) as other:
        title, alerts = other.locator("h1"), other.get_by_role("alert")
        expect(title).to_have_text("log10")
        expect(other.locator(".scene")).to_contain_text("needs WebGL")
        expect(other.locator(".section image")).to_be_visible()
        expect(other.locator(".plan")).to_contain_text("No boards can be sawn")
        get_button(other, "in").tap()

        get_button(other, "Next log").tap()
        expect(alerts.filter(has_text="cannot be shown")).to_contain_text("labels.seg.nrrd")
        other.keyboard.press("n")
        expect(title).to_have_text(markup_name)
        expect(get_button(other, "Next log")).to_be_disabled()
        get_button(other, "Previous log").tap()
        expect(title).to_have_text("log11")
        other.get_by_label("Log id").fill(" LOG10 ")
        other.keyboard.press("Enter")
        expect(title).to_have_text("log10")

        scan_barcode(other, "p77")  # its first character is also a shortcut
        expect(alerts.filter(has_text="No log is named")).to_contain_text("p77")
        staged = shutil.copytree(batch_directory / "log10", batch_directory / ".p77.partial")
        new_result = staged.rename(batch_directory / "p77")
        try:
            expect(title).to_have_text("p77")
            expect(get_button(page, "All logs")).to_contain_text("1 new")
            get_button(other, "All logs").tap()
            cards = other.locator(".log-card")
            expect(cards.locator("bdi")).to_have_text(
                ["log9", "log10", "log11", "p77", markup_name]
            )
            expect(cards.first).to_contain_text("Metal")
            assert mask_by_hue(capture_pixels(cards.first.locator("img")), DECAY_RGB).any()
            cards.nth(1).tap()
            expect(title).to_have_text("log10")
        finally:
            shutil.rmtree(new_result)
    expect(page.locator("h1")).to_have_text("log9")
    assert page.locator("main").inner_text() == initial_text


def test_page_hides_token_and_reconnects_after_restart(browser, batch_directory):
    # Not open_page, because trame's client reports its lost connection as an error.
    with run_viewer(batch_directory / "log10") as process, browser.new_context() as context:
        context.add_init_script(DISABLE_WEBGL_SCRIPT)
        page = context.new_page()
        page.goto(process.url, timeout=TIMEOUT_MS)
        expect(page.locator("h1")).to_have_text("log10")
        assert "token" not in page.url and not page.locator("nav").count()
        process.terminate()
        expect(page.get_by_text("The viewer has stopped")).to_be_visible()
        assert all(cookie["expires"] > 0 for cookie in page.context.cookies())  # not per session
        with run_viewer(batch_directory / "log10", "--port", urlsplit(process.url).port):
            expect(page.locator("h1")).to_have_text("log10")


def test_export_works_offline(browser, batch_directory, markup_name, planner, best_plan, tmp_path):
    directory = shutil.copytree(batch_directory / "log9", tmp_path / markup_name)
    path = tmp_path / "log.html"
    assert main(["view", str(directory), "--mill", "hardwood", "--export", str(path)]) == 0
    assert path.stat().st_size <= 10_000_000 and str(tmp_path).encode() not in path.read_bytes()
    with open_page(browser, path.as_uri(), offline=True) as page:
        expect(page.locator("h1")).to_have_text(markup_name)
        expect(page.get_by_label("Value of the plan")).to_have_text(f"{best_plan.value:.2f}")
        expect(page.get_by_role("alert")).to_contain_text("Metal or stone")
        before, centre = capture_scene(page), get_element_centre(page.locator(".scene"))
        drag_touch_points(page, [centre, centre + np.array([150, 0])])
        after = capture_scene(page)
        centroids = [get_centroid(mask_by_hue(image, KNOT_RGB)) for image in (before, after)]
        assert np.linalg.norm(centroids[1] - centroids[0]) > 15

        tap_scene(page, get_centroid(mask_by_hue(after, DECAY_RGB)))
        expect(page.get_by_label("Selected defect")).to_contain_text("Decay")
        expect(page.locator(".section h2")).to_have_text(re.compile(r"1\.8[01] m"))
        assert mask_by_hue(capture_pixels(page.locator(".section svg")), DECAY_RGB).sum() > 500
        assert_nail_is_visible(page)
        page.locator(".defects tbody tr", has_text="knot").tap()
        for selector in (".section svg", ".longitudinal-image"):
            assert mask_by_hue(capture_pixels(page.locator(selector)), KNOT_RGB).sum() > 100
        page.locator(".warnings .danger button").tap()
        select_tab(page, "Virtual saw")
        expect(page.locator(".longitudinal footer")).to_contain_text("Metal")
        select_tab(page, "Board faces")
        expect(page.locator(".board-faces img")).to_have_count(2)
        select_tab(page, "Virtual saw")
        expect(page.locator(".longitudinal footer")).to_contain_text("clear")
        tap_value_chart(page, "90°")
        expected = planner.at(90, like=best_plan)
        expect(page.get_by_label("Value of the plan")).to_have_text(f"{expected.value:.2f}")
        get_button(page, "in").tap()
        page.reload()
        expect(get_button(page, "in")).to_have_attribute("aria-pressed", "true")
