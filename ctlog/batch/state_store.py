"""A batch's persistent state: which scan each result directory belongs to, and its outcome."""

import json
import shutil
import unicodedata
from collections import defaultdict
from collections.abc import Container, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import chain, count
from pathlib import Path
from typing import Self

import filelock
import xxhash

from ctlog import results
from ctlog.batch import summary_csv
from ctlog.batch.record import Record, remove_table_rows
from ctlog.errors import CtlogError, ResultError
from ctlog.io.format_detection import strip_format_suffix
from ctlog.utils.atomic_write import (
    MAX_TARGET_NAME_LENGTH,
    parse_temporary_name,
    write_bytes_atomically,
)
from ctlog.utils.file_access import check_writable

FORMAT_VERSION = 1

_FIELDS_BY_STORED_KEY = {
    **{key: key for key in ("name", "scan", "status", "error", "warnings", "measures", "defects")},
    **{key: key for key in ("skipped", "settings_hash", "mill_hash", "scan_hash", "summary_hash")},
    "boards": "boards",
    "scan_stamp": "scan_fingerprint",
    "result_stamp": "result_fingerprint",
}


class BatchStateStore:
    """One small file per log, so that a kill loses at most the record that is being written.

    A name is reserved by a record that is not failed and has no measures. Such records exist only
    in memory: for a running job, and for a result that has no record file.
    """

    def __init__(self, output_directory: Path) -> None:
        self.output_directory = output_directory
        self._state_directory = output_directory / results.BATCH_STATE_DIRECTORY
        self.scratch_directory = self._state_directory / "scratch"
        self._records: dict[str, Record] = {}  # by `_normalize_name`; their table rows stay on disk
        self._keys_by_scan: defaultdict[str, list[str]] = defaultdict(list)  # oldest first
        for path in sorted(self._state_directory.glob("*.json"), key=_get_modification_ns):
            if record := _read_record(path):
                self._remember(record)
        for directory in sorted(output_directory.glob("[!.]*/")):
            record = self.get(directory.name)
            if not (record and record.scan_hash) and (source := _read_source(directory)):
                record = record or Record(directory.name, str(source.path), "ok")
                self._remember(replace(record, scan_hash=source.digest))

    @classmethod
    @contextmanager
    def open(cls, output_directory: Path) -> Iterator[Self]:
        """Lock `output_directory` against other batches, and clean up after killed ones."""
        if not results.is_batch_directory(output_directory):
            summary_csv.check_no_unrelated_tables(output_directory)
        check_writable(output_directory, ResultError)
        state_directory = output_directory / results.BATCH_STATE_DIRECTORY
        state_directory.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(state_directory / "lock")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise ResultError(
                f"{output_directory}: expected a directory that no other batch is writing, found "
                "one in use. Wait for that batch, or choose another directory."
            ) from None
        with ExitStack() as stack:
            stack.callback(lock.release)
            _remove_temporary_files(output_directory)
            stack.callback(_remove_temporary_files, output_directory)
            store = cls(output_directory)
            store.scratch_directory.mkdir(exist_ok=True)
            yield store

    @property
    def records(self) -> list[Record]:
        """All records, without their table rows."""
        return list(self._records.values())

    def get(self, name: str) -> Record | None:
        """Return the record of the result directory `name`."""
        return self._records.get(_normalize_name(name))

    def has_result(self, name: str) -> bool:
        """Return whether the directory `name` contains a result."""
        return results.is_result_directory(self.output_directory / name)

    def find_name(self, scan_path: Path, fingerprint: str) -> str:
        """Return the result directory that most probably belongs to a scan, or else a new one."""
        records = [self._records[key] for key in reversed(self._keys_by_scan[str(scan_path)])]
        records.sort(key=lambda record: record.scan_fingerprint != fingerprint)
        names = (record.name for record in records if self.has_result(record.name))
        return next(names, None) or self.allocate_name(scan_path)

    def allocate_name(self, scan_path: Path) -> str:
        """Reserve a directory without a result: the scan's stem, its full name, or a number."""
        keys = self._keys_by_scan[str(scan_path)]
        for name in (self._records[key].name for key in keys):
            if self._is_vacant(name):
                return name
        stem = scan_path.name
        if not scan_path.is_dir():
            stem = strip_format_suffix(scan_path).rstrip(". ") or "log"
        numbered_names = (f"{stem}-{number}" for number in count(2))
        candidates = chain([stem], [] if keys else [scan_path.name], numbered_names)
        name = next(name for name in candidates if self._is_available(name, scan_path))
        self._remember(Record(name, str(scan_path), "ok"))
        return name

    def put(self, record: Record) -> None:
        """Store `record`, and drop the records of its scan's earlier attempts without a result."""
        document = {key: getattr(record, field) for key, field in _FIELDS_BY_STORED_KEY.items()}
        content = json.dumps({"format_version": FORMAT_VERSION, **document}).encode()
        write_bytes_atomically(self._get_record_path(record.name), content)
        self._remember(record)
        for key in self._keys_by_scan[record.scan][:-1]:
            previous = self._records[key]
            if not previous.measures and not self.has_result(previous.name):
                self._get_record_path(previous.name).unlink(missing_ok=True)
                self._forget(key)

    def write_tables(self, scan_paths: Container[Path]) -> list[Path]:
        """List every existing result, and the failures among `scan_paths`.

        Returns the tables that another program has locked; see `summary_csv.write_tables`.
        """
        records = [
            record
            for record in sorted(self._records.values(), key=lambda record: record.name)
            if ((record.measures or record.status == "failed") and self.has_result(record.name))
            or (record.status == "failed" and Path(record.scan) in scan_paths)
        ]
        return summary_csv.write_tables(
            self.output_directory,
            records,
            lambda record: _read_record(self._get_record_path(record.name)) or record,
        )

    def _is_vacant(self, name: str) -> bool:
        path = self.output_directory / name
        return not path.exists() or (path.is_dir() and not any(path.iterdir()))

    def _is_available(self, name: str, scan_path: Path) -> bool:
        if _normalize_name(name) in summary_csv.TABLE_NAMES:
            return False
        if record := self.get(name):
            is_sibling = Path(record.scan).parent == scan_path.parent
            return not is_sibling and self._is_vacant(record.name)
        return self._is_vacant(name)

    def _remember(self, record: Record) -> None:
        key = _normalize_name(record.name)
        self._forget(key)
        self._records[key] = remove_table_rows(record)
        self._keys_by_scan[record.scan].append(key)

    def _forget(self, key: str) -> None:
        if record := self._records.pop(key, None):
            self._keys_by_scan[record.scan].remove(key)

    def _get_record_path(self, name: str) -> Path:
        digest = xxhash.xxh3_128_hexdigest(ascii(_normalize_name(name)).encode())
        return self._state_directory / f"{digest}.json"


def _normalize_name(name: str) -> str:
    """Give one key to all names that Windows or macOS treat as the same directory."""
    return unicodedata.normalize("NFC", name).casefold()


def _get_modification_ns(path: Path) -> int:
    return path.stat().st_mtime_ns


def _read_record(path: Path) -> Record | None:
    """Return None for a record that is damaged or of another version. Its log is then redone."""
    with suppress(OSError, ValueError, TypeError, KeyError):
        document = json.loads(path.read_bytes())
        if document["format_version"] == FORMAT_VERSION:
            fields = _FIELDS_BY_STORED_KEY.items()
            return Record(**{field: document[key] for key, field in fields if key in document})
    return None


def _read_source(directory: Path) -> results.RecordedSource | None:
    with suppress(CtlogError):
        return results.load_summary(directory).source
    return None


def _remove_temporary_files(output_directory: Path) -> None:
    """Delete what killed processes left, but restore a result whose replacement never arrived."""
    state_directory = output_directory / results.BATCH_STATE_DIRECTORY
    shutil.rmtree(state_directory / "scratch", ignore_errors=True)
    for path in [*output_directory.iterdir(), *state_directory.iterdir()]:
        if not (target_name := parse_temporary_name(path.name)):
            continue
        if not path.is_dir():
            with suppress(PermissionError):
                path.unlink(missing_ok=True)
        elif path.suffix == ".replaced" and not _has_replacement(path, target_name):
            path.rename(path.with_name(target_name))
        else:
            shutil.rmtree(path, ignore_errors=True)


def _has_replacement(path: Path, target_name: str) -> bool:
    if len(target_name) < MAX_TARGET_NAME_LENGTH:
        return path.with_name(target_name).exists()
    return any(sibling.name.startswith(target_name) for sibling in path.parent.iterdir())
