import csv
import json
import subprocess
import sys
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from ctlog import CtlogError, Label
from ctlog.surface import BoardInspector, face
from ctlog.surface.boards.detection import training
from ctlog.surface.boards.detection.box_ops import compute_iou
from ctlog.surface.cuts import CutRules
from tests.helpers.wood_photos import render_board

pytestmark = pytest.mark.usefixtures("short_training")

# At the shipped model's pixel size, this knot is 18 mm along the board and 24 mm across.
KNOT_BOX = (500, 60, 700, 120)
FRAME = render_board((1400, 512), [KNOT_BOX], margin_px=75)


@pytest.fixture(scope="module")
def inspector():
    return BoardInspector.load()


def assert_matches_frame(board):
    (knot,) = board.defects
    assert "knot" in knot.label.lower()
    assert (knot.along_mm, knot.across_mm) == pytest.approx((27, 63), abs=2)
    assert (knot.length_mm, knot.width_mm) == pytest.approx((18, 24), rel=0.15)
    assert (board.length_mm, board.width_mm) == pytest.approx((153.6, 150), abs=2)


def render_phone_photo():
    """Return the board of `FRAME` with square 0.2 mm pixels, along x, on a white background."""
    pixels = np.asarray(Image.fromarray(FRAME[:, 75:-75]).resize((750, 768))).swapaxes(0, 1)
    return np.pad(pixels, [(100, 50), (60, 300), (0, 0)], constant_values=235)


def test_shipped_model_is_under_15_mb_and_credits_its_data():
    assert len((files("ctlog.models") / "boards.npz").read_bytes()) < 15e6
    model_card = (files("ctlog.models") / "boards.md").read_text(encoding="utf-8")
    assert "CC BY 4.0" in model_card and "Kodytek" in model_card


def test_inspect_with_one_knot_measures_and_cuts_it(inspector):
    board = inspector.inspect(FRAME)
    assert_matches_frame(board)
    assert compute_iou(np.array([board.defects[0].box]), np.array([KNOT_BOX]))[0, 0] > 0.5
    (piece,) = board.pieces
    assert 36 + 5 <= piece.start_mm < 50 and piece.end_mm == board.length_mm
    assert board.cuts_mm == pytest.approx([piece.start_mm - 2])
    rules = CutRules(allowed=[board.defects[0].label.upper()])
    assert inspector.inspect(FRAME, cuts=rules).clear_length_mm == board.length_mm


def test_inspect_without_bfloat16_returns_the_same_knot(inspector, without_bfloat16):
    assert_matches_frame(inspector.inspect(FRAME))


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        (FRAME.repeat(2, axis=0).repeat(2, axis=1), {}),
        (FRAME.swapaxes(0, 1), {}),
        (FRAME[..., 1], {}),
        (FRAME // 2, {}),
        (FRAME, {"width_mm": 150}),
        (FRAME[:, ::2], {"pixel_mm": (0.24, 0.3)}),
        (render_phone_photo(), {"pixel_mm": 0.2}),
        (render_phone_photo(), {"width_mm": 150}),
    ],
)
def test_inspect_with_transformed_photo_returns_the_same_sizes(inspector, pixels, options):
    assert_matches_frame(inspector.inspect(pixels, **options))


def test_inspect_with_unknown_scale_returns_boxes_without_sizes(inspector):
    board = inspector.inspect(render_phone_photo())
    (knot,) = board.defects
    assert compute_iou(np.array([knot.box]), np.array([[150, 355, 240, 475]]))[0, 0] > 0.5
    assert (knot.length_mm, board.clear_length_mm, board.grade) == (None, None, None)
    assert "--pixel-mm" in board.warnings[0]


@pytest.mark.parametrize("shape", [(512, 1400, 3), (1, 1, 3), (3, 900, 3)])
def test_inspect_without_wood_returns_no_pieces(inspector, shape):
    board = inspector.inspect(np.zeros(shape, "u1"), 0.2)
    assert not board.defects and not board.pieces and "No wood" in board.warnings[0]


@pytest.mark.parametrize(
    "options",
    [
        *({"pixel_mm": 0}, {"pixel_mm": (1, 1, 1)}, {"pixel_mm": 10}, {"along": "z"}),
        *({"width_mm": 100, "pixel_mm": 1}, {"min_score": np.nan}, {"rules": "unknown"}),
        {"cuts": CutRules(allowed=["worm"])},
    ],
)
def test_inspect_with_invalid_options_raises(inspector, options):
    with pytest.raises(CtlogError):
        inspector.inspect(FRAME, **options)


def test_rasterize_face_preserves_the_knot_position_and_area(inspector):
    board = inspector.inspect(FRAME)
    labels, pixel_mm = face.rasterize_face(board)
    assert np.multiply(labels.shape, pixel_mm) == pytest.approx((153.6, 150), abs=1)
    assert np.argwhere(labels == Label.KNOT).mean(axis=0) == pytest.approx((27, 63), abs=2)
    assert np.sum(labels == Label.KNOT) == pytest.approx(board.defects[0].area_mm2, rel=0.15)


def test_grade_uses_the_knot_state_from_the_class_name(inspector):
    board = inspector.inspect(FRAME)
    live_grade, missing_grade = (
        face.grade(replace(board, defects=(replace(board.defects[0], label=label),))).grade
        for label in ("Live_Knot", "Knot_missing")
    )
    assert live_grade <= "G4-1" and missing_grade >= "G4-2"


@pytest.mark.parametrize("method", ["default", "elm"])
def test_train_command_with_yolo_labels_detects_knots(
    method, run_cli, yolo_dataset, backbones, tmp_path, monkeypatch
):
    monkeypatch.setattr(training, "_HEAD_LEARNING_RATE", 0.01)
    path = tmp_path / "mill.npz"
    options = ("--method", method, "--backbone", backbones / "resnet", "--steps", 90)
    assert run_cli("boards", "train", yolo_dataset, "-o", path, *options, "--pixel-mm", 1)[0] == 0
    metrics = json.loads(run_cli("boards", "evaluate", yolo_dataset, "--model", path, "--json")[1])
    assert metrics["classes"]["knot"]["average_precision"] > 0.7
    assert BoardInspector.load(path).inspect(render_board((160, 128), [])).length_mm == 128


def test_train_with_the_same_seed_is_reproducible(yolo_dataset, backbones):
    weights = [
        BoardInspector.train(
            yolo_dataset, backbone=backbones / "resnet", seed=seed, steps=2
        ).detector.network.head.weight
        for seed in (0, 0, 1)
    ]
    assert weights[0].equal(weights[1]) and not weights[0].equal(weights[2])


def test_inspect_command_stores_boards_that_list_filters(run_cli, tmp_path):
    Image.fromarray(FRAME).save(tmp_path / "=knotty.JPG")
    Image.fromarray(render_board((1400, 512), [], margin_px=75)).save(tmp_path / "clear.jpg")
    (tmp_path / "corrupt.png").write_text("not an image")
    output_directory = tmp_path / "out"
    for _ in range(2):  # in the second run, the input directory contains the overlays
        status, _, stderr = run_cli("boards", "inspect", tmp_path, "-o", output_directory)
        assert status == 1 and "corrupt.png" in stderr
    assert len(list((output_directory / "marked").iterdir())) == 2
    with (output_directory / "defects.csv").open(newline="") as file:
        (row,) = csv.DictReader(file)
    assert row["name"] == "'=knotty" and float(row["along_mm"]) == pytest.approx(27, abs=2)

    def list_names(*filters):
        _, stdout, _ = run_cli("boards", "list", output_directory, *filters, "--json")
        return [board["name"] for board in json.loads(stdout)["boards"]]

    assert list_names() == ["=knotty", "clear"]
    assert list_names("--label", "KNOT", "--min-size-mm", "20") == ["=knotty"]
    assert list_names("--min-size-mm", "40") == list_names("--name", "' OR 1 --") == []
    assert list_names("--min-clear-mm", "150,5") == list_names("--name", "CLE") == ["clear"]


def test_predict_command_with_join_returns_one_board(run_cli, tmp_path):
    for index in range(3):
        Image.fromarray(FRAME).save(tmp_path / f"{index}.jpg")
    options = ("--join", "--lengths-mm", "100,50", "--json")
    (board,) = json.loads(run_cli("boards", "predict", tmp_path, *options)[1])["boards"]
    positions_mm = sorted(defect["along_mm"] for defect in board["defects"])
    assert positions_mm == pytest.approx([27, 180.6, 334.2], abs=2)
    assert board["clear_length_mm"] == 300


def test_inspect_command_with_unrelated_csv_does_not_overwrite_it(run_cli, tmp_path):
    Image.fromarray(FRAME).save(tmp_path / "a.jpg")
    (tmp_path / "defects.csv").write_text("user data")
    assert run_cli("boards", "inspect", tmp_path / "a.jpg", "-o", tmp_path)[0] == 2
    assert (tmp_path / "defects.csv").read_text() == "user data"


def test_commands_without_surface_extra_list_boards_or_print_the_install_command():
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['torch', 'sklearn', 'skimage']));"
        "from ctlog.cli import main; assert main(['boards', 'list', sys.argv[1]]) == 0;"
        "assert main(['boards', 'inspect', 'a.jpg']) == 2;"
        "assert main(['boards', 'train', 'a', '-o', 'a.npz']) == 2;"
        "assert main(['species', 'predict', 'a.jpg', '--model', 'a.npz']) == 2"
    )
    store = Path(__file__).parents[2] / "stored" / "boards-1.sqlite"
    result = subprocess.run([sys.executable, "-c", script, store], capture_output=True, text=True)
    assert result.returncode == 0 and result.stderr.count('pip install ".[surface]"') == 3
