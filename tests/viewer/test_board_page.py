"""The page of photographed boards."""

import io
import itertools
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw
from playwright.sync_api import expect

from ctlog.cli import main
from ctlog.surface.boards.board import Board, BoardDefect, Piece
from ctlog.surface.boards.store import BoardStore
from tests.helpers.browser import (
    capture_pixels,
    get_centroid,
    get_element_centre,
    get_element_origin,
    mask_by_hue,
    open_page,
    run_viewer,
    scan_barcode,
    wait_until_idle,
)

MARKUP = "<img src=x>{{7+7}}"
MARKER_RGB = (160, 0, 200)
KNOT = BoardDefect("Dead_Knot", (40, 100, 120, 140), 0.9, (), 60, 20, 20, 20, 300)
# 100 × 300 mm, vertical in its photo, with pixels of 0.25 × 0.5 mm.
BOARD = Board(
    *("first", "first.jpg", "boards", (400, 600), (0, 0, 400, 600), "y", (0.25, 0.5), 300, 100),
    *((KNOT,), (Piece(75, 300),), (73,), "2A", ()),
)


def encode_photo():
    """Return a JPEG with a marker at the position of `KNOT`."""
    image, buffer = Image.new("RGB", (200, 600), (200, 190, 170)), io.BytesIO()
    ImageDraw.Draw(image).rectangle((20, 100, 60, 140), MARKER_RGB)
    image.save(buffer, "jpeg")
    return buffer.getvalue()


@pytest.fixture(scope="module")
def store_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("boards") / "boards.sqlite"
    unscaled_board = replace(
        BOARD, name=MARKUP, along="x", pixel_mm=None, length_mm=None, width_mm=None, grade=None,
        defects=(BoardDefect(MARKUP, KNOT.box, 0.5, (), *[None] * 5),),
        pieces=(), cuts_mm=(), warnings=(MARKUP,),
    )  # fmt: skip
    for board in (BOARD, unscaled_board):
        BoardStore(path, create=True).add_board(board, encode_photo())
    return path


@pytest.fixture(scope="module")
def store_url(store_path):
    with run_viewer(store_path.parent) as process:
        yield process.url


def measure_box_offset_px(page):
    """Return the distance between the marker in the photo and the box drawn for it."""
    photo = page.get_by_label("Photo")
    marker = get_centroid(mask_by_hue(capture_pixels(photo), MARKER_RGB)) + get_element_origin(
        photo
    )
    return abs(marker - get_element_centre(page.locator(".detection rect"))).max()


def test_board_page_shows_boxes_positions_types_and_cuts(browser, store_url):
    with open_page(browser, store_url) as page:
        row = page.locator(".detections tbody tr")
        expected_cells = ["1 Dead Knot", "60", "20", "20 × 20", "40, 100, 120, 140", "90%"]
        expect(row.locator("td")).to_have_text(expected_cells)
        expect(page.get_by_label("Cross-cuts")).to_contain_text("73 mm")
        assert measure_box_offset_px(page) < 3
        photo_box = page.locator(".photo image").bounding_box()
        cut_px = get_element_centre(page.locator(".cross-cut path"))[0] - photo_box["x"]
        assert 300 * cut_px / photo_box["width"] == pytest.approx(73, abs=1)
        row.tap()
        expect(page.locator(".detection.selected")).to_have_count(1)

        page.get_by_label("Board name").fill("<IMG")
        expect(page.locator(".board-list tr")).to_have_count(1)
        page.locator(".board-list tr").tap()
        for element in (page.locator("h1"), page.get_by_role("alert"), row):
            expect(element).to_contain_text(MARKUP)
        expect(page.get_by_label("Photo")).to_contain_text(MARKUP)
        assert measure_box_offset_px(page) < 3


def test_scanned_name_opens_that_board_or_reports_it(browser, store_url):
    with open_page(browser, store_url) as page:
        title = page.locator("h1")
        expect(title).to_have_text("first")
        scan_barcode(page, MARKUP, "Tab")
        expect(title).to_have_text(MARKUP)
        scan_barcode(page, "firs")
        expect(page.get_by_role("alert")).to_contain_text("No board is named “firs”")
        expect(page.get_by_label("Photo")).to_have_count(0)


@pytest.mark.xfail(reason="a name typed in another letter case does not open its board")
def test_typed_name_in_upper_case_opens_that_board(browser, store_url):
    with open_page(browser, store_url) as page:
        expect(page.locator("h1")).to_have_text("first")
        scan_barcode(page, MARKUP, "Tab")
        expect(page.locator("h1")).to_have_text(MARKUP)
        page.get_by_label("Board name").fill("FIRST")
        page.keyboard.press("Tab")
        expect(page.locator("h1")).to_have_text("first", timeout=3000)


def test_inspecting_again_updates_board_and_labels_do_not_overlap(browser, store_path, store_url):
    defects = tuple(replace(KNOT, box=(40, 100 + 6 * index, 120, 140)) for index in range(4))
    pieces = (Piece(0, 20), Piece(22, 30), Piece(80, 300))
    dense_board = replace(BOARD, defects=defects, pieces=pieces, cuts_mm=(21, 31, 79))
    with open_page(browser, store_url) as page:
        expect(page.get_by_label("Cross-cuts")).to_contain_text("73 mm")
        try:
            BoardStore(store_path).add_board(dense_board, encode_photo())
            expect(page.locator(".cross-cuts b")).to_have_text(["21 mm", "31 mm", "79 mm"])
            wait_until_idle(page)
            boxes = page.locator(".photo text").evaluate_all(
                "texts => texts.map(t => t.getBBox()).map(b => [b.x, b.y, b.width, b.height])"
            )
        finally:
            BoardStore(store_path).add_board(BOARD, encode_photo())
    assert len(boxes) == 10
    for first, second in itertools.combinations(np.array(boxes), 2):
        ends = np.minimum(first[:2] + first[2:], second[:2] + second[2:])
        assert (ends <= np.maximum(first[:2], second[:2])).any()


def test_board_handlers_work_without_torch(store_path):
    script = (
        "import sys; sys.modules['torch'] = sys.modules['sklearn'] = None\n"
        "from ctlog.viewer.api.board_handlers import create_board_handlers\n"
        "assert create_board_handlers(sys.argv[1])['get_board'](1)['grade'] == '2A'"
    )
    assert subprocess.run([sys.executable, "-c", script, store_path]).returncode == 0


def test_view_truncated_store_reports_file_name(store_path, tmp_path, capsys):
    (tmp_path / "truncated.sqlite").write_bytes(store_path.read_bytes()[:50])
    assert main(["view", str(tmp_path / "truncated.sqlite"), "--no-browser"]) == 2
    assert "truncated.sqlite: expected a" in capsys.readouterr().err
