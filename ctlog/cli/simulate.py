"""`ctlog simulate`: scans of simulated logs, with their true labels."""

import argparse
from pathlib import Path
from typing import Any

from ctlog.cli.options import make_min_validator, parse_spacing
from ctlog.cli.output import create_progress_bar, print_result
from ctlog.errors import CtlogError

_SIMULATOR_OPTIONS = (
    "species", "moisture", "diameter_mm", "length_mm", "spacing_mm", "unit", "defect_rate",
    "knot_contrast", "snow_mm", "tilt_deg",
)  # fmt: skip


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "simulate", help="make scans of simulated logs, with true labels"
    )
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="gets scans/ and truth/")
    add("--count", type=make_min_validator(1), default=1, help="logs; each takes the next seed")
    add("--seed", type=make_min_validator(0), default=0)
    add(
        "--species",
        type=str.lower,
        help="oak, beech, poplar, pine, spruce, fir or douglas-fir; any by default",
    )
    add("--moisture", type=str.lower, help="green, part-dried, dry or frozen; any by default")
    add("--diameter", dest="diameter_mm", type=float, metavar="MM")
    add("--length", dest="length_mm", type=float, default=1000, metavar="MM")
    add(
        "--spacing",
        dest="spacing_mm",
        type=parse_spacing,
        default=(10, 1, 1),
        metavar="SLICE,ROW,COL",
    )
    add("--unit", choices=("HU", "kg/m3", "grey"), default="HU")
    add("--defect-rate", type=float, default=1, metavar="R", help="0 is clear, 1 usual, 3 crowded")
    add("--knot-contrast", type=float, metavar="RATIO", help="knot density over wood density")
    add("--snow", dest="snow_mm", type=float, metavar="MM", help="snow or ice on the bark")
    add("--tilt", dest="tilt_deg", type=float, default=0, metavar="DEG", help="of the log's axis")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ctlog.simulate import simulate_log
    from ctlog.training.ground_truth import save_simulated_log

    paths = {
        seed: (
            args.output / "scans" / f"log-{seed:04}.nrrd",
            args.output / "truth" / f"log-{seed:04}",
        )
        for seed in range(args.seed, args.seed + args.count)
    }
    if existing := next((path for pair in paths.values() for path in pair if path.exists()), None):
        raise CtlogError(
            f"{existing}: expected a new path, found that it exists. Choose another directory "
            "or seed."
        )
    options, records = {name: getattr(args, name) for name in _SIMULATOR_OPTIONS}, []
    with create_progress_bar(args.count, "log") as bar:
        for seed, (scan_path, truth_directory) in paths.items():
            log = simulate_log(seed, **options)
            save_simulated_log(log, scan_path, truth_directory)
            records.append(
                {
                    "scan": str(scan_path),
                    "truth": str(truth_directory),
                    "species": log.species,
                    "moisture": log.moisture,
                }
            )
            bar.update()
    line = "{scan}: {moisture} {species}; true labels in {truth}"
    print_result(args, records, map(line.format_map, records))
