"""Atomic replacement of a result directory, which never discards a user's work."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ctlog.errors import CtlogError, ResultError
from ctlog.io.format_detection import list_files
from ctlog.results.error_translation import translate_write_errors
from ctlog.results.file_names import (
    CORRECTIONS_FILE,
    DERIVED_FILES,
    LABELS_FILE,
    PLAN_FILE,
    PLAN_FILES,
    RESULT_FILES,
    SCAN_FILE,
    SUMMARY_FILE,
    PathLike,
)
from ctlog.results.metadata_npz import MetadataFile, are_labels_unmodified
from ctlog.results.plan_files import read_plan_file_hashes
from ctlog.results.summary_json import load_summary
from ctlog.segmentation_metadata import SourceReference
from ctlog.utils.atomic_write import flush_to_disk, make_temporary_path, parse_temporary_name
from ctlog.utils.file_access import check_writable, retry_while_locked
from ctlog.utils.generated_files import back_up_if_edited, find_backup_path, is_backup_name

_FILE_MANAGER_FILES = {".DS_Store", "Thumbs.db", "desktop.ini"}
_LOCK_PREFIXES = (".~lock.", "~$")  # of the lock files of LibreOffice and Microsoft Office
_REMEDY = "Choose another directory"
_logger = logging.getLogger("ctlog")


def check_replaceable(directory: PathLike, scan_path: Path | None = None) -> None:
    """Require `directory` to be absent, empty, or an unedited result with no other files.

    Parameters
    ----------
    directory
        Where a result is about to be written.
    scan_path
        The input scan, which must be outside `directory`.

    Raises
    ------
    ResultError
        If writing a result would fail or would discard anything but generated files.
    """
    directory = Path(directory)
    with translate_write_errors(directory):
        existing_path = directory
        if not directory.exists():
            existing_path = next(path for path in directory.resolve().parents if path.exists())
        if not existing_path.is_dir():
            raise ResultError(f"{existing_path}: expected a directory, found a file. {_REMEDY}.")
        if existing_path != directory:
            return check_writable(directory, ResultError)
        if scan_path and scan_path.resolve().is_relative_to(directory.resolve()):
            raise ResultError(
                f"{directory}: expected a directory that does not contain the scan, found "
                f"{scan_path} in it. {_REMEDY}."
            )
        names = _list_entry_names(directory)
        generated_names = {*RESULT_FILES, *(PLAN_FILES if PLAN_FILE in names else ())}
        generated_names.update(filter(is_backup_name, names))
        if other_names := sorted(names - generated_names if SUMMARY_FILE in names else names):
            listing = ", ".join(other_names[:3]) + (", …" if len(other_names) > 3 else "")
            raise ResultError(
                f"{directory}: expected a new directory or only a previous result, found "
                f"{listing} in it. {_REMEDY}, or move those files."
            )
        if directory.samefile("."):
            raise ResultError(
                f"{directory}: expected a directory that can be replaced, got the working "
                "directory. Name a subdirectory."
            )
        if names and _has_edited_labels(directory):
            raise ResultError(
                f"{directory}: expected labels as ctlog wrote them, found {LABELS_FILE} edited. "
                f"{_REMEDY}, or delete this one to discard the edits."
            )
        # A spreadsheet program locks the table that it shows, and thereby the directory.
        for path in (directory.resolve().parent, *directory.glob("*.csv")):
            check_writable(path, ResultError)


@contextmanager
def atomic_directory(
    directory: PathLike, source: SourceReference | None, is_same_log: bool = False
) -> Iterator[Path]:
    """Yield a hidden staging directory, and rename it to `directory` unless the block raises.

    Backups of edited files are carried over from the previous result. The previous result is
    itself kept as a backup if it is the only record of another log; see `write_result`.
    """
    scan_path = source.path if source else None
    check_replaceable(directory, scan_path)
    target = Path(directory).resolve()
    staging_directory = make_temporary_path(target, "partial")
    try:
        with translate_write_errors(Path(directory)):
            staging_directory.mkdir(parents=True)
            yield staging_directory
            for path in staging_directory.iterdir():
                flush_to_disk(path)
            check_replaceable(directory, scan_path)  # a user may have saved edits in the meantime
            has_result = (target / SUMMARY_FILE).exists()
            if has_result and not is_same_log and _is_only_record(target, source):
                backup_directory = find_backup_path(target)
                _swap_directories(staging_directory, target, backup_directory)
                _logger.warning(
                    "ctlog: warning: %s contained the result of another scan, which has since been "
                    "changed or removed. That result was kept as %s.",
                    *(directory, backup_directory.name),
                )
                return
            if has_result:
                _copy_edited_files(target, staging_directory)
            previous_directory = make_temporary_path(target, "replaced")
            _swap_directories(staging_directory, target, previous_directory)
            shutil.rmtree(previous_directory, ignore_errors=True)
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


def replace_edited_result(staging_directory: Path, directory: Path) -> None:
    """Replace a result with a complete one that already includes its corrections.

    All other files of `directory` are carried over, and edited derived files are backed up.
    """
    if directory.samefile("."):
        raise ResultError(
            f"{directory}: expected a directory that can be replaced, got the working directory. "
            "Start ctlog from another directory."
        )
    _copy_edited_files(directory, staging_directory)
    for path in directory.iterdir():
        new_path = staging_directory / path.name
        if path.is_dir() and not path.is_symlink():
            shutil.copytree(path, new_path, symlinks=True)
        elif path.name != CORRECTIONS_FILE and not new_path.exists():
            shutil.copy2(path, new_path, follow_symlinks=False)
    previous_directory = make_temporary_path(directory, "replaced")
    _swap_directories(staging_directory, directory, previous_directory)
    shutil.rmtree(previous_directory, ignore_errors=True)


def _swap_directories(staging_directory: Path, target: Path, previous_directory: Path) -> None:
    if target.exists():
        retry_while_locked(lambda: target.rename(previous_directory))
    try:
        retry_while_locked(lambda: staging_directory.rename(target))
    except BaseException:
        if previous_directory.exists():
            retry_while_locked(lambda: previous_directory.rename(target))
        raise


def _is_only_record(directory: Path, new_source: SourceReference | None) -> bool:
    """Return whether the result is of another scan, from which it cannot be made again."""
    source = load_summary(directory).source
    if source is None or (new_source and new_source.digest == source.digest):
        return False
    if not source.path.exists() or (new_source and new_source.path.absolute() == source.path):
        return True
    # scan.nrrd is the one file that no later command rewrites.
    result_path = next(filter(Path.exists, (directory / SCAN_FILE, directory / SUMMARY_FILE)))
    with suppress(CtlogError):
        modification_ns = max(path.stat().st_mtime_ns for path in list_files(source.path))
        return modification_ns > result_path.stat().st_mtime_ns
    return True


def _copy_edited_files(directory: Path, staging_directory: Path) -> None:
    """Back up the edited files of `directory`, and copy all backups to `staging_directory`."""
    recorded_hashes = read_plan_file_hashes(directory)
    with suppress(ResultError):
        recorded_hashes |= MetadataFile(directory, load_summary(directory)).file_hashes
    for name in (*DERIVED_FILES, *PLAN_FILES):
        new_path = staging_directory / name
        new_content = new_path.read_bytes() if new_path.exists() else None
        back_up_if_edited(directory / name, recorded_hashes.get(name), new_content)
    for path in directory.iterdir():
        if is_backup_name(path.name):
            flush_to_disk(Path(shutil.copyfile(path, staging_directory / path.name)))


def _list_entry_names(directory: Path) -> set[str]:
    """Return the names in `directory`, except disposable files. Directories end in a slash."""
    names = {entry.name + "/" * entry.is_dir() for entry in directory.iterdir()}
    return {
        name
        for name in names - _FILE_MANAGER_FILES
        if not (parse_temporary_name(name.removesuffix("/")) or name.startswith(_LOCK_PREFIXES))
    }


def _has_edited_labels(directory: Path) -> bool:
    """Any change to the file counts, because it may contain segments that are not yet a class."""
    try:
        summary = load_summary(directory)
        if not (directory / LABELS_FILE).exists():
            return False
        return not are_labels_unmodified(directory) or bool(summary.edited_slices)
    except ResultError as error:
        raise ResultError(
            f"{directory}: expected a previous result to replace, found an unreadable one. It may "
            f"belong to another program, or contain edits. {_REMEDY}, or delete this one."
        ) from error
