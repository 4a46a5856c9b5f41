"""`ctlog info`: print a scan's size, spacing, unit and warnings."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ctlog.cli.options import add_read_options, get_read_options
from ctlog.cli.output import print_result


def add_parser(subparsers: Any) -> None:
    """Register the command."""
    parser = subparsers.add_parser("info", help="show a scan's size, spacing, unit and warnings")
    parser.add_argument("scan", type=Path, metavar="SCAN", help="a file, directory or zip archive")
    add_read_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    """Read every voxel of the scan, and print its metadata."""
    from ctlog.calibrate.profile import format_density_transform
    from ctlog.scan import read_scan

    scan = read_scan(args.scan, **get_read_options(args))
    assert scan.source
    minimum, maximum = scan.compute_value_range()
    size_mm = [count * step_mm for count, step_mm in zip(scan.shape, scan.spacing_mm, strict=True)]
    file_count = len(scan.source.files)
    result = {
        "path": str(scan.source.path),
        "format": scan.source.format,
        "series": scan.source.series,
        "files": file_count,
        "shape": scan.shape,
        "dtype": scan.dtype.name,
        "spacing_mm": scan.spacing_mm,
        "size_mm": size_mm,
        "origin_xyz_mm": scan.geometry.origin_xyz_mm,
        "directions": scan.geometry.directions,
        "unit": scan.unit,
        "range": (minimum, maximum),
        "calibration": scan.calibration and scan.calibration.to_dict(),
        "warnings": scan.warnings,
    }
    density = "unknown without a calibration"
    if scan.density_transform:
        density = format_density_transform(*scan.density_transform)
    lines = [
        f"{args.scan}: {scan.source.format}, {file_count} file{'' if file_count == 1 else 's'}",
        f"  voxels   {_format_lengths(scan.shape)} (slice, row, column), {scan.dtype}",
        f"  spacing  {_format_lengths(scan.spacing_mm)} mm",
        f"  size     {_format_lengths(size_mm)} mm",
        f"  values   {minimum:g} to {maximum:g} {scan.unit}",
        f"  density  {density}",
        *(f"  warning  {warning}" for warning in scan.warnings),
    ]
    print_result(args, result, lines)


def _format_lengths(lengths: Iterable[float]) -> str:
    return " × ".join(f"{length:.6g}" for length in lengths)
