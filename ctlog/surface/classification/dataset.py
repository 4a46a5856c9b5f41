"""A dataset with one directory per class, and its cross-validation folds grouped by specimen."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

import numpy as np

from ctlog.surface.common.array_types import IndexArray
from ctlog.surface.common.image_io import PhotoError, list_images
from ctlog.utils.csv_reader import Row, normalize_unicode, read_rows_from_header
from ctlog.utils.text_decoding import read_text_file

SPECIMENS_FILE_NAME = "specimens.csv"
FOLD_COUNT = 5
_FILE_HEADINGS = ("file", "filename", "photo", "image", "path")
_SPECIMEN_HEADINGS = ("specimen", "specimenid")
# Read as an ID, such a cell would put photos of one specimen in different folds.
_MISSING_VALUE = re.compile(r"#?n/a|nan|#[a-z/0]+[!?]")


def list_labelled_images(directory: Path) -> dict[Path, str]:
    """Map each image to its class, which is the name of its top-level subdirectory."""
    parts_by_path = {path: path.relative_to(directory).parts for path in list_images(directory)}
    class_by_path = {path: parts[0] for path, parts in parts_by_path.items() if len(parts) > 1}
    if not class_by_path:
        raise PhotoError(
            f"{directory}: expected one subdirectory of photos per class, as CLASS/*.jpg, found "
            f"{'none' if directory.is_dir() else 'no such directory'}. Check the path."
        )
    return class_by_path


def read_specimen_ids(directory: Path, paths: Sequence[Path]) -> dict[Path, str]:
    """Map images to specimen IDs, from specimens.csv or else from CLASS/SPECIMEN/*.jpg."""
    table_path = next(
        (path for path in directory.iterdir() if path.name.lower() == SPECIMENS_FILE_NAME), None
    )
    parts_by_path = {path: path.relative_to(directory).parts for path in paths}
    if table_path is None:
        return {path: parts[1] for path, parts in parts_by_path.items() if len(parts) > 2}
    specimen_by_name = _read_specimen_table(table_path)
    specimen_by_path = {}
    for path, parts in parts_by_path.items():
        suffixes = (
            normalize_unicode("/".join(parts[start:])).casefold() for start in range(len(parts))
        )
        name = next((suffix for suffix in suffixes if suffix in specimen_by_name), None)
        if name is None:
            raise PhotoError(
                f"{table_path}: expected a specimen for every photo, found none for "
                f"{'/'.join(parts)}. Add its row, or fill in its specimen."
            )
        specimen_by_path[path] = specimen_by_name[name]
    return specimen_by_path


def _read_specimen_table(path: Path) -> dict[str, str]:
    try:
        rows, _ = read_rows_from_header(
            read_text_file(path), lambda row: None not in _find_column_indices(row)
        )
    except csv.Error as error:
        raise PhotoError(f"{path}: expected a CSV file, got: {error}. Save it again.") from error
    if not rows:
        raise PhotoError(
            f"{path}: expected the columns `file` and `specimen`, found no such header. Add it."
        )
    specimen_by_name: dict[str, str] = {}
    column_indices = _find_column_indices(rows[0])
    for row in rows[1:]:
        file_name, specimen_id = (row.get_cell(index).casefold() for index in column_indices)
        if not (file_name and specimen_id) or _MISSING_VALUE.fullmatch(specimen_id):
            continue
        name = PureWindowsPath(file_name).as_posix()
        if specimen_by_name.setdefault(name, specimen_id) != specimen_id:
            raise PhotoError(
                f"{path}, line {row.line}: expected one specimen for {name}, found two. Write "
                "each photo's path with its class, as CLASS/NAME.jpg."
            )
    return specimen_by_name


def _find_column_indices(header: Row) -> list[int | None]:
    """Return the indices of the file column and the specimen column."""
    headings = [re.sub(r"[\W_]", "", cell.casefold()) for cell in header.cells]
    return [
        next((index for index, heading in enumerate(headings) if heading in aliases), None)
        for aliases in (_FILE_HEADINGS, _SPECIMEN_HEADINGS)
    ]


def assign_group_folds(labels: IndexArray, specimen_ids: Sequence[str]) -> IndexArray:
    """Return a fold index per photo, with all photos of a specimen in one fold.

    A class with one specimen is split into contiguous blocks in file order, because consecutive
    photos are the most similar.
    """
    folds = np.zeros(len(labels), np.int64)
    for label in np.unique(labels):
        indices = np.flatnonzero(labels == label)
        unique_ids, groups = np.unique(np.array(specimen_ids)[indices], return_inverse=True)
        if len(unique_ids) < 2:
            groups = np.arange(len(indices))
        group_count = int(groups.max()) + 1
        folds[indices] = (groups * min(FOLD_COUNT, group_count) // group_count + label) % FOLD_COUNT
    return folds
