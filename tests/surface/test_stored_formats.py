"""Files of every released format version open, and corrupt files are rejected."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from ctlog import CtlogError
from ctlog.surface import BoardInspector, BoardStore, DefectClassifier, SpeciesModel
from ctlog.surface.classification.ood import FAR_OOD_REASON
from ctlog.surface.common.checkpoint import open_checkpoint, write_checkpoint
from tests.helpers.wood_photos import render_board, render_end_grain

FIXTURES = Path(__file__).parents[1] / "stored"
DOTTED = render_end_grain("dotted", np.random.default_rng(3))
KNOT_BOX = (100, 80, 120, 100)


def read_boards(path):
    store = BoardStore(path)
    return [(record, store.get_image(record.id)) for record in store.boards()]


def read_species_weights(path):
    model = SpeciesModel.load(path)
    return model.classes, [array.tolist() for array in (model.weights | model.calibration).values()]


def detect_defects(path):
    pixels = render_board((160, 128), [KNOT_BOX])
    return BoardInspector.load(path).inspect(pixels, rules=None).defects


def test_board_store_with_version_1_opens():
    ((record, jpeg),) = read_boards(FIXTURES / "boards-1.sqlite")
    (knot,) = record.board.defects
    assert (record.id, record.board.name, record.board.length_mm) == (1, "knotty", 128)
    assert knot.label == "knot" and knot.along_mm == pytest.approx(90, abs=2)
    assert len(record.board.pieces) == 2 and jpeg.startswith(b"\xff\xd8")


def test_load_with_version_1_models_predicts():
    assert SpeciesModel.load(FIXTURES / "species-1.npz").predict(DOTTED).label == "dotted"
    knot = detect_defects(FIXTURES / "boards-1.npz")[0]
    assert knot.label == "knot" and knot.box == pytest.approx(KNOT_BOX, abs=5)


def test_board_inspector_save_reproduces_the_stored_header(tmp_path):
    BoardInspector.load(FIXTURES / "boards-1.npz").save(tmp_path / "model.npz")
    with (
        open_checkpoint(tmp_path / "model.npz", "boards") as (actual, _),
        open_checkpoint(FIXTURES / "boards-1.npz", "boards") as (expected, _),
    ):
        assert actual == expected


@pytest.mark.parametrize(
    ("model_type", "name", "expected_log_probabilities"),
    [
        (SpeciesModel, "species-1-default.npz", [-8.913, -1.622]),
        (SpeciesModel, "species-2.npz", [-6.162, -0.573]),
        (DefectClassifier, "crops-1.npz", [-4.336, -2.106]),
    ],
)
def test_load_with_backbone_models_reproduces_recorded_probabilities(
    model_type, name, expected_log_probabilities, tmp_path, without_bfloat16
):
    model_type.load(FIXTURES / name, FIXTURES / "backbone").save(tmp_path / name)
    for path in (FIXTURES / name, tmp_path / name):
        model = model_type.load(path, FIXTURES / "backbone")
        predictions = [model.predict(pixels) for pixels in (DOTTED, DOTTED[..., ::-1])]
        assert [prediction.doubt for prediction in predictions] == [None, FAR_OOD_REASON]
        actual = [np.log(dict(prediction.top)["plain"]) for prediction in predictions]
        assert actual == pytest.approx(expected_log_probabilities, abs=0.01)


def test_load_with_later_version_raises(tmp_path):
    write_checkpoint(tmp_path / "later.npz", "species", {"version": 3}, {})
    with pytest.raises(CtlogError, match="Upgrade"):
        SpeciesModel.load(tmp_path / "later.npz")


@pytest.mark.parametrize(
    ("name", "read_file", "trial_count"),
    [
        ("boards-1.sqlite", read_boards, 300),
        ("species-1.npz", read_species_weights, 40),
        ("boards-1.npz", detect_defects, 30),
    ],
)
def test_readers_with_corrupt_file_raise_or_return_the_same_result(
    name, read_file, trial_count, tmp_path
):
    original, expected = (FIXTURES / name).read_bytes(), read_file(FIXTURES / name)
    rng = np.random.default_rng(0)
    nonzero_offsets = np.flatnonzero(np.frombuffer(original, "u1"))  # a small store is mostly zeros
    rejection_count = 0
    for trial in range(trial_count):
        content = bytearray(original)
        if trial % 4:
            content[rng.choice(nonzero_offsets)] ^= 1 << rng.integers(8)
        else:
            del content[rng.integers(len(content)) :]
        (tmp_path / name).write_bytes(content)
        try:
            assert read_file(tmp_path / name) == expected
        except CtlogError:
            rejection_count += 1
    assert rejection_count > trial_count / 3


def test_add_board_from_several_threads_round_trips(tmp_path):
    ((record, jpeg),) = read_boards(FIXTURES / "boards-1.sqlite")
    store = BoardStore(tmp_path, create=True)
    names = [f"Dübel'; DROP TABLE boards; {index}" for index in range(6)]
    boards = [replace(record.board, name=name) for name in names]
    with ThreadPoolExecutor(3) as executor:
        board_ids = list(executor.map(lambda board: store.add_board(board, jpeg), boards))
    assert [store.get_board(board_id).board for board_id in board_ids] == boards
    assert len(store.boards(name="DÜBEL")) == 6
    assert store.add_board(boards[0], jpeg) == board_ids[0]
    assert store.add_board(boards[0], jpeg + b"another image with the same name") == 7


def test_board_store_with_unrelated_database_raises_without_modifying_it(tmp_path):
    with closing(sqlite3.connect(tmp_path / "boards.sqlite")) as connection:
        connection.execute("CREATE TABLE orders (id)")
    original = (tmp_path / "boards.sqlite").read_bytes()
    with pytest.raises(CtlogError, match="not ctlog's"):
        BoardStore(tmp_path, create=True)
    assert (tmp_path / "boards.sqlite").read_bytes() == original


def test_board_store_with_later_version_raises(tmp_path):
    path = BoardStore(tmp_path / "later.sqlite", create=True).path
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 2")
    with pytest.raises(CtlogError, match="Upgrade"):
        BoardStore(path)
