"""The output directory of `ctlog boards inspect`: the store, overlay images and two CSV files."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from ctlog.errors import ResultError
from ctlog.surface.boards.board import Board, serialize_measurements
from ctlog.surface.boards.overlay import draw_board_overlay, encode_jpeg, resize_to_square_pixels
from ctlog.surface.boards.store import STORE_FILE_NAME, BoardStore
from ctlog.surface.common.array_types import Pixels
from ctlog.surface.common.image_io import PhotoError
from ctlog.utils.atomic_write import atomic_write
from ctlog.utils.csv_writer import escape_csv_formula, write_table

_OVERLAY_DIRECTORY_NAME = "marked"
_BOARD_TABLE_NAME = "boards.csv"
_DEFECT_TABLE_NAME = "defects.csv"
_BOARD_COLUMNS = (
    *("board", "name", "length_mm", "width_mm", "defects", "clear_length_mm"),
    *("pieces_mm", "cuts_mm", "grade", "inspected", "source"),
)
_DEFECT_COLUMNS = (
    *("board", "name", "defect", "label", "score", "x0", "y0", "x1", "y1"),
    *("along_mm", "across_mm", "length_mm", "width_mm", "area_mm2", "outline"),
)


def exclude_overlays(paths: Iterable[Path], output_directory: Path) -> list[Path]:
    """Remove the overlays of earlier runs, as the output may be inside the input directory."""
    overlay_directory = (output_directory / _OVERLAY_DIRECTORY_NAME).resolve()
    photo_paths = [path for path in paths if path.resolve().parent != overlay_directory]
    if not photo_paths:
        raise PhotoError("Expected photos of boards, found only overlay images. Check the path.")
    return photo_paths


class InspectionWriter:
    """Adds boards to an output directory, and rejects a directory with unrelated files."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        names = (_BOARD_TABLE_NAME, _DEFECT_TABLE_NAME, _OVERLAY_DIRECTORY_NAME)
        existing_names = [name for name in names if (directory / name).exists()]
        if existing_names and not (directory / STORE_FILE_NAME).is_file():
            raise ResultError(
                f"{directory}: expected a new directory or one from `ctlog boards inspect`, found "
                f"{', '.join(existing_names)} without {STORE_FILE_NAME}. Choose another directory."
            )
        directory.mkdir(parents=True, exist_ok=True)
        self.store = BoardStore(directory, create=True)
        (directory / _OVERLAY_DIRECTORY_NAME).mkdir(exist_ok=True)

    def save_board(self, board: Board, pixels: Pixels) -> tuple[int, Path]:
        """Store a board, and return its ID and the path of its overlay image."""
        image = resize_to_square_pixels(pixels, board)
        board_id = self.store.add_board(board, encode_jpeg(image))
        safe_name = re.sub(r"[^\w.-]+", "_", board.name)[:50]
        path = self.directory / _OVERLAY_DIRECTORY_NAME / f"{board_id:05}-{safe_name}.jpg"
        with atomic_write(path) as temporary_path:
            temporary_path.write_bytes(encode_jpeg(draw_board_overlay(image, board)))
        return board_id, path

    def write_tables(self) -> None:
        """Rewrite both CSV files from all boards in the store."""
        board_rows, defect_rows = [], []
        for record in self.store.boards():
            board = record.board
            pieces = " ".join(f"({piece.start_mm:g} {piece.end_mm:g})" for piece in board.pieces)
            cuts = " ".join(f"({cut_mm:g})" for cut_mm in board.cuts_mm)
            board_rows.append(
                [
                    *(record.id, board.name, board.length_mm, board.width_mm, len(board.defects)),
                    *(board.clear_length_mm, pieces, cuts, board.grade, record.inspected),
                    board.source,
                ]
            )
            defect_rows += [
                [
                    *(record.id, board.name, number, defect.label, defect.score, *defect.box),
                    *serialize_measurements(defect).values(),
                    " ".join(f"({x:g} {y:g})" for x, y in defect.outline),
                ]
                for number, defect in enumerate(board.defects, start=1)
            ]
        _write_csv(self.directory / _BOARD_TABLE_NAME, _BOARD_COLUMNS, board_rows)
        _write_csv(self.directory / _DEFECT_TABLE_NAME, _DEFECT_COLUMNS, defect_rows)


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with atomic_write(path) as temporary_path:
        write_table(temporary_path, header, (map(_escape_cell, row) for row in rows))


def _escape_cell(cell: object) -> object:
    return escape_csv_formula(cell) if isinstance(cell, str) else cell
