"""Inexpensive queries about a directory, which open none of its files."""

import os
from contextlib import suppress
from pathlib import Path

from ctlog.results.file_names import (
    BATCH_STATE_DIRECTORY,
    LABELS_FILE,
    METADATA_FILE,
    PLAN_FILE,
    SUMMARY_FILE,
    PathLike,
)


def is_result_directory(path: PathLike) -> bool:
    """Return whether `path` contains a result, intact or not. False if access is denied."""
    return any(os.access(Path(path, name), os.F_OK) for name in (SUMMARY_FILE, METADATA_FILE))


def is_batch_directory(path: PathLike) -> bool:
    """Return whether a batch has used `path` as its output directory."""
    return Path(path, BATCH_STATE_DIRECTORY).is_dir()


def get_result_version(directory: PathLike) -> str:
    """Return a string that changes whenever the result's labels or its plan are rewritten."""
    version = ":"
    for name in (LABELS_FILE, PLAN_FILE):
        with suppress(OSError):
            stat_result = Path(directory, name).stat()
            version += f"{stat_result.st_mtime_ns}-{stat_result.st_size}:"
    return version
