"""Detection of the kind of input that the viewer was given."""

import os
from enum import Enum
from pathlib import Path

from ctlog import results
from ctlog.surface.boards.store import is_board_store
from ctlog.viewer.api.serialization import escape_surrogates


class InputKind(Enum):
    """The kinds of input. Each value is the kind's name in messages."""

    RESULT = "a result"
    BATCH = "a batch directory"
    BOARDS = "a board store"
    SCAN = "a scan"


def detect_input_kind(path: Path) -> InputKind:
    """Classify `path`. The fallback is a scan, so that the scan reader reports unusable input."""
    if results.is_result_directory(path):
        return InputKind.RESULT
    if is_board_store(path) or path.suffix.lower() == ".sqlite":
        return InputKind.BOARDS
    if path.is_dir() and (results.is_batch_directory(path) or list_result_directories(path)):
        return InputKind.BATCH
    return InputKind.SCAN


def list_result_directories(directory: Path) -> dict[str, Path]:
    """Return the results in `directory` by name, without unfinished ones or links out of it."""
    with os.scandir(directory) as entries:
        return {
            escape_surrogates(entry.name): Path(entry)
            for entry in entries
            if not entry.name.startswith(".")
            and (not entry.is_symlink() or is_within_directory(Path(entry), directory))
            and results.is_result_directory(Path(entry))
        }


def is_within_directory(path: Path, directory: Path) -> bool:
    """Return whether `path` is inside `directory` after symbolic links are resolved."""
    return path.resolve().is_relative_to(directory.resolve())
