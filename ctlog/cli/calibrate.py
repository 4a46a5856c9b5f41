"""`ctlog calibrate`: fit a profile to a scan of rods or a table of weighed samples."""

import argparse
from pathlib import Path
from typing import Any

from ctlog.cli.options import add_read_options, get_read_options, parse_numbers
from ctlog.cli.output import print_result
from ctlog.errors import CalibrationError

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")


def add_parser(subparsers: Any) -> None:
    """Register the command."""
    parser = subparsers.add_parser("calibrate", help="fit a scanner's grey values to density")
    parser.add_argument(
        "references",
        type=Path,
        metavar="SCAN_OR_CSV",
        help="a scan of reference rods, or a table with columns grey and density_kg_m3",
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="PROFILE.toml",
        help="the profile to write; its plot is written to PROFILE.fit.png",
    )
    parser.add_argument(
        "--densities",
        type=parse_numbers,
        metavar="A,B,C",
        help="rod densities in kg/m3, in any order",
    )
    parser.add_argument("--replace", action="store_true", help="overwrite a previous profile")
    add_read_options(parser, calibration=False)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    """Fit and write the profile, and print its residuals."""
    from ctlog.calibrate.fit import fit_profile
    from ctlog.calibrate.output import validate_output_path, write_profile
    from ctlog.calibrate.rods import measure_rods
    from ctlog.calibrate.samples import read_samples
    from ctlog.scan import read_scan

    validate_output_path(args.output, args.replace)
    if args.references.suffix.lower() in _TABLE_SUFFIXES:
        references = read_samples(args.references)
        source = f"weighed samples in {args.references.name}"
    elif args.densities:
        scan = read_scan(args.references, **get_read_options(args))
        references = measure_rods(scan, scan.spacing_mm, args.densities)
        source = f"rods in {args.references.absolute().name}"
    else:
        raise CalibrationError(
            f"{args.references}: expected a CSV file of samples, or a scan of rods with their "
            "densities. Save the table as CSV, or pass --densities, such as 400,700,1000."
        )
    profile = fit_profile(references, args.output.stem, source)
    plot_path = write_profile(profile, args.output)

    residuals = profile.residuals_kg_m3
    lines = [
        f"Density = {profile.formula}",
        f"  {'reference':<20}{'value':>10}{'kg/m³':>10}{'residual':>10}",
        *(
            f"  {reference.name:<20}{reference.value:10.6g}"
            f"{reference.density_kg_m3:10.1f}{residual:+10.1f}"
            for reference, residual in zip(references, residuals, strict=True)
        ),
        f"Wrote {args.output} and {plot_path}. Pass the profile to --calibration.",
    ]
    result = {**profile.to_dict(), "residuals_kg_m3": residuals, "plot": str(plot_path)}
    print_result(args, result, lines)
