"""Storage of a sawing plan's files. `ctlog.sawing` defines their content."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ctlog.errors import ResultError
from ctlog.results.discovery import is_result_directory
from ctlog.results.error_translation import translate_write_errors
from ctlog.results.file_names import (
    BOARDS_FILE,
    CUTS_FILE,
    DRAWING_FILE,
    PLAN_FILE,
    PLAN_FILES,
    PathLike,
)
from ctlog.results.metadata_npz import MetadataFile
from ctlog.results.png import encode_png
from ctlog.results.result_data import MeasuredLog
from ctlog.results.summary_json import load_summary
from ctlog.segmentation_metadata import SourceReference
from ctlog.utils.csv_writer import Rows, encode_table
from ctlog.utils.file_access import check_writable
from ctlog.utils.generated_files import hash_files, replace_generated_files
from ctlog.utils.hashing import hash_bytes, hash_json

if TYPE_CHECKING:
    from PIL.Image import Image

type Table = tuple[Sequence[str], Rows]  # header and rows

FORMAT = "ctlog plan"
MAX_FILE_BYTES = 2**24

_FILE_SIGNATURE = json.dumps({"format": FORMAT}, indent=1)[:-2].encode()
_REMEDY = "Choose another directory"


def check_plan_writable(directory: PathLike, log: MeasuredLog | None = None) -> None:
    """Verify that a plan can be written without overwriting anything but this log's previous plan.

    Parameters
    ----------
    directory
        Where the plan's files will be written.
    log
        The log that is being planned. If None, a previous plan of any log is accepted.

    Raises
    ------
    ResultError
        If `directory` is another log's result, contains another log's plan or unrelated files of
        the same names, or cannot be written.
    """
    directory = Path(directory)
    if directory.exists() and not directory.is_dir():
        raise ResultError(f"{directory}: expected a directory, found a file. {_REMEDY}.")
    paths = [directory / name for name in PLAN_FILES if (directory / name).exists()]
    if paths and not (all(map(Path.is_file, paths)) and _is_plan_file(directory / PLAN_FILE)):
        raise ResultError(
            f"{directory}: expected no {paths[0].name} but an earlier plan's, found another. "
            f"{_REMEDY}, or move that file."
        )
    if log is not None:
        _check_same_log(directory, log)
    for path in (directory, *paths):
        check_writable(path, ResultError)


def write_plan_files(
    directory: PathLike,
    log: MeasuredLog,
    document: Mapping[str, Any],
    board_table: Table,
    cut_table: Table,
    drawing: "Image",
) -> None:
    """Write plan.json, boards.csv, cuts.csv and plan.png, and back up any that were edited.

    Parameters
    ----------
    directory
        The log's result directory, or any other. It is created if necessary.
    log
        The log for which the plan was made.
    document
        The content of plan.json, starting with its "format" key. Hashes are added here.
    board_table, cut_table
        The header and rows of boards.csv and cuts.csv.
    drawing
        The content of plan.png.

    Raises
    ------
    ResultError
        If `check_plan_writable` rejects `directory`.
    """
    check_plan_writable(directory, log)
    directory = Path(directory)
    outputs = {
        BOARDS_FILE: encode_table(*board_table),
        CUTS_FILE: encode_table(*cut_table),
        DRAWING_FILE: encode_png(drawing),
    }
    document = {
        **document,
        "labels_hash": _hash_labels(log),
        "log_hashes": _identify_log(log.provenance.source, log.original_checksums),
        "file_hashes": hash_files(outputs),
    }
    text = json.dumps({**document, "hash": hash_json(document)}, indent=1, allow_nan=False)
    with translate_write_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
        contents = {PLAN_FILE: text.encode() + b"\n", **outputs}
        replace_generated_files(directory, contents, read_plan_file_hashes(directory))


def remove_stale_plan_outputs(directory: Path, log: MeasuredLog) -> None:
    """Remove the tables and the drawing of a plan that was not made for the labels of `log`."""
    if _is_plan_file(directory / PLAN_FILE) and not is_plan_current(_try_read(directory), log):
        contents = dict.fromkeys((BOARDS_FILE, CUTS_FILE, DRAWING_FILE))
        replace_generated_files(directory, contents, read_plan_file_hashes(directory))


def read_plan_file_hashes(directory: Path) -> dict[str, str]:
    """Return the hashes that the plan's files in `directory` had when they were written."""
    if document := _try_read(directory):
        return dict(document.get("file_hashes", {}))
    return dict.fromkeys(PLAN_FILES, "unknown")  # plan.json was edited, so all files are kept


def read_plan_document(path: PathLike) -> dict[str, Any]:
    """Read a plan.json, or the one in a directory, and verify its hash.

    Raises
    ------
    ResultError
        If the file is missing, is not a plan, or was modified after it was written.
    """
    path = Path(path, PLAN_FILE) if Path(path).is_dir() else Path(path)
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"it is over {MAX_FILE_BYTES:,} bytes")
        document: dict[str, Any] = json.loads(path.read_bytes())
        if document["format"] != FORMAT:
            raise ValueError(f"it is {document['format']!r}")
        if document.pop("hash") != hash_json(document):
            raise ValueError("it was changed after it was written")
    except (OSError, ValueError, TypeError, KeyError, RecursionError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)[:200]
        raise ResultError(
            f"{path}: expected a plan as ctlog saw writes it, found an unreadable one ({cause}). "
            "Run ctlog saw again."
        ) from error
    return document


def is_plan_current(document: Mapping[str, Any], log: MeasuredLog) -> bool:
    """Return whether the plan in `document` was made for the current labels of `log`."""
    return document.get("labels_hash") == _hash_labels(log)


def _try_read(directory: Path) -> dict[str, Any]:
    try:
        return read_plan_document(directory / PLAN_FILE)
    except ResultError:
        return {}


def _check_same_log(directory: Path, log: MeasuredLog) -> None:
    log_hashes = set(_identify_log(log.provenance.source, log.original_checksums))
    if is_result_directory(directory):
        summary = load_summary(directory)
        checksums = MetadataFile(directory, summary).original_checksums
        if log_hashes.isdisjoint(_identify_log(summary.source, checksums)):
            raise ResultError(
                f"{directory}: expected this log's result or a new directory, found the result "
                f"of another log. {_REMEDY}."
            )
        return
    document = _try_read(directory)
    is_same_log = not log_hashes.isdisjoint(document.get("log_hashes", ()))
    if document and not (is_same_log or is_plan_current(document, log)):
        raise ResultError(
            f"{directory}: expected no plan or one of this log, found the plan of another log. "
            f"{_REMEDY}, or delete that plan."
        )


def _identify_log(source: SourceReference | None, original_checksums: Sequence[int]) -> list[str]:
    """Return hashes of which at least one survives correcting the labels or segmenting again."""
    return [hash_json(list(original_checksums)), *([source.digest] if source else [])]


def _hash_labels(log: MeasuredLog) -> str:
    return hash_bytes(log.measurements.sections.data)


def _is_plan_file(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_FILE_SIGNATURE)) == _FILE_SIGNATURE
