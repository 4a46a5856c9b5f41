"""`ctlog saw`: plan the sawing of the log in a result directory."""

import argparse
from pathlib import Path
from typing import Any

from ctlog.cli.output import print_result, print_warnings


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser("saw", help="find the most valuable way to saw a log")
    parser.add_argument(
        "result", type=Path, metavar="RESULT", help="a result directory from ctlog segment"
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="DIR",
        help="directory for plan.json, boards.csv, cuts.csv and plan.png (default: RESULT)",
    )
    parser.add_argument(
        "--mill",
        help="hardwood, softwood, softwood-line, or your TOML file (default: the previous plan's "
        "mill, or else the preset for the wood that the scan shows)",
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ctlog import results, sawing
    from ctlog.log import load_log
    from ctlog.result_update import update_derived_files
    from ctlog.sawing.output import serialization, tables

    directory = args.output or args.result
    mill = None if args.mill is None else sawing.Mill.load(args.mill)
    log = load_log(args.result)
    results.check_plan_writable(directory, log)
    lines = []
    if mill is None:
        selection = sawing.select_mill(log, directory, args.result)
        mill = selection.mill
        lines.append(f"{selection.reason} Give --mill for another mill.")
    plan = sawing.optimize(log, mill)
    if directory.resolve() == args.result.resolve():
        update_derived_files(directory, log)
    sawing.save_plan(plan, log, directory)

    print_warnings(plan.warnings)
    lines += [
        f"Mill: {mill.name}. {tables.format_plan_summary(plan)}",
        *filter(None, [tables.format_value_details(plan)]),
        *tables.format_machine_settings(plan),
        *(f"{number:3}. {line}" for number, line in enumerate(tables.cut_list(plan), start=1)),
        f"Wrote {directory}. Open plan.png there first.",
    ]
    print_result(args, serialization.plan_to_dict(plan), lines)
