"""`ctlog demo`: simulate a log, segment it, and list the files to open."""

import argparse
import os
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

from ctlog.cli.output import print_result
from ctlog.cli.segment import format_defect_counts


def add_parser(subparsers: Any) -> None:
    """Register the command."""
    parser = subparsers.add_parser("demo", help="simulate a log and segment it")
    parser.add_argument("-o", "--output", type=Path, default=Path("demo"), metavar="DIR")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    """Run the command."""
    from ctlog import results
    from ctlog.scan import Scan
    from ctlog.segmenter import Segmenter
    from ctlog.simulate import simulate_log

    results.check_replaceable(args.output)
    truth = simulate_log(
        5,
        species="pine",
        moisture="green",
        diameter_mm=300,
        length_mm=3100,
        spacing_mm=(10, 1.5, 1.5),
    )
    log = Segmenter().segment(Scan(truth.values, truth.spacing_mm, truth.unit))
    log.save(args.output)
    accuracy = float((truth.labels == log.labels)[(truth.labels > 0) | (log.labels > 0)].mean())
    lines = [
        f"Segmented a simulated {truth.species} log of {log.shape.length_mm / 1000:g} m; "
        f"{accuracy:.1%} of its voxels are labelled correctly.",
        format_defect_counts(log),
        f"Open {args.output / results.PREVIEW_FILE}. The same directory has defects.csv, mesh.glb "
        "and labels for 3D Slicer.",
        "To rotate the log in 3D and see its sawing plan, run:",
        f"  {_format_command_line('view', str(args.output), '--mill', 'softwood')}",
    ]
    print_result(args, log.summary() | {"log_voxels_right": accuracy}, lines)


def _format_command_line(*arguments: str) -> str:
    """Reuse the way in which ctlog was invoked, since `make demo` does not add it to PATH."""
    is_module = sys.argv[0].endswith("__main__.py")
    command = [*([sys.executable, "-m", "ctlog"] if is_module else sys.argv[:1]), *arguments]
    return subprocess.list2cmdline(command) if os.name == "nt" else shlex.join(command)
