"""SQLite storage of inspected boards, with their defects and images."""

import json
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path
from typing import Any

from ctlog.errors import ResultError
from ctlog.surface.boards.board import Board, BoardDefect, Piece, serialize_measurements

FORMAT_VERSION = 1
STORE_FILE_NAME = "boards.sqlite"
_APPLICATION_ID = int.from_bytes(b"CTLB")

_SCHEMA = (
    """CREATE TABLE boards (
        id INTEGER PRIMARY KEY, name TEXT NOT NULL, source TEXT NOT NULL, inspected TEXT NOT NULL,
        length_mm REAL, width_mm REAL, clear_length_mm REAL, grade TEXT,
        details TEXT NOT NULL, checksum INTEGER NOT NULL)""",
    """CREATE TABLE defects (
        board INTEGER NOT NULL REFERENCES boards, number INTEGER NOT NULL,
        label TEXT NOT NULL, score REAL NOT NULL, x0 REAL, y0 REAL, x1 REAL, y1 REAL,
        along_mm REAL, across_mm REAL, length_mm REAL, width_mm REAL, area_mm2 REAL,
        outline TEXT NOT NULL, PRIMARY KEY (board, number))""",
    """CREATE TABLE pictures (
        board INTEGER PRIMARY KEY REFERENCES boards,
        jpeg BLOB NOT NULL, checksum INTEGER NOT NULL)""",
    "CREATE INDEX boards_by_source ON boards (source)",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
_COLUMNS = ("name", "source", "inspected", "length_mm", "width_mm", "clear_length_mm", "grade")
_DETAIL_KEYS = ("model", "size_px", "box", "along", "pixel_mm", "pieces", "cuts_mm", "warnings")


@dataclass(frozen=True)
class StoredBoard:
    """One record of a `BoardStore`.

    Attributes
    ----------
    id
        The board's ID in the store, from 1.
    inspected
        The time of inspection, in ISO 8601 and UTC.
    board
        The inspection result.
    """

    id: int
    inspected: str
    board: Board

    def to_dict(self) -> dict[str, Any]:
        """Convert the record to JSON-compatible values.

        Returns
        -------
        dict
            `id`, `inspected` and the keys of `Board.to_dict`.
        """
        return {"id": self.id, "inspected": self.inspected} | self.board.to_dict()


def is_board_store(path: Path) -> bool:
    """Return whether `path` is a board store, or a directory that contains one."""
    file_path = path / STORE_FILE_NAME if path.is_dir() else path
    if not file_path.is_file():
        return False
    with file_path.open("rb") as file:
        return file.read(72)[68:] == _APPLICATION_ID.to_bytes(4)


class BoardStore:
    """A database of inspected boards. `len(store)` is the number of boards.

    Each call opens its own connection, so threads and processes can share a store.

    Parameters
    ----------
    path
        The SQLite file, or the directory that contains `boards.sqlite`.
    create
        Whether to create the store if it does not exist.

    Raises
    ------
    ResultError
        If the file is missing, corrupt, not a board store or of a later version.
    """

    def __init__(self, path: str | PathLike[str], create: bool = False) -> None:
        self.path = Path(path) / STORE_FILE_NAME if Path(path).is_dir() else Path(path)
        if not create and not self.path.is_file():
            raise ResultError(
                f"{self.path}: expected a board store, found no such file. Create one with "
                "`ctlog boards inspect`."
            )
        with self._open_transaction(write=create) as connection:
            if create and not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                for statement in _SCHEMA:
                    connection.execute(statement)
            if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                raise ValueError("its application_id is not ctlog's")
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version != FORMAT_VERSION:
                raise ResultError(
                    f"{self.path}: expected store format {FORMAT_VERSION}, got {version}. "
                    "Upgrade ctlog."
                )

    def add_board(self, board: Board, jpeg: bytes) -> int:
        """Store a board, replacing any earlier inspection of the same photo.

        Parameters
        ----------
        board
            The inspection result.
        jpeg
            The photo as a JPEG with square pixels, without the overlay.

        Returns
        -------
        int
            The board's ID.

        Raises
        ------
        ResultError
            If the store is corrupt, or locked for over 30 seconds.
        """
        fields = board.to_dict() | {"inspected": datetime.now(UTC).isoformat(timespec="seconds")}
        details = json.dumps({key: fields[key] for key in _DETAIL_KEYS})
        board_row = [*(_to_sqlite_value(fields[column]) for column in _COLUMNS), details]
        defect_rows = list(map(_format_defect_row, board.defects))
        with self._open_transaction(write=True) as connection:
            # A camera may reuse a file name for the next board, so the image must match too.
            (board_id,) = connection.execute(
                "SELECT max(id) FROM boards JOIN pictures ON board = id "
                "WHERE name = ? AND source = ? AND jpeg = ?",
                (*board_row[:2], jpeg),
            ).fetchone()
            connection.execute("DELETE FROM defects WHERE board = ?", (board_id,))
            new_id = connection.execute(
                f"REPLACE INTO boards VALUES (?{', ?' * 9})",
                (board_id, *board_row, _compute_checksum(board_row, defect_rows)),
            ).lastrowid
            connection.executemany(
                f"INSERT INTO defects VALUES (?{', ?' * 13})",
                ((new_id, number, *row) for number, row in enumerate(defect_rows, start=1)),
            )
            connection.execute(
                "REPLACE INTO pictures VALUES (?, ?, ?)", (new_id, jpeg, zlib.crc32(jpeg))
            )
        assert new_id is not None
        return new_id

    def boards(
        self,
        *,
        name: str | None = None,
        label: str | None = None,
        min_size_mm: float | None = None,
        min_clear_mm: float | None = None,
        grade: str | None = None,
        limit: int | None = None,
        offset: int = 0,
    ) -> list[StoredBoard]:
        """List the boards that match every given filter. Text comparison is case-insensitive.

        Parameters
        ----------
        name
            A substring of the board's name.
        label
            A substring of a defect's class name. For example, "knot" matches every knot class.
        min_size_mm
            The minimum length or width of a defect. With `label`, one defect must match both.
        min_clear_mm
            The minimum `clear_length_mm`.
        grade
            The board's grade.
        limit
            The maximum number of results.
        offset
            The number of results to skip.

        Returns
        -------
        list of StoredBoard
            The matching records, oldest first.

        Raises
        ------
        ResultError
            If a record does not match its checksum.
        """
        with self._open_transaction() as connection:
            rows = connection.execute(
                """SELECT * FROM boards
                WHERE (:name IS NULL OR instr(casefold(name), casefold(:name)))
                AND (:grade IS NULL OR casefold(grade) = casefold(:grade))
                AND (:clear IS NULL OR clear_length_mm >= :clear)
                AND (coalesce(:label, :size) IS NULL OR EXISTS (
                    SELECT 1 FROM defects WHERE board = id
                    AND (:label IS NULL OR instr(casefold(label), casefold(:label)))
                    AND (:size IS NULL OR max(defects.length_mm, defects.width_mm) >= :size)))
                ORDER BY id LIMIT coalesce(:limit, -1) OFFSET :offset""",
                {"name": name, "grade": grade, "clear": min_clear_mm, "label": label}
                | {"size": min_size_mm, "limit": limit, "offset": offset},
            ).fetchall()
            return [_read_record(connection, row) for row in rows]

    def __len__(self) -> int:
        with self._open_transaction() as connection:
            return int(connection.execute("SELECT count(*) FROM boards").fetchone()[0])

    def get_board(self, board_id: int) -> StoredBoard:
        """Read one board.

        Parameters
        ----------
        board_id
            The board's ID.

        Returns
        -------
        StoredBoard
            The record.

        Raises
        ------
        ResultError
            If there is no such board, or it does not match its checksum.
        """
        with self._open_transaction() as connection:
            row = self._fetch_row(connection, "SELECT * FROM boards WHERE id = ?", board_id)
            return _read_record(connection, row)

    def get_image(self, board_id: int) -> bytes:
        """Read one board's photo.

        Parameters
        ----------
        board_id
            The board's ID.

        Returns
        -------
        bytes
            The downscaled photo as a JPEG with square pixels, without the overlay.

        Raises
        ------
        ResultError
            If there is no such board, or the image does not match its checksum.
        """
        with self._open_transaction() as connection:
            query = "SELECT * FROM pictures WHERE board = ?"
            _, jpeg, checksum = self._fetch_row(connection, query, board_id)
            if zlib.crc32(jpeg) != checksum:
                raise ValueError(f"checksum mismatch in the image of board {board_id}")
            return bytes(jpeg)

    def _fetch_row(
        self, connection: sqlite3.Connection, query: str, board_id: int
    ) -> tuple[Any, ...]:
        row = connection.execute(query, (board_id,)).fetchone() if 0 < board_id < 2**63 else None
        if not row:
            raise ResultError(
                f"{self.path}: expected a board with id {board_id}, found none. "
                "`ctlog boards list` prints the ids."
            )
        return tuple(row)

    @contextmanager
    def _open_transaction(self, write: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            connection = sqlite3.connect(self.path, timeout=30, isolation_level=None)
            with closing(connection):
                connection.create_function("casefold", 1, lambda text: text and text.casefold())
                connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield connection
                connection.execute("COMMIT")
        except (sqlite3.Error, ValueError, TypeError, LookupError, MemoryError) as error:
            raise ResultError(
                f"{self.path}: expected a store from `ctlog boards inspect`, got a corrupt, "
                f"locked or unrelated file ({error}). Copy it again, or specify another."
            ) from error


def _to_sqlite_value(value: str | float | None) -> str | float | None:
    """Return `value` as SQLite will return it. A file name can contain lone surrogates."""
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    return None if value is None else float(value) + 0.0


def _format_defect_row(defect: BoardDefect) -> list[str | float | None]:
    values = (defect.label, defect.score, *defect.box, *serialize_measurements(defect).values())
    return [*map(_to_sqlite_value, values), json.dumps(defect.outline)]


def _compute_checksum(board_row: list[Any], defect_rows: list[Any]) -> int:
    """SQLite has no checksums, so it does not detect a corrupted byte."""
    return zlib.crc32(json.dumps([board_row, defect_rows]).encode())


def _read_record(connection: sqlite3.Connection, row: tuple[Any, ...]) -> StoredBoard:
    board_id, *board_row, checksum = row
    query = "SELECT * FROM defects WHERE board = ? ORDER BY number"
    defect_rows = [defect_row[2:] for defect_row in connection.execute(query, (board_id,))]
    if _compute_checksum(board_row, defect_rows) != checksum:
        raise ValueError(f"checksum mismatch in board {board_id}")
    name, source, inspected, length_mm, width_mm, _, grade, details_json = board_row
    details = json.loads(details_json)
    defects = tuple(
        BoardDefect(label, (x0, y0, x1, y1), score, tuple(map(tuple, json.loads(outline))), *sizes)
        for label, score, x0, y0, x1, y1, *sizes, outline in defect_rows
    )
    board = Board(
        name=name,
        source=source,
        model=details["model"],
        size_px=tuple(details["size_px"]),
        box=tuple(details["box"]),
        along=details["along"],
        pixel_mm=details["pixel_mm"] and tuple(details["pixel_mm"]),
        length_mm=length_mm,
        width_mm=width_mm,
        defects=defects,
        pieces=tuple(Piece(piece["start_mm"], piece["end_mm"]) for piece in details["pieces"]),
        cuts_mm=tuple(details["cuts_mm"]),
        grade=grade,
        warnings=tuple(details["warnings"]),
    )
    return StoredBoard(board_id, inspected, board)
