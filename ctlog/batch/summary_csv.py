"""A batch's tables: summary.csv with one row per log, defects.csv and boards.csv."""

import codecs
import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ctlog import results
from ctlog.batch.record import Record
from ctlog.defects import KINDS
from ctlog.errors import ResultError
from ctlog.labels import Label
from ctlog.results import defect_table
from ctlog.utils.atomic_write import write_bytes_atomically
from ctlog.utils.csv_writer import encode_table, escape_csv_formula
from ctlog.utils.generated_files import replace_generated_files
from ctlog.utils.hashing import hash_bytes

if TYPE_CHECKING:
    from ctlog.sawing import Plan

SUMMARY_TABLE, DEFECT_TABLE, BOARD_TABLE = "summary.csv", "defects.csv", "boards.csv"
# A table is written under its fallback name while another program has locked it.
FALLBACK_NAMES = {
    name: name.replace(".", ".new.") for name in (SUMMARY_TABLE, DEFECT_TABLE, BOARD_TABLE)
}
TABLE_NAMES = {*FALLBACK_NAMES, *FALLBACK_NAMES.values()}

_HASHES_PATH = Path(results.BATCH_STATE_DIRECTORY, "table-hashes")
_HEADER_PREFIXES = (b"name,status,", b"log,id,kind,")
_SUMMARY_KEYS = (
    *("length_mm", "top_diameter_mm", "mid_diameter_mm", "butt_diameter_mm", "taper_mm_per_m"),
    *("sweep_mm", "ovality", "bark_thickness_mm", "mean_density_kg_m3", "heartwood_diameter_mm"),
    *("butt", "foreign"),
)
_KINDS_BY_COLUMN = {f"{kind}_count": kind for kind in KINDS}
_CLASSES_BY_COLUMN = {
    f"{label.name.lower()}_volume_mm3": label.name.lower() for label in Label if label
}
_LOG_COLUMNS = (*_SUMMARY_KEYS, *_KINDS_BY_COLUMN, *_CLASSES_BY_COLUMN)
_PLAN_COLUMNS = (
    *("value", "currency", "rotation_deg", "pattern", "board_count", "recovery"),
    *("mill", "example_prices", "expected_value"),
)


def extract_measures(summary: dict[str, Any], plan: "Plan | None") -> dict[str, Any]:
    """Return a log's cells of summary.csv by column, from `Log.summary` and its plan."""
    measures = (
        {key: summary[key] for key in _SUMMARY_KEYS}
        | {column: summary["defect_counts"][kind] for column, kind in _KINDS_BY_COLUMN.items()}
        | {column: summary["volumes_mm3"][name] for column, name in _CLASSES_BY_COLUMN.items()}
    )
    if plan:
        mill, rotation_deg = plan.mill, plan.rotation_deg if plan.boards else None
        cells = (
            *(round(plan.value, 2), mill.currency, rotation_deg, plan.pattern, len(plan.boards)),
            *(round(plan.recovery, 3), mill.name, mill.example_prices),
            round(plan.expected_value, 2),
        )
        measures.update(zip(_PLAN_COLUMNS, cells, strict=True))
    return measures


def lacks_plan_columns(record: Record) -> bool:
    """Return whether `record` is of a planned log, and predates some of the plan's columns."""
    return _has_plan(record) and not record.measures.keys() >= set(_PLAN_COLUMNS)


def check_no_unrelated_tables(directory: Path) -> None:
    """Raise `ResultError` if a file with the name of a table was not written by a batch."""
    for path in filter(Path.exists, (directory / SUMMARY_TABLE, directory / DEFECT_TABLE)):
        with path.open("rb") as file:
            if not file.read(16).removeprefix(codecs.BOM_UTF8).startswith(_HEADER_PREFIXES):
                raise ResultError(
                    f"{path}: expected no such file, or one from an earlier batch, found another. "
                    "Choose another directory, or move that file."
                )


def write_tables(
    directory: Path, records: Sequence[Record], load_table_rows: Callable[[Record], Record]
) -> list[Path]:
    """Write the tables, after backing up any that a user has edited.

    Parameters
    ----------
    directory
        The batch's output directory.
    records
        The logs to list, in order.
    load_table_rows
        Returns a record with its defects and boards.

    Returns
    -------
    list of Path
        The tables that another program has locked, which were written under `FALLBACK_NAMES`.
    """
    contents: dict[str, bytes | None] = {
        SUMMARY_TABLE: _encode_summary(records),
        DEFECT_TABLE: _encode_defects(map(load_table_rows, records)),
    }
    if any(map(_has_plan, records)):
        contents[BOARD_TABLE] = _encode_boards(map(load_table_rows, records))
    elif BOARD_TABLE in _read_table_hashes(directory):  # from a previous run with a mill
        contents[BOARD_TABLE] = None
    locked_paths = []
    for name, content in contents.items():
        try:
            _replace_table(directory, name, content)
        except PermissionError:
            _replace_table(directory, FALLBACK_NAMES[name], content)
            locked_paths.append(directory / name)
        else:
            with suppress(PermissionError):
                _replace_table(directory, FALLBACK_NAMES[name], None)
    return locked_paths


def _has_plan(record: Record) -> bool:
    return "value" in record.measures


def _read_table_hashes(directory: Path) -> dict[str, list[str]]:
    with suppress(OSError, ValueError):
        return dict(json.loads((directory / _HASHES_PATH).read_bytes()))
    return {}


def _replace_table(directory: Path, name: str, content: bytes | None) -> None:
    path = directory / name
    current_content = path.read_bytes() if path.exists() else None
    if content is None and current_content is None:
        return
    hashes_by_name = _read_table_hashes(directory)
    recorded_hashes = hashes_by_name.get(name, [])
    if (current_hash := hash_bytes(current_content or b"")) in recorded_hashes:
        recorded_hashes = [current_hash]
    if content is not None:
        # Both versions are recorded first, so that neither appears edited after a kill.
        hashes_by_name[name] = [*recorded_hashes[-1:], hash_bytes(content)]
        write_bytes_atomically(directory / _HASHES_PATH, json.dumps(hashes_by_name).encode())
    recorded_hash = {name: recorded_hashes[-1]} if recorded_hashes else {}
    replace_generated_files(directory, {name: content}, recorded_hash)


def _encode_summary(records: Sequence[Record]) -> bytes:
    has_plans = any(map(_has_plan, records))
    columns = _LOG_COLUMNS + (_PLAN_COLUMNS if has_plans else ())
    rows = (
        (
            *(record.name, record.status, *map(record.measures.get, columns)),
            *(" ".join(record.warnings), record.error, record.scan),
        )
        for record in records
    )
    return encode_table(
        ("name", "status", *columns, "warnings", "error", "scan"),
        (
            [escape_csv_formula(cell) if isinstance(cell, str) else cell for cell in row]
            for row in rows
        ),
    )


def _encode_defects(records: Iterable[Record]) -> bytes:
    # Rows that an earlier release recorded lack the last columns.
    rows = (
        [escape_csv_formula(record.name), *row, *[None] * (len(defect_table.COLUMNS) - len(row))]
        for record in records
        for row in record.defects
    )
    return encode_table(("log", *defect_table.COLUMNS), rows)


def _encode_boards(records: Iterable[Record]) -> bytes:
    from ctlog.sawing.output.tables import BOARD_COLUMNS

    rows = ([escape_csv_formula(record.name), *row] for record in records for row in record.boards)
    return encode_table(("log", *BOARD_COLUMNS), rows)
