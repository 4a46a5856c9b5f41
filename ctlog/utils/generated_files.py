"""Replacement of generated files that preserves a user's edits.

The writer of a file records its hash. If the file has another hash when it is next replaced, a
user has edited it, and it is first copied to ``NAME.backup-N.SUFFIX``.
"""

import codecs
import itertools
import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from ctlog.utils.atomic_write import write_bytes_atomically
from ctlog.utils.file_access import retry_while_locked
from ctlog.utils.hashing import hash_bytes

_BACKUP_NAME_PATTERN = re.compile(r".+\.backup-\d+(\.\w+)?")
_logger = logging.getLogger("ctlog")


def is_backup_name(name: str) -> bool:
    """Return whether `name` has the form that `find_backup_path` generates."""
    return bool(_BACKUP_NAME_PATTERN.fullmatch(name))


def find_backup_path(path: Path) -> Path:
    """Return the first unused ``NAME.backup-N.SUFFIX`` in the directory of `path`."""
    stem, suffix = (path.name, "") if path.is_dir() else (path.stem, path.suffix)
    candidates = (path.with_name(f"{stem}.backup-{n}{suffix}") for n in itertools.count(1))
    return next(candidate for candidate in candidates if not candidate.exists())


def hash_files(contents: Mapping[str, bytes]) -> dict[str, str]:
    """Return the hashes to record for `contents`, by file name."""
    return {name: hash_bytes(content) for name, content in contents.items()}


def back_up_if_edited(path: Path, recorded_hash: str | None, new_content: bytes | None) -> None:
    """Copy `path` to a backup if replacing it with `new_content` could discard an edit.

    Parameters
    ----------
    path
        A generated file, which need not exist.
    recorded_hash
        Its hash when it was written. ctlog 0.2.0 recorded none; of those files, tables are
        assumed to be edited.
    new_content
        Its replacement, or None if it will be deleted.
    """
    if not path.is_file():
        return
    content = retry_while_locked(path.read_bytes)
    is_edited = hash_bytes(content) != recorded_hash if recorded_hash else path.suffix == ".csv"
    if not is_edited or new_content in (content, codecs.BOM_UTF8 + content):
        return
    backups = (other for other in path.parent.glob(f"{path.stem}.backup-*") if other.is_file())
    if any(backup.read_bytes() == content for backup in backups):  # from an attempt that failed
        return
    backup_path = find_backup_path(path)
    write_bytes_atomically(backup_path, content)
    state = "was edited" if recorded_hash else "may contain edits"
    _logger.warning("ctlog: warning: %s %s, so it was kept as %s.", path, state, backup_path.name)


def replace_generated_files(
    directory: Path, contents: Mapping[str, bytes | None], recorded_hashes: Mapping[str, str]
) -> None:
    """Write or delete several files in order, after backing up any that a user has edited.

    Parameters
    ----------
    directory
        An existing directory.
    contents
        The new content by file name. None deletes the file.
    recorded_hashes
        The hashes of the present files when they were written.

    Raises
    ------
    OSError
        If a file cannot be replaced. The files that were already replaced are then restored.
    """
    for name, content in contents.items():
        back_up_if_edited(directory / name, recorded_hashes.get(name), content)
    previous_contents: dict[Path, bytes | None] = {}
    try:
        for name, content in contents.items():
            path = directory / name
            previous_content = retry_while_locked(path.read_bytes) if path.exists() else None
            if content != previous_content:
                _set_content(path, content)
                previous_contents[path] = previous_content
    except BaseException:
        for path, previous_content in previous_contents.items():
            with suppress(OSError):
                _set_content(path, previous_content)
        raise


def _set_content(path: Path, content: bytes | None) -> None:
    if content is None:
        retry_while_locked(partial(path.unlink, missing_ok=True))
    else:
        write_bytes_atomically(path, content)
