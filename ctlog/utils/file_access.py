"""Write checks, and handling of files that another process has open.

On Windows, a file cannot be replaced while Excel or a virus scanner has it open, and neither can
the directory that contains it. Both raise `PermissionError`.
"""

import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from ctlog.errors import CtlogError

WRITE_ERROR_REMEDY = (
    "Close any program that has it open, such as Excel. Check the path, its permissions and the "
    "free disk space"
)

_RETRY_DELAYS_S = (0.05, 0.1, 0.2, 0.4, 0.8)  # a virus scanner releases a file within this time


def retry_while_locked[Result](operation: Callable[[], Result]) -> Result:
    """Call `operation`, and retry for 1.5 seconds while it raises `PermissionError`."""
    for delay_s in _RETRY_DELAYS_S:
        try:
            return operation()
        except PermissionError:
            time.sleep(delay_s)
    return operation()


def check_writable(path: Path, error_type: type[CtlogError] = CtlogError) -> None:
    """Verify that a file or directory can be written, and leave the file system unchanged.

    Parameters
    ----------
    path
        A file to create or replace, or a directory in which to create files. Neither it nor its
        parents need exist.
    error_type
        The exception to raise.

    Raises
    ------
    CtlogError
        If the location is read-only, a name is invalid, or another process has locked the file.
    """
    try:
        target = path.resolve()
        parent = next(parent for parent in (target, *target.parents) if parent.exists())
        if parent == target and not target.is_dir():
            if os.access(target, os.W_OK):  # a read-only file can still be replaced by a rename
                retry_while_locked(lambda: target.open("rb+").close())
            parent = target.parent
        probe = parent / f".probe.{os.urandom(4).hex()}.partial"
        probe.mkdir()
        try:
            (probe / target.relative_to(parent)).mkdir(parents=True, exist_ok=True)
        finally:
            shutil.rmtree(probe, ignore_errors=True)
    except (OSError, StopIteration) as error:
        cause = getattr(error, "strerror", None) or "No such drive"
        raise error_type(
            f'{path}: expected a location that can be written, got "{cause}". {WRITE_ERROR_REMEDY}.'
        ) from error
