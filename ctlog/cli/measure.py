"""`ctlog measure`: rewrite a result's tables, mesh, images and plan from its current labels."""

import argparse
from pathlib import Path
from typing import Any

from ctlog.cli.output import print_result, print_warnings
from ctlog.cli.segment import format_defect_counts


def add_parser(subparsers: Any) -> None:
    """Register the command."""
    parser = subparsers.add_parser(
        "measure", help="update a result's files after its labels were corrected"
    )
    parser.add_argument("result", type=Path, metavar="RESULT", help="a result directory")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    """Run the command."""
    from ctlog.result_update import update_result

    log = update_result(args.result)
    print_warnings(log.warnings)
    edit_count = f"{len(log.edited_slices)} of {len(log.sections)} slices have been corrected."
    lines = [format_defect_counts(log), f"Updated {args.result}. {edit_count}"]
    print_result(args, log.summary(), lines)
