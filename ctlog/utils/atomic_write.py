"""Atomic file replacement: readers see the previous content or all of the new content."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from ctlog.utils.file_access import retry_while_locked

MAX_TARGET_NAME_LENGTH = 40  # within a temporary name, which must fit the file system's limit

_TEMPORARY_NAME_PATTERN = re.compile(r"\.(.*)\.[0-9a-f]{8}\.(?:partial|replaced)", re.DOTALL)


def make_temporary_path(path: Path, suffix: Literal["partial", "replaced"]) -> Path:
    """Return a unique hidden sibling of `path`, for its new or its previous content."""
    return path.with_name(f".{path.name[:MAX_TARGET_NAME_LENGTH]}.{uuid.uuid4().hex[:8]}.{suffix}")


def parse_temporary_name(name: str) -> str | None:
    """Return the (truncated) target name if `name` is from `make_temporary_path`, else None."""
    return match[1] if (match := _TEMPORARY_NAME_PATTERN.fullmatch(name)) else None


def flush_to_disk(path: Path) -> None:
    """Call fsync on `path`, so that a power failure after a rename cannot leave it empty."""
    with retry_while_locked(lambda: path.open("rb+")) as file:
        os.fsync(file.fileno())


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` unless the block raises.

    Raises
    ------
    OSError
        If writing fails. Its `filename` is `path`, not the temporary path.
    """
    temporary_path = make_temporary_path(path, "partial")
    try:
        yield temporary_path
        flush_to_disk(temporary_path)
        retry_while_locked(lambda: temporary_path.replace(path))
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        temporary_path.unlink(missing_ok=True)


def write_bytes_atomically(path: Path, content: bytes) -> None:
    """Replace the content of `path` with `atomic_write`."""
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(content)
