"""`ctlog report`: one HTML page with the totals of a batch, and what CT gained."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ctlog.cli.options import make_min_validator
from ctlog.cli.output import create_progress_bar, print_result, print_warnings


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser("report", help="total a batch's plans, and what CT gained")
    parser.add_argument(
        "results", type=Path, metavar="RESULTS_DIR", help="the output directory of ctlog batch"
    )
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="FILE.html", help="the page to write"
    )
    parser.add_argument(
        "--mill", help="plan for this preset or TOML file (default: each result's saved plan)"
    )
    parser.add_argument(
        "--truth",
        type=Path,
        metavar="DIR",
        help="results with the true labels, under the same names (default: ctlog simulate's)",
    )
    parser.add_argument(
        "--max-compared",
        type=make_min_validator(0),
        default=100,
        metavar="N",
        help="simulate the gain on at most this many logs (default: 100)",
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from ctlog.sawing import shift_report
    from ctlog.sawing.output import report_page
    from ctlog.utils.file_access import check_writable

    report_page.check_report_writable(args.output)
    check_writable(args.output)
    report = shift_report.collect_report(
        args.results, args.mill, args.truth, args.max_compared, track_progress=_track_progress
    )
    report_page.save_report(report, args.output)

    print_warnings(f"{name} is not in the totals: {error}" for name, error in report.errors.items())
    document, lines = report.to_dict(), []
    for summary in document["mills"]:
        prices = " at example prices" if summary["example_prices"] else ""
        lines.append(
            f"Mill: {summary['mill']}. Logs: {summary['log_count']}. Expect "
            f"{summary['expected_value']:,.2f} {summary['currency']}{prices} from the boards."
        )
        for gain in summary["gains"]:
            percent, interval = report_page.format_gain(gain)
            labels = "true labels" if gain["uses_true_labels"] else "own labels: an upper estimate"
            lines.append(
                f"  Gain over {shift_report.BASELINES[gain['baseline']]}: {percent} "
                f"(interval: {interval}), on {labels}."
            )
    print_result(args, document, [*lines, f"Wrote {args.output}."])
    return 1 if report.errors else 0


def _track_progress(paths: list[Path]) -> Iterator[Path]:
    with create_progress_bar(len(paths), "log") as progress_bar:
        for path in paths:
            yield path
            progress_bar.update()
