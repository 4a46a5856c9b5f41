"""The outcome of one scan, and of a whole batch."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal


@dataclass(frozen=True)
class Record:
    """The outcome of processing one scan.

    Attributes
    ----------
    name
        The name of its result directory.
    scan
        The absolute path of the scan.
    status
        "ok", "failed", or "edited" if it was measured from corrected labels.
    error
        The cause of a failure.
    warnings
        The warnings of the log and its plan.
    measures
        The numeric columns of its row in summary.csv.
    defects, boards
        Its rows of defects.csv and boards.csv. They are omitted in a `Report`.
    skipped
        Whether this run found the result up to date.
    settings_hash, mill_hash, scan_hash, summary_hash
        Hashes of the options, the mill, the scan and the result's log.json.
    scan_fingerprint, result_fingerprint
        Hashes of file sizes and times. Content is hashed only if one of them has changed.
    """

    name: str
    scan: str
    status: Literal["ok", "edited", "failed"]
    error: str = ""
    warnings: list[str] = field(default_factory=list)
    measures: dict[str, Any] = field(default_factory=dict)
    defects: list[list[object]] = field(default_factory=list, repr=False)
    boards: list[list[object]] = field(default_factory=list, repr=False)
    skipped: bool = False
    settings_hash: str = field(default="", repr=False)
    mill_hash: str = field(default="", repr=False)
    scan_hash: str = field(default="", repr=False)
    summary_hash: str = field(default="", repr=False)
    scan_fingerprint: str = field(default="", repr=False)
    result_fingerprint: str = field(default="", repr=False)


def remove_table_rows(record: Record) -> Record:
    """Return `record` without its defects and boards, so that memory grows slowly with a batch."""
    return replace(record, defects=[], boards=[])


@dataclass(frozen=True)
class Report:
    """The outcome of a batch.

    Attributes
    ----------
    records
        One for each scan in the input directory. Their defects are in defects.csv.
    """

    records: tuple[Record, ...]

    @property
    def failed(self) -> tuple[Record, ...]:
        """The records of the scans that could not be processed."""
        return tuple(record for record in self.records if record.status == "failed")

    @property
    def skipped(self) -> tuple[Record, ...]:
        """The records of the scans whose results were already up to date."""
        return tuple(record for record in self.records if record.skipped)

    @property
    def made(self) -> tuple[Record, ...]:
        """The records of the scans that this run segmented or planned."""
        return tuple(
            record for record in self.records if record.status != "failed" and not record.skipped
        )
