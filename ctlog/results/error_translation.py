"""Conversion of low-level exceptions to `ResultError`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ctlog.errors import ResultError
from ctlog.utils.file_access import WRITE_ERROR_REMEDY


@contextmanager
def translate_read_errors(path: Path, expected: str) -> Iterator[None]:
    """Convert any exception, since a parser may raise any type on invalid input."""
    try:
        yield
    except ResultError:
        raise
    except PermissionError as error:
        raise ResultError(
            f'{path}: expected {expected}, got "{error.strerror}". Close any program that has it '
            "open, and check its permissions."
        ) from error
    except Exception as error:
        if isinstance(error, FileNotFoundError):
            actual = "no such file"
        elif isinstance(error, KeyError):
            actual = f"no usable {error}"
        else:
            actual = f"it damaged or truncated ({str(error)[:200] or 'it is empty'})"
        raise ResultError(
            f"{path}: expected {expected}, found {actual}. "
            "Copy the whole result directory again, or segment the scan again."
        ) from error


@contextmanager
def translate_write_errors(directory: Path) -> Iterator[None]:
    """Convert an `OSError` that occurs while writing to `directory`."""
    try:
        yield
    except OSError as error:
        is_in_directory = error.filename and Path(error.filename).parent == directory
        path = error.filename if is_in_directory else directory
        raise ResultError(
            f'{path}: expected to write here, got "{error.strerror or error}". '
            f"{WRITE_ERROR_REMEDY}, or choose another directory."
        ) from error
