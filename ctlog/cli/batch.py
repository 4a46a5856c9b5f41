"""`ctlog batch`: process a directory of scans unattended."""

import argparse
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ctlog.cli.options import add_segment_options, get_read_options
from ctlog.cli.output import create_progress_bar, print_result

if TYPE_CHECKING:
    from ctlog.batch import Record

EXIT_SOME_FAILED = 1

_JSON_RECORD_KEYS = ("name", "scan", "status", "skipped", "error", "warnings")
_RATE_WINDOW_LOGS = 30


def add_parser(subparsers: Any) -> None:
    """Register the command."""
    parser = subparsers.add_parser("batch", help="segment every log in a directory")
    parser.add_argument(
        "scans", type=Path, metavar="SCANS_DIR", help="contains one file or directory per log"
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="DIR",
        help="receives one result directory per log, summary.csv and defects.csv",
    )
    parser.add_argument(
        "--mill", help="plan each log's sawing for hardwood, softwood, or your TOML file"
    )
    parser.add_argument(
        "--workers", type=int, metavar="N", help="local processes (default: one per core, up to 4)"
    )
    parser.add_argument(
        "--timeout",
        type=float,
        default=1800,
        metavar="SECONDS",
        help="time limit per log on a local worker (default: %(default)s)",
    )
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    parser.add_argument("--watch", action="store_true", help="process new scans until Ctrl-C")
    parser.add_argument(
        "--settle",
        type=float,
        default=10,
        metavar="SECONDS",
        help="time for which a watched scan must be unchanged (default: %(default)s)",
    )
    add_segment_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    """Run the command, and return its exit status."""
    from ctlog.batch import run_batch

    if args.watch:
        print(f"Watching {args.scans}. Stop with Ctrl-C.", file=sys.stderr)
    with create_progress_bar(None, "log") as bar, _stop_on_signals() as stop_event:
        report = run_batch(
            args.scans,
            args.output,
            model=args.model,
            device=args.device,
            butt=args.butt,
            mill=args.mill,
            workers=args.workers,
            timeout_s=args.timeout,
            scheduler=args.scheduler,
            watch=args.watch,
            settle_s=args.settle,
            stop=stop_event,
            progress=_ProgressPrinter(bar),
            **get_read_options(args),
        )
    if stop_event.is_set() and not args.watch:
        raise KeyboardInterrupt

    counts = {name: len(getattr(report, name)) for name in ("made", "skipped", "failed")}
    logs = [
        {key: getattr(record, key) for key in _JSON_RECORD_KEYS} | record.measures
        for record in report.records
    ]
    summary_path = args.output / "summary.csv"
    totals = "{made} made, {skipped} already done, {failed} failed.".format(**counts)
    result = {**counts, "summary": str(summary_path), "logs": logs}
    print_result(args, result, [f"{totals} See {summary_path}."])
    return EXIT_SOME_FAILED if report.failed else 0


@contextmanager
def _stop_on_signals() -> Iterator[threading.Event]:
    """Set the yielded event on SIGINT or SIGTERM, so that the batch can write its tables."""
    stop_event = threading.Event()
    is_main_thread = threading.current_thread() is threading.main_thread()
    previous_handlers = {
        number: signal.signal(number, lambda *_: stop_event.set())
        for number in ((signal.SIGINT, signal.SIGTERM) if is_main_thread else ())
    }
    try:
        yield stop_event
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


class _ProgressPrinter:
    """Updates the progress bar, and prints one line per log, which a redirected stderr keeps."""

    def __init__(self, bar: Any) -> None:
        self._bar, self._completed_count = bar, 0
        self._completion_times_s: list[float] = []

    def __call__(self, record: "Record", remaining_count: int) -> None:
        self._completed_count += 1
        total_count = self._completed_count + remaining_count
        # A moving window excludes the start-up time and the idle periods of a watched directory.
        times_s = [*self._completion_times_s[-_RATE_WINDOW_LOGS:], time.monotonic()]
        self._completion_times_s = times_s = times_s if remaining_count else []
        line = f"[{self._completed_count}/{total_count}] {record.name}: {record.status}"
        if len(times_s) > 2:
            seconds_per_log = (times_s[-1] - times_s[0]) / (len(times_s) - 1)
            line += f", {timedelta(seconds=round(seconds_per_log * remaining_count))} left"
        self._bar.write(f"{line}. {record.error}".rstrip(), sys.stderr)
        self._bar.total = total_count
        self._bar.update()
