"""Options and argument types that several commands share."""

import argparse
import re
from collections.abc import Callable
from typing import Any

from ctlog.utils.number_parsing import parse_decimal

_READ_OPTION_NAMES = (
    *("spacing_mm", "unit", "calibration", "series"),
    *("shape", "dtype", "byte_order", "header_bytes"),
)


def parse_numbers(text: str) -> list[float]:
    """Parse `10,0.8,0.8`. With `;`, `x` or spaces as separators, commas are decimal signs."""
    text = re.sub(r"\s*,\s+", ";", text.strip("()[] ").removesuffix("mm").strip())
    tokens = re.split(r"\s*[;x×]\s*|\s+", text)
    try:
        return [parse_decimal(token) for token in (text.split(",") if len(tokens) == 1 else tokens)]
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"expected numbers, such as 10,1,1, got {text!r}"
        ) from None


def parse_spacing(text: str) -> list[float]:
    """Parse a slice, row and column spacing in mm."""
    spacing_mm = parse_numbers(text)
    if len(spacing_mm) != 3:
        raise argparse.ArgumentTypeError(
            f"expected SLICE,ROW,COL in mm, such as 10,0.8,0.8, got {len(spacing_mm)} in {text!r}"
        )
    return spacing_mm


def parse_shape(text: str) -> list[int]:
    """Parse the two or three dimensions of an array."""
    sizes = parse_numbers(text)
    if len(sizes) not in (2, 3) or not all(size.is_integer() for size in sizes):
        raise argparse.ArgumentTypeError(f"expected SLICES,ROWS,COLS, got {text!r}")
    return [int(size) for size in sizes]


def make_min_validator(minimum: int) -> Callable[[str], int]:
    """Return an argument type that accepts integers of at least `minimum`."""

    def parse_integer(text: str) -> int:
        try:
            if int(text) >= minimum:
                return int(text)
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"expected an integer of {minimum} or more, got {text}")

    return parse_integer


def add_read_options(parser: argparse.ArgumentParser, *, calibration: bool = True) -> None:
    """Add the options of `read_scan`."""
    group = parser.add_argument_group("reading scans")
    group.add_argument(
        "--spacing",
        dest="spacing_mm",
        type=parse_spacing,
        metavar="SLICE,ROW,COL",
        help="voxel size in mm; overrides the file's",
    )
    group.add_argument("--unit", help="HU, kg/m3 or grey; overrides the file's")
    if calibration:
        group.add_argument(
            "--calibration", metavar="PROFILE", help="a profile's file, or a standard one's name"
        )
    group.add_argument("--series", help="the number or description of the DICOM series to read")
    group = parser.add_argument_group("raw data")
    group.add_argument("--shape", type=parse_shape, metavar="SLICES,ROWS,COLS")
    group.add_argument("--dtype", metavar="TYPE", help="such as uint16, int16 or float32")
    group.add_argument("--byte-order", choices=("little", "big"))
    group.add_argument("--header-bytes", type=int, metavar="N", help="bytes before the voxels")


def get_read_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the keyword arguments of `read_scan` that the user specified."""
    options = {name: getattr(args, name, None) for name in _READ_OPTION_NAMES}
    return {name: value for name, value in options.items() if value is not None}


def add_segment_options(parser: argparse.ArgumentParser) -> None:
    """Add the options of `read_scan` and `Segmenter`."""
    add_read_options(parser)
    group = parser.add_argument_group("segmenting")
    group.add_argument("--model", default="default", help="default, paper, or a model's file")
    group.add_argument("--device", default="auto", choices=("auto", "cpu", "cuda"))
    group.add_argument(
        "--butt",
        choices=("first", "last"),
        help="the slice at the butt end (default: inferred from the taper)",
    )
