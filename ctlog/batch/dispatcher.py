"""The event loop of a batch: detects new and changed files, submits jobs, and stores outcomes."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ctlog.batch.input_discovery import ScanEntry, compute_stat_fingerprint, list_scans
from ctlog.batch.job import Job, Outcome, ScanIdentity, ScanJob, Submit, UpdateJob
from ctlog.batch.record import Record, Report, remove_table_rows
from ctlog.batch.settings import Settings
from ctlog.batch.state_store import BatchStateStore
from ctlog.batch.summary_csv import FALLBACK_NAMES, lacks_plan_columns
from ctlog.errors import ScanError

type ProgressCallback = Callable[[Record, int], None]

_POLL_INTERVAL_S = 0.25
_TABLE_INTERVAL_S = 1
_logger = logging.getLogger("ctlog")


class _ThrottledTask:
    """A periodic task whose cost grows with the batch, limited to a tenth of the elapsed time."""

    def __init__(self, function: Callable[[], None], min_interval_s: float) -> None:
        self._function, self._min_interval_s, self._due_s = function, min_interval_s, 0.0

    def run_if_due(self) -> None:
        start_s = time.monotonic()
        if start_s >= self._due_s:
            self._function()
            self._due_s = start_s + max(self._min_interval_s, 10 * (time.monotonic() - start_s))


class Dispatcher:
    """Runs one batch.

    A log is identified by the hash of its scan, not by its path. Hashing is left to the workers:
    a job is assigned the directory that its path suggests, and returns a `ScanIdentity` instead of
    a record if the scan is a different log, or one that was recorded under another path.
    """

    def __init__(
        self,
        scan_directory: Path,
        store: BatchStateStore,
        settings: Settings,
        submit: Submit,
        progress: ProgressCallback | None,
        settle_s: float | None,  # None unless the directory is watched
    ) -> None:
        self._scan_directory, self._store, self._settings = scan_directory, store, settings
        self._submit, self._progress, self._settle_s = submit, progress, settle_s
        self._fingerprints: dict[Path, str] = {}  # of the scans in the latest listing
        self._first_seen: dict[Path, tuple[str, float]] = {}  # each fingerprint, and its time
        self._handled_fingerprints: dict[Path, str] = {}
        self._running_jobs: dict[Future[Outcome], Job] = {}
        self._deferred_jobs: list[tuple[ScanJob, ScanIdentity]] = []
        self._records: dict[Path, Record] = {}  # of this run, by scan path
        self._are_tables_stale = True
        self._locked_tables: list[Path] = []

    def run(self, stop_event: threading.Event) -> Report:
        """Process jobs until none remain or, if watching, until `stop_event` is set."""
        is_watching = self._settle_s is not None
        polling = _ThrottledTask(self._poll_directories, _POLL_INTERVAL_S)
        table_refresh = _ThrottledTask(self._refresh_tables, _TABLE_INTERVAL_S)
        self._submit_changed_scans()
        self._submit_changed_results()
        try:
            while not stop_event.is_set() and (self._running_jobs or is_watching):
                if self._running_jobs:
                    done = wait(self._running_jobs, _POLL_INTERVAL_S, FIRST_COMPLETED).done
                    for future in [future for future in self._running_jobs if future in done]:
                        self._collect_outcome(future)
                else:
                    stop_event.wait(_POLL_INTERVAL_S)
                if is_watching:
                    polling.run_if_due()
                table_refresh.run_if_due()
        finally:
            self._write_tables()
        paths = sorted(self._fingerprints.keys() & self._records.keys())
        return Report(tuple(self._records[path] for path in paths))

    def _poll_directories(self) -> None:
        with suppress(ScanError):  # a network share may be temporarily unavailable
            self._submit_changed_scans()
        self._submit_changed_results()

    def _submit_changed_scans(self) -> None:
        entries = list_scans(self._scan_directory, self._store.output_directory)
        fingerprints = {entry.path: entry.compute_fingerprint() for entry in entries}
        self._are_tables_stale |= fingerprints.keys() != self._fingerprints.keys()
        self._fingerprints = fingerprints
        jobs = [*self._running_jobs.values(), *(job for job, _ in self._deferred_jobs)]
        busy_paths = {job.entry.path for job in jobs if isinstance(job, ScanJob)}
        busy_names, unclaimed_hashes = self._get_busy_names(), None
        for entry in entries:
            fingerprint = fingerprints[entry.path]
            if (
                entry.path in busy_paths
                or self._handled_fingerprints.get(entry.path) == fingerprint
                or not self._has_settled(entry.path, fingerprint)
                or (self._settle_s is not None and entry.has_partial_download())
            ):
                continue
            name = self._store.find_name(entry.path, fingerprint)
            if name in busy_names:
                continue
            self._handled_fingerprints[entry.path] = fingerprint
            if record := self._get_current_record(name, fingerprint):
                self._records[entry.path] = replace(record, skipped=True)
                continue
            if unclaimed_hashes is None:
                unclaimed_hashes = frozenset(record.scan_hash for record in self._list_unclaimed())
            self._submit_scan(entry, fingerprint, name, unclaimed_hashes)

    def _submit_changed_results(self) -> None:
        """Update the rows and files of corrected results, also if their scans were archived."""
        busy_names = self._get_busy_names()
        for record in self._store.records:
            if record.name in busy_names or not record.result_fingerprint:
                continue
            directory = self._store.output_directory / record.name
            fingerprint = compute_stat_fingerprint(directory)
            if (
                (fingerprint != record.result_fingerprint or lacks_plan_columns(record))
                and self._store.has_result(record.name)
                and self._has_settled(directory, fingerprint)
            ):
                job = UpdateJob(directory, record)
                self._running_jobs[self._submit(job)] = job

    def _submit_scan(
        self, entry: ScanEntry, fingerprint: str, name: str, unclaimed_hashes: frozenset[str]
    ) -> None:
        directory, record = self._store.output_directory / name, self._store.get(name)
        is_watched = self._settle_s is not None
        job = ScanJob(
            entry, directory, self._settings, record, fingerprint, is_watched, unclaimed_hashes
        )
        self._running_jobs[self._submit(job)] = job

    def _get_busy_names(self) -> set[str]:
        return {job.directory.name for job in self._running_jobs.values()}

    def _get_current_record(self, name: str, scan_fingerprint: str) -> Record | None:
        """Return the record of `name` if no input or output has changed since it was stored."""
        record, settings = self._store.get(name), self._settings
        is_current = (
            record is not None
            and record.status != "failed"
            and (record.settings_hash, record.mill_hash) == (settings.digest, settings.mill_digest)
            and record.scan_fingerprint == scan_fingerprint
            and record.result_fingerprint
            == compute_stat_fingerprint(self._store.output_directory / name)
        )
        return record if is_current else None

    def _list_unclaimed(self) -> list[Record]:
        """Return the records whose scans have been moved, renamed, changed or archived."""
        return [
            record
            for record in self._store.records
            if record.scan_hash
            and self._fingerprints.get(Path(record.scan)) != record.scan_fingerprint
        ]

    def _has_settled(self, path: Path, fingerprint: str) -> bool:
        """Use the local clock: copies keep their old file times, and servers' clocks may differ."""
        if self._settle_s is None:
            return True
        if self._first_seen.get(path, ("",))[0] != fingerprint:
            self._first_seen[path] = (fingerprint, time.monotonic())
        return time.monotonic() - self._first_seen[path][1] >= self._settle_s

    def _collect_outcome(self, future: Future[Outcome]) -> None:
        job = self._running_jobs.pop(future)
        try:
            outcome = future.result()
        except Exception as error:  # such as Dask's KilledWorker
            outcome = job.create_failed_record(
                f"The worker was lost ({type(error).__name__}: {error})."
            )
        if isinstance(outcome, ScanIdentity):
            assert isinstance(job, ScanJob)
            self._deferred_jobs.append((job, outcome))
        else:
            if isinstance(job, ScanJob) and outcome.status == "failed":
                outcome = self._attribute_failure(job, outcome)
            self._store_record(job, outcome)
        self._deferred_jobs = [item for item in self._deferred_jobs if not self._reassign(*item)]
        if self._progress and isinstance(outcome, Record):
            self._progress(outcome, len(self._running_jobs) + len(self._deferred_jobs))

    def _store_record(self, job: Job, record: Record) -> None:
        self._store.put(record)
        self._are_tables_stale = True
        scan_path = Path(record.scan)
        reported = self._records.get(scan_path)
        if isinstance(job, ScanJob):
            self._records[scan_path] = remove_table_rows(record)
        elif reported and reported.name == record.name:
            is_skipped = reported.skipped and record.status != "failed"
            self._records[scan_path] = replace(remove_table_rows(record), skipped=is_skipped)

    def _reassign(self, job: ScanJob, identity: ScanIdentity) -> bool:
        """Submit `job` again with the right directory. Return False if that is still in use."""
        path, busy_names = job.entry.path, self._get_busy_names()
        matches = [
            record
            for record in self._list_unclaimed()
            if record.scan_hash == identity.scan_hash and self._store.has_result(record.name)
        ]
        matches.sort(
            key=lambda record: (record.scan != str(path), Path(record.scan).name != path.name)
        )
        if matches:
            name = matches[0].name
        elif identity.is_other_log or job.directory.name in busy_names:
            name = self._store.allocate_name(path)
        else:
            name = job.directory.name
        if name in busy_names:
            return False
        self._submit_scan(job.entry, job.fingerprint, name, frozenset())
        return True

    def _attribute_failure(self, job: ScanJob, record: Record) -> Record:
        """Give a failure its own name, unless the scan is the log whose result has that name."""
        previous = job.previous_record
        if previous is None or not self._store.has_result(record.name):
            return record
        if previous.scan_fingerprint == job.fingerprint or (
            record.scan_hash and record.scan_hash == previous.scan_hash
        ):
            error = f"{record.error} The result directory is from an earlier run."
            return replace(record, error=error, scan_hash=previous.scan_hash)
        if not previous.scan_hash:  # the job wrote this result, and then failed to plan it
            return record
        return replace(record, name=self._store.allocate_name(job.entry.path))

    def _refresh_tables(self) -> None:
        if self._are_tables_stale:
            with suppress(PermissionError):  # the final write reports it
                self._write_tables()

    def _write_tables(self) -> None:
        locked_tables = self._store.write_tables(self._fingerprints)
        for path in set(locked_tables) - set(self._locked_tables):
            _logger.warning(
                "ctlog: warning: %s is open in another program, so the current table is %s.",
                *(path, FALLBACK_NAMES[path.name]),
            )
        self._locked_tables, self._are_tables_stale = locked_tables, bool(locked_tables)
