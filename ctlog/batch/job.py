"""The work for one log, which is the same on a local worker and on a cluster."""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from ctlog import results
from ctlog.batch.input_discovery import ScanEntry, compute_stat_fingerprint
from ctlog.batch.record import Record
from ctlog.batch.settings import Settings
from ctlog.batch.summary_csv import extract_measures
from ctlog.errors import CtlogError, ModelError, ResultError, ScanError
from ctlog.io.source_files import compute_file_digest
from ctlog.results.defect_table import format_defect_rows
from ctlog.scan import Scan, read_scan
from ctlog.utils.hashing import hash_json

if TYPE_CHECKING:
    from ctlog.log import Log
    from ctlog.sawing import Plan
    from ctlog.segmenter import Segmenter

_KEPT_LABELS_WARNING = "The labels were corrected, so they were kept and not segmented again."


@dataclass(frozen=True)
class ScanIdentity:
    """A job's answer when its scan may belong in a directory other than the assigned one."""

    scan_hash: str
    is_other_log: bool  # than the one whose result is in the assigned directory


type Outcome = Record | ScanIdentity


@dataclass(frozen=True)
class ScanJob:
    """Segments one scan into `directory`, unless the result there is up to date."""

    entry: ScanEntry
    directory: Path
    settings: Settings
    previous_record: Record | None  # of `directory`
    fingerprint: str  # of the scan, when it was listed
    is_watched: bool  # if so, the scan must still have `fingerprint`
    # The scan hashes of the results whose scans are no longer at their recorded paths.
    unclaimed_hashes: frozenset[str] = frozenset()

    def run(self) -> Outcome:
        """Process the scan. Exceptions affect only this log, so they become a failed record."""
        scan_hash = ""
        try:
            fingerprint = self.fingerprint if self.is_watched else self.entry.compute_fingerprint()
            scan = read_scan(self.entry.path, **self.settings.read_options)
            assert scan.source
            scan_hash = scan.source.digest
            self._check_unchanged(fingerprint)
            return self._identify_scan(scan, scan_hash) or self._process(
                scan, scan_hash, fingerprint
            )
        except Exception as error:
            return replace(self.create_failed_record(_format_error(error)), scan_hash=scan_hash)

    def create_failed_record(self, reason: str) -> Record:
        """Return the record of a failure."""
        name, path = self.directory.name, str(self.entry.path)
        return Record(name, path, "failed", error=reason, scan_fingerprint=self.fingerprint)

    def _identify_scan(self, scan: Scan, scan_hash: str) -> ScanIdentity | None:
        """Return None if `directory` is the right one for the scan."""
        relation = None
        with suppress(ResultError):  # there is no result, or `check_replaceable` will report it
            source = results.load_summary(self.directory).source
            if source and source.digest == scan_hash:
                return None
            relation = results.ScanRelation.UNRELATED  # if the comparison fails
            relation = results.compare_scan(self.directory, scan.values)
        if relation is results.ScanRelation.SUBSET and scan_hash not in self.unclaimed_hashes:
            raise ScanError(
                f"{self.entry.path}: expected a new log, found only some slices of the log in "
                f"{self.directory.name}. Complete the copy, or give the scan another name."
            )
        is_other_log = relation is results.ScanRelation.UNRELATED
        if is_other_log or scan_hash in self.unclaimed_hashes:
            return ScanIdentity(scan_hash, is_other_log)
        return None

    def _process(self, scan: Scan, scan_hash: str, fingerprint: str) -> Record:
        from ctlog.result_update import update_derived_files, update_plan

        settings, previous = self.settings, self.previous_record
        has_same_inputs = previous is not None and (
            (previous.settings_hash, previous.scan_hash) == (settings.digest, scan_hash)
        )
        log = self._load_reusable_result(scan_hash, has_same_inputs)
        is_reused = log is not None
        if log is None:
            segmenter = _load_segmenter(settings.model, settings.device, settings.model_digest)
            log = segmenter.segment(scan, butt=settings.butt)
            self._check_unchanged(fingerprint)
            results.write_result(self.directory, log, is_same_log=True)
        else:
            update_derived_files(self.directory, log)
        plan, is_new_plan = self._ensure_plan(log)
        update_plan(self.directory, log)  # a plan from `ctlog saw`, if the batch has no mill

        record = _create_record(self.directory, self.entry.path, log, plan)
        is_outdated = is_reused and not has_same_inputs
        return replace(
            record,
            warnings=[*[_KEPT_LABELS_WARNING] * is_outdated, *record.warnings],
            skipped=is_reused and not is_new_plan,
            settings_hash="" if is_outdated else settings.digest,
            scan_fingerprint=fingerprint,
        )

    def _check_unchanged(self, fingerprint: str) -> None:
        if self.entry.compute_fingerprint() != fingerprint:
            raise ScanError(
                f"{self.entry.path}: the scan changed while it was read, so it is still being "
                "copied. Run again once it is complete."
            )

    def _load_reusable_result(self, scan_hash: str, has_same_inputs: bool) -> "Log | None":
        """Return the existing result if it is up to date, or if a user has corrected it."""
        from ctlog.log import load_log

        if has_same_inputs and self._is_recorded_result():
            with suppress(ResultError):
                return load_log(self.directory)
        try:
            results.check_replaceable(self.directory, self.entry.path)
        except ResultError:
            with suppress(ResultError):
                log = load_log(self.directory)
                source = log.provenance.source
                if log.edited_slices and source and source.digest == scan_hash:
                    return log
            raise
        return None

    def _is_recorded_result(self) -> bool:
        """Compare the summary's hash, which differs for a result that a killed run wrote."""
        return (
            self.previous_record is not None
            and all((self.directory / name).is_file() for name in results.DERIVED_FILES)
            and _hash_summary(self.directory) == self.previous_record.summary_hash
        )

    def _ensure_plan(self, log: "Log") -> "tuple[Plan | None, bool]":
        """Return the plan for the batch's mill, and whether it had to be made."""
        if not (mill := self.settings.mill):
            return None, False
        from ctlog import sawing

        with suppress(ResultError):
            plan = sawing.saved_plan(self.directory, log)
            is_complete = all((self.directory / name).is_file() for name in results.PLAN_FILES)
            if plan and is_complete and _hash_mill(plan) == self.settings.mill_digest:
                return plan, False
        plan = sawing.optimize(log, mill)
        sawing.save_plan(plan, log, self.directory)
        return plan, True


@dataclass(frozen=True)
class UpdateJob:
    """Measures a result again after its files changed. It does not need the scan."""

    directory: Path
    previous_record: Record

    def run(self) -> Outcome:
        """Update the result. Exceptions affect only this log, so they become a failed record."""
        try:
            return self._update()
        except Exception as error:
            return self.create_failed_record(_format_error(error))

    def create_failed_record(self, reason: str) -> Record:
        """Return the record of a failure, which is retried when the result next changes."""
        fingerprint = compute_stat_fingerprint(self.directory)
        return replace(
            self.previous_record,
            status="failed",
            error=reason,
            warnings=[],
            measures={},
            skipped=False,
            result_fingerprint=fingerprint,
        )

    def _update(self) -> Record:
        from ctlog import sawing
        from ctlog.log import load_log
        from ctlog.result_update import update_derived_files, update_plan

        previous, log = self.previous_record, load_log(self.directory)
        update_derived_files(self.directory, log)
        update_plan(self.directory, log)
        plan = sawing.saved_plan(self.directory, log) if previous.mill_hash else None
        record = _create_record(self.directory, Path(previous.scan), log, plan)
        is_same_result = record.scan_hash == previous.scan_hash and (
            record.status == "edited" or record.summary_hash == previous.summary_hash
        )
        return replace(
            record,
            skipped=previous.skipped,
            settings_hash=previous.settings_hash if is_same_result else "",
            scan_fingerprint=previous.scan_fingerprint if is_same_result else "",
        )


type Job = ScanJob | UpdateJob
type Submit = Callable[[Job], Future[Outcome]]


def run_job(job: Job) -> Outcome:
    """Run `job`. Dask submits this function."""
    return job.run()


def _create_record(directory: Path, scan_path: Path, log: "Log", plan: "Plan | None") -> Record:
    board_rows = []
    if plan:
        from ctlog.sawing.output.tables import iter_board_rows

        board_rows = list(iter_board_rows(plan))
    return Record(
        directory.name,
        str(scan_path),
        "edited" if log.edited_slices else "ok",
        warnings=[*log.warnings, *([plan.reason] if plan and plan.reason else [])],
        measures=extract_measures(log.summary(), plan),
        defects=format_defect_rows(log.defects),
        boards=board_rows,
        mill_hash=_hash_mill(plan) if plan else "",
        scan_hash=log.provenance.source.digest if log.provenance.source else "",
        summary_hash=_hash_summary(directory),
        result_fingerprint=compute_stat_fingerprint(directory),
    )


def _format_error(error: Exception) -> str:
    return str(error) if isinstance(error, CtlogError) else f"{type(error).__name__}: {error}."


def _hash_summary(directory: Path) -> str:
    return compute_file_digest(directory / results.SUMMARY_FILE).hex()


def _hash_mill(plan: "Plan") -> str:
    return hash_json(plan.mill.to_dict())


@lru_cache(maxsize=1)
def _load_segmenter(model: str, device: str, model_digest: str) -> "Segmenter":
    from ctlog.segmenter import Segmenter

    segmenter = Segmenter(model=model, device=device)
    if segmenter.model.digest != model_digest:
        raise ModelError(
            f"{model}: expected the model that the batch started with, found another on this "
            "worker. Install the same ctlog and model on every machine, and run again."
        )
    return segmenter
