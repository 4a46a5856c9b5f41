"""Unattended processing of a directory of scans. docs/batch.md describes its guarantees."""

from ctlog.batch.record import Record, Report
from ctlog.batch.runner import run_batch

__all__ = ["Record", "Report", "run_batch"]
