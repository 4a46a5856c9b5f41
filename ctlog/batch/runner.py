"""`run_batch`: the entry point of a batch."""

import threading
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from ctlog.batch.cluster_executor import open_cluster_executor
from ctlog.batch.dispatcher import Dispatcher, ProgressCallback
from ctlog.batch.input_discovery import check_not_single_series, list_scans
from ctlog.batch.local_executor import open_local_executor
from ctlog.batch.record import Report
from ctlog.batch.settings import create_settings
from ctlog.batch.state_store import BatchStateStore
from ctlog.errors import CtlogError, ResultError, ScanError

if TYPE_CHECKING:
    from ctlog.sawing import Mill

_MAX_DEFAULT_WORKERS = 4  # each may need 1.5 GB


def run_batch(
    scans: str | PathLike[str],
    output: str | PathLike[str],
    *,
    model: str | PathLike[str] = "default",
    device: str = "auto",
    butt: Literal["first", "last"] | None = None,
    mill: "Mill | str | PathLike[str] | None" = None,
    workers: int | None = None,
    timeout_s: float = 1800,
    scheduler: str | None = None,
    watch: bool = False,
    settle_s: float = 10,
    stop: threading.Event | None = None,
    progress: ProgressCallback | None = None,
    **read_options: Any,
) -> Report:
    """Segment every scan in a directory, and write summary.csv and defects.csv.

    Parameters
    ----------
    scans
        A directory with one file or subdirectory per log.
    output
        Receives one result directory per log, and the two tables.
    model, device
        As for `Segmenter`.
    butt
        As for `Segmenter.segment`.
    mill
        A mill, its file or a preset. If given, each result also gets a sawing plan.
    workers
        The number of local processes. The default is one per core, up to 4.
    timeout_s
        The time limit per log on a local worker.
    scheduler
        The address of a Dask scheduler, whose workers are then used instead.
    watch
        Whether to keep processing new and changed scans until `stop` is set.
    settle_s
        The time for which a watched scan must be unchanged before it is processed.
    stop
        Ends the batch when it is set.
    progress
        Called with each log's record, and the number of logs that remain.
    **read_options
        Keyword arguments of `read_scan`.

    Returns
    -------
    Report
        A scan that cannot be processed is reported as failed, and raises nothing.

    Raises
    ------
    CtlogError
        If an option is invalid, `scans` is empty, or `output` cannot be used.
    """
    from ctlog.compute.thread_pool import get_thread_count

    scan_directory, output_directory = Path(scans).resolve(), Path(output).resolve()
    if scan_directory.is_relative_to(output_directory):
        raise ResultError(
            f"{output_directory}: expected a directory that does not contain the scans, but "
            f"{scan_directory} is in it. Choose another directory."
        )
    if (workers is not None and workers < 1) or not 0 < timeout_s < 1e7 or not settle_s >= 0:
        raise CtlogError(
            "Expected at least one worker, a positive timeout and a settling time of 0 or more, "
            f"got {workers}, {timeout_s:g} s and {settle_s:g} s."
        )
    entries = list_scans(scan_directory, output_directory)
    if not entries and not watch:
        raise ScanError(f"{scan_directory}: expected a file or directory per log, found it empty.")
    check_not_single_series(entries)
    settings = create_settings(read_options, model, device, butt, mill, scheduler is None)

    worker_count = workers or min(get_thread_count(), _MAX_DEFAULT_WORKERS)
    busy_worker_count = worker_count if watch else min(worker_count, len(entries))
    threads_per_worker = max(1, get_thread_count() // busy_worker_count)
    with (
        BatchStateStore.open(output_directory) as store,
        open_cluster_executor(scheduler, watch)
        if scheduler
        else open_local_executor(
            worker_count, threads_per_worker, store.scratch_directory, timeout_s
        ) as submit,
    ):
        dispatcher = Dispatcher(
            scan_directory, store, settings, submit, progress, settle_s if watch else None
        )
        return dispatcher.run(stop or threading.Event())
