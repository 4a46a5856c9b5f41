"""`ctlog segment`: from one scan to its result directory."""

import argparse
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ctlog.cli.options import add_segment_options, get_read_options
from ctlog.cli.output import create_progress_bar, print_result, print_warnings

if TYPE_CHECKING:
    from ctlog.log import Log


def add_parser(subparsers: Any) -> None:
    """Register the command."""
    parser = subparsers.add_parser("segment", help="label and measure one log")
    parser.add_argument("scan", type=Path, metavar="SCAN", help="a file, directory or zip")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="DIR", help="the result directory"
    )
    add_segment_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    """Run the command."""
    log = segment_from_arguments(args, args.output)
    log.save(args.output)

    print_warnings(log.warnings)
    lines = [format_defect_counts(log), f"Wrote {args.output}. Open preview.png there first."]
    print_result(args, log.summary(), lines)


def segment_from_arguments(args: argparse.Namespace, output_directory: Path | None = None) -> "Log":
    """Segment `args.scan`. The scan and `output_directory` are validated first."""
    import ctlog
    from ctlog import results

    scan = ctlog.read_scan(args.scan, **get_read_options(args))
    if output_directory:
        results.check_replaceable(output_directory, args.scan)
    segmenter = ctlog.Segmenter(model=args.model, device=args.device)
    with create_progress_bar(scan.shape[0], "slice") as bar:
        return segmenter.segment(scan, lambda count: bar.update(count - bar.n), args.butt)


def format_defect_counts(log: "Log") -> str:
    """Return a sentence with the number of defects of each kind."""
    counts = Counter(defect.kind.replace("_", " ") for defect in log.defects)
    listing = ", ".join(f"{kind}: {count}" for kind, count in counts.most_common())
    return f"Defects found: {listing or 'none'}."
